#pragma once

// Ops that move elements without computing on them.

#include <optional>
#include <vector>

#include "strain/tensor/arguments.h"

namespace strain {

Tensor clone(const Tensor& input, Site site = Site::current());

/// These give the input itself when it is already as asked, and a contiguous copy otherwise. A
/// float becomes an integer by truncation, saturating, with 0 for NaN.
Tensor contiguous(const Tensor& input, Site site = Site::current());
Tensor to(const Tensor& input, DType dtype, Site site = Site::current());
Tensor to(const Tensor& input, Device device, Site site = Site::current());

/// `source` is broadcast, and may have any dtype and device.
Tensor copy_(Destination self, const Tensor& source, Site site = Site::current());

/// The one write that allows a destination that overlaps itself.
Tensor fill_(Destination self, Scalar value, Site site = Site::current());

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim = 0,
           Output output = Site::current());
Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim = 0,
             Output output = Site::current());

Tensor flip(const Tensor& input, const Dims& dims, Site site = Site::current());

/// With no dims, rolls the flattened tensor by one shift.
Tensor roll(const Tensor& input, const Dims& shifts, const Dims& dims = {},
            Site site = Site::current());

enum class PadMode { kConstant, kReflect, kReplicate, kCircular };

/// `widths` holds {before, after} for the last dim, then for the one before it, and so on. In
/// constant mode a negative width crops, and `value` fills the rest. It is 0 by default.
Tensor pad(const Tensor& input, const Dims& widths, PadMode mode = PadMode::kConstant,
           std::optional<Scalar> value = std::nullopt, Site site = Site::current());

Tensor tril(const Tensor& input, std::int64_t diagonal = 0, Output output = Site::current());
Tensor triu(const Tensor& input, std::int64_t diagonal = 0, Output output = Site::current());

inline Tensor tril_(Destination self, std::int64_t diagonal = 0, Site site = Site::current()) {
  return tril(self.tensor(), diagonal, in_place(self, site));
}
inline Tensor triu_(Destination self, std::int64_t diagonal = 0, Site site = Site::current()) {
  return triu(self.tensor(), diagonal, in_place(self, site));
}

}  // namespace strain

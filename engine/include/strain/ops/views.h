#pragma once

// Tensors that share their input's storage and version counter. Only `reshape` and `flatten` ever
// copy. A negative dim counts from the end.

#include <optional>
#include <vector>

#include "strain/tensor/arguments.h"

namespace strain {

/// One size may be -1. Throws LayoutError where the strides do not allow the new shape.
Tensor view(const Tensor& input, const Dims& shape, Site site = Site::current());

/// `view` where the strides allow it, and a contiguous copy otherwise.
MaybeCopy reshape(const Tensor& input, const Dims& shape, Site site = Site::current());
MaybeCopy flatten(const Tensor& input, std::int64_t start_dim = 0, std::int64_t end_dim = -1,
                  Site site = Site::current());

Tensor transpose(const Tensor& input, std::int64_t dim0, std::int64_t dim1,
                 Site site = Site::current());
Tensor permute(const Tensor& input, const Dims& dims, Site site = Site::current());

/// Python's `start:end:step` along `dim`, with a positive step. The bounds are clamped.
Tensor slice(const Tensor& input, std::int64_t dim = 0,
             std::optional<std::int64_t> start = std::nullopt,
             std::optional<std::int64_t> end = std::nullopt, std::int64_t step = 1,
             Site site = Site::current());
Tensor narrow(const Tensor& input, std::int64_t dim, std::int64_t start, std::int64_t length,
              Site site = Site::current());
Tensor select(const Tensor& input, std::int64_t dim, std::int64_t index,
              Site site = Site::current());

/// Pieces of equal size but for the last. There can be fewer than `chunks`. The result is const so
/// that `chunk(x, 2)[0] = t`, which would write nothing, does not compile.
const std::vector<Tensor> chunk(const Tensor& input, std::int64_t chunks, std::int64_t dim = 0,
                                Site site = Site::current());

/// A size of -1 keeps that dim as it is.
Tensor expand(const Tensor& input, const Dims& shape, Site site = Site::current());

/// Removes every dim of size 1, or those of `dims` that have size 1.
Tensor squeeze(const Tensor& input, Site site = Site::current());
Tensor squeeze(const Tensor& input, const Dims& dims, Site site = Site::current());
Tensor unsqueeze(const Tensor& input, std::int64_t dim, Site site = Site::current());

Tensor diagonal(const Tensor& input, std::int64_t offset = 0, std::int64_t dim1 = 0,
                std::int64_t dim2 = 1, Site site = Site::current());
Tensor unfold(const Tensor& input, std::int64_t dimension, std::int64_t size, std::int64_t step,
              Site site = Site::current());

/// Any layout inside the input's storage. `storage_offset` counts from the start of the storage,
/// and defaults to the input's.
Tensor as_strided(const Tensor& input, const Dims& shape, const Dims& strides,
                  std::optional<std::int64_t> storage_offset = std::nullopt,
                  Site site = Site::current());

/// The same elements, with no history.
Tensor detach(const Tensor& input, Site site = Site::current());

}  // namespace strain

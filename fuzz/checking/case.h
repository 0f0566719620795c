#pragma once

// One call of the kernel, in a form that still means something when its sizes change.

#include "fuzz/checking/data.h"
#include "fuzz/checking/reference.h"
#include "fuzz/generator/theme.h"

namespace strain::fuzz::checking {

struct Operand {
  /// The seed of its layout. Zero is contiguous.
  std::uint64_t layout = 0;
  Recipe recipe = {};
  /// These take the place of the two above, for as long as the signature stays.
  std::optional<Placement> placement = {};
  std::optional<std::vector<double>> values = {};
};

struct Case {
  Signature signature;
  /// One for each slot. Any that are missing are plain.
  std::vector<Operand> operands = {};
  bool guards_start = false;

  Case with(Signature other) const;
};

/// A case's tensors, ready to be sent.
struct Filled {
  std::vector<Passed> tensors;
  std::vector<Positions> positions;
  /// Those of each tensor that has data, in row-major order.
  std::vector<Bytes> elements;
};

/// Outputs, and the gaps of tensors that are written, are full of `filler`.
Filled fill(const Problem& problem, const std::vector<Slot>& slots, const Case& call,
            std::byte filler);

/// Whether the kernel takes the slot's tensor in that layout.
bool allows(const check::Argument& argument, const Slot& slot, const Placement& placement);
/// What the spec says of a slot. A cotangent holds small numbers, in any layout that autograd may.
check::Argument argument_of(const Problem& problem, const Slot& slot);

std::vector<double> values_in(const Bytes& elements, DType dtype);
bool is_plain(const Layout& layout);

}  // namespace strain::fuzz::checking

#pragma once

// Where the tensors of a finding lie in their buffers.

#include "fuzz/model/tensor.h"
#include "fuzz/output/html/record.h"

namespace strain::fuzz::report {

struct Placement {
  /// "input", "destination", "result" and so on.
  std::string role;
  std::string name;
  std::string dtype;
  Shape shape;
  Ints strides;
  Positions positions;
  /// The elements in its buffer. Every position is below this.
  std::int64_t storage = 0;
  /// The engine chose its layout, and this is only the model's.
  bool is_assumed = false;
  /// The line's other tensors in the same buffer, and their positions.
  Strings neighbours = {};
  Positions shared = {};
  /// Set for the tensor that was wrong. It is borrowed from the finding.
  const Witness* witness = nullptr;
};

/// The operands and the destination of the failing line, as the model has them. Throws ProgramError
/// if the input is no program.
std::vector<Placement> operands_of(const Finding& finding);

/// Puts the finding's witness among `placements`, in place of its own tensor if that is one of
/// them. Throws std::runtime_error if its numbers contradict each other.
void add_witness(const Finding& finding, std::vector<Placement>& placements);

}  // namespace strain::fuzz::report

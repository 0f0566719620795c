#pragma once

// How two engines differ on the lines of one program.

#include <set>

#include "fuzz/finding/messages.h"
#include "fuzz/program/program.h"

namespace strain::fuzz {

/// From the least to the gravest. The first two are shown, and do not count.
enum class Difference : std::uint8_t {
  /// Some engine lacks the line, did not get that far, or gave nothing that can be compared.
  not_run,
  /// Floating values for which there is evidence that they differ by rounding alone.
  rounding,
  /// Floating values that the oracle passed, and that are close as far as the workers sent them.
  /// Nothing bounds the difference in the others.
  unseen_value,
  strides,
  value,
  dtype,
  shape,
  error
};

using Differences = std::set<Difference>;

std::string_view name_of(Difference difference);

/// What one engine made of one line. Both are null if it never got there.
struct Side {
  const LineNote* note = nullptr;
  const Finding* finding = nullptr;

  bool was_tried() const;
  /// What the line made or wrote, whether or not the oracle judged it.
  const std::vector<TensorNote>& tensors() const;
};

/// Follows two engines through a program, and keeps which of their tensors are no longer the same.
class EnginePair {
 public:
  /// For each line in turn. `instruction` is null for what happened outside any line.
  Differences compare(const Instruction* instruction, const Side& a, const Side& b);

 private:
  std::set<std::string> apart_;
  /// A write has differed, which any view may show.
  bool is_all_apart_ = false;
};

}  // namespace strain::fuzz

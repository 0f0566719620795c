#pragma once

// Pairs the tensors that a kernel has given with those of the reference.

#include "fuzz/checking/failure.h"

namespace strain::fuzz::checking {

/// A tensor that the kernel has given. It points into the reply.
struct Outcome {
  std::string name;
  std::optional<std::size_t> slot;
  /// What it is held against.
  std::vector<Numbers> Expectation::* list;
  std::size_t index;
  DType dtype;
  Shape shape;
  Positions positions;
  const std::byte* storage;

  Real at(std::int64_t element) const { return load(storage, positions[element], dtype); }
  bool is_full_of(std::byte filler, std::int64_t element) const;
};

/// The results are in the outputs, then in the written inputs if those are needed, and then in what
/// the kernel returned. Throws a Failure for a wrong number of them, or a wrong dtype or shape.
std::vector<Outcome> outcomes_of(const Reference& reference, const Reply& reply,
                                 const Filled& filled);

/// The same for one returned tensor, as the result of that number.
Outcome outcome_of(const Reference& reference, const Returned& returned, std::size_t result);

}  // namespace strain::fuzz::checking

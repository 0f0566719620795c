#pragma once

#include <cmath>

#include "fuzz/finding/messages.h"
#include "fuzz/model/random.h"
#include "fuzz/model/tensor.h"

namespace strain::fuzz {

/// For a tensor whose shadow is up to date.
inline TensorNote note_of(const Tensor& tensor, std::size_t most_values = TensorNote::kMostValues) {
  TensorNote note{std::string(name_of(tensor.dtype)), tensor.shape, tensor.strides, {}};
  for (const std::int32_t position : tensor.positions) {
    const Real value = load(tensor.storage->shadow.data(), position, tensor.dtype);
    if (note.values.size() < most_values) note.values.push_back(print_real(value, tensor.dtype));
    note.hash = Random::mix(note.hash + (std::isnan(value) ? 1 : std::hash<Real>()(value)));
  }
  return note;
}

}  // namespace strain::fuzz

#include "fuzz/model/tensor.h"

#include <algorithm>
#include <functional>

namespace strain::fuzz {
namespace {

std::size_t reach(const Positions& positions) {
  return positions.empty() ? 0 : *std::max_element(positions.begin(), positions.end()) + 1U;
}

/// Whether sorting the positions is cheaper than a mark for each place that they may have.
bool are_few(std::size_t count, std::size_t places) { return count < places / 4096; }

Positions sorted(Positions positions) {
  std::ranges::sort(positions);
  return positions;
}

/// Whether each dim steps over all that the dims of smaller strides span, so that nothing repeats.
bool has_nested_dims(const Shape& shape, const Ints& strides) {
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] <= 1) continue;
    Wide span = 0;
    for (std::size_t inner = 0; inner < shape.size(); ++inner) {
      if (inner != dim && strides[inner] <= strides[dim])
        span += Wide{shape[inner] - 1} * strides[inner];
    }
    if (span >= strides[dim]) return false;
  }
  return true;
}

}  // namespace

Positions strided_positions(const Shape& shape, const Ints& strides, std::int64_t offset) {
  Positions positions(count(shape));
  if (positions.empty()) return positions;
  // Each dim, from the last, repeats the block of those after it.
  positions[0] = static_cast<std::int32_t>(offset);
  std::int64_t block = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    const std::int64_t end = block * shape[dim];
    const std::int64_t stride = strides[dim];
    for (std::int64_t at = block; at < end; ++at) {
      positions[at] = static_cast<std::int32_t>(block == 1 ? offset + at * stride
                                                           : positions[at - block] + stride);
    }
    block = end;
  }
  return positions;
}

bool is_strided(const Positions& positions, const Shape& shape) {
  if (positions.empty()) return true;
  Ints strides = contiguous_strides(shape);
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    strides[dim] = shape[dim] == 1 ? 0 : positions[strides[dim]] - positions[0];
  }
  return positions == strided_positions(shape, strides, positions[0]);
}

bool is_contiguous(const Positions& positions) {
  return std::adjacent_find(positions.begin(), positions.end(), [](auto first, auto second) {
           return second != first + 1;
         }) == positions.end();
}

bool repeats(const Positions& positions) {
  const bool ascending = std::adjacent_find(positions.begin(), positions.end(),
                                            std::greater_equal()) == positions.end();
  if (ascending) return false;
  const std::size_t places = reach(positions);
  if (are_few(positions.size(), places)) {
    const Positions in_order = sorted(positions);
    return std::ranges::adjacent_find(in_order) != in_order.end();
  }
  std::vector<bool> seen(places);
  for (const std::int32_t position : positions) {
    if (seen[position]) return true;
    seen[position] = true;
  }
  return false;
}

bool is_dense(const Positions& positions) {
  if (positions.empty()) return true;
  const auto [first, last] = std::minmax_element(positions.begin(), positions.end());
  return *last - *first + 1 == std::ssize(positions) && !repeats(positions);
}

std::int64_t count_shared(const Positions& wanted, const Positions& held) {
  const std::size_t places = std::max(reach(wanted), reach(held));
  if (are_few(wanted.size() + held.size(), places)) {
    return std::ranges::count_if(wanted, [in_order = sorted(held)](std::int32_t position) {
      return std::ranges::binary_search(in_order, position);
    });
  }
  std::vector<bool> is_held(places);
  for (const std::int32_t position : held) is_held[position] = true;
  return std::count_if(wanted.begin(), wanted.end(),
                       [&](std::int32_t position) { return is_held[position]; });
}

Tensor new_tensor(DType dtype, const Shape& shape, const Ints& strides, std::int64_t offset) {
  Tensor tensor{dtype, shape, strided_positions(shape, strides, offset),
                std::make_shared<Storage>(), std::make_shared<Lineage>()};
  tensor.storage->elements = static_cast<std::int64_t>(extent(shape, strides, offset));
  tensor.lineage->irregular = !has_nested_dims(shape, strides) && repeats(tensor.positions);
  return tensor;
}

}  // namespace strain::fuzz

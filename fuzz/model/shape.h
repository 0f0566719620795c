#pragma once

#include <algorithm>
#include <string>

#include "strain/fuzz/arguments.h"

namespace strain::fuzz {

using Shape = Ints;
/// Sizes and attributes are combined in 128 bits, where no pair of them overflows.
using Wide = __int128;

inline constexpr Wide kSaturated = Wide{1} << 64U;

/// The product of non-negative sizes, or kSaturated if that is less.
inline Wide wide_count(const Shape& shape) {
  Wide product = 1;
  for (const std::int64_t size : shape) product = std::min(product * size, kSaturated);
  return product;
}
/// The same for a shape that is known to be within the limits.
inline std::int64_t count(const Shape& shape) {
  std::uint64_t product = 1;
  for (const std::int64_t size : shape) product *= static_cast<std::uint64_t>(size);
  return static_cast<std::int64_t>(product);
}

/// Steps `index` to the next element in row-major order.
void advance(Ints& index, const Shape& shape);
/// The row-major number of the element at `index`, and its inverse.
std::int64_t flat_index(const Ints& index, const Shape& shape);
Ints index_at(std::int64_t flat, const Shape& shape);

/// Calls `visit(flat, index)` for each element in row-major order.
template <typename Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  Ints index(shape.size());
  for (std::int64_t flat = 0, total = count(shape); flat < total; ++flat) {
    visit(flat, static_cast<const Ints&>(index));
    advance(index, shape);
  }
}

Ints contiguous_strides(const Shape& shape);
/// How many elements a storage needs under this layout. It saturates like `wide_count`.
Wide extent(const Shape& shape, const Ints& strides, std::int64_t offset);

/// "[2,3]"
std::string print_ints(const Ints& integers, char open = '[', char close = ']');

}  // namespace strain::fuzz

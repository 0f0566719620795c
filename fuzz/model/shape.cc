#include "fuzz/model/shape.h"

#include <algorithm>

namespace strain::fuzz {

void advance(Ints& index, const Shape& shape) {
  for (std::size_t dim = index.size(); dim-- > 0;) {
    if (++index[dim] < shape[dim]) return;
    index[dim] = 0;
  }
}

std::int64_t flat_index(const Ints& index, const Shape& shape) {
  std::int64_t flat = 0;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) flat = flat * shape[dim] + index[dim];
  return flat;
}

Ints index_at(std::int64_t flat, const Shape& shape) {
  Ints index(shape.size());
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    index[dim] = flat % shape[dim];
    flat /= shape[dim];
  }
  return index;
}

Ints contiguous_strides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (std::size_t dim = shape.size(); dim-- > 1;) {
    strides[dim - 1] = strides[dim] * std::max<std::int64_t>(shape[dim], 1);
  }
  return strides;
}

Wide extent(const Shape& shape, const Ints& strides, std::int64_t offset) {
  if (wide_count(shape) == 0) return offset;
  Wide last = offset;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    last = std::min(last + Wide{shape[dim] - 1} * strides[dim], kSaturated);
  }
  return last + 1;
}

std::string print_ints(const Ints& integers, char open, char close) {
  std::string text(1, open);
  for (const std::int64_t integer : integers) {
    if (text.size() > 1) text += ',';
    text += std::to_string(integer);
  }
  return text + close;
}

}  // namespace strain::fuzz

#include "fuzz/ops/draft.h"

#include <algorithm>
#include <numeric>

namespace strain::fuzz {

Shape Draft::sizes(std::int64_t rank) {
  Shape shape(rank);
  for (std::int64_t& each : shape) each = size();
  return shape;
}

std::int64_t Draft::dim(std::string_view key, std::int64_t rank) {
  rank = std::max<std::int64_t>(rank, 1);
  const std::int64_t chosen = random().below(rank);
  set(key, percent(30) ? chosen - rank : chosen);
  return chosen;
}

Ints Draft::dims(std::int64_t rank) {
  rank = std::max<std::int64_t>(rank, 1);
  Ints chosen(rank);
  std::iota(chosen.begin(), chosen.end(), 0);
  random().shuffle(chosen);
  chosen.resize(percent(50) ? 1 : between(1, rank));
  for (std::int64_t& dim : chosen) dim -= percent(30) ? rank : 0;
  return chosen;
}

std::int64_t Draft::or_extreme(std::int64_t usual) {
  if (!percent(4)) return usual;
  return random().pick<std::int64_t>({INT64_MIN, INT64_MIN + 1, INT64_MAX, INT64_MAX - 1, INT32_MIN,
                                      INT32_MAX, std::int64_t{1} << 32, std::int64_t{1} << 62});
}

DType Draft::partner(DType dtype) { return percent(88) ? dtype : any_dtype(); }

Shape Draft::narrower(const Shape& shape) {
  if (percent(60)) return shape;
  Shape result(shape.begin() + (percent(50) ? 0 : between(0, std::ssize(shape))), shape.end());
  for (std::int64_t& dim : result) dim = percent(35) ? 1 : dim;
  return result;
}

Shape Draft::compatible(const Shape& shape) {
  if (percent(85)) return narrower(shape);
  Shape result = shape;
  for (std::int64_t& dim : result) dim = dim == 1 ? size() : percent(30) ? 1 : dim;
  if (percent(50)) result.insert(result.begin(), size());
  return result;
}

Scalar Draft::factor(DType dtype) {
  if (dtype == DType::boolean) return percent(50);
  if (is_floating(dtype) && percent(40)) return random().pick({0.5, -0.25, 0.1, 1.5, 0.0});
  return between(dtype == DType::u8 ? 0 : -2, 3);
}

}  // namespace strain::fuzz

#include "fuzz/engines/mlx/step.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "fuzz/model/format.h"

namespace strain::fuzz::mlx {

void need(bool holds, const char* lack) {
  if (!holds) throw Unsupported(lack);
}

int narrowed(std::int64_t value) {
  need(std::in_range<int>(value), "MLX takes this attribute as an int");
  return static_cast<int>(value);
}

std::vector<int> narrowed(const Ints& values) {
  std::vector<int> result;
  result.reserve(values.size());
  for (const std::int64_t value : values) result.push_back(narrowed(value));
  return result;
}

int saturated(std::int64_t value) {
  return static_cast<int>(std::clamp<std::int64_t>(value, INT32_MIN, INT32_MAX));
}

std::vector<int> saturated(const Ints& values) {
  std::vector<int> result;
  result.reserve(values.size());
  for (const std::int64_t value : values) result.push_back(saturated(value));
  return result;
}

mx::Shape shape_of(const Ints& sizes) {
  const std::vector<int> ints = saturated(sizes);
  return {ints.begin(), ints.end()};
}

std::optional<mx::Shape> broadcast(mx::Shape a, mx::Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (std::size_t dim = 0; dim < b.size(); ++dim) {
    int& size = a[a.size() - b.size() + dim];
    if (size == 1) size = b[dim];
    if (size != b[dim] && b[dim] != 1) return std::nullopt;
  }
  return a;
}

const std::vector<Meant>& Step::meant() const {
  need(is_valid(), "MLX has no call that stands for this invalid one");
  return call_.results;
}

Array Step::promotable(std::size_t index) const {
  const Array& operand = (*this)[index];
  const bool widens = promoted(from_mlx(operand.dtype()), call_.compute) != call_.compute;
  return widens && operand.ndim() == 0 ? as_type(operand, compute()) : operand;
}

Array Step::number(const Scalar& value, mx::Dtype dtype) const {
  if (is_written(operands_)) return Array({.name = "array", .dtype = dtype, .number = value});
  return std::visit([&](auto each) { return mx::array(each, dtype); }, value);
}

Array Step::arange(int end) const {
  return is_written(operands_) ? Array(Expression{"arange", {end}}) : Array(mx::arange(end));
}

float Step::single(std::string_view key) const {
  const double value = args.real(key);
  const auto rounded = static_cast<float>(value);
  need(compute() != mx::float64 || rounded == value || std::isnan(value),
       "MLX takes this attribute as a float");
  return rounded;
}

bool Step::has_axis(std::string_view key) const {
  return axis(key) >= -rank() && axis(key) < rank();
}

int Step::position(std::string_view key) const {
  need(has_axis(key), "the array lacks the dim, and MLX's call takes none to check");
  return (axis(key) + rank()) % rank();
}

const Mapping* find_mapping(std::string_view op) {
  static const Mappings all = [] {
    Mappings mappings = shape_mappings();
    mappings.merge(arithmetic_mappings());
    mappings.merge(reduction_mappings());
    mappings.merge(product_mappings());
    mappings.merge(indexing_mappings());
    mappings.merge(layer_mappings());
    return mappings;
  }();
  const auto found = all.find(op);
  return found == all.end() ? nullptr : &found->second;
}

}  // namespace strain::fuzz::mlx

#include "fuzz/engines/mlx/step.h"

#include <utility>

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

mx::Shape shape_of(const Ints& sizes) {
  const std::vector<int> ints = narrowed(sizes);
  return {ints.begin(), ints.end()};
}

const std::vector<Meant>& Step::meant() const {
  need(is_valid(), "MLX has no call that stands for this invalid one");
  return call_.results;
}

Array Step::promoted(std::size_t index) const {
  return is_valid() ? as_type((*this)[index], compute()) : (*this)[index];
}

Array Step::number(const Scalar& value, mx::Dtype dtype) const {
  if (is_written(operands_)) return Array({.name = "array", .dtype = dtype, .number = value});
  return std::visit([&](auto each) { return mx::array(each, dtype); }, value);
}

Array Step::arange(int end) const {
  return is_written(operands_) ? Array(Expression{"arange", {end}}) : Array(mx::arange(end));
}

int Step::axis(std::string_view key) const {
  need(rank() > 0, "a 0-dim array has no axis");
  return integer(key);
}

int Step::position(std::string_view key) const {
  meant();
  return (axis(key) + rank()) % rank();
}

const Mapping* find_mapping(std::string_view op) {
  static const Mappings all = [] {
    Mappings mappings = shape_mappings();
    mappings.merge(arithmetic_mappings());
    mappings.merge(indexing_mappings());
    return mappings;
  }();
  const auto found = all.find(op);
  return found == all.end() ? nullptr : &found->second;
}

}  // namespace strain::fuzz::mlx

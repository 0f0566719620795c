#include "fuzz/engines/mlx/step.h"

#include <algorithm>
#include <array>
#include <utility>

namespace strain::fuzz::mlx {
namespace {

constexpr std::array kDTypes = {mx::float16, mx::bfloat16, mx::float32, mx::float64,
                                mx::int32,   mx::int64,    mx::uint8,   mx::bool_};

}  // namespace

mx::Dtype to_mlx(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)]; }

DType from_mlx(mx::Dtype dtype) {
  const auto found = std::find(kDTypes.begin(), kDTypes.end(), dtype);
  if (found == kDTypes.end()) throw std::logic_error("MLX gave a dtype that programs lack");
  return static_cast<DType>(found - kDTypes.begin());
}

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

mx::array Step::promoted(std::size_t index) const {
  return is_valid() ? mx::astype((*this)[index], compute()) : (*this)[index];
}

mx::array Step::scalar(std::string_view key) const {
  return std::visit([&](auto value) { return mx::array(value, compute()); }, args.scalar(key));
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

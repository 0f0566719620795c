#include "fuzz/engines/mlx/export/expression.h"

#include "fuzz/engines/mlx/export/stand_in/mlx/ops.h"
#include "fuzz/model/format.h"

namespace mlx::core {
namespace {

std::vector<array> items_of(const array& list, int count) {
  std::vector<array> items;
  items.reserve(count);
  for (int k = 0; k < count; ++k) items.push_back(called("[]", list, k));
  return items;
}

}  // namespace

array::array(Expression expression)
    : expression_(std::make_shared<const Expression>(std::move(expression))) {}

array::array(strain::fuzz::Scalar value, Dtype dtype)
    : array(Expression{.name = "array", .dtype = dtype, .number = value}) {}

Dtype array::dtype() const { return expression_->dtype.value(); }

std::size_t array::itemsize() const { return strain::fuzz::format_of(dtype().value).bytes; }

const Shape& array::shape() const { return expression_->shape.value(); }

array astype(const array& a, Dtype dtype) {
  return a->dtype == dtype ? a : called(__func__, a, dtype);
}

array atleast_1d(const array& a) { return a.ndim() > 0 ? a : called(__func__, a); }

std::vector<array> split(const array& a, int pieces, int axis) {
  return items_of(called(__func__, a, pieces, axis), pieces);
}

std::vector<array> split(const array& a, const Shape& cuts, int axis) {
  return items_of(called(__func__, a, cuts, axis), static_cast<int>(cuts.size()) + 1);
}

}  // namespace mlx::core

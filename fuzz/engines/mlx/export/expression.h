#pragma once

// The array of stand_in/mlx/ops.h: a variable of the reproducer, or a call that has not been made.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "strain/fuzz/arguments.h"

namespace mlx::core {

struct Dtype {
  strain::fuzz::DType value;

  bool operator==(const Dtype&) const = default;
};

struct StreamOrDevice {};
/// A type of its own, as in MLX, where it picks among overloads.
struct Shape : std::vector<int> {
  using std::vector<int>::vector;
};
using Strides = std::vector<std::int64_t>;

struct Expression;

/// Only a variable knows its shape. The mappings ask no other array for it.
class array {
 public:
  explicit array(Expression expression);
  /// A 0-dim array.
  array(strain::fuzz::Scalar value, Dtype dtype);

  const Expression* operator->() const { return expression_.get(); }
  const Expression* identity() const { return expression_.get(); }

  Dtype dtype() const;
  std::size_t itemsize() const;
  const Shape& shape() const;
  int shape(int axis) const { return shape().at(axis < 0 ? axis + ndim() : axis); }
  std::size_t ndim() const { return shape().size(); }

 private:
  std::shared_ptr<const Expression> expression_;
};

using Argument = std::variant<array, std::vector<array>, std::optional<array>, bool, int, float,
                              Dtype, Shape, Strides, std::vector<int>, std::pair<int, int>>;

struct Expression {
  /// What follows `mx::`, or a variable's name. "array" is a number, and "[]" an item of a list.
  std::string name;
  std::vector<Argument> arguments = {};
  std::optional<Dtype> dtype = {};
  /// Set for a variable alone.
  std::optional<Shape> shape = {};
  strain::fuzz::Scalar number = {};
};

template <typename... Arguments>
array called(const char* name, const Arguments&... arguments) {
  return array(Expression{name, {Argument(std::in_place_type<Arguments>, arguments)...}});
}

}  // namespace mlx::core

#pragma once

// The mappings call MLX through `MX`. While a reproducer is written, their arrays are expressions,
// and `MX` then writes the call down in place of making it.

#include <mlx/fast.h>
#include <mlx/linalg.h>
#include <mlx/ops.h>

#include <memory>
#include <optional>
#include <stdexcept>
#include <variant>

#include "strain/fuzz/arguments.h"

#define MX(function, ...) \
  call(#function, [](const auto&... all) { return mx::function(all...); }, __VA_ARGS__)

namespace strain::fuzz::mlx {

namespace mx = ::mlx::core;

mx::Dtype to_mlx(DType dtype);

struct ForeignDType : std::logic_error {
  using std::logic_error::logic_error;
};
/// Throws ForeignDType for one that programs lack.
DType from_mlx(mx::Dtype dtype);

struct Expression;

/// An array of MLX's, a variable of a reproducer, or a call that has not been made. Such a call has
/// no shape or dtype, and the mappings ask only their operands for those.
class Array {
 public:
  Array(mx::array value) : held_(std::move(value)) {}
  explicit Array(Expression expression);

  const mx::array& value() const { return std::get<mx::array>(held_); }
  /// Null for an array of MLX's.
  const Expression* expression() const;
  const Expression* operator->() const { return expression(); }

  mx::Dtype dtype() const;
  const mx::Shape& shape() const;
  int shape(int axis) const { return shape().at(axis < 0 ? axis + ndim() : axis); }
  int ndim() const { return static_cast<int>(shape().size()); }

 private:
  std::variant<mx::array, std::shared_ptr<const Expression>> held_;
};
using Arrays = std::vector<Array>;

/// A list of integers, with the C++ type that picks among MLX's overloads.
struct Integers {
  Integers(const mx::Shape& shape) : items(shape.begin(), shape.end()), type("mx::Shape") {}
  Integers(const mx::Strides& all) : items(all.begin(), all.end()), type("mx::Strides") {}
  Integers(const std::vector<int>& axes) : items(axes.begin(), axes.end()), type(kAxes) {}

  static constexpr std::string_view kAxes = "std::vector<int>";
  Ints items;
  std::string_view type;
};

/// What `pad` adds before and after each dim.
using Widths = std::vector<std::pair<int, int>>;

using Argument =
    std::variant<Array, Arrays, std::optional<Array>, bool, int, float, mx::Dtype, Integers,
                 std::pair<int, int>, std::tuple<int, int, int>, Widths, double, std::string>;

struct Expression {
  /// What follows `mx::`, or a variable's name. "array" is a number, "[]" an item of a list, "get"
  /// one of a pair, and "int64_if" a function that the reproducer defines.
  std::string name;
  std::vector<Argument> arguments = {};
  /// Set for a variable or a number.
  std::optional<mx::Dtype> dtype = {};
  /// Set for a variable alone.
  std::optional<mx::Shape> shape = {};
  Scalar number = {};
};

std::vector<mx::array> values_of(const Arrays& arrays);

/// An argument as MLX takes it.
template <typename T>
decltype(auto) value_of(const T& argument) {
  if constexpr (std::is_same_v<T, Array>) {
    return argument.value();
  } else if constexpr (std::is_same_v<T, Arrays>) {
    return values_of(argument);
  } else if constexpr (std::is_same_v<T, std::optional<Array>>) {
    return argument ? std::optional(argument->value()) : std::nullopt;
  } else {
    return argument;
  }
}

inline bool is_written(const Array& array) { return array.expression() != nullptr; }
inline bool is_written(const Arrays& arrays) { return is_written(arrays.at(0)); }

/// `first` is an array or several, and `function` gives one.
Array call(const char* name, const auto& function, const auto& first, const auto&... rest) {
  if (is_written(first)) return Array(Expression{name, {Argument(first), Argument(rest)...}});
  return function(value_of(first), value_of(rest)...);
}

/// mx::split, where `how` is the number of pieces or the cuts between them. A reproducer takes the
/// first `count`.
Arrays split(const Array& whole, int count, const auto& how, int axis) {
  if (!is_written(whole)) {
    const std::vector<mx::array> pieces = mx::split(whole.value(), how, axis);
    return {pieces.begin(), pieces.end()};
  }
  const Array list(Expression{"split", {whole, Argument(how), axis}});
  Arrays pieces;
  pieces.reserve(count);
  for (int k = 0; k < count; ++k) pieces.emplace_back(Expression{"[]", {list, k}});
  return pieces;
}

/// The same for a function of one array that gives a pair, or with a `Count` of 3 a list.
template <int Count>
Arrays several(const char* name, const auto& function, const Array& operand) {
  if (!is_written(operand)) {
    const auto made = function(operand.value());
    if constexpr (Count == 2) {
      return {made.first, made.second};
    } else {
      return {made.begin(), made.end()};
    }
  }
  const Array all(Expression{name, {operand}});
  Arrays results;
  results.reserve(Count);
  for (int k = 0; k < Count; ++k)
    results.emplace_back(Expression{Count == 2 ? "get" : "[]", {all, k}});
  return results;
}

/// As mx::astype does, it gives `array` itself if there is nothing to do.
Array as_type(const Array& array, mx::Dtype dtype);

/// A result as i64, if it has the dtype that MLX gives it. One of any other dtype is left as it is,
/// for the oracle to see.
Array int64_if(const Array& result, mx::Dtype expected);

}  // namespace strain::fuzz::mlx

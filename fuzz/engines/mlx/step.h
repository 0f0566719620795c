#pragma once

// A line of a program in MLX's terms, and the table that says which of MLX's ops it is.

#include <functional>
#include <map>

#include "fuzz/engines/mlx/array.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz::mlx {

/// Throws Unsupported unless `holds`.
void need(bool holds, const char* lack);
/// MLX takes sizes, dims and shifts as `int`. These throw Unsupported for a value that is wider.
int narrowed(std::int64_t value);
std::vector<int> narrowed(const Ints& values);
/// These give the nearest `int`, for an attribute that means the same at any huge value: a dim or a
/// reshaped size is invalid, and a bound, an offset or a step is past the end.
int saturated(std::int64_t value);
std::vector<int> saturated(const Ints& values);
mx::Shape shape_of(const Ints& sizes);

/// By NumPy's rules, which MLX documents as its own. Nothing if the shapes do not broadcast.
std::optional<mx::Shape> broadcast(mx::Shape a, mx::Shape b);

/// A call with arrays for its operands. It borrows both.
class Step {
 public:
  Step(const Call& call, const Arrays& operands)
      : args(call.arguments), call_(call), operands_(operands) {}

  const Arguments& args;

  const Arrays& operands() const { return operands_; }
  const Array& operator[](std::size_t index) const { return operands_.at(index); }
  int rank() const { return operands_[0].ndim(); }

  bool is_valid() const { return !call_.results.empty(); }
  /// For a mapping that gives MLX nothing that it could check. Throws Unsupported if the line is
  /// not valid.
  const std::vector<Meant>& meant() const;

  mx::Dtype compute() const { return to_mlx(call_.compute); }
  /// One of several operands, for MLX to promote. Its rules are JAX's, which differ from PyTorch's
  /// only in that a 0-dim array may widen the result. Such an operand is cast.
  Array promotable(std::size_t index) const;
  /// 0-dim arrays: an attribute in that dtype, and any number.
  Array scalar(std::string_view key) const { return number(args.scalar(key), compute()); }
  Array number(const Scalar& value, mx::Dtype dtype) const;
  Array arange(int end) const;
  /// An attribute that MLX takes as a `float`, even beside f64 arrays.
  float single(std::string_view key) const;
  int integer(std::string_view key) const { return saturated(args.integer(key)); }

  /// A dim of the first operand, for MLX to check.
  int axis(std::string_view key = "dim") const { return integer(key); }
  /// Whether the first operand has that dim. As in NumPy, a 0-dim array has none.
  bool has_axis(std::string_view key = "dim") const;
  /// The same dim, counted from the front. Throws Unsupported if there is none.
  int position(std::string_view key = "dim") const;

 private:
  const Call& call_;
  const Arrays& operands_;
};

/// Adds a line's results to MLX's graph, and computes nothing.
using Mapping = std::function<Arrays(const Step&)>;
using Mappings = std::map<std::string_view, Mapping>;

template <typename Function>
Mapping one(Function function) {
  return [function](const Step& step) { return Arrays{function(step)}; };
}

Mappings shape_mappings();
Mappings arithmetic_mappings();
Mappings reduction_mappings();
Mappings product_mappings();
Mappings indexing_mappings();
Mappings layer_mappings();

/// Null for an op that MLX lacks.
const Mapping* find_mapping(std::string_view op);

}  // namespace strain::fuzz::mlx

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
mx::Shape shape_of(const Ints& sizes);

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
  /// For a mapping that works out MLX's arguments from the line's, so that MLX cannot check those.
  /// Throws Unsupported if the line is not valid.
  const std::vector<Meant>& meant() const;

  mx::Dtype compute() const { return to_mlx(call_.compute); }
  /// An operand in the dtype of PyTorch's promotion. MLX's own rules are those of JAX.
  Array promoted(std::size_t index) const;
  /// 0-dim arrays: an attribute in that dtype, and any number.
  Array scalar(std::string_view key) const { return number(args.scalar(key), compute()); }
  Array number(const Scalar& value, mx::Dtype dtype) const;
  Array arange(int end) const;
  int integer(std::string_view key) const { return narrowed(args.integer(key)); }

  /// A dim of the first operand, for MLX to check. As in NumPy, a 0-dim array has none.
  int axis(std::string_view key = "dim") const;
  /// The same, counted from the front. It needs a valid line.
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
Mappings indexing_mappings();

/// Null for an op that MLX lacks.
const Mapping* find_mapping(std::string_view op);

}  // namespace strain::fuzz::mlx

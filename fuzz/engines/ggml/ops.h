#pragma once

#include <functional>
#include <memory>

#include "fuzz/engines/ggml/nodes.h"

namespace strain::fuzz::ggml {

class Graph;

/// What a Handle holds.
struct Tensor {
  /// An in-place op replaces it with the view that ggml returns.
  mutable Node node;
  std::size_t rank;
  std::shared_ptr<Graph> graph;
};

/// A valid call, and the context for its nodes.
struct Line {
  Context ctx;
  const Call& call;
  const Arguments& args;

  Node operator[](std::size_t operand) const { return call.operand<Tensor>(operand).node; }
  std::size_t operands() const { return call.operands.size(); }
  std::size_t rank(std::size_t operand = 0) const { return call.operand<Tensor>(operand).rank; }
  bool in_place() const { return call.form == Form::in_place; }

  /// The operand, in the dtype that the op computes in.
  Node input(std::size_t operand = 0) const {
    return converted(ctx, (*this)[operand], type_of(call.compute));
  }
  const Ints& result_shape() const { return call.results[0].shape; }

  /// ggml's axis for a dim of the first operand, which may count from the end.
  int axis(std::int64_t dim) const { return axis(dim, rank()); }
  static int axis(std::int64_t dim, std::size_t rank) {
    const auto last = static_cast<std::int64_t>(rank) - 1;
    return rank == 0 ? 0 : static_cast<int>(dim < 0 ? -1 - dim : last - dim);
  }
};

enum class Forms : std::uint8_t { plain, in_place, both };

struct Op {
  std::string_view name;
  Forms forms;
  /// Those for which the CPU backend has a kernel.
  std::vector<DType> dtypes;
  /// Throws Unsupported, or gives the nodes of the results.
  std::function<Nodes(const Line&)> build;
};

inline const std::vector<DType> kF32 = {DType::f32};
inline const std::vector<DType> kF32AndF16 = {DType::f32, DType::f16};
inline const std::vector<DType> kFloats = {DType::f32, DType::f16, DType::bf16};
inline const std::vector<DType> kEveryDType = {DType::f32, DType::f16, DType::bf16, DType::f64,
                                               DType::i32, DType::i64, DType::i8,   DType::i16};

std::vector<Op> view_ops();
std::vector<Op> elementwise_ops();
std::vector<Op> row_ops();
std::vector<Op> product_ops();
std::vector<Op> layer_ops();
/// Null if ggml has no such op.
const Op* op_named(std::string_view name);

/// `a + b` and `a * b`, where `b` broadcasts to `a`.
Node plus(Context ctx, Node a, Node b);
Node times(Context ctx, Node a, Node b);
/// The dot products of the rows of `a` with those of `b`, in f32.
Node row_products(Context ctx, Node a, Node b);
/// The rows of `table` at a vector of i64 `indices`. A half or a block gives f32.
Node rows_at(Context ctx, Node table, Node indices);
/// A new tensor of a quantised type, with the bytes of a matrix of i8.
Node as_blocks(Context ctx, Node bytes, ggml_type type);

}  // namespace strain::fuzz::ggml

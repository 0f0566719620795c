// The ops that move elements. Most are lazy in xtensor, and are evaluated at once.

#include <utility>

#include "fuzz/engines/xtensor/expressions.h"

namespace strain::fuzz::xtensor {
namespace {

int diagonal_offset(const Call& call, std::string_view key) {
  const std::int64_t offset = call.arguments.integer(key);
  if (!std::in_range<int>(offset)) throw Unsupported("the offset of a diagonal is an int");
  return static_cast<int>(offset);
}

constexpr auto kClone = []<typename T>(const Call& call, T) -> Tensors {
  return {evaluate(view<T>(call.operand<Tensor>(0)))};
};

constexpr auto kReshape = []<typename T>(const Call& call, T) {
  // 0.24 takes no size of -1.
  const auto shape = [&] {
    if constexpr (XTENSOR_VERSION_MINOR > 24)
      return sequence<Strides>(call.arguments.ints("shape"));
    else
      return sequence<Shape>(call.results[0].shape);
  };
  return with_expression<T>(call.operand<Tensor>(0), [&](const auto& x) -> Tensors {
    return {evaluate(xt::reshape_view(x, shape()))};
  });
};

constexpr auto kExpand = []<typename T>(const Call& call, T) -> Tensors {
  const auto x = view<T>(call.operand<Tensor>(0));
  return {evaluate(xt::broadcast(x, sequence<Shape>(call.results[0].shape)))};
};

constexpr auto kDiagonal = []<typename T>(const Call& call, T) -> Tensors {
  const Tensor& x = call.operand<Tensor>(0);
  return {evaluate(xt::diagonal(view<T>(x), diagonal_offset(call, "offset"),
                                axis_of(call.arguments.integer("dim1"), x.rank()),
                                axis_of(call.arguments.integer("dim2"), x.rank())))};
};

constexpr auto kTriangle = []<typename T>(const Call& call, T) {
  const auto x = view<T>(call.operand<Tensor>(0));
  if (x.dimension() != 2) throw Unsupported("it takes one matrix");
  const int offset = diagonal_offset(call, "diagonal");
  return call.op == "tril" ? deliver(call, xt::tril(x, offset))
                           : deliver(call, xt::triu(x, offset));
};

// Each flip is a view with a negative stride, which the next one takes.
constexpr auto kFlip = []<typename T>(const Call& call, T) -> Tensors {
  Tensor x = call.operand<Tensor>(0);
  for (const std::int64_t dim : call.arguments.ints("dims")) {
    const auto source = view<T>(x);
    x = seen_as(x, xt::flip(source, axis_of(dim, x.rank())));
  }
  return {evaluate(view<T>(x))};
};

constexpr auto kRoll = []<typename T>(const Call& call, T) {
  const Ints shifts = call.arguments.ints("shifts");
  const Ints dims = call.arguments.ints("dims");
  if (dims.size() > 1) throw Unsupported("it takes one axis");
  return with_expression<T>(call.operand<Tensor>(0), [&](const auto& x) -> Tensors {
    return {adopt(dims.empty() ? xt::roll(x, shifts[0]) : xt::roll(x, shifts[0], dims[0]))};
  });
};

// The number of operands is part of the type.
constexpr auto kJoin = []<typename T>(const Call& call, T) {
  Tensors operands;
  for (std::size_t k = 0; k < call.operands.size(); ++k) operands.push_back(input(call, k));
  const std::size_t axis =
      axis_of(call.arguments.integer("dim"), std::ssize(call.results[0].shape));
  const auto join = [&](const auto&... x) {
    return call.op == "cat"
               ? deliver<Aliasing::allowed>(call, xt::concatenate(xt::xtuple(x...), axis))
               : deliver(call, xt::stack(xt::xtuple(x...), axis));
  };
  const auto operand = [&](std::size_t k) { return view<T>(operands[k]); };
  if (operands.size() == 2) return join(operand(0), operand(1));
  if (operands.size() == 3) return join(operand(0), operand(1), operand(2));
  throw Unsupported("the adapter is compiled for two or three operands");
};

constexpr auto kIndexSelect = []<typename T>(const Call& call, T) {
  const Tensor& x = call.operand<Tensor>(0);
  const Tensor index = converted(call.operand<Tensor>(1), DType::i64);
  const auto indices = view<std::int64_t>(index);
  xt::xdynamic_slice_vector slices(axis_of(call.arguments.integer("dim"), x.rank()), xt::all());
  slices.emplace_back(xt::keep(std::vector<std::ptrdiff_t>(indices.begin(), indices.end())));
  const auto source = view<T>(x);
  return deliver(call, xt::dynamic_view(source, slices));
};

}  // namespace

Ops copy_ops() {
  using Two = Types<float, double>;
  using One = Types<float>;
  return {op<AllTypes>("clone", kClone),
          op<AllTypes>("contiguous", kClone),
          op<Two>("reshape", kReshape),
          op<Two>("view", kReshape),
          op<Two>("expand", kExpand),
          op<Two>("diagonal", kDiagonal),
          op<Two>("tril", kTriangle),
          op<Two>("triu", kTriangle),
          op<AllTypes>("flip", kFlip),
          op<Two>("roll", kRoll),
          op<One>("cat", kJoin),
          op<One>("stack", kJoin),
          op<One>("index_select", kIndexSelect)};
}

}  // namespace strain::fuzz::xtensor

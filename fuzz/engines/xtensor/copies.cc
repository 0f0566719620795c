// The ops that move elements. Most are lazy in xtensor, and are evaluated at once.

#include <algorithm>

#include "fuzz/engines/xtensor/expressions.h"

namespace strain::fuzz::xtensor {
namespace {

/// xtensor takes an `int`. The nearest one is outside the matrix too.
int diagonal_offset(const Arguments& arguments, std::string_view key) {
  return static_cast<int>(std::clamp<std::int64_t>(arguments.integer(key), INT32_MIN, INT32_MAX));
}

/// The `shape=` of `expand`, in which -1 stands for the size that a dim of `from` has.
Ints expanded_shape(const Arguments& arguments, const Ints& from) {
  Ints shape = arguments.ints("shape");
  auto size = shape.rbegin();
  for (auto own = from.rbegin(); own != from.rend() && size != shape.rend(); ++own, ++size) {
    if (*size == -1) *size = *own;
  }
  if (std::ranges::any_of(shape, [](std::int64_t each) { return each < 0 || each > INT32_MAX; }))
    throw Unsupported("a size is unsigned, and any is valid");
  return shape;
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
  const Tensor& tensor = call.operand<Tensor>(0);
  const auto x = view<T>(tensor);
  const auto shape = sequence<Shape>(expanded_shape(call.arguments, tensor.shape()));
  return {evaluate(xt::broadcast(x, shape))};
};

constexpr auto kDiagonal = []<typename T>(const Call& call, T) -> Tensors {
  const Tensor& x = call.operand<Tensor>(0);
  return {evaluate(xt::diagonal(view<T>(x), diagonal_offset(call.arguments, "offset"),
                                axis_of(call.arguments.integer("dim1"), x.rank()),
                                axis_of(call.arguments.integer("dim2"), x.rank())))};
};

constexpr auto kTriangle = []<typename T>(const Call& call, T) {
  const auto x = view<T>(call.operand<Tensor>(0));
  if (x.dimension() != 2) throw Unsupported("it takes one matrix");
  const int offset = diagonal_offset(call.arguments, "diagonal");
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
      axis_of(call.arguments.integer("dim"), operands[0].rank() + (call.op == "stack" ? 1 : 0));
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

// The same ops as source text.

void write_clone(const LineWriter& w) { w.evaluate(w.view()); }

void write_reshape(const LineWriter& w) {
  // 0.24 takes no size of -1.
  const std::string shape =
      XTENSOR_VERSION_MINOR > 24
          ? "xt::dynamic_shape<std::ptrdiff_t>" + literal(w.args().ints("shape"), w.operands.code)
          : w.operands.shape(w.step.meant[0].shape);
  w.evaluate(fmt::format("xt::reshape_view({}, {})", w.expression(), shape));
}

void write_expand(const LineWriter& w) {
  const std::string x = w.view();
  const Ints shape = expanded_shape(w.args(), w.step[0].shape);
  w.evaluate(fmt::format("xt::broadcast({}, {})", x, w.operands.shape(shape)));
}

void write_diagonal(const LineWriter& w) {
  w.evaluate(fmt::format("xt::diagonal({}, {}, {}, {})", w.view(),
                         diagonal_offset(w.args(), "offset"), w.axis("dim1"), w.axis("dim2")));
}

void write_triangle(const LineWriter& w) {
  w.deliver(fmt::format("xt::{}({}, {})", w.step.op->name, w.view(),
                        diagonal_offset(w.args(), "diagonal")));
}

void write_flip(const LineWriter& w) {
  std::string x = w.view();
  for (const std::int64_t axis : axes_of(w.args().ints("dims"), w.step[0].rank()))
    x = fmt::format("xt::flip({}, {})", x, axis);
  w.evaluate(x);
}

void write_roll(const LineWriter& w) {
  const Ints dims = w.args().ints("dims");
  w.adopt(fmt::format("xt::roll({}, {}{})", w.expression(), w.integer(w.args().ints("shifts")[0]),
                      dims.empty() ? "" : ", " + w.integer(dims[0])));
}

void write_join(const LineWriter& w) {
  std::vector<std::string> views(w.step.operands.size());
  for (std::size_t k = 0; k < views.size(); ++k) views[k] = w.view(k);
  w.deliver(
      fmt::format("xt::{}(xt::xtuple({}), {})", w.text, fmt::join(views, ", "), w.result_axis()),
      w.text == "concatenate");
}

void write_index_select(const LineWriter& w) {
  const std::string x = w.view();
  const std::string keep = fmt::format(
      "xt::keep(std::vector<std::ptrdiff_t>({0}.begin(), {0}.end()))", w.operands.any(w.step[1]));
  w.deliver(fmt::format("xt::dynamic_view({}, {})", x, slices(w.axis(), keep)));
}

}  // namespace

Ops copy_ops() {
  using Two = Types<float, double>;
  using One = Types<float>;
  constexpr std::string_view kBuilder = "generators/xbuilder.hpp";
  return {op<AllTypes>("clone", kClone, {write_clone}),
          op<AllTypes>("contiguous", kClone, {write_clone}),
          op<Two>("reshape", kReshape, {write_reshape, "views/xstrided_view.hpp"}),
          op<Two>("view", kReshape, {write_reshape, "views/xstrided_view.hpp"}),
          op<Two>("expand", kExpand, {write_expand, "views/xbroadcast.hpp"}),
          op<Two>("diagonal", kDiagonal, {write_diagonal, kBuilder}),
          op<Two>("tril", kTriangle, {write_triangle, kBuilder}),
          op<Two>("triu", kTriangle, {write_triangle, kBuilder}),
          op<AllTypes>("flip", kFlip, {write_flip, kManipulation}),
          op<Two>("roll", kRoll, {write_roll, kManipulation}),
          op<One>("cat", kJoin, {write_join, kBuilder, "concatenate"}),
          op<One>("stack", kJoin, {write_join, kBuilder, "stack"}),
          op<One>("index_select", kIndexSelect, {write_index_select, "views/xdynamic_view.hpp"})};
}

}  // namespace strain::fuzz::xtensor

// The ops of xsort.hpp.

#include <numeric>

#include "fuzz/engines/xtensor/expressions.h"

namespace strain::fuzz::xtensor {
namespace {

/// The call's dim with its sign.
std::ptrdiff_t signed_axis(const Call& call) {
  if (call.operand<Tensor>(0).rank() == 0) throw Unsupported("a 0-dim expression has no axis");
  return call.arguments.integer("dim");
}

constexpr auto kArgExtremum = []<typename T>(const Call& call, T) {
  const bool largest = call.op == "argmax";
  return with_expression<T>(call.operand<Tensor>(0), [&](const auto& x) {
    if (!call.arguments.has("dim")) {
      return with_kept_dims(call, {adopt(largest ? xt::argmax(x) : xt::argmin(x))});
    }
    const std::ptrdiff_t axis = signed_axis(call);
    return with_kept_dims(call, {adopt(largest ? xt::argmax(x, axis) : xt::argmin(x, axis))});
  });
};

constexpr auto kSort = []<typename T>(const Call& call, T) {
  if (call.arguments.flag("descending")) throw Unsupported("it sorts in rising order");
  const std::ptrdiff_t axis = signed_axis(call);
  return with_expression<T>(call.operand<Tensor>(0), [&](const auto& x) -> Tensors {
    const Tensor values = adopt(xt::sort(x, axis));
    if (!call.arguments.flag("stable")) return {values, adopt(xt::argsort(x, axis))};
#if XTENSOR_VERSION_MINOR > 24
    return {values, adopt(xt::argsort(x, axis, xt::sorting_method::stable))};
#else
    throw Unsupported("it has no stable sort");
#endif
  });
};

// A partition puts each position that it is given where a sort would. It takes a pass for each.
constexpr std::int64_t kMostPositions = 16;

constexpr auto kTopk = []<typename T>(const Call& call, T) {
  const Tensor& tensor = call.operand<Tensor>(0);
  const std::ptrdiff_t axis = signed_axis(call);
  const std::size_t dim = axis_of(axis, tensor.rank());
  const std::int64_t k = call.arguments.integer("k");
  const bool largest = call.arguments.flag("largest");
  if (k == 0 || k > kMostPositions) throw Unsupported("a partition takes a few positions");
  if (largest && k > 1 && call.arguments.flag("sorted")) throw Unsupported("it has rising order");
  const std::int64_t first = largest ? tensor.shape()[dim] - k : 0;
  std::vector<std::size_t> positions(k);
  std::iota(positions.begin(), positions.end(), first);
  Tensors results = with_expression<T>(tensor, [&](const auto& x) -> Tensors {
    return {adopt(xt::partition(x, positions, axis)), adopt(xt::argpartition(x, positions, axis))};
  });
  for (Tensor& result : results) {
    if (result.shape() != tensor.shape()) continue;
    Layout part = result.layout;
    part.shape[dim] = k;
    part.offset += first * part.strides[dim];
    result = laid_out(result, std::move(part));
  }
  return results;
};

// The same ops as source text.

void write_arg_extremum(const LineWriter& w) {
  const std::string axis = w.args().has("dim") ? ", " + w.integer(w.args().integer("dim")) : "";
  w.give_with_kept_dims(fmt::format("xt::{}({}{})", w.step.op->name, w.expression(), axis));
}

void write_sort(const LineWriter& w) {
  const std::string arguments = fmt::format("{}, {}", w.expression(), w.args().integer("dim"));
  w.operands.adopt(w.step.results[0], fmt::format("xt::sort({})", arguments));
  w.operands.adopt(w.step.results[1],
                   fmt::format("xt::argsort({}{})", arguments,
                               w.args().flag("stable") ? ", xt::sorting_method::stable" : ""));
}

void write_topk(const LineWriter& w) {
  const std::int64_t k = w.args().integer("k");
  const std::int64_t first = w.args().flag("largest") ? w.step[0].shape[w.axis()] - k : 0;
  Ints positions(k);
  std::iota(positions.begin(), positions.end(), first);
  const std::string x = w.expression();
  const std::string kth = w.vector_of("std::size_t", "kth_positions", positions);
  const std::string part = slices(w.axis(), fmt::format("xt::range({}, {})", first, first + k));
  for (std::size_t index = 0; index < 2; ++index) {
    const Variable& result = w.step.results[index];
    const Variable all = w.operands.temporary(result.id + "_all", result.dtype, w.step[0].shape);
    w.operands.adopt(all, fmt::format("xt::{}partition({}, {}, {})", index == 0 ? "" : "arg", x,
                                      kth, w.args().integer("dim")));
    w.operands.alias(result, all, fmt::format("xt::strided_view({}, {})", all.id, part));
  }
}

}  // namespace

Ops ordering_ops() {
  using Floats = Types<float, double>;
  constexpr std::string_view kHeader = "misc/xsort.hpp";
  return {op<Floats>("argmax", kArgExtremum, {write_arg_extremum, kHeader}),
          op<Floats>("argmin", kArgExtremum, {write_arg_extremum, kHeader}),
          op<Types<double, std::int32_t>>("sort", kSort, {write_sort, kHeader}),
          op<Types<double>>("topk", kTopk, {write_topk, kHeader})};
}

}  // namespace strain::fuzz::xtensor

// The reducers, and the ops of xsort.hpp.

#include <algorithm>
#include <numeric>

#include "fuzz/engines/xtensor/export/calls.h"
#include "fuzz/output/export/literals.h"

namespace strain::fuzz::xtensor {
namespace {

constexpr std::string_view kImmediate = "xt::evaluation_strategy::immediate";

/// Declares a vector, and gives its name.
std::string vector_of(const Writer& w, std::string_view type, const char* hint, const Ints& items) {
  std::string name = w.operands.code.fresh(hint);
  w.statement(
      fmt::format("const std::vector<{}> {} = {}", type, name, literal(items, w.operands.code)));
  return name;
}

/// The line's dims with their signs, in the rising order that reducers demand.
Ints axes_of(const Writer& w) {
  const std::int64_t rank = w.step[0].rank();
  Ints axes = w.args().ints("dim");
  std::sort(axes.begin(), axes.end(),
            [&](std::int64_t a, std::int64_t b) { return axis_of(a, rank) < axis_of(b, rank); });
  return axes;
}

/// The operand `x`, and the axes if there are any.
std::string with_axes(const Writer& w, const std::string& x) {
  const Ints axes = axes_of(w);
  return axes.empty() ? x : x + ", " + vector_of(w, "std::ptrdiff_t", "reduced_axes", axes);
}

/// Makes the result an array, with the dims of size 1 that `keepdim` asks for.
void give_with_kept_dims(const Writer& w, const std::string& value) {
  const Variable result = w.result();
  w.operands.evaluate(result, value);
  if (w.args().flag("keepdim"))
    w.statement(fmt::format("{}.reshape({})", result.id, w.operands.shape(result.shape)));
  w.finish(result);
}

void reduce(const Writer& w) {
  const std::string_view name = w.step.op->name;
  const std::string function = name == "mean" ? fmt::format("xt::mean<{}>", type_of(w.step.compute))
                                              : fmt::format("xt::{}", name);
  const Variable x = w.input();
  if (x.dtype == DType::i32 && axes_of(w).empty() && w.operands.is_adaptable(x)) {
    return give_with_kept_dims(
        w, fmt::format("{}({}, {})", function, w.operands.adaptor(x), kImmediate));
  }
  const bool is_immediate = x.dtype == DType::f64;
  const bool keeps = w.args().flag("keepdim");
  // Only a sum is compiled with `keep_dims`.
  const bool has_option = keeps && name == "sum";
  std::string arguments = with_axes(w, w.operands.expression(x));
  if (has_option) arguments += ", xt::keep_dims";
  if (is_immediate) arguments += fmt::format("{}{}", has_option ? " | " : ", ", kImmediate);
  const std::string value = fmt::format("{}({})", function, arguments);
  if (keeps && !has_option) return give_with_kept_dims(w, value);
  is_immediate ? w.evaluate(value) : w.deliver(value);
}

void variance(const Writer& w) {
  const std::int64_t ddof =
      w.args().maybe_integer("correction").value_or(w.args().flag("unbiased"));
  give_with_kept_dims(w, fmt::format("xt::variance<{}>({}, int64_t({}))", type_of(w.step.compute),
                                     with_axes(w, w.view()), ddof));
}

void cumsum(const Writer& w) {
  w.adopt(fmt::format("xt::cumsum({}, {})", w.expression(), w.args().integer("dim")));
}

void arg_extremum(const Writer& w) {
  const std::string axis = w.args().has("dim") ? ", " + w.integer(w.args().integer("dim")) : "";
  give_with_kept_dims(w, fmt::format("xt::{}({}{})", w.step.op->name, w.expression(), axis));
}

void sort(const Writer& w) {
  const std::string arguments = fmt::format("{}, {}", w.expression(), w.args().integer("dim"));
  w.operands.adopt(w.step.results[0], fmt::format("xt::sort({})", arguments));
  w.operands.adopt(w.step.results[1],
                   fmt::format("xt::argsort({}{})", arguments,
                               w.args().flag("stable") ? ", xt::sorting_method::stable" : ""));
}

void topk(const Writer& w) {
  const std::int64_t k = w.args().integer("k");
  const std::int64_t first = w.args().flag("largest") ? w.step[0].shape[w.axis()] - k : 0;
  Ints positions(k);
  std::iota(positions.begin(), positions.end(), first);
  const std::string x = w.expression();
  const std::string kth = vector_of(w, "std::size_t", "kth_positions", positions);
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

Rows reduction_rows() {
  constexpr std::string_view kSort = "misc/xsort.hpp";
  return {{"sum", {reduce}},
          {"prod", {reduce}},
          {"mean", {reduce}},
          {"amax", {reduce}},
          {"amin", {reduce}},
          {"var", {variance}},
          {"cumsum", {cumsum}},
          {"argmax", {arg_extremum, "", kSort}},
          {"argmin", {arg_extremum, "", kSort}},
          {"sort", {sort, "", kSort}},
          {"topk", {topk, "", kSort}}};
}

}  // namespace strain::fuzz::xtensor

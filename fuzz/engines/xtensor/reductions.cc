// The reducers are two implementations: f64 is reduced immediately, as is a whole tensor of
// i32, and everything else lazily.

#include "fuzz/engines/xtensor/expressions.h"

namespace strain::fuzz::xtensor {
namespace {

using Axes = std::vector<std::ptrdiff_t>;

/// The call's dims with their signs, in the rising order that reducers demand.
Axes axes_of(const Arguments& arguments, std::int64_t rank) {
  Axes axes = sequence<Axes>(arguments.ints("dim"));
  if (!axes.empty() && rank == 0) throw Unsupported("a 0-dim expression has no axis");
  std::sort(axes.begin(), axes.end(), [&](std::ptrdiff_t a, std::ptrdiff_t b) {
    return axis_of(a, rank) < axis_of(b, rank);
  });
  return axes;
}

/// Calls `reducer` with an expression, with the axes if there are any, and with `options`.
template <typename T, typename Reducer, typename... Options>
Tensors reduce(const Call& call, const Reducer& reducer, std::tuple<Options...> options) {
  const Tensor x = input(call);
  const Axes axes = axes_of(call.arguments, x.rank());
  if constexpr (std::is_same_v<T, std::int32_t>) {
    // Along an axis, an immediate reduction refuses a container with strides of its own.
    if (axes.empty() && is_adaptable(x)) {
      return {evaluate(reducer(strided_container<T>(x), xt::evaluation_strategy::immediate))};
    }
  }
  return with_expression<T>(x, [&](const auto& e) -> Tensors {
    if constexpr (std::is_same_v<T, double>) {
      const auto now = std::tuple_cat(options, xt::evaluation_strategy::immediate);
      return {axes.empty() ? evaluate(reducer(e, now)) : evaluate(reducer(e, axes, now))};
    } else {
      const auto later = std::tuple_cat(options, xt::evaluation_strategy::lazy);
      return axes.empty() ? deliver(call, reducer(e, later))
                          : deliver(call, reducer(e, axes, later));
    }
  });
}

template <typename T, typename Reducer>
Tensors reduce(const Call& call, const Reducer& reducer) {
  return with_kept_dims(call, reduce<T>(call, reducer, std::tuple()));
}

// All reducers share the code of `keep_dims`, so only this one is compiled with it.
constexpr auto kSum = []<typename T>(const Call& call, T) {
  const auto sum = [](const auto&... arguments) { return xt::sum(arguments...); };
  return call.arguments.flag("keepdim") ? reduce<T>(call, sum, xt::keep_dims)
                                        : reduce<T>(call, sum);
};

constexpr auto kProd = []<typename T>(const Call& call, T) {
  return reduce<T>(call, [](const auto&... arguments) { return xt::prod(arguments...); });
};

constexpr auto kMean = []<typename T>(const Call& call, T) {
  return reduce<T>(call, [](const auto&... arguments) { return xt::mean<T>(arguments...); });
};

constexpr auto kAmax = []<typename T>(const Call& call, T) {
  return reduce<T>(call, [](const auto&... arguments) { return xt::amax(arguments...); });
};

constexpr auto kAmin = []<typename T>(const Call& call, T) {
  return reduce<T>(call, [](const auto&... arguments) { return xt::amin(arguments...); });
};

constexpr auto kVar = []<typename T>(const Call& call, T) {
  const Arguments& arguments = call.arguments;
  const Tensor x = input(call);
  const std::int64_t ddof =
      arguments.maybe_integer("correction").value_or(arguments.flag("unbiased"));
  if (ddof < 0 || ddof > x.count()) throw Unsupported("it asserts that ddof is within the size");
  const Axes axes = axes_of(call.arguments, x.rank());
  const auto e = view<T>(x);
  return with_kept_dims(call, {axes.empty() ? evaluate(xt::variance<T>(e, ddof))
                                            : evaluate(xt::variance<T>(e, axes, ddof))});
};

constexpr auto kCumsum = []<typename T>(const Call& call, T) {
  const Tensor x = input(call);
  if (x.rank() == 0) throw Unsupported("a 0-dim expression has no axis");
  return with_expression<T>(x, [&](const auto& e) -> Tensors {
    return {adopt(xt::cumsum(e, call.arguments.integer("dim")))};
  });
};

// The same ops as source text.

constexpr std::string_view kImmediate = "xt::evaluation_strategy::immediate";

Ints axes_of(const LineWriter& w) { return sequence<Ints>(axes_of(w.args(), w.step[0].rank())); }

/// The operand `x`, and the axes if there are any.
std::string with_axes(const LineWriter& w, const std::string& x) {
  const Ints axes = axes_of(w);
  return axes.empty() ? x : x + ", " + w.vector_of("std::ptrdiff_t", "reduced_axes", axes);
}

void write_reduce(const LineWriter& w) {
  const std::string_view name = w.step.op->name;
  const std::string function = name == "mean" ? fmt::format("xt::mean<{}>", type_of(w.step.compute))
                                              : fmt::format("xt::{}", name);
  const Variable x = w.input();
  if (x.dtype == DType::i32 && axes_of(w).empty() && w.operands.is_adaptable(x)) {
    return w.give_with_kept_dims(
        fmt::format("{}({}, {})", function, w.operands.adaptor(x), kImmediate));
  }
  const bool is_immediate = x.dtype == DType::f64;
  const bool keeps = w.args().flag("keepdim");
  // Only a sum is compiled with `keep_dims`.
  const bool has_option = keeps && name == "sum";
  std::string arguments = with_axes(w, w.operands.expression(x));
  if (has_option) arguments += ", xt::keep_dims";
  if (is_immediate) arguments += fmt::format("{}{}", has_option ? " | " : ", ", kImmediate);
  const std::string value = fmt::format("{}({})", function, arguments);
  if (keeps && !has_option) return w.give_with_kept_dims(value);
  is_immediate ? w.evaluate(value) : w.deliver(value);
}

void write_variance(const LineWriter& w) {
  const std::int64_t ddof =
      w.args().maybe_integer("correction").value_or(w.args().flag("unbiased"));
  w.give_with_kept_dims(fmt::format("xt::variance<{}>({}, int64_t({}))", type_of(w.step.compute),
                                    with_axes(w, w.view()), ddof));
}

void write_cumsum(const LineWriter& w) {
  w.adopt(fmt::format("xt::cumsum({}, {})", w.expression(), w.args().integer("dim")));
}

}  // namespace

Ops reduction_ops() {
  using Floats = Types<float, double>;
  return {op<Floats>("sum", kSum, {write_reduce}),
          op<Types<float, std::int64_t>>("prod", kProd, {write_reduce}),
          op<Floats>("mean", kMean, {write_reduce}),
          op<Floats>("amax", kAmax, {write_reduce}),
          op<Types<float, std::int32_t>>("amin", kAmin, {write_reduce}),
          op<Types<float>>("var", kVar, {write_variance}),
          op<Types<double, std::int64_t>>("cumsum", kCumsum, {write_cumsum})};
}

}  // namespace strain::fuzz::xtensor

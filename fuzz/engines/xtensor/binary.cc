// The elementwise ops of several operands.

#include "fuzz/engines/xtensor/expressions.h"

namespace strain::fuzz::xtensor {
namespace {

/// The second operand. A number becomes a 0-dim tensor, which saves an instantiation.
Tensor other(const Call& call) {
  if (call.operands.size() == 2) return input(call, 1);
  return constant(call.compute, call.arguments.scalar(call.op == "pow" ? "exponent" : "other"));
}

template <typename T, Aliasing kAliasing = Aliasing::excluded, typename Function>
Tensors apply(const Call& call, const Function& function) {
  const Tensor a = input(call);
  const Tensor b = other(call);
  const auto left = view<T>(a);
  const auto right = view<T>(b);
  return deliver<kAliasing>(call, function(left, right));
}

template <typename Set, typename Function>
Op binary(std::string_view name, Function /*function*/) {
  return op<Set>(name, []<typename T>(const Call& call, T) { return apply<T>(call, Function()); });
}

/// An operator of C++. `update` is its computed assignment, such as `+=`.
template <typename T, Aliasing kAliasing, typename Function, typename Update>
Tensors arithmetic(const Call& call, const Function& function, const Update& update) {
  if (call.arguments.has("alpha") && call.arguments.real("alpha") != 1) {
    throw Unsupported("an operator has no factor");
  }
  const Tensor& first = call.operand<Tensor>(0);
  if (call.form != Form::in_place || first.dtype() != call.compute) {
    return apply<T, kAliasing>(call, function);
  }
  auto target = view<T>(first);
  if (call.operands.size() == 1) {
    update(target, number<T>(call.arguments.scalar("other")));
    return {};
  }
  const Tensor b = other(call);
  const auto right = view<T>(b);
  if constexpr (kAliasing == Aliasing::allowed) {
    update(target, right);
  } else {
    auto proxy = xt::noalias(target);
    update(proxy, right);
  }
  return {};
}

constexpr auto kAdd = []<typename T>(const Call& call, T) {
  return arithmetic<T, Aliasing::allowed>(
      call, [](const auto& a, const auto& b) { return a + b; },
      [](auto& a, const auto& b) { a += b; });
};

constexpr auto kSub = []<typename T>(const Call& call, T) {
  return arithmetic<T, Aliasing::excluded>(
      call, [](const auto& a, const auto& b) { return a - b; },
      [](auto& a, const auto& b) { a -= b; });
};

/// Between containers, the types decide whether one flat loop will do. Every op shares that code.
Tensors product_of_containers(const Call& call) {
  const Tensor a = input(call);
  const Tensor b = other(call);
  return with_expression<double>(a, [&](const auto& left) {
    return with_expression<double>(
        b, [&](const auto& right) -> Tensors { return {evaluate(left * right)}; });
  });
}

constexpr auto kMul = []<typename T>(const Call& call, T) {
  if constexpr (std::is_same_v<T, double>) {
    if (call.form == Form::plain) return product_of_containers(call);
  }
  return arithmetic<T, Aliasing::excluded>(
      call, [](const auto& a, const auto& b) { return a * b; },
      [](auto& a, const auto& b) { a *= b; });
};

constexpr auto kDiv = []<typename T>(const Call& call, T) {
  if (call.arguments.word("rounding_mode") != (std::is_integral_v<T> ? "trunc" : "none")) {
    throw Unsupported("it divides as C++ does");
  }
  return arithmetic<T, Aliasing::excluded>(
      call, [](const auto& a, const auto& b) { return a / b; },
      [](auto& a, const auto& b) { a /= b; });
};

constexpr auto kFmod = []<typename T>(const Call& call, T) {
  return apply<T>(call, [](const auto& a, const auto& b) {
    if constexpr (std::is_integral_v<T>)
      return a % b;
    else
      return xt::fmod(a, b);
  });
};

constexpr auto kWhere = []<typename T>(const Call& call, T) {
  const Tensor a = input(call, 1);
  const Tensor b = input(call, 2);
  return deliver(call, xt::where(view<bool>(call.operand<Tensor>(0)), view<T>(a), view<T>(b)));
};

constexpr auto kClamp = []<typename T>(const Call& call, T) {
  const auto bound = [&](std::string_view key) { return number<T>(call.arguments.scalar(key)); };
  const Tensor tensor = input(call);
  const auto x = view<T>(tensor);
  if (!call.arguments.has("max")) return deliver(call, xt::maximum(x, bound("min")));
  if (!call.arguments.has("min")) return deliver(call, xt::minimum(x, bound("max")));
  if (!(bound("min") <= bound("max"))) throw Unsupported("no value is between the bounds");
  return deliver(call, xt::clip(x, bound("min"), bound("max")));
};

}  // namespace

Ops binary_ops() {
  using Numbers = Types<float, double, std::int64_t>;
  using Two = Types<float, std::int64_t>;
  return {
      op<Two>("add", kAdd),
      op<Numbers>("sub", kSub),
      op<Numbers>("mul", kMul),
      op<Numbers>("div", kDiv),
      op<Two>("fmod", kFmod),
      op<Two>("where", kWhere),
      op<Two>("clamp", kClamp),
      binary<Types<float, double>>("pow",
                                   [](const auto& a, const auto& b) { return xt::pow(a, b); }),
      binary<Two>("minimum", [](const auto& a, const auto& b) { return xt::minimum(a, b); }),
      binary<Two>("maximum", [](const auto& a, const auto& b) { return xt::maximum(a, b); }),
      binary<Two>("eq", [](const auto& a, const auto& b) { return xt::equal(a, b); }),
      binary<Two>("ne", [](const auto& a, const auto& b) { return xt::not_equal(a, b); }),
      binary<Two>("lt", [](const auto& a, const auto& b) { return a < b; }),
      binary<Two>("le", [](const auto& a, const auto& b) { return a <= b; }),
      binary<Two>("gt", [](const auto& a, const auto& b) { return a > b; }),
      binary<Two>("ge", [](const auto& a, const auto& b) { return a >= b; }),
  };
}

}  // namespace strain::fuzz::xtensor

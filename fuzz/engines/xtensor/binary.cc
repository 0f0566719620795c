// The elementwise ops of several operands.

#include "fuzz/engines/xtensor/expressions.h"

// Rows whose text is the very function or operator that is compiled.
#define FUNCTION(name, types, f) \
  binary<types>(name, [](const auto& a, const auto& b) { return f(a, b); }, #f "({}, {})")
#define OPERATOR(name, types, sign) \
  binary<types>(name, [](const auto& a, const auto& b) { return a sign b; }, "{} " #sign " {}")

namespace strain::fuzz::xtensor {
namespace {

/// The second operand. A number becomes a 0-dim tensor, which saves an instantiation.
Tensor other(const Call& call) {
  if (call.operands.size() == 2) return input(call, 1);
  return constant(call.compute, call.arguments.scalar(call.op == "pow" ? "exponent" : "other"));
}

/// Whether the second operand is left for xtensor to promote, which it does as C++ does. Each pair
/// of types is an instantiation, so there is one pair. `add` is too slow to compile, and the two
/// functions give a double for that pair.
bool promotes_itself(std::string_view op, DType compute, DType right) {
  return compute == DType::f32 && right == DType::i64 && op != "add" && op != "pow" && op != "fmod";
}

template <typename T, Aliasing kAliasing = Aliasing::excluded, typename Function>
Tensors apply(const Call& call, const Function& function) {
  const Tensor a = input(call);
  const auto left = view<T>(a);
  if constexpr (std::is_same_v<T, float> && kAliasing == Aliasing::excluded) {
    if (call.operands.size() == 2 &&
        promotes_itself(call.op, call.compute, call.operand<Tensor>(1).dtype())) {
      const auto right = view<std::int64_t>(call.operand<Tensor>(1));
      return deliver(call, function(left, right));
    }
  }
  const Tensor b = other(call);
  const auto right = view<T>(b);
  return deliver<kAliasing>(call, function(left, right));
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

// The same ops as source text.

/// The second operand. A number becomes a 0-dim array.
Variable other(const LineWriter& w) {
  if (w.step.operands.size() == 2) return w.input(1);
  const char* const key = w.args().has("exponent") ? "exponent" : "other";
  Variable number = w.operands.temporary("right_side", w.step.compute, {});
  w.operands.evaluate(number, w.number(key));
  return number;
}

void combine(const LineWriter& w, const std::string& text, bool may_alias = false) {
  const std::string left = w.view();
  const Step& step = w.step;
  const bool is_uncast =
      step.operands.size() == 2 && promotes_itself(step.op->name, step.compute, step[1].dtype);
  const std::string right = w.operands.view(is_uncast ? step[1] : other(w));
  w.deliver(fmt::format(fmt::runtime(text), left, right), may_alias);
}

void write_binary(const LineWriter& w) { combine(w, std::string(w.text)); }

void write_fmod(const LineWriter& w) {
  combine(w, is_floating(w.step.compute) ? "xt::fmod({}, {})" : "{} % {}");
}

/// The row's text is the operator.
void write_arithmetic(const LineWriter& w) {
  const Step& step = w.step;
  if (w.text == "*" && step.compute == DType::f64 && step.form == Form::plain) {
    const std::string left = w.expression();
    return w.evaluate(left + " * " + w.operands.expression(other(w)));
  }
  const bool may_alias = w.text == "+";
  if (step.form != Form::in_place || step[0].dtype != step.compute)
    return combine(w, fmt::format("{{}} {} {{}}", w.text), may_alias);

  std::string target = w.view();
  const bool is_number = step.operands.size() == 1;
  if (!is_number && !may_alias) {
    w.operands.include("core/xnoalias.hpp");
    target = "xt::noalias(" + target + ')';
  }
  w.statement(fmt::format("{} {}= {}", target, w.text, is_number ? w.number("other") : w.view(1)));
}

void write_where(const LineWriter& w) {
  const std::string condition = w.operands.view(w.step[0]);
  const std::string left = w.view(1);
  w.deliver(fmt::format("xt::where({}, {}, {})", condition, left, w.view(2)));
}

void write_clamp(const LineWriter& w) {
  const std::string x = w.view();
  if (!w.args().has("max"))
    return w.deliver(fmt::format("xt::maximum({}, {})", x, w.number("min")));
  if (!w.args().has("min"))
    return w.deliver(fmt::format("xt::minimum({}, {})", x, w.number("max")));
  w.deliver(fmt::format("xt::clip({}, {}, {})", x, w.number("min"), w.number("max")));
}

template <typename Set, typename Function>
Op binary(std::string_view name, Function /*function*/, std::string_view text) {
  return op<Set>(name, []<typename T>(const Call& call, T) { return apply<T>(call, Function()); },
                 {write_binary, "", text});
}

}  // namespace

Ops binary_ops() {
  using Numbers = Types<float, double, std::int64_t>;
  using Floats = Types<float, double>;
  using Two = Types<float, std::int64_t>;
  return {
      op<Two>("add", kAdd, {write_arithmetic, "", "+"}),
      op<Numbers>("sub", kSub, {write_arithmetic, "", "-"}),
      op<Numbers>("mul", kMul, {write_arithmetic, "", "*"}),
      op<Numbers>("div", kDiv, {write_arithmetic, "", "/"}),
      op<Two>("fmod", kFmod, {write_fmod}),
      op<Two>("where", kWhere, {write_where}),
      op<Two>("clamp", kClamp, {write_clamp}),
      FUNCTION("pow", Floats, xt::pow),
      FUNCTION("minimum", Two, xt::minimum),
      FUNCTION("maximum", Two, xt::maximum),
      FUNCTION("eq", Two, xt::equal),
      FUNCTION("ne", Two, xt::not_equal),
      OPERATOR("lt", Two, <),
      OPERATOR("le", Two, <=),
      OPERATOR("gt", Two, >),
      OPERATOR("ge", Two, >=),
  };
}

}  // namespace strain::fuzz::xtensor

// The activations. Each formula is the one that PyTorch documents, step by step.

#include <numbers>

#include "fuzz/ops/elementwise.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

Number gelu_of(const Math& m, const Number& x, bool by_tanh) {
  // The formula gives NaN there, and the limit is 0.
  if (x.value == -HUGE_VALL) return Number::unknown();
  // Backward has the square of x, or its cube, beside a factor that has vanished by then.
  if (x.size() > 1) m.note_power(x, by_tanh ? 3 : 2);
  Number odd;
  if (by_tanh) {
    const Number cubic = m.add(x, m.mul(m.constant(0.044715L), m.mul(x, m.mul(x, x))));
    odd = m.apply(kTanh, m.mul(m.constant(std::sqrt(2 / std::numbers::pi_v<Real>)), cubic));
  } else {
    odd = m.apply(kErf, m.mul(x, m.constant(1 / std::numbers::sqrt2_v<Real>)));
    if (m.dtype() != DType::f64) odd.radius += m.contract().gelu_erf_error;
  }
  return m.mul(m.mul(x, {0.5}), m.add(odd, {1}));
}

Op gelu() {
  Op op = with(Arithmetic::transcendental, unary("gelu", kFloats, false, {}));
  op.parameters = {{"approximate", Type::word, false, "none", {"none", "tanh"}}};
  op.rule = [](const Line& line, Plan& plan) {
    like_input(line, plan);
    plan.formula_steps = line.args.word("approximate") == "tanh" ? 9 : 5;
  };
  op.formula = [](Evaluation& e) {
    const bool by_tanh = e.line.args.word("approximate") == "tanh";
    each(e, [&](const Math& m, const Number& x) { return gelu_of(m, x, by_tanh); });
  };
  op.propose = [](Draft& d) {
    d.any();
    if (d.percent(40)) d.set("approximate", "tanh");
  };
  return op;
}

using Activation = std::function<Number(const Evaluation&, const Math&, const Number&)>;

/// `choices` are what each of the parameters may be proposed as.
Op activation(std::string_view name, Arithmetic arithmetic, const Activation& step,
              std::vector<Parameter> parameters = {}, const std::vector<double>& choices = {}) {
  Op op = with(arithmetic, unary(name, kFloats, false, {}));
  op.rule = [](const Line& line, Plan& plan) {
    like_input(line, plan);
    plan.formula_steps = 8;
    for (const Parameter& parameter : line.op.parameters)
      leave_open_unless_fits(line.args.scalar(parameter.key), plan.compute, plan);
  };
  op.formula = [step](Evaluation& e) {
    each(e, [&](const Math& m, const Number& x) { return step(e, m, x); });
  };
  op.propose = [parameters, choices](Draft& d) {
    d.any();
    for (const Parameter& parameter : parameters) {
      if (d.percent(50)) d.set(parameter.key, d.random().among(choices));
    }
  };
  op.parameters = std::move(parameters);
  return op;
}

/// `op`, for which engines differ unless its attributes meet `holds`.
Op demanding(bool (*holds)(const Arguments&), std::string_view why, Op op) {
  op.rule = [=, rule = op.rule](const Line& line, Plan& plan) {
    plan.leave_open_unless(holds(line.args), Settled::dtype, why);
    rule(line, plan);
  };
  return op;
}

Op only(Set<Form> forms, Op op) {
  op.forms = forms;
  return op;
}

/// x times a gate that vanishes toward -inf. The formula gives NaN there, and the limit is 0.
Number gated(const Math& m, const Number& x, const Number& gate) {
  return x.value == -HUGE_VALL ? Number::unknown() : m.mul(x, gate);
}

Number silu_of(const Math& m, const Number& x) {
  // Backward may multiply the gradient by the gate, which may underflow, and only then by x. Below
  // -1000 the gate is 0 in every dtype.
  if (x.low() < -1) m.note_power({std::min<Real>(-x.low(), 1000), 0, x.node}, 1);
  return gated(m, x, m.apply(kSigmoid, x));
}

constinit const Function kSoftplus = {
    [](auto x) { return std::max(x, decltype(x){0}) + std::log1p(std::exp(-std::fabs(x))); },
    Spread::monotonic, [](auto& m, auto& x, auto&) { return m.apply(kSigmoid, x); }};

// A logarithm of an exponential. Backward may be exp(x - result), from the rounded result.
Number softplus_of(const Math& m, const Number& x) {
  const Number y = m.apply(kIdentity, m.apply(kSoftplus, x));
  return m.with_gradient_error(y, 2 * x.size() + 4 * m.contract().function_ulps);
}

// PyTorch gives x itself from 20 on, and others do not.
Number softplus(const Evaluation& e, const Math& m, const Number& x) {
  const Number beta = constant(e, "beta");
  const Number scaled = m.mul(x, beta);
  Number y = softplus_of(m, scaled);
  // Below that, backward may multiply the gradient by exp(x) before it divides.
  if (scaled.low() <= 20)
    m.note_power({std::exp(std::clamp<Real>(scaled.high(), 0, 20)), 0, y.node}, 1);
  if (scaled.high() > 20) {
    const Real cut = std::exp(-std::max<Real>(scaled.low(), 19));
    y = m.with_gradient_error(widened(y, cut), cut / m.roundoff());
  }
  return m.scale_down(y, beta);
}

/// x above zero, and `below(x)` under it.
Number rectified(const Math& m, const Number& x, const UnaryStep& below) {
  if (x.low() > 0) return x;
  if (x.high() < 0) return below(m, x);
  return m.add(m.max(x, {0}), below(m, m.min(x, {0})));
}

Number elu_of(const Math& m, const Number& x, const Number& alpha) {
  return rectified(m, x, [&](const Math&, const Number& negative) {
    // The 1 may be subtracted from a rounded exp. Backward may add it again to the rounded result.
    Number y = m.sub(m.apply(kExp, negative.untracked()), {1});
    y.node = m.mul(negative, m.add(m.round(y, 3), {1})).node;
    return m.mul(alpha, y);
  });
}

Number hardsigmoid_of(const Math& m, const Number& x) {
  if (x.low() > 3 || x.high() < -3) return {x.value > 0 ? 1 : 0};
  return m.min(m.max(m.add(m.scale_down(x, {6}), {0.5}), {0}), {1});
}

}  // namespace

std::vector<Op> activation_ops() {
  using enum Arithmetic;
  using E = const Evaluation&;
  using M = const Math&;
  using X = const Number&;
  return {
      unary("relu", kNumbers, false, [](M m, X x) { return m.max({0}, x, Ties::first); }),
      gelu(),
      only(kWithInPlace,
           activation("silu", transcendental, [](E, M m, X x) { return silu_of(m, x); })),
      only(kWithInPlace,
           activation("mish", transcendental,
                      [](E, M m, X x) { return gated(m, x, m.apply(kTanh, softplus_of(m, x))); })),
      only(kPlain,
           demanding([](const Arguments& args) { return args.real("beta") > 0; },
                     "beta is not positive",
                     activation("softplus", transcendental, softplus,
                                {with_default("beta", Type::number, 1)}, {0.5, 2.0, 10.0}))),
      only(kPlain, activation("logsigmoid", transcendental,
                              [](E, M m, X x) { return m.neg(softplus_of(m, m.neg(x))); })),
      only(kWithInPlace,
           demanding([](const Arguments& args) { return args.real("negative_slope") >= 0; },
                     "the slope is negative",
                     activation("leaky_relu", algebraic,
                                [](E e, M m, X x) {
                                  return rectified(m, x, [&](M, X negative) {
                                    return m.mul(constant(e, "negative_slope"), negative);
                                  });
                                },
                                {{"negative_slope", Type::number, false, 0.01}},
                                {0.0, 0.125, 0.2, 1.0, 2.0}))),
      only(kWithInPlace,
           demanding([](const Arguments& args) { return args.real("alpha") > 0; },
                     "alpha is not positive",
                     activation("elu", transcendental,
                                [](E e, M m, X x) { return elu_of(m, x, constant(e, "alpha")); },
                                {with_default("alpha", Type::number, 1)}, {0.5, 2.0}))),
      only(kWithInPlace, activation("selu", transcendental,
                                    [](E, M m, X x) {
                                      return m.mul(
                                          m.constant(1.0507009873554804934L),
                                          elu_of(m, x, m.constant(1.6732632423543772848L)));
                                    })),
      only(kWithInPlace,
           demanding(
               [](const Arguments& args) { return args.real("min_val") <= args.real("max_val"); },
               "the bounds cross",
               activation("hardtanh", none,
                          [](E e, M m, X x) {
                            return m.min(m.max(x, constant(e, "min_val")), constant(e, "max_val"));
                          },
                          {with_default("min_val", Type::number, -1),
                           with_default("max_val", Type::number, 1)},
                          {-2.0, 0.0, 0.0, 0.1, 6.0, 6.0}))),
      only(kWithInPlace,
           activation("hardsigmoid", algebraic, [](E, M m, X x) { return hardsigmoid_of(m, x); })),
      // It may multiply by 6 and then divide by it, even where the gate is wide open.
      only(kWithInPlace, activation("hardswish", algebraic,
                                    [](E, M m, X x) {
                                      const Number y = gated(m, x, hardsigmoid_of(m, x));
                                      // The sixth may be taken of x first.
                                      return m.through_underflow(
                                          widened(y, 3 * m.roundoff() * y.size()), 3);
                                    })),
  };
}

}  // namespace strain::fuzz

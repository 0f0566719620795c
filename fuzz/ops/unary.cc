#include <numbers>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

using Step = std::function<Number(const Math&, const Number&)>;

void each(Evaluation& e, const Step& step) {
  for (std::size_t at = 0; at < e.in[0].size(); ++at) e.out[0][at] = step(e.math, e.in[0][at]);
}

/// An op that keeps its operand's dtype.
Op unary(std::string_view name, Set<DType> dtypes, bool signed_zero, const Step& step) {
  return {.name = name,
          .forms = kEveryForm,
          .dtypes = dtypes,
          .rule = like_input,
          .formula = [step](Evaluation& e) { each(e, step); },
          .propose = [](Draft& d) { d.any(); },
          .signed_zero = signed_zero,
          .elementwise = true,
          .arithmetic = Arithmetic::none};
}

/// An op that turns integers into floats.
Op floating(std::string_view name, const Step& step) {
  Op op = with(Arithmetic::algebraic, unary(name, kAnyDType, false, step));
  op.rule = [](const Line& line, Plan& plan) {
    plan.add(floating_dtype(line[0].dtype), line[0].shape);
  };
  return op;
}

Op function(std::string_view name, const Function& f) {
  return with(Arithmetic::transcendental,
              floating(name, [f](const Math& m, const Number& x) { return m.apply(f, x); }));
}

Op rounding(std::string_view name, const Step& step) {
  Op op = unary(name, kNumbers, true, step);
  op.rounds = true;
  return op;
}

Op stairs(std::string_view name, const RealFunction& f) {
  return rounding(name, [f](const Math& m, const Number& x) { return m.stairs(f, x); });
}

// These are named because the slope of one is the other, and because gelu is built from erf.
extern const Function kCos;
constinit const Function kSin = {[](auto x) { return std::sin(x); }, Spread::slope_within_one,
                                 [](auto& m, auto& x, auto&) { return m.apply(kCos, x); }};
constinit const Function kCos = {[](auto x) { return std::cos(x); }, Spread::slope_within_one,
                                 [](auto& m, auto& x, auto&) { return m.neg(m.apply(kSin, x)); }};
constinit const Function kErf = {[](auto x) { return std::erf(x); }, Spread::monotonic,
                                 [](auto& m, auto& x, auto&) {
                                   return m.mul(m.constant(2 * std::numbers::inv_sqrtpi_v<Real>),
                                                m.apply(kExp, m.neg(m.mul(x, x))));
                                 }};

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

Number reciprocal_of(const Math& m, const Number& x) {
  Number y = m.div({1}, x);
  const Real ulps = m.dtype() == DType::f64 ? 0 : m.contract().reciprocal_ulps;
  if (ulps == 0 || !y.is_finite()) return y;
  y.radius += static_cast<double>(ulps * 2 * format_of(DType::f32).roundoff * y.size());
  return y;
}

constexpr RealFunction kSign = [](auto x) { return x > 0 ? 1 : x < 0 ? -1 : 0; };

}  // namespace

std::vector<Op> unary_ops() {
  return {
      linear(unary("neg", kNumbers, true, [](const Math& m, const Number& x) { return m.neg(x); })),
      unary("abs", kNumbers, true, [](const Math& m, const Number& x) { return m.abs(x); }),
      unary("sign", kAnyDType, false,
            [](const Math& m, const Number& x) { return m.stairs(kSign, x); }),
      function("exp", kExp),
      function("expm1", {[](auto x) { return std::expm1(x); }, Spread::monotonic,
                         [](auto& m, auto&, auto& y) { return m.add(y, {1}); }}),
      function("log", kLog),
      function("log1p", {[](auto x) { return std::log1p(x); }, Spread::monotonic,
                         [](auto& m, auto& x, auto&) { return m.div({1}, m.add(x, {1})); }}),
      with(Arithmetic::algebraic, function("sqrt", kSqrt)),
      floating("rsqrt",
               [](const Math& m, const Number& x) {
                 // The root of zero is exact, though a function's bound does not say so.
                 const Number y = m.div({1}, x.is_zero() ? x : m.apply(kSqrt, x));
                 m.note_power(y, 3);
                 return y;
               }),
      floating("reciprocal", reciprocal_of),
      function("sin", kSin),
      function("cos", kCos),
      function("atan",
               {[](auto x) { return std::atan(x); }, Spread::monotonic,
                [](auto& m, auto& x, auto&) { return m.div({1}, m.add(m.mul(x, x), {1})); }}),
      function("tanh", kTanh),
      function("sigmoid", kSigmoid),
      unary("relu", kNumbers, false,
            [](const Math& m, const Number& x) { return m.max({0}, x, Ties::first); }),
      gelu(),
      function("erf", kErf),
      stairs("floor", [](auto x) { return std::floor(x); }),
      stairs("ceil", [](auto x) { return std::ceil(x); }),
      rounding("round",
               [](const Math& m, const Number& x) {
                 if (m.contract().rounds_ties_away)
                   return m.stairs([](auto y) { return std::round(y); }, x);
                 return m.stairs([](auto y) { return std::nearbyint(y); }, x);
               }),
  };
}

}  // namespace strain::fuzz

#include <numbers>

#include "fuzz/ops/elementwise.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// An op that turns integers into floats.
Op floating(std::string_view name, const UnaryStep& step) {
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

Op rounding(std::string_view name, const UnaryStep& step) {
  Op op = unary(name, kNumbers, true, step);
  op.rounds = true;
  return op;
}

Op stairs(std::string_view name, const RealFunction& f) {
  return rounding(name, [f](const Math& m, const Number& x) { return m.stairs(f, x); });
}

Number reciprocal_of(const Math& m, const Number& x) {
  Number y = m.div({1}, x);
  const Real ulps = m.dtype() == DType::f64 ? 0 : m.contract().reciprocal_ulps;
  if (ulps == 0 || !y.is_finite()) return y;
  y.radius += static_cast<double>(ulps * 2 * format_of(DType::f32).roundoff * y.size());
  return y;
}

/// 1 / sqrt(a - b), which is the slope of each inverse of a sine or a cosine.
Number inverse_root(const Math& m, const Number& a, const Number& b) {
  return m.div({1}, m.apply(kSqrt, m.sub(a, b)));
}

extern const Function kCoshOfSize;
constinit const Function kSinh = {
    [](auto x) { return std::sinh(x); }, Spread::monotonic,
    [](auto& m, auto& x, auto&) { return m.apply(kCoshOfSize, m.abs(x)); }};
constinit const Function kAsin = {
    [](auto x) { return std::asin(x); }, Spread::monotonic,
    [](auto& m, auto& x, auto&) { return inverse_root(m, {1}, m.mul(x, x)); }};

/// It rises with the size of its argument, and is given nothing else.
constinit const Function kCoshOfSize = {
    [](auto x) { return std::cosh(std::max(x, decltype(x){0})); }, Spread::monotonic,
    [](auto& m, auto& x, auto&) { return m.apply(kSinh, x); }};

Op nan_to_num() {
  Op op = unary("nan_to_num", kFloats, true, {});
  op.parameters = {{"nan", Type::number, false, 0.0},
                   optional("posinf", Type::number),
                   optional("neginf", Type::number)};
  op.rule = [](const Line& line, Plan& plan) {
    like_input(line, plan);
    for (const Scalar& scalar : scalars_of(line, {"nan", "posinf", "neginf"})) {
      leave_open_unless_fits(scalar, plan.compute, plan);
      plan.leave_open_unless(std::isfinite(real_of(scalar)), Settled::dtype,
                             "a substitute is not finite");
    }
  };
  op.formula = [](Evaluation& e) {
    const Real max = format_of(e.plan.compute).max;
    each(e, [&](const Math& /*m*/, const Number& x) {
      if (!x.is_known() || std::isfinite(x.value)) return x.size() <= max ? x : Number::unknown();
      const char* key = std::isnan(x.value) ? "nan" : x.value > 0 ? "posinf" : "neginf";
      return e.line.args.has(key) ? constant(e, key) : Number{x.value > 0 ? max : -max};
    });
  };
  op.propose = [](Draft& d) {
    const DType dtype = d.any().dtype;
    for (const char* key : {"nan", "posinf", "neginf"}) {
      if (d.percent(35)) d.set(key, static_cast<double>(real_of(d.scalar(dtype))));
    }
  };
  return op;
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
      function("erf", kErf),
      function("erfc", {[](auto x) { return std::erfc(x); }, Spread::monotonic,
                        [](auto& m, auto& x, auto& y) { return m.neg(kErf.slope(m, x, y)); }}),
      function("exp2", kExp2),
      function("log2", {[](auto x) { return std::log2(x); }, Spread::monotonic,
                        [](auto& m, auto& x, auto&) {
                          return m.div({1}, m.mul(x, m.constant(std::numbers::ln2_v<Real>)));
                        }}),
      function("log10", {[](auto x) { return std::log10(x); }, Spread::monotonic,
                         [](auto& m, auto& x, auto&) {
                           return m.div({1}, m.mul(x, m.constant(std::numbers::ln10_v<Real>)));
                         }}),
      function("tan", {[](auto x) { return std::tan(x); }, Spread::unbounded,
                       [](auto& m, auto&, auto& y) { return m.add(m.mul(y, y), {1}); }}),
      // An engine may take it as twice an arctangent.
      with(Arithmetic::transcendental, floating("asin",
                                                [](const Math& m, const Number& x) {
                                                  return m.through_underflow(m.apply(kAsin, x), 2);
                                                })),
      function("acos",
               {[](auto x) { return std::acos(x); }, Spread::monotonic,
                [](auto& m, auto& x, auto&) { return m.neg(inverse_root(m, {1}, m.mul(x, x))); }}),
      function("sinh", kSinh),
      with(Arithmetic::transcendental,
           floating("cosh",
                    [](const Math& m, const Number& x) { return m.apply(kCoshOfSize, m.abs(x)); })),
      function("asinh",
               {[](auto x) { return std::asinh(x); }, Spread::monotonic,
                [](auto& m, auto& x, auto&) { return inverse_root(m, m.mul(x, x), {-1}); }}),
      function("acosh",
               {[](auto x) { return std::acosh(x); }, Spread::monotonic,
                [](auto& m, auto& x, auto&) { return inverse_root(m, m.mul(x, x), {1}); }}),
      function("atanh",
               {[](auto x) { return std::atanh(x); }, Spread::monotonic,
                [](auto& m, auto& x, auto&) { return m.div({1}, m.sub({1}, m.mul(x, x))); }}),
      with(Arithmetic::algebraic, unary("square", kNumbers, false,
                                        [](const Math& m, const Number& x) {
                                          // Backward doubles x before it looks at the gradient.
                                          if (2 * x.size() > format_of(m.dtype()).max)
                                            m.mark_singular();
                                          return m.mul(x, x);
                                        })),
      nan_to_num(),
      unary("frac", kFloats, false,
            [](const Math& m, const Number& x) { return m.sub(x, m.trunc(x)); }),
      rounding("trunc", [](const Math& m, const Number& x) { return m.trunc(x); }),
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

// The elementwise ops that take several steps over two or three operands.

#include <algorithm>

#include "fuzz/ops/elementwise.h"
#include "fuzz/ops/statistics.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

constinit const PairFunction kAtan2 = {
    [](Real y, Real x) { return std::atan2(y, x); },
    [](const Number& y, const Number& x) {
      // It jumps across the negative half of the x axis.
      if (x.low() <= 0 && y.low() <= 0 && y.high() >= 0) return HUGE_VALL;
      return 1 / std::max(std::fabs(y.value) - y.radius, std::fabs(x.value) - x.radius);
    },
    [](const Math& m, const Number& y, const Number& x, const Number&) {
      const Number inverse = m.div({1}, m.add(m.mul(x, x), m.mul(y, y)));
      return std::array{m.mul(x, inverse), m.neg(m.mul(y, inverse))};
    }};

constinit const PairFunction kHypot = {
    [](Real a, Real b) { return std::hypot(a, b); },
    [](const Number&, const Number&) { return 1.0L; },
    [](const Math& m, const Number& a, const Number& b, const Number& length) {
      return std::array{m.div(a, length), m.div(b, length)};
    }};

// The backward of these two may multiply the gradient by an operand before it divides.
Number angle_of(const Math& m, const Number& y, const Number& x) {
  const Number angle = m.apply(kAtan2, y, x);
  m.note_power({std::hypot(y.size(), x.size()), 0, angle.node}, 2);
  return angle;
}

Number length_of(const Math& m, const Number& a, const Number& b) {
  const Number length = m.apply(kHypot, a, b);
  m.note_power(length, 2);
  return length;
}

Number log_add_exp(const Math& m, const Number& a, const Number& b) {
  // Backward may divide by 1 + exp(a - b), which overflows.
  if (!(std::fabs(a.value - b.value) + a.radius + b.radius + 1 <
        std::log(format_of(m.dtype()).max)))
    m.mark_singular();
  Number result = logsumexp_of(m, {a, b});
  // It may also take one slope as 1 less the other.
  const Number slack = Number::around(0, 2 * m.contract().function_ulps * m.roundoff());
  if (result.is_tracked())
    result.node = m.sum(Numbers{result, m.mul(slack, a), m.mul(slack, b)}).node;
  return result;
}

/// An op of two tensors, with no form in place unless it says so.
Op pair(std::string_view name, Set<DType> dtypes, Set<Form> forms, Arithmetic arithmetic,
        const BinaryStep& step) {
  Op op = with(arithmetic, binary(name, dtypes, step, ""));
  op.forms = forms;
  return op;
}

/// `op`, which turns integers into floats.
Op floating(Op op) {
  op.rule = [](const Line& line, Plan& plan) { add_promoted(line, plan, {}, true); };
  return op;
}

Number with_sign(const Math& m, const Number& a, const Number& b) {
  // No op promises the sign of a NaN.
  if (std::isnan(b.value) || (!b.is_exact() && b.low() <= 0 && b.high() >= 0))
    return Number::unknown();
  return std::signbit(b.value.head()) ? m.neg(m.abs(a)) : m.abs(a);
}

BinaryStep ignoring_nan(bool largest) {
  return [largest](const Math& m, const Number& a, const Number& b) {
    if (!a.is_known() || !b.is_known()) return Number::unknown();
    if (std::isnan(a.value) || std::isnan(b.value)) return std::isnan(a.value) ? b : a;
    return largest ? m.max(a, b) : m.min(a, b);
  };
}

// PyTorch documents it as input * 2^other, so a power that is out of range leaves it open.
Op ldexp() {
  Op op = pair("ldexp", {DType::f32, DType::f64}, kEveryForm, Arithmetic::transcendental,
               [](const Math& m, const Number& x, const Number& exponent) {
                 return m.mul(x, m.apply(kExp2, exponent));
               });
  op.note = "The exponents are integers";
  op.rule = [](const Line& line, Plan& plan) {
    undecided_unless(line[1].dtype == DType::i32 || line[1].dtype == DType::i64,
                     "the exponents are not of i32 or i64");
    plan.add(floating_dtype(line[0].dtype), broadcast_all(line));
    plan.leave_open_unless(is_floating(line[0].dtype), Settled::shape,
                           "the input is not of floats");
  };
  op.propose = [](Draft& d) {
    const Shape shape = d.compatible(d.any().shape);
    const DType dtype = d.percent(70) ? DType::i32 : DType::i64;
    d.percent(60) ? d.filled(shape, dtype, "uniform") : d.shaped(shape, dtype);
  };
  return op;
}

void propose_alike(Draft& d, int more) {
  const Tensor& x = d.any();
  const Shape shape = x.shape;
  const DType dtype = x.dtype;
  for (; more > 0; --more) d.shaped(d.narrower(shape), dtype);
}

// For a weight over a half, engines may work back from the end.
Number between_ends(const Math& m, const Number& start, const Number& end, const Number& weight) {
  const Number span = m.sub(end, start);
  const Number back =
      m.sub(end.untracked(), m.mul(span.untracked(), m.sub({1}, weight.untracked())));
  return either(m.add(start, m.mul(weight, span)), back);
}

Op lerp() {
  return {.name = "lerp",
          .min_operands = 2,
          .max_operands = 3,
          .scalar_operand = "weight",
          .parameters = {optional("weight", Type::number)},
          .forms = kEveryForm,
          .dtypes = kFloats,
          .note = "The start, the end, the weight",
          .rule =
              [](const Line& line, Plan& plan) {
                leave_open_unless_one_dtype(line, plan);
                plan.add(line[0].dtype, broadcast_all(line));
                if (line.args.has("weight"))
                  leave_open_unless_fits(line.args.scalar("weight"), plan.compute, plan);
                plan.formula_steps = 4;
              },
          .formula =
              [](Evaluation& e) {
                each_broadcast(e, [&](const auto& item) {
                  return between_ends(e.math, item(0), item(1),
                                      e.in.size() == 3 ? item(2) : constant(e, "weight"));
                });
              },
          .propose =
              [](Draft& d) {
                const bool has_number = d.percent(50);
                propose_alike(d, has_number ? 1 : 2);
                if (has_number)
                  d.set("weight", d.random().pick({0.0, 0.25, 0.3, 0.5, 0.9, 1.0, -1.0, 2.0}));
              },
          .elementwise = true};
}

Op clip() {
  return {.name = "clip",
          .min_operands = 3,
          .forms = kEveryForm,
          .dtypes = kNumbers,
          .note = "`clamp` between two tensors: the input, the lower bound, the upper bound",
          .rule = [](const Line& line, Plan& plan) { add_promoted(line, plan, {}, false); },
          .formula =
              [](Evaluation& e) {
                each_broadcast(e, [&](const auto& item) {
                  return e.math.min(e.math.max(item(0), item(1)), item(2));
                });
              },
          .propose = [](Draft& d) { propose_alike(d, 2); },
          .elementwise = true,
          .arithmetic = Arithmetic::none};
}

/// input + value * a * b, or the same with a / b. The factor may go with either part.
Op accumulating(std::string_view name, bool divides) {
  return {.name = name,
          .min_operands = 3,
          .parameters = {with_default("value", Type::number, 1)},
          .forms = kEveryForm,
          .dtypes = divides ? kFloats : kNumbers,
          .rule =
              [](const Line& line, Plan& plan) {
                leave_open_unless_one_dtype(line, plan);
                plan.add(line[0].dtype, broadcast_all(line));
                leave_open_unless_factor_fits(line.args.scalar("value"), plan.compute, plan);
              },
          .formula =
              [divides](Evaluation& e) {
                const Math& m = e.math;
                const Number value = constant(e, "value");
                const auto join = [&](const Number& a, const Number& b) {
                  return divides ? m.scale_down(a, b) : m.mul(a, b);
                };
                each_broadcast(e, [&](const auto& item) {
                  const Number late = m.mul(value, join(item(1).untracked(), item(2).untracked()));
                  const Number sum =
                      m.add(item(0), either(join(m.mul(value, item(1)), item(2)), late));
                  return m.with_slope_underflow(m.with_slope_underflow(sum, item(1)), item(2));
                });
              },
          .propose =
              [](Draft& d) {
                propose_alike(d, 2);
                if (d.percent(60)) d.set("value", value_of(d.factor(d.operand(0).dtype)));
              },
          .elementwise = true};
}

}  // namespace

std::vector<Op> blend_ops() {
  using enum Arithmetic;
  return {
      floating(pair("atan2", kAnyDType, kEveryForm, transcendental, angle_of)),
      pair("hypot", kFloats, kEveryForm, transcendental, length_of),
      pair("logaddexp", kFloats, kWithOut, transcendental, log_add_exp),
      floating(pair("copysign", kAnyDType, kEveryForm, none, with_sign)),
      pair("fmax", kAnyDType, kWithOut, none, ignoring_nan(true)),
      pair("fmin", kAnyDType, kWithOut, none, ignoring_nan(false)),
      ldexp(),
      lerp(),
      clip(),
      accumulating("addcmul", false),
      accumulating("addcdiv", true),
  };
}

}  // namespace strain::fuzz

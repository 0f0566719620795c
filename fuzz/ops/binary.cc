#include <algorithm>

#include "fuzz/ops/elementwise.h"
#include "fuzz/ops/statistics.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

Op scaled(std::string_view name, bool subtracts) {
  Op op = binary(name, subtracts ? kNumbers : kAnyDType, {});
  op.parameters.push_back(with_default("alpha", Type::number, 1));
  op.sums = !subtracts;
  op.rule = [subtracts](const Line& line, Plan& plan) {
    binary_rule(line, plan);
    leave_open_unless_factor_fits(line.args.scalar("alpha"), plan.compute, plan);
    const bool has_bool =
        line[0].dtype == DType::boolean || line.operands.back()->dtype == DType::boolean ||
        (line.args.has("other") && category_of(line.args.scalar("other")) == Category::boolean);
    plan.leave_open_unless(!subtracts || !has_bool, Settled::shape, "bools are not subtracted");
  };
  op.formula = [subtracts](Evaluation& e) {
    const Number alpha = constant(e, "alpha");
    each_pair(e, [&](const Math& m, const Number& a, const Number& b) {
      const Number term = alpha.value == 1 ? b : m.mul(alpha, b);
      return regrouped(m, subtracts ? m.sub(a, term) : m.add(a, term), a, term);
    });
  };
  op.propose = [](Draft& d) {
    const DType dtype = propose_pair(d, "other", false);
    if (d.percent(25)) d.set("alpha", value_of(d.factor(dtype)));
  };
  return op;
}

/// Integer division, truncated or floored.
Number whole_quotient(const Math& m, const Number& a, const Number& b, bool floors) {
  const Wide top = integer_of(a);
  const Wide bottom = integer_of(b);
  const bool rounds_down = floors && top % bottom != 0 && (top < 0) != (bottom < 0);
  return {wrapped(top / bottom - (rounds_down ? 1 : 0), m.dtype())};
}

/// The promise covers a number, and a tensor whose elements each serve several quotients.
bool may_take_reciprocal(const Evaluation& e) {
  if (!e.math.contract().divides_by_reciprocal) return false;
  return e.in.size() == 1 || e.in[1].size() < e.out[0].size() || repeats(e.line[1].positions);
}

Number quotient(const Math& m, const Number& a, const Number& b, bool by_reciprocal) {
  return by_reciprocal ? m.scale_down(a, b) : m.div(a, b);
}

Number floor_of(const Math& m, const Number& x) {
  return m.round(m.stairs([](auto y) { return std::floor(y); }, x));
}

/// Whether the engine may take this step's result for zero, and go on from there.
bool may_vanish(const Math& m, Real x) {
  return may_flush(m.dtype(), m.contract()) && x != 0 &&
         std::fabs(x) < format_of(m.dtype()).min_normal;
}

// Python takes (a - fmod(a, b)) / b, lowers it by one where the signs call for that, and goes to
// the nearest whole number. That is the true floor, unless three roundings can add up to a half.
std::optional<Number> floor_as_python(const Math& m, const Number& a, const Number& b) {
  if (!a.is_exact() || !b.is_exact() || b.is_zero()) return std::nullopt;
  const Real rest = std::fmod(Real{a.value}, Real{b.value});
  if (std::isnan(rest)) return Number::nan();
  if (may_vanish(m, rest)) return Number::unknown();
  const bool crosses = rest != 0 && (rest < 0) != (b.value < 0);
  const Real whole = std::nearbyint((a.value - rest) / b.value) - (crosses ? 1 : 0);
  // The fourth rounding is that of a reciprocal.
  return 8 * m.roundoff() * (std::fabs(whole) + 1) < 1 ? std::optional(Number{whole})
                                                       : std::nullopt;
}

Number floor_quotient(const Math& m, const Number& a, const Number& b, bool by_reciprocal) {
  Number ratio = quotient(m, a, b, by_reciprocal);
  if (by_reciprocal && may_vanish(m, 1 / Real{b.value})) return Number::unknown();
  if (m.contract().floors_rounded_quotient) return floor_of(m, ratio);
  if (m.contract().floors_as_python && ratio.is_known()) {
    if (const std::optional<Number> exact = floor_as_python(m, a, b)) return *exact;
  }
  // The two ways disagree when an operand is infinite.
  if (std::isinf(a.value) || std::isinf(b.value)) return Number::unknown();
  if (ratio.is_finite() && !(ratio.is_exact() && ratio.value == m.trunc(ratio).value))
    ratio = Number::around(ratio.value, ratio.radius + 6 * m.roundoff() * ratio.size());
  return floor_of(m, ratio);
}

/// An engine may take its slope as zero times that of the quotient, so that stays on the tape.
BinaryStep rounded_division(const Evaluation& e, bool floors) {
  return [floors, by_reciprocal = may_take_reciprocal(e)](const Math& m, const Number& a,
                                                          const Number& b) {
    if (!m.is_floating()) return whole_quotient(m, a, b, floors);
    return floors ? floor_quotient(m, a, b, by_reciprocal)
                  : m.round(m.trunc(quotient(m, a, b, by_reciprocal)));
  };
}

Number remainder_of(const Math& m, const Number& a, const Number& b) {
  Number rest = m.fmod(a, b);
  if (may_vanish(m, rest.value)) rest.radius = HUGE_VAL;
  // A quotient that rounds to a whole number leaves the slope in b open by one.
  const bool crosses = rest.value != 0 && (rest.value < 0) != (b.value < 0);
  if (b.is_tracked() && std::fabs(rest.value) <= 8 * m.roundoff() * a.size()) m.mark_singular();
  return crosses ? m.add(rest, b) : rest;
}

constexpr std::string_view kByZero = "an integer is divided by zero";

/// Runs a division. Whether it is legal depends on the data when the dtype is an integer.
void each_division(Evaluation& e, const BinaryStep& step) {
  each_pair(e, [&](const Math& m, const Number& a, const Number& b) {
    if (!m.is_floating()) {
      always_refuse_unless(b.value != 0, kByZero);
      if (b.value == -1 && a.value == format_of(m.dtype()).lowest) {
        e.plan.allow_refusal("the quotient overflows");
        e.plan.may_trap = true;
      }
    }
    return step(m, a, b);
  });
}

void division_rule(const Line& line, Plan& plan, bool to_float = false) {
  add_promoted(line, plan, scalars_of(line, {"other"}), to_float);
  if (is_floating(plan.compute)) return;
  plan.needs_divisor = line.operands.size() == 2;
  refuse_unless(plan.needs_divisor || line.args.real("other") != 0, kByZero);
}

Op division(std::string_view name, const BinaryStep& step) {
  Op op = binary(name, kNumbers, {});
  op.rule = [](const Line& line, Plan& plan) { division_rule(line, plan); };
  op.formula = [step](Evaluation& e) { each_division(e, step); };
  op.propose = [](Draft& d) { propose_pair(d, "other", true); };
  op.divides = true;
  op.arithmetic = Arithmetic::none;
  return op;
}

Op div() {
  Op op = with(Arithmetic::algebraic, division("div", {}));
  op.parameters.push_back({"rounding_mode", Type::word, false, "none", {"none", "trunc", "floor"}});
  op.rule = [](const Line& line, Plan& plan) {
    division_rule(line, plan, line.args.word("rounding_mode") == "none");
  };
  op.formula = [](Evaluation& e) {
    const std::string& mode = e.line.args.word("rounding_mode");
    if (mode != "none") return each_division(e, rounded_division(e, mode == "floor"));
    const bool by_reciprocal = may_take_reciprocal(e);
    each_pair(e, [&](const Math& m, const Number& a, const Number& b) {
      return quotient(m, a, b, by_reciprocal);
    });
  };
  op.propose = [](Draft& d) {
    propose_pair(d, "other", true);
    if (d.percent(55)) d.set("rounding_mode", d.percent(50) ? "trunc" : "floor");
  };
  return op;
}

Op floor_divide() {
  Op op = division("floor_divide", {});
  op.formula = [](Evaluation& e) { each_division(e, rounded_division(e, true)); };
  op.rule = [](const Line& line, Plan& plan) {
    division_rule(line, plan);
    // PyTorch has no derivative for it. An engine that has one must give zeros.
    if (line.any_requires_grad()) plan.allow_refusal("it need not have a derivative");
    plan.backward_is_partial = true;
  };
  return op;
}

Op pow() {
  Op op = binary(
      "pow", kNumbers, [](const Math& m, const Number& a, const Number& b) { return m.pow(a, b); },
      "exponent");
  op.rule = [](const Line& line, Plan& plan) {
    binary_rule(line, plan);
    if (!is_floating(plan.compute) && line.args.has("exponent") && line.args.real("exponent") < 0) {
      plan.allow_refusal("an integer is raised to a negative scalar");
    }
    // Its slope has a power of its own, whose scalar must fit the dtype as this one's must.
    plan.backward_is_partial = is_floating(plan.compute) && line.args.has("exponent") &&
                               !fits(line.args.real("exponent") - 1, plan.compute);
  };
  return op;
}

Op comparison(std::string_view name, bool (*holds)(Real, Real)) {
  Op op = binary(name, kAnyDType, [holds](const Math& m, const Number& a, const Number& b) {
    const Real max = format_of(m.dtype()).max;
    const auto overflows = [&](const Number& x) {
      return std::isfinite(x.value) && x.size() > max;
    };
    const bool decided =
        (a.is_exact() && b.is_exact()) || !(a.low() <= b.high() && b.low() <= a.high());
    if (!decided || (m.is_floating() && (overflows(a) || overflows(b)))) return Number::unknown();
    return Number{holds(a.value, b.value)};
  });
  return predicate(op);
}

Op extremum(std::string_view name, bool largest) {
  Op op = binary(
      name, kAnyDType,
      [largest](const Math& m, const Number& a, const Number& b) {
        return largest ? m.max(a, b, Ties::even) : m.min(a, b, Ties::even);
      },
      "");
  op.forms = kWithOut;
  op.arithmetic = Arithmetic::none;
  return op;
}

Op where() {
  return {.name = "where",
          .min_operands = 3,
          .forms = kWithOut,
          .dtypes = kAnyDType,
          .note = "The condition comes first",
          .rule =
              [](const Line& line, Plan& plan) {
                take_unconverted(line, 0, DType::boolean, plan);
                plan.add(common_dtype(std::span(line.operands).subspan(1)), broadcast_all(line));
              },
          .formula =
              [](Evaluation& e) {
                each_broadcast(e, [](const auto& item) { return item(item(0).is_zero() ? 2 : 1); });
              },
          .propose =
              [](Draft& d) {
                const Shape shape = d.sizes(d.between(0, 3));
                const DType dtype = d.dtype();
                d.shaped(d.narrower(shape), DType::boolean);
                d.shaped(d.narrower(shape), dtype);
                d.shaped(d.narrower(shape), d.partner(dtype));
              },
          .signed_zero = true,
          .elementwise = true,
          .arithmetic = Arithmetic::none};
}

Op clamp() {
  return {.name = "clamp",
          .parameters = {optional("min", Type::number), optional("max", Type::number)},
          .forms = kEveryForm,
          .dtypes = kNumbers,
          .rule =
              [](const Line& line, Plan& plan) {
                const std::vector<Scalar> bounds = scalars_of(line, {"min", "max"});
                refuse_unless(!bounds.empty(), "it needs min= or max=");
                plan.leave_open_unless(line[0].dtype != DType::boolean, Settled::shape,
                                       "bools are not clamped");
                add_promoted(line, plan, bounds, false);
              },
          .formula =
              [](Evaluation& e) {
                e.out[0] = e.in[0];
                for (const bool lower : {true, false}) {
                  if (!e.line.args.has(lower ? "min" : "max")) continue;
                  const Number bound = constant(e, lower ? "min" : "max");
                  for (Number& x : e.out[0])
                    x = lower ? e.math.max(x, bound, Ties::first)
                              : e.math.min(x, bound, Ties::first);
                }
              },
          .propose =
              [](Draft& d) {
                const DType dtype = d.any().dtype;
                const std::int64_t bounds = d.between(1, 3);
                if (bounds != 1) d.set("min", value_of(d.scalar(d.partner(dtype))));
                if (bounds != 2) d.set("max", value_of(d.scalar(d.partner(dtype))));
              },
          .elementwise = true,
          .arithmetic = Arithmetic::none};
}

Op masked_fill() {
  return {.name = "masked_fill",
          .min_operands = 2,
          .parameters = {required("value", Type::number)},
          .forms = kWithInPlace,
          .dtypes = kAnyDType,
          .note = "The mask comes second",
          .rule =
              [](const Line& line, Plan& plan) {
                take_unconverted(line, 1, DType::boolean, plan);
                leave_open_unless_fits(line.args.scalar("value"), line[0].dtype, plan);
                plan.add(line[0].dtype, broadcast_all(line));
              },
          .formula =
              [](Evaluation& e) {
                const Number value = constant(e, "value");
                each_broadcast(
                    e, [&](const auto& item) { return item(1).is_zero() ? item(0) : value; });
              },
          .propose =
              [](Draft& d) {
                const Tensor& x = d.any();
                d.shaped(d.compatible(x.shape), DType::boolean);
                d.set("value", value_of(d.scalar(x.dtype)));
              },
          .signed_zero = true,
          .elementwise = true,
          .arithmetic = Arithmetic::none};
}

}  // namespace

std::vector<Op> binary_ops() {
  return {
      scaled("add", false),
      linear(scaled("sub", true)),
      linear(binary("mul", kAnyDType,
                    [](const Math& m, const Number& a, const Number& b) { return m.mul(a, b); })),
      div(),
      floor_divide(),
      division("remainder", remainder_of),
      division("fmod",
               [](const Math& m, const Number& a, const Number& b) { return m.fmod(a, b); }),
      pow(),
      extremum("minimum", false),
      extremum("maximum", true),
      comparison("eq", [](Real a, Real b) { return a == b; }),
      comparison("ne", [](Real a, Real b) { return a != b; }),
      comparison("lt", [](Real a, Real b) { return a < b; }),
      comparison("le", [](Real a, Real b) { return a <= b; }),
      comparison("gt", [](Real a, Real b) { return a > b; }),
      comparison("ge", [](Real a, Real b) { return a >= b; }),
      linear(where()),
      clamp(),
      linear(masked_fill()),
  };
}

}  // namespace strain::fuzz

// The derivatives of an op are ops too: `jvp_sin` in forward mode, and `hvp_sin` of the second
// order. Their rows are made from the op's own, and their formulas run its formula on a tape.

#include <algorithm>
#include <array>
#include <deque>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// The line that a derivative is of: all but its last `order` operands, under the op's own row.
/// Those that vary require grad.
class Primal {
 public:
  Primal(const Line& derived, const Op& op, std::size_t order)
      : line{derived.instruction, op, Form::plain, derived.operands, nullptr, derived.args,
             derived.contract} {
    line.operands.resize(line.operands.size() - order);
    for (std::size_t k = 0; k < order; ++k) {
      const auto index = static_cast<std::size_t>(line.args.integer(k == 0 ? "along" : "wrt"));
      if (index >= line.operands.size()) continue;
      varied_[k] = line[index];
      varied_[k].lineage = std::make_shared<Lineage>(Lineage{.requires_grad = true, .nodes = {}});
      line.operands[index] = &varied_[k];
    }
    validly([&] { op.rule(line, plan); });
  }
  Primal(const Primal&) = delete;
  Primal& operator=(const Primal&) = delete;

  void validly(const std::function<void()>& work) const {
    constexpr std::string_view kReason = "only a valid line has derivatives";
    try {
      work();
    } catch (const Illegal&) {
      try_only_if(false, kReason);
    }
    try_only_if(plan.legality == Legality::valid, kReason);
  }

  Line line;
  Plan plan;

 private:
  std::array<Tensor, 2> varied_;
};

/// An engine's formula multiplies powers of these in an order of its own, and may multiply an empty
/// sum by an infinite slope. So it is judged where no such product can leave the dtype's range.
bool is_moderate(const Evaluation& e, std::size_t order) {
  const Real limit = std::pow(format_of(e.plan.compute).max, order == 1 ? 0.25L : 0.125L);
  const auto fits = [&](Real size) { return size == 0 || (size <= limit && size * limit >= 1); };
  const auto all_fit = [&](const Numbers& operand) {
    return !operand.empty() &&
           std::ranges::all_of(operand, [&](const Number& x) { return fits(x.size()); });
  };
  return std::ranges::all_of(e.in, all_fit) &&
         std::ranges::all_of(e.line.instruction.attributes, [&](const Attribute& attribute) {
           const auto* real = std::get_if<double>(&attribute.value);
           return real == nullptr || std::fabs(*real) < 1 || fits(std::fabs(*real));
         });
}

Real largest_of(const Numbers& elements) {
  Real largest = 0;
  for (const Number& x : elements) largest = std::max(largest, x.size());
  return largest;
}

/// One run of an op's formula, in which one operand is on a tape.
class Taped {
 public:
  Taped(const Evaluation& e, Primal& primal, std::vector<Numbers> in, std::size_t tracked) {
    const std::array dtypes = {primal.plan.compute};
    tape_.begin_line(dtypes, {});
    for (Number& x : in[tracked]) x.node = tape_.new_node();
    tape_.begin_line(dtypes, {0});
    for (const Number& x : in[tracked]) tape_.read(x.node);
    // An engine's promises about kinks are for its backward.
    Contract contract = e.math.contract();
    contract.has_usual_kinks = false;
    if (may_flush(dtypes[0], contract)) tape_.note_flushing();
    Evaluation own{primal.line, primal.plan, e.math.on(tape_, contract), std::move(in), {}, {}};
    own.out.emplace_back(count(primal.plan.results[0].shape));
    primal.validly([&] { primal.line.op.formula(own); });
    if (!std::ranges::all_of(own.out[0], &Number::is_finite)) tape_.mark_singular();
    results_ = std::move(own.out[0]);
  }

  Numbers push(const Numbers& tangent) const { return tape_.push_forward(tangent, results_); }

  Numbers pull(Numbers cotangent) {
    for (std::size_t at = 0; at < cotangent.size(); ++at) cotangent[at].node = results_[at].node;
    Numbers gradient;
    tape_.sweep(cotangent, 1, [&](std::int32_t, const Numbers& found) { gradient = found; });
    return gradient;
  }

 private:
  Tape tape_;
  Numbers results_;
};

/// A function's slope at the middle of five points that are `step` apart, from its values there. If
/// the slope only rises or only falls, it lies between those of the chords. Their spread is added
/// for one that turns.
Number slope_between(const std::array<Number, 5>& values, Real step) {
  Real low = HUGE_VALL;
  Real high = -HUGE_VALL;
  Real error = 0;
  for (std::size_t k = 1; k < values.size(); ++k) {
    if (!values[k - 1].is_finite() || !values[k].is_finite()) return Number::unknown();
    const Real chord = (values[k].value - values[k - 1].value) / step;
    low = std::min(low, chord);
    high = std::max(high, chord);
    error = std::max(error, (values[k].radius + values[k - 1].radius) / step);
  }
  return Number::around((low + high) / 2, 2 * (high - low) + 2 * error);
}

/// Whether nothing happens between the points that they cannot show, such as a kink or a pole: the
/// gradient's chords differ by less than a sixteenth of the gradient, of themselves or of the
/// cotangent, which scales any jump in the gradient.
bool is_smooth(const std::vector<std::array<Number, 5>>& samples, const Numbers& slopes,
               Real cotangent) {
  Real scale = cotangent > 0 ? std::min<Real>(cotangent, 1) : 1;
  Real spread = 0;
  for (std::size_t at = 0; at < slopes.size(); ++at) {
    scale = std::max({scale, std::fabs(slopes[at].value), samples[at][2].size()});
    spread = std::max<Real>(spread, slopes[at].radius);
  }
  return 16 * spread <= scale;
}

/// How the gradient of operand `wrt` changes as operand `along` moves. Empty if the model cannot
/// tell.
Numbers curvature(const Evaluation& e, Primal& primal, const std::vector<Numbers>& in) {
  const auto along = static_cast<std::size_t>(e.line.args.integer("along"));
  const Numbers& cotangent = e.in[in.size()];
  const Numbers& direction = e.in.back();
  if (!std::ranges::all_of(direction, &Number::is_exact)) return {};
  // A zero in either hides a pole from the points, and most poles are at an operand of zero.
  const auto has_zero = [](const Numbers& all) {
    return std::ranges::any_of(all, &Number::is_zero);
  };
  if (!primal.line.op.is_linear && (has_zero(direction) || has_zero(cotangent))) {
    for (std::size_t k = 0; k < in.size(); ++k) {
      if (is_floating(e.line[k].dtype) && has_zero(in[k])) return {};
    }
  }
  const Real step = std::ldexp(1.0L, (e.plan.compute == DType::f64 ? -24 : -9) -
                                         std::ilogb(std::max<Real>(largest_of(direction), 1)));
  // It also hides the edge of a domain, such as that of the exponent beside a negative base.
  if (!primal.line.op.is_linear && has_zero(direction)) {
    std::vector<Numbers> moved = in;
    for (Number& x : moved[along]) x = Number::around(x.value + step, x.radius);
    if (!std::ranges::all_of(Taped(e, primal, std::move(moved), along).pull(cotangent),
                             &Number::is_finite))
      return {};
  }
  std::vector<std::array<Number, 5>> samples(e.out[0].size());
  for (int point = 0; point < 5; ++point) {
    std::vector<Numbers> moved = in;
    for (std::size_t at = 0; at < direction.size(); ++at) {
      Number& x = moved[along][at];
      const Real shift = (point - 2) * step * direction[at].value;
      if (shift == 0) continue;
      // The model's own sum must keep most of the shift.
      if (x.size() > 0x1p36L * std::fabs(shift)) return {};
      x = Number::around(x.value + shift,
                         x.radius + (x.size() + std::fabs(shift)) * kModelRoundoff<Real>);
    }
    const Numbers gradient =
        Taped(e, primal, std::move(moved), e.line.args.integer("wrt")).pull(cotangent);
    for (std::size_t at = 0; at < samples.size(); ++at) samples[at][point] = gradient[at];
  }
  // An engine may take a small curvature from a rounded result near 1, as that of a sigmoid.
  const Real floor = 4 * e.math.roundoff() * largest_of(cotangent) * largest_of(direction);
  Numbers slopes;
  for (const auto& values : samples) slopes.push_back(widened(slope_between(values, step), floor));
  return is_smooth(samples, slopes, largest_of(cotangent)) ? slopes : Numbers();
}

void derivative_formula(Evaluation& e, const Op& op, std::size_t order) {
  Primal primal(e.line, op, order);
  const std::vector<Numbers> in(e.in.begin(), e.in.end() - static_cast<std::ptrdiff_t>(order));
  // This run also shows whether the data is legal.
  const Taped forward(e, primal, in, e.line.args.integer("along"));
  Numbers result;
  if (is_moderate(e, order)) {
    // A gradient is linear in its cotangent.
    const bool is_forward = order == 1 || e.line.args.integer("wrt") == std::ssize(in);
    result = is_forward ? forward.push(e.in.back()) : curvature(e, primal, in);
  }
  result.resize(e.out[0].size(), Number::unknown());
  e.out[0] = std::move(result);
}

void derivative_rule(const Line& line, Plan& plan, const Op& op, std::size_t order) {
  try_only_if(!line.any_requires_grad(), "an operand of a derivative requires grad");
  const Primal primal(line, op, order);
  const Result result = primal.plan.results[0];
  const std::size_t own = primal.line.operands.size();
  const auto varies = [&](std::int64_t k) {
    return k >= 0 && k < std::ssize(line.operands) - 1 && (primal.plan.unconverted >> k & 1U) == 0;
  };
  for (std::size_t k = 0; k < line.operands.size(); ++k) {
    try_only_if((primal.plan.unconverted >> k & 1U) != 0 || line[k].dtype == result.dtype,
                "a derivative takes one dtype");
  }
  try_only_if(line.op.dtypes.has(result.dtype) && primal.plan.aliasing == Aliasing::fresh &&
                  !primal.plan.detaches && !primal.plan.backward_is_partial,
              "the line has no derivative that engines agree on");
  const std::int64_t along = line.args.integer("along");
  try_only_if(varies(along) && static_cast<std::size_t>(along) < own, "`along` names no float");
  try_only_if(line.operands.back()->shape == line[along].shape, "the direction has another shape");
  Shape shape = result.shape;
  if (order == 2) {
    try_only_if(line[own].shape == shape, "the cotangent's shape is not the result's");
    try_only_if(varies(line.args.integer("wrt")), "`wrt` names no float");
    shape = line[line.args.integer("wrt")].shape;
  }
  plan.add(result.dtype, shape);
  plan.unconverted = primal.plan.unconverted;
  plan.index_bound = primal.plan.index_bound;
  plan.formula_steps = primal.plan.formula_steps;
  plan.work =
      (order == 2 ? 10 : 2) * (primal.plan.work + line[along].count() + count(result.shape));
  // PyTorch gives a tangent the layout of its tensor.
  try_only_if(order == 2 || !repeats(line[along].positions), "the operand overlaps itself");
  try_only_if(order == 2 || !primal.plan.withholds_gradient, "only its backward is defined");
}

void propose_derivative(Draft& d, const Op& op, std::size_t order) {
  op.propose(d);
  const std::optional<Plan> plan = d.plan_as(op);
  if (!plan) return d.abandon();
  Ints floats;
  for (std::size_t k = 0; k < d.operands(); ++k) {
    if ((plan->unconverted >> k & 1U) == 0) floats.push_back(static_cast<std::int64_t>(k));
  }
  const std::int64_t along = d.random().among(floats);
  if (along != 0) d.set("along", along);
  const Result& result = plan->results[0];
  const auto add_weights = [&](const Shape& shape) {
    d.percent(order == 2 ? 80 : 30) ? d.filled(shape, result.dtype, "nonzero")
                                    : d.shaped(shape, result.dtype);
  };
  if (order == 2) {
    const std::int64_t wrt =
        d.percent(20) ? static_cast<std::int64_t>(d.operands()) : d.random().among(floats);
    if (wrt != 0) d.set("wrt", wrt);
    add_weights(result.shape);
  }
  add_weights(d.operand(along).shape);
}

Op derivative(const Op& op, std::size_t order) {
  static std::deque<std::string> names;
  const int extra = static_cast<int>(order);
  Op row{
      .name = names.emplace_back((order == 1 ? "jvp_" : "hvp_") + std::string(op.name)),
      .family = Family::derivatives,
      .min_operands = op.min_operands + extra,
      .max_operands = std::min(op.max_operands + extra, Op::kMany),
      .scalar_operand = op.scalar_operand,
      .parameters = op.parameters,
      // An engine builds a derivative from many ops, each of which would round to a half.
      .dtypes = {DType::f32, DType::f64},
      .rule = [op, order](const Line& line, Plan& plan) { derivative_rule(line, plan, op, order); },
      .propose = [op, order](Draft& d) { propose_derivative(d, op, order); },
      .indexes = op.indexes,
      .arithmetic = Arithmetic::none,
      .derives = op.name};
  row.parameters.push_back(with_default("along", Type::integer, 0));
  if (order == 2) row.parameters.push_back(with_default("wrt", Type::integer, 0));
  row.formula = [op, order](Evaluation& e) { derivative_formula(e, op, order); };
  return row;
}

}  // namespace

std::vector<Op> derivative_ops(const std::vector<Op>& table) {
  std::vector<Op> rows;
  for (const std::size_t order : {1, 2}) {
    for (const Op& op : table) {
      const bool has_slopes = op.formula && op.dtypes.has(DType::f32) && op.min_operands > 0 &&
                              !op.is_flat && !op.rounds && !op.counts && !op.picks;
      if (has_slopes && op.forms.has(Form::plain) && op.max_results == 1 &&
          op.family != Family::views && op.family != Family::quantized)
        rows.push_back(derivative(op, order));
    }
  }
  return rows;
}

}  // namespace strain::fuzz

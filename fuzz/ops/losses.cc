#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/statistics.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

void cross_entropy_rule(const Line& line, Plan& plan) {
  // A target of floats holds the probability of each class.
  undecided_unless(!is_floating(line[1].dtype), "the target is not of integers");
  take_unconverted(line, 1, DType::i64, plan);
  undecided_unless(line[0].rank() == 1 || line[0].rank() == 2, "the logits are not [C] or [N,C]");
  const Shape rows(line[0].shape.begin(), line[0].shape.end() - 1);
  undecided_unless(!rows.empty() || line[1].rank() == 0, "the target of [C] logits is not 0-dim");
  refuse_unless(line[1].shape == rows, "there must be one target for each row");
  undecided_unless(line[0].shape.back() > 0, "there are no classes");
  const double smoothing = line.args.real("label_smoothing");
  plan.leave_open_unless(smoothing >= 0 && smoothing <= 1, Settled::dtype,
                         "label_smoothing is outside [0, 1]");
  plan.add(line[0].dtype, line.args.word("reduction") == "none" ? rows : Shape());
  plan.index_bound = line[0].shape.back();
  plan.work = 4 * line[0].count();
}

void cross_entropy_formula(Evaluation& e) {
  const Math& m = e.math;
  const std::int64_t classes = e.line[0].shape.back();
  const Real smoothing = e.line.args.real("label_smoothing");
  const std::string& reduction = e.line.args.word("reduction");
  Numbers losses;
  for (std::int64_t row = 0; row < e.line[1].count(); ++row) {
    const std::int64_t target = integer_of(e.in[1][row]);
    if (target == e.line.args.integer("ignore_index")) continue;
    always_refuse_unless(target >= 0 && target < classes, "a target is out of range");
    Numbers items(e.in[0].begin() + row * classes, e.in[0].begin() + (row + 1) * classes);
    log_softmax_in_place(m, items);
    Number loss = items[target];
    if (smoothing > 0) {
      const Number spread = m.constant(smoothing / static_cast<Real>(classes));
      // The two parts may be reduced over the rows apart, which rounds each of them again.
      loss = m.add(m.round(m.mul(m.constant(1 - smoothing), loss), 2),
                   m.round(m.mul(spread, m.round(m.wide().sum(items))), 2));
      // And the sums of the items, over all the rows, may overflow before they are scaled.
      const Real rows = static_cast<Real>(e.line[1].count());
      if (std::isfinite(loss.value) &&
          loss.size() * rows > spread.value * format_of(m.dtype()).max) {
        loss.radius = HUGE_VAL;
      }
    }
    losses.push_back(m.neg(loss));
    if (reduction == "none") e.out[0][row] = losses.back();
  }
  if (reduction == "none") return;
  const Number total = m.round(m.wide().sum(losses));
  if (losses.empty()) m.mark_singular();
  e.out[0][0] = reduction == "sum"
                    ? total
                    : m.scale_down(total, m.constant(static_cast<Real>(losses.size())));
}

void propose_cross_entropy(Draft& d) {
  const Tensor& x = d.any(d.percent(85) ? 2 : 1, 2);
  d.index(Shape(x.shape.begin(), x.shape.end() - 1), x.shape.back());
  if (d.percent(60)) d.set("reduction", d.percent(50) ? "none" : "sum");
  if (d.percent(25)) d.set("ignore_index", d.between(0, 2));
  if (d.percent(25)) d.set("label_smoothing", d.random().pick({0.1, 0.5, 1.0}));
}

}  // namespace

std::vector<Op> loss_ops() {
  return {
      {.name = "cross_entropy",
       .min_operands = 2,
       .parameters = {{"reduction", Type::word, false, "mean", {"none", "mean", "sum"}},
                      with_default("ignore_index", Type::integer, -100),
                      with_default("label_smoothing", Type::number, 0)},
       .dtypes = kFloats,
       .rule = cross_entropy_rule,
       .formula = cross_entropy_formula,
       .propose = propose_cross_entropy,
       .indexes = true,
       .normalizes = true,
       .arithmetic = Arithmetic::transcendental},
  };
}

}  // namespace strain::fuzz

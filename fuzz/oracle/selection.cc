#include "fuzz/oracle/selection.h"

#include <algorithm>

#include "fuzz/oracle/planning.h"

namespace strain::fuzz {
namespace {

/// Whether what the line does, or whether it is legal, rests on how the engine lays out results.
bool depends_on_layouts(const Line& line, const Plan& plan) {
  if (line.op.role != Role::compute) return false;
  return ((plan.needs_strides || plan.reads_storage) && !line[0].storage->size_is_known) ||
         (line.destination != nullptr && line.destination->storage->may_be_shared);
}

}  // namespace

std::optional<Selection::LeftOut> Selection::add(const Instruction& instruction, bool announces) {
  const std::optional<Line> line = forecast_.scope().resolve(instruction);
  if (!line) return LeftOut{Outcome::skipped, "an operand was never made"};
  Plan plan = plan_for(forecast_.scope(), *line);
  if (plan.legality != Legality::valid) return LeftOut{Outcome::skipped, plan.reason};
  if (!engine_.supports(*line, plan)) return LeftOut{Outcome::unsupported};
  const Role role = line->op.role;
  if (is_compiled_ && has_gradients_ && !is_of_gradients(role) && role != Role::drop)
    return LeftOut{Outcome::skipped, "the whole program ends at its first gradient"};
  if (depends_on_layouts(*line, plan) || (has_values_ && line->destination != nullptr))
    return LeftOut{Outcome::skipped, "it depends on where the engine puts its results"};
  need_.add(forecast_.scope(), *line, plan);
  observer_.expect_memory(instruction, need_.bytes());

  const std::vector<Numbers> inputs = Forecast::inputs_of(*line);
  unsigned classes = 0;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    const DType dtype = (*line)[k].dtype;
    // It might be an index that is out of range, or a divisor that is zero.
    if (!is_floating(dtype) && !std::ranges::all_of(inputs[k], &Number::is_exact))
      return LeftOut{Outcome::skipped, "the model does not know an operand's integers"};
    for (const Number& x : inputs[k]) classes |= class_of(x.value, dtype);
  }
  const std::vector<Numbers> values = forecast_.values_of(*line, plan, inputs);
  if (plan.legality != Legality::valid) return LeftOut{Outcome::skipped, plan.reason};
  if (announces && !observer_.enter({*line, plan, classes})) return LeftOut{Outcome::skipped};
  has_values_ = has_values_ || (role == Role::compute && forecast_.scope().gives_values(*line));
  has_gradients_ = has_gradients_ || is_of_gradients(role);
  transcript_.add(*line, plan);
  forecast_.commit(*line, plan, values);
  return std::nullopt;
}

const Transcript& Selection::finish() {
  transcript_.finish(forecast_.scope(), false);
  return transcript_;
}

}  // namespace strain::fuzz

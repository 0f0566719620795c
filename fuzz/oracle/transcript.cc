#include "fuzz/oracle/transcript.h"

#include "fuzz/oracle/evidence.h"

namespace strain::fuzz {

bool leaves_choice_of_view(const Line& line, const Plan& plan) {
  return line.op.role == Role::compute &&
         (plan.aliasing == Aliasing::either || plan.result_is_contiguous ||
          (line.op.family == Family::views && line.op.formula));
}

// In a whole run the engine may choose other strides for its results, and so other copies.
void Transcript::add(const Line& line, const Plan& plan) {
  lines_.push_back(&line.instruction);
  if (line.op.role != Role::create) last_ = finding_at(line, plan);
  may_be_refused_ = may_be_refused_ || plan.legality != Legality::valid;
  if (line.op.role == Role::create && line.contract.takes_huge_tensors &&
      (line.args.integer("gap") > 0 || line.args.integer("lead") > 0))
    give_up();
  if (line.op.role != Role::compute) return;
  computes_ = true;
  const bool on_result = !line.operands.empty() && !line[0].storage->size_is_known;
  may_be_refused_ = may_be_refused_ || (plan.needs_strides && on_result);
  if ((plan.reads_storage && on_result) || (has_chosen_ && line.destination != nullptr)) give_up();
  has_chosen_ = has_chosen_ || (!is_of_forecast_ && leaves_choice_of_view(line, plan));
}

void Transcript::finish(const Scope& scope, bool is_lost) {
  if (is_lost) give_up();
  if (can_run_whole()) tensors_ = scope.tensors();
}

}  // namespace strain::fuzz

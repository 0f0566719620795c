#include "fuzz/worker/programs/observers.h"

#include <algorithm>
#include <utility>

#include "fuzz/generator/builder.h"
#include "fuzz/ops/huge.h"
#include "fuzz/ops/scope.h"
#include "fuzz/ops/statements.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/oracle/whole.h"
#include "fuzz/oracle/whole_only.h"
#include "fuzz/program/printer.h"
#include "fuzz/reduce/traits.h"
#include "fuzz/worker/memory.h"
#include "fuzz/worker/notes.h"
#include "fuzz/worker/own_heap.h"
#include "fuzz/worker/programs/schedules.h"

namespace strain::fuzz {
namespace {

/// Those that a declaration gives or a view must have, and otherwise a new tensor's.
Ints likely_strides(const Line& line, const Result& result) {
  if (line.op.role == Role::create) return declared_layout(line.args).strides;
  Ints strides = contiguous_strides(result.shape);
  for (std::size_t dim = 0; dim < strides.size() && !result.positions.empty(); ++dim) {
    if (result.shape[dim] > 1) strides[dim] = result.positions[strides[dim]] - result.positions[0];
  }
  return strides;
}

/// If the whole run fails, this is all that the reducer and a reproducer learn of the line.
LineNote note_before_whole_run(const Step& step) {
  const Instruction& instruction = step.line.instruction;
  LineNote note{instruction.line, print_instruction(instruction),
                std::string(name_of(Outcome::undecided)), std::string(kAwaitsWholeRun)};
  for (const Result& result : step.plan.results) {
    const Ints strides = step.plan.aliasing == Aliasing::either ? contiguous_strides(result.shape)
                                                                : likely_strides(step.line, result);
    note.results.push_back({std::string(name_of(result.dtype)), result.shape, strides, {}});
  }
  return note;
}

}  // namespace

bool Watch::has_known_trigger(const Step& step) const {
  const std::vector<Traits>& triggers = rows_.triggers_of(step.line.op);
  if (triggers.empty()) return false;
  Traits traits = traits_of(step) | (has_threads_ ? bit(Trait::threads) : 0);
  // To the engine, a tensor with `gap=` is strided.
  if ((traits & bit(Trait::huge)) != 0) traits |= bit(Trait::strided_input);
  // The destination of an in-place form is an input too.
  if (step.line.form == Form::in_place && (traits & bit(Trait::strided_destination)) != 0)
    traits |= bit(Trait::strided_input);
  return std::ranges::any_of(triggers, [&](Traits trigger) { return (trigger & ~traits) == 0; });
}

void Watch::expect_memory(const Instruction& instruction, std::int64_t bytes) {
  claim_memory(status_, bytes, instruction.line);
}

bool Watch::enter(const Step& step) {
  const Features features(step);
  const Role role = step.line.op.role;
  std::array keys = {features.finest(), features.of_op_and_dtype(), features.of_op()};
  if (role == Role::compute && step.line.any_requires_grad()) {
    graph_keys_ = {graph_keys_[0] + keys[0], keys[1], keys[2]};
  }
  for (std::size_t level = 0; level < keys.size() && role == Role::backward; ++level) {
    keys[level] += graph_keys_[level];
  }
  for (std::size_t level = 0; level < keys.size() && role == Role::compute; ++level) {
    whole_keys_[level] += Random::mix(keys[level]);
  }
  if (role == Role::threads) has_threads_ = step.line.args.integer("n") > 1;
  const bool avoided =
      has_known_trigger(step) ||
      std::any_of(keys.begin(), keys.end(), [&](std::uint64_t key) { return status_.avoids(key); });
  status_.keys = keys;
  // A pass over zeros is far faster than the microsecond for each step that this allows.
  status_.work.add(work_of(step.line, step.plan) + unseen_elements(step.line) / 8);
  status_.op.set(step.line.op.spelling());
  status_.dtype.set(name_of(filed_dtype(step.line, step.plan)));
  on_features(step, features, avoided);
  return !avoided;
}

bool Watch::enter_whole(const Finding& /*at_last_line*/) {
  status_.keys = whole_keys_;
  status_.op.set(kWholeProgram);
  return std::ranges::none_of(whole_keys_, [&](std::uint64_t key) { return status_.avoids(key); });
}

bool Watch::enter_round(int round) {
  choose_schedule(round);
  return round < rounds();
}

void Watch::in_engine(bool inside) {
  status_.heartbeat.add();
  status_.outside_engine.set(inside ? 0 : 1);
  heap_choice.is_in_engine = inside;
}

void Guide::on_features(const Step& step, const Features& features, bool avoided) {
  if (avoided) return status().avoided.add();
  if (step.line.op.role != Role::create && programs_ == 1) features.count();
  entered_.emplace_back(step.line.instruction.line, features);
  status().line = step.line.instruction.line;
}

bool Guide::enter_whole(const Finding& at_last_line) {
  const bool runs = Watch::enter_whole(at_last_line);
  if (runs && !std::exchange(has_run_whole_, true)) status().whole_runs.add(programs_);
  return runs;
}

void Guide::leave(const Instruction& instruction, Outcome outcome, std::string_view /*why*/) {
  Status& totals = status();
  totals.instructions.add();
  if (outcome == Outcome::skipped) totals.input.blank(instruction.line);
  if (outcome == Outcome::undecided) totals.undecided.add();
  if (outcome == Outcome::unsupported) totals.unsupported.add();
  Status::OfOp& of_op = rows().of(*find_op(instruction.op));
  if (outcome == Outcome::passed || outcome == Outcome::undecided) {
    of_op.ran.add();
    const Features& features =
        std::ranges::lower_bound(entered_, instruction.line, {}, &std::pair<int, Features>::first)
            ->second;
    of_op.dtypes.at(rows().column_of(static_cast<DType>(features.dtype))).add();
    const std::uint64_t layouts =
        (features.layouts | std::uint64_t{1} << features.destination) >> 1U;
    for (std::size_t kind = 0; kind < of_op.layouts.size(); ++kind)
      of_op.layouts[kind].add(layouts >> kind & 1U);
  }
  if (outcome == Outcome::undecided) of_op.undecided.add();
  if (outcome == Outcome::refused) of_op.refused.add();
  if (outcome == Outcome::unsupported) of_op.unsupported.add();
  if (!is_meant_valid(instruction)) return;
  totals.meant_valid.add();
  if (outcome == Outcome::passed || outcome == Outcome::undecided) totals.accepted.add();
}

void Narrator::on_features(const Step& step, const Features& /*features*/, bool /*avoided*/) {
  if (runs_only_whole_) return host_.send(note_before_whole_run(step));
  Finding finding = finding_at(step.line, step.plan);
  add_expectation(finding, step.plan);
  host_.send(Suspect{std::move(finding)});
}

bool Narrator::enter_whole(const Finding& at_last_line) {
  Finding finding = at_last_line;
  finding.last_op = std::exchange(finding.op, kWholeProgram);
  finding.details = {{"expected", std::string(expected_of_whole_run(runs_only_whole_))}};
  host_.send(Suspect{std::move(finding)});
  return Watch::enter_whole(at_last_line);
}

// The supervisor keeps every note, so a long program's later ones are brief.
TensorNote Narrator::note(const Tensor& tensor) {
  constexpr std::size_t kValuesInFull = 1 << 19;
  constexpr std::size_t kBrief = 32;
  TensorNote note =
      note_of(tensor, values_sent_ < kValuesInFull ? TensorNote::kMostValues : kBrief);
  values_sent_ += note.values.size();
  return note;
}

void Narrator::see(const Tensor& result) {
  if (host_.wants_tensors) results_.push_back(note(result));
}

void Narrator::see_unjudged(const Tensor& result) { unjudged_.push_back(note(result)); }

void Narrator::leave(const Instruction& instruction, Outcome outcome, std::string_view why) {
  host_.send(LineNote{instruction.line, print_instruction(instruction),
                      std::string(name_of(outcome)), std::string(why), std::exchange(results_, {}),
                      std::exchange(unjudged_, {})});
}

}  // namespace strain::fuzz

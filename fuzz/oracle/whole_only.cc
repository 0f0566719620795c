#include "fuzz/oracle/whole_only.h"

#include <algorithm>
#include <ranges>

#include "fuzz/ops/memory_need.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/engine_side.h"
#include "fuzz/oracle/forecast.h"
#include "fuzz/oracle/whole.h"

namespace strain::fuzz {
namespace {

using Lines = std::vector<const Instruction*>;

struct LeftOut {
  Outcome outcome;
  std::string_view why = {};
};

/// Whether what the line does, or whether it is legal, rests on how the engine lays out results.
bool depends_on_layouts(const Line& line, const Plan& plan) {
  if (line.op.role != Role::compute) return false;
  return ((plan.needs_strides || plan.reads_storage) && !line[0].storage->size_is_known) ||
         (line.destination != nullptr && line.destination->storage->may_be_shared);
}

/// Chooses the lines for the engine, as the model runs them.
class Selection {
 public:
  Selection(Adapter& adapter, const EngineInfo& info, Arena& arena, Observer& observer)
      : observer_(observer), engine_(adapter, observer), forecast_(info, arena), need_(info) {}

  /// Takes the line into the transcript, or says why not. With `announces`, the observer is asked.
  std::optional<LeftOut> add(const Instruction& instruction, bool announces) {
    const std::optional<Line> line = forecast_.scope().resolve(instruction);
    if (!line) return LeftOut{Outcome::skipped, "an operand was never made"};
    Plan plan = plan_for(*line);
    if (plan.legality != Legality::valid) return LeftOut{Outcome::skipped, plan.reason};
    if (!engine_.supports(*line, plan)) return LeftOut{Outcome::unsupported};
    const Role role = line->op.role;
    if (has_gradients_ && !is_of_gradients(role) && role != Role::drop)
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

  void leave_out(const Instruction& instruction) { forecast_.scope().forget_results(instruction); }

  const Transcript& finish() {
    transcript_.finish(forecast_.scope(), false);
    return transcript_;
  }

 private:
  Plan plan_for(const Line& line) {
    const Instruction& instruction = line.instruction;
    try {
      Plan plan = forecast_.scope().judge(line);
      if (line.op.role != Role::create || plan.has_result()) return plan;
      throw ProgramError(instruction.line, instruction.op_column(), std::string(plan.reason));
    } catch (const OverLimit& limit) {
      throw ProgramError(instruction.line, instruction.op_column(), limit.cause);
    }
  }

  Observer& observer_;
  EngineSide engine_;
  Forecast forecast_;
  MemoryNeed need_;
  Transcript transcript_{true};
  bool has_gradients_ = false;
  /// Some result may share any tensor's memory.
  bool has_values_ = false;
};

/// The lines that the `judged` tensors depend on.
std::set<const Instruction*> lines_behind(const Lines& lines, std::set<std::string> judged) {
  std::set<const Instruction*> behind;
  bool is_gradient_judged = false;
  for (const Instruction* line : std::views::reverse(lines)) {
    const Role role = role_of(*line);
    bool counts = role == Role::drop || role == Role::threads ||
                  (role == Role::backward && is_gradient_judged);
    for (const std::string& name : line->results) counts = judged.erase(name) > 0 || counts;
    if (form_of(*line) == Form::out) counts = judged.erase(line->out) > 0 || counts;
    if (form_of(*line) == Form::in_place) counts = counts || judged.contains(line->operands[0]);
    if (!counts) continue;
    behind.insert(line);
    is_gradient_judged = is_gradient_judged || role == Role::grad;
    if (role == Role::compute) judged.insert(line->operands.begin(), line->operands.end());
  }
  return behind;
}

void leave_all(const Lines& lines, const WholeOutcome& whole, Observer& observer) {
  const std::set<const Instruction*> passed = lines_behind(lines, whole.judged);
  std::map<std::string, const Instruction*> last_makers;
  for (const Instruction* line : lines) {
    for (const std::string& name : line->results) last_makers[name] = line;
  }
  for (const Instruction* line : lines) {
    const auto is_seen = [&](const std::string& name) {
      return whole.seen.contains(name) && last_makers.at(name) == line;
    };
    if (std::ranges::all_of(line->results, is_seen)) {
      for (const std::string& name : line->results) observer.see(whole.seen.at(name));
    }
    if (whole.has_ended && (passed.contains(line) || role_of(*line) == Role::create)) {
      observer.leave(*line, Outcome::passed, "");
    } else if (whole.has_ended) {
      observer.leave(*line, Outcome::undecided, "no bound holds for what came of it");
    } else if (whole.lack) {
      observer.leave(*line, Outcome::unsupported, *whole.lack);
    } else {
      observer.leave(*line, Outcome::skipped, "the program did not run");
    }
  }
}

}  // namespace

Program lines_for_engine(const Program& program, Adapter& adapter, const EngineInfo& info,
                         Arena& arena, Observer& observer) {
  arena.reset();
  Selection selection(adapter, info, arena, observer);
  Program lines;
  for (const Instruction& instruction : program) {
    if (selection.add(instruction, true)) {
      selection.leave_out(instruction);
    } else {
      lines.push_back(instruction);
    }
  }
  return lines;
}

std::optional<Finding> run_only_whole(const Program& program, Adapter& adapter,
                                      const EngineInfo& info, Arena& arena, Observer& observer,
                                      Ways ways) {
  std::set<const Instruction*> left_out;
  // An adapter may turn a line down as it records it. The program is then tried without that line.
  for (bool is_first = true;; is_first = false) {
    arena.reset();
    Selection selection(adapter, info, arena, observer);
    for (const Instruction& instruction : program) {
      if (!left_out.contains(&instruction)) {
        const std::optional<LeftOut> out = selection.add(instruction, is_first);
        if (!out) continue;
        left_out.insert(&instruction);
        observer.leave(instruction, out->outcome, out->why);
      }
      selection.leave_out(instruction);
    }
    const Transcript& transcript = selection.finish();
    WholeOutcome whole;
    if (auto finding = run_whole(transcript, adapter, info, arena, observer, ways, whole))
      return finding;
    if (whole.lacking_line == nullptr) {
      leave_all(transcript.lines(), whole, observer);
      return std::nullopt;
    }
    left_out.insert(whole.lacking_line);
    observer.leave(*whole.lacking_line, Outcome::unsupported, *whole.lack);
  }
}

}  // namespace strain::fuzz

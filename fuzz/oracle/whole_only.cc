#include "fuzz/oracle/whole_only.h"

#include <algorithm>
#include <ranges>

#include "fuzz/ops/table.h"
#include "fuzz/oracle/selection.h"
#include "fuzz/oracle/whole.h"

namespace strain::fuzz {
namespace {

using Lines = std::vector<const Instruction*>;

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
        const std::optional<Selection::LeftOut> out = selection.add(instruction, is_first);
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

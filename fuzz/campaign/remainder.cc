#include "fuzz/campaign/remainder.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "fuzz/ops/check.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/forecast.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "fuzz/reduce/declared.h"

namespace strain::fuzz {
namespace {

/// The lines that take the place of a line, by its number.
using Edits = std::map<int, Program>;

/// Past this, the model's values would take the command too much time and memory.
constexpr std::int64_t kMostWorkForValues = 1 << 18;

/// A wrong gradient shows at a later line than that of the op which makes it.
int line_to_blame(const Finding& finding) {
  return finding.blames_gradient ? finding.cause_line : finding.line;
}

/// The lines up to `blamed` that gave the engine's tensors their values.
std::vector<const Instruction*> lines_that_ran(const Program& program, const Replay& replay,
                                               int blamed) {
  std::set<int> ran = {blamed};
  for (const LineNote& note : replay.notes) {
    if (note.line < blamed && (note.outcome == "passed" || note.outcome == "undecided"))
      ran.insert(note.line);
  }
  std::vector<const Instruction*> lines;
  for (const Instruction& line : program) {
    if (ran.contains(line.line)) lines.push_back(&line);
  }
  return lines;
}

/// Declarations of the results of the last of `lines`. None if that is not valid, or is one itself.
Program stand_ins(const std::vector<const Instruction*>& lines) {
  if (is_declaration(*lines.back())) return {};
  Scope shapes(any_engine());
  for (const Instruction* instruction : lines) {
    const std::optional<Line> line = shapes.resolve(*instruction);
    line ? shapes.simulate(*line, shapes.judge(*line)) : shapes.forget_results(*instruction);
  }
  Arena arena;
  const std::optional<Scope> values =
      shapes.work() <= kMostWorkForValues ? forecast(lines, any_engine(), arena) : std::nullopt;
  Program made;
  for (const std::string& name : lines.back()->results) {
    const Tensor* tensor = shapes.find(name);
    if (tensor == nullptr) continue;
    Instruction& line = made.emplace_back(
        declaration(name, {tensor->dtype, tensor->shape, contiguous_strides(tensor->shape)}));
    if (tensor->requires_grad()) line.set("requires_grad", true);
    if (!values || tensor->count() > kMostSpelledOut) {
      set_fill(line, "ints");
      continue;
    }
    Reals elements;
    for (const Number& number : read_shadow(*values->find(name))) elements.push_back(number.value);
    set_values(line, elements);
  }
  return made;
}

void drop_lines_without_operands(const Program& program, Edits& edits) {
  std::set<std::string> made;
  const auto is_made = [&](const std::string& name) { return made.contains(name); };
  for (const Instruction& line : program) {
    const bool has_operands =
        std::ranges::all_of(line.operands, is_made) && (line.out.empty() || is_made(line.out));
    if (!has_operands) edits.try_emplace(line.line);
    for (const std::string& name : line.results) made.erase(name);
    const auto edit = edits.find(line.line);
    for (const Instruction& each : edit != edits.end() ? edit->second : Program{line})
      made.insert(each.results.begin(), each.results.end());
  }
}

Edits edits_for(const Program& program, const Replay& replay) {
  const int failing = replay.finding->line;
  const int blamed = line_to_blame(*replay.finding);
  Program made = stand_ins(lines_that_ran(program, replay, blamed));
  Edits edits;
  if (!made.empty() && given(made[0], "requires_grad") != nullptr) {
    // The later ops may write to the stand-in, which they could not do to a leaf.
    const std::string leaf = fmt::format("known_line_{}", blamed);
    made.push_back(
        {.results = {std::exchange(made[0].results[0], leaf)}, .op = "clone", .operands = {leaf}});
    // Their gradients now end there.
    const auto last = std::ranges::find_if(program.rbegin(), program.rend(), [](const auto& line) {
      return role_of(line) == Role::grad;
    });
    if (last != program.rend() && last->line > blamed)
      edits[last->line] = {*last, {.results = {leaf + "_grad"}, .op = "grad", .operands = {leaf}}};
  }
  // An op in place leaves nothing to stand in for, and its gradient would be read again.
  if (made.empty()) edits[failing] = {};
  edits[blamed] = std::move(made);
  drop_lines_without_operands(program, edits);
  return edits;
}

}  // namespace

int Remainder::original_line(int line) const {
  return line > 0 && line <= std::ssize(origins_) ? origins_[line - 1] : line;
}

bool Remainder::take_out(const Replay& replay) {
  if (replay.finding->line <= 0) return false;
  if (++taken_ > kMostLines) {
    throw std::runtime_error(fmt::format(
        "over the limit of {} known lines in one input, so those after line {} are not judged",
        kMostLines, original_line(replay.finding->line)));
  }
  const Edits edits =
      is_program_ ? edits_for(load_program(text_), replay) : Edits{{replay.finding->line, {}}};
  const std::string plain = plain_text(text_);
  std::vector<std::string> lines;
  std::vector<int> origins;
  int number = 0;
  for (const std::string_view line : split(plain, '\n')) {
    const auto edit = edits.find(++number);
    if (edit == edits.end()) {
      lines.emplace_back(line);
    } else {
      for (const Instruction& each : edit->second) lines.push_back(print_instruction(each));
      if (edit->second.empty()) lines.emplace_back();
    }
    origins.resize(lines.size(), original_line(number));
  }
  text_ = joined(lines, "\n");
  origins_ = std::move(origins);
  return true;
}

Finding up_to_failure(Finding finding) {
  if (finding.line <= 0 || find_op(finding.op) == nullptr) return finding;
  const std::string plain = plain_text(finding.input);
  std::vector<std::string_view> lines = split(plain, '\n');
  lines.resize(std::min<std::size_t>(lines.size(), finding.line));
  finding.input = joined(lines, "\n") + "\n";
  return finding;
}

}  // namespace strain::fuzz

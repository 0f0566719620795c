// The passes that take lines away.

#include <algorithm>
#include <map>
#include <set>

#include "fuzz/ops/table.h"
#include "fuzz/oracle/oracle.h"
#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/mend.h"
#include "fuzz/reduce/search.h"
#include "sanitizers/base/minimise.h"

namespace strain::fuzz {
namespace {

void drop_tail(Search& search) {
  search.keeps(up_to_line(search.program(), search.finding().line));
}

/// The last line, the statements, and the lines that make what those name.
Program sources_only(const Program& program) {
  Program sources;
  std::set<std::string> wanted;
  for (std::size_t at = program.size(); at-- > 0;) {
    const Instruction& line = program[at];
    bool stays = at + 1 == program.size() || role_of(line) == Role::threads ||
                 (role_of(line) == Role::backward && role_of(program.back()) == Role::grad);
    for (const std::string& name : line.results) stays = wanted.erase(name) > 0 || stays;
    if (!stays) continue;
    wanted.insert(line.operands.begin(), line.operands.end());
    wanted.insert(line.out);
    sources.push_back(line);
  }
  std::reverse(sources.begin(), sources.end());
  return sources;
}

/// Later lines read one of its operands in the place of its result.
Program bypassed(Program program, std::size_t at, const std::string& operand) {
  const std::vector<std::string> results = program[at].results;
  for (std::size_t later = at + 1; later < program.size(); ++later) {
    for (std::string& name : program[later].operands)
      name = std::ranges::count(results, name) > 0 ? operand : name;
    if (std::ranges::count(results, program[later].out) > 0) program[later].out = operand;
  }
  return without(std::move(program), at, at + 1);
}

/// After an edit to a graph, any leaf may be the one whose gradient is wrong.
Program reading_every_gradient(Program program) {
  if (role_of(program.back()) != Role::grad) return program;
  program.pop_back();
  for (const Instruction& line : Program(program)) {
    if (given(line, "requires_grad") == nullptr || line.results.empty()) continue;
    program.push_back({.results = {"(grad)"}, .op = "grad", .operands = {line.results[0]}});
  }
  return program;
}

Instruction declaration_like(const std::string& name, const TensorNote& note) {
  Layout layout{dtype_named(note.dtype).value(), note.shape, note.strides};
  if (layout.strides.size() != layout.shape.size() ||
      std::ranges::any_of(layout.strides, [](std::int64_t stride) { return stride < 0; })) {
    layout.strides = contiguous_strides(layout.shape);
  }
  Instruction line = declaration(name, layout);
  Reals values;
  for (const std::string& text : note.values)
    values.push_back(text == "true" ? 1 : std::strtold(text.c_str(), nullptr));
  std::ssize(values) == count(layout.shape) ? set_values(line, values) : set_fill(line, "ints");
  return line;
}

const LineNote* note_for(const Trial& trial, std::size_t at) {
  return at < trial.notes.size() && !trial.notes[at].results.empty() ? &trial.notes[at] : nullptr;
}

std::vector<std::string> names_written_by(const Instruction& line) {
  const Form form = form_of(line);
  if (form == Form::plain) return line.results;
  return {form == Form::out ? line.out : line.operands[0]};
}

/// Puts `tensor` lines with what the engine made in the place of a line that computes.
bool cut(Search& search, std::size_t at, const LineNote& note) {
  const Instruction line = search.program()[at];
  const std::vector<std::string> names = names_written_by(line);
  for (const bool requires_grad : {false, true}) {
    Program made;
    for (std::size_t k = 0; k < std::min(names.size(), note.results.size()); ++k) {
      made.push_back(declaration_like(names[k], note.results[k]));
      if (requires_grad && k == 0) made.back().set("requires_grad", true);
    }
    Program candidate = without(search.program(), at, at + 1);
    candidate.insert(candidate.begin() + static_cast<std::ptrdiff_t>(at), made.begin(), made.end());
    if (candidate.empty()) return false;
    if (search.keeps(requires_grad ? reading_every_gradient(candidate) : candidate)) return true;
  }
  return false;
}

/// Runs backward from what an earlier line made, with each layout that a gradient may arrive in.
bool move_root(Search& search, std::size_t at, const LineNote& note) {
  const Program& program = search.program();
  const Instruction line = program[at];
  const bool has_later_op =
      std::any_of(program.begin() + static_cast<std::ptrdiff_t>(at) + 1, program.end(),
                  [](const Instruction& each) { return role_of(each) == Role::compute; });
  if (!has_later_op) return false;
  if (form_of(line) == Form::plain && line.results.empty()) return false;
  const std::string root = form_of(line) == Form::plain ? line.results[0] : line.operands[0];
  const TensorNote& made = note.results[0];
  for (const Ints& strides : cotangent_strides(made.shape)) {
    Program candidate = without(program, at + 1, program.size());
    candidate.push_back(
        declaration("(cotangent)", {dtype_named(made.dtype).value(), made.shape, strides}));
    set_fill(candidate.back(), "nonzero");
    candidate.push_back({.op = "backward", .operands = {root, "(cotangent)"}});
    if (role_of(program.back()) == Role::grad) candidate.push_back(program.back());
    if (search.keeps(reading_every_gradient(std::move(candidate)))) return true;
  }
  return false;
}

bool cut_one(Search& search) {
  const auto computes = [](const Instruction& line) { return role_of(line) == Role::compute; };
  if (std::ranges::count_if(search.program(), computes) < 2) return false;
  const std::optional<Trial> trial = search.look_at(search.program(), true);
  if (!trial) return false;
  const bool has_backward = std::ranges::count(search.program(), Role::backward, role_of) > 0;
  for (const auto edit : {move_root, cut}) {
    if (edit == move_root && !has_backward) continue;
    for (std::size_t step = 0; step < search.program().size(); ++step) {
      const std::size_t at = edit == cut ? search.program().size() - 1 - step : step;
      const LineNote* note = note_for(*trial, at);
      if (note != nullptr && computes(search.program()[at]) && edit(search, at, *note)) return true;
    }
  }
  return false;
}

/// Without the lines from `first` to `end`, but for `tensor` lines. Later lines read each one's
/// first operand in the place of its results. The program must be tidy, with one tensor for each
/// name.
Program bypassed_range(const Program& program, std::size_t first, std::size_t end) {
  Program rest;
  std::map<std::string, std::string> stand_ins;
  const auto rename = [&](std::string& name) {
    if (const auto found = stand_ins.find(name); found != stand_ins.end()) name = found->second;
  };
  for (std::size_t at = 0; at < program.size(); ++at) {
    Instruction line = program[at];
    std::ranges::for_each(line.operands, rename);
    rename(line.out);
    if (at < first || at >= end || line.operands.empty()) {
      rest.push_back(std::move(line));
      continue;
    }
    for (const std::string& name : line.results) stand_ins[name] = line.operands[0];
  }
  return rest;
}

/// The lines from `first` on, after `tensor` lines with what the engine held in the tensors that
/// they need. Those then share no storage and no graph.
Program from_line(const Program& program, const Trial& trial, std::size_t first) {
  std::set<std::string> wanted;
  for (std::size_t at = first; at < program.size(); ++at) {
    wanted.insert(program[at].operands.begin(), program[at].operands.end());
    wanted.insert(program[at].out);
  }
  Program start;
  for (std::size_t at = first; at-- > 0;) {
    const Instruction& line = program[at];
    const LineNote* note = note_for(trial, at);
    if (note == nullptr) continue;
    const std::vector<std::string> names = names_written_by(line);
    for (std::size_t k = 0; k < std::min(names.size(), note->results.size()); ++k) {
      if (wanted.erase(names[k]) == 0) continue;
      start.push_back(is_declaration(line) ? line : declaration_like(names[k], note->results[k]));
    }
  }
  std::reverse(start.begin(), start.end());
  start.insert(start.end(), program.begin() + static_cast<std::ptrdiff_t>(first), program.end());
  return start;
}

/// Keeps the last line alone, or else the last two, four and so on.
bool keep_last_lines(Search& search) {
  const Program program = tidied(search.program());
  const std::optional<Trial> trial = search.look_at(program, true);
  for (std::size_t lines = 1; trial && lines <= program.size() / 2; lines *= 2) {
    Program candidate = from_line(program, *trial, program.size() - lines);
    if (candidate.size() < program.size() && search.keeps(std::move(candidate))) return true;
  }
  return false;
}

/// Splits the lines into `parts`, and takes away each part that it can.
bool take_parts(Search& search, std::size_t parts) {
  const std::size_t before = search.program().size();
  const std::size_t width = (before + parts - 1) / parts;
  for (std::size_t end = before - 1; end > 0 && search.program().size() > kLongProgram;) {
    const std::size_t first = end - std::min(end, width);
    const auto shortens = [&](Program candidate) {
      return candidate.size() < search.program().size() && search.keeps(std::move(candidate));
    };
    if (!shortens(bypassed_range(tidied(search.program()), first, end)))
      shortens(without(search.program(), first, end));
    end = std::min(first, search.program().size() - 1);
  }
  return search.program().size() < before;
}

}  // namespace

void shorten_long_program(Search& search) {
  constexpr std::size_t kMostParts = 16;
  const auto is_long = [&] { return search.program().size() > kLongProgram; };
  if (!is_long()) return;
  if (search.finding().line < search.program().back().line) drop_tail(search);
  Program sources = sources_only(search.program());
  if (sources.size() < search.program().size()) search.keeps(std::move(sources));
  if (is_long() && !take_parts(search, 1)) keep_last_lines(search);
  for (std::size_t parts = 2; is_long() && parts <= kMostParts;) {
    const std::size_t before = search.program().size();
    take_parts(search, parts);
    // A pass is worth repeating only if it has made the next one much cheaper.
    if (4 * search.program().size() > 3 * before) parts *= 2;
  }
}

void drop_lines(Search& search) {
  drop_tail(search);
  search.keeps(sources_only(search.program()));
  minimise(search.program(), search.program().size() / 4, [&](Program& candidate) {
    const bool is_kept = search.keeps(std::move(candidate));
    if (is_kept) candidate = search.program();
    return is_kept;
  });
  for (std::size_t at = search.program().size(); at-- > 0;) {
    if (at >= search.program().size() || search.program()[at].results.empty()) continue;
    for (const std::string& operand : std::vector(search.program()[at].operands)) {
      if (search.keeps(bypassed(search.program(), at, operand))) break;
    }
  }
}

void cut_lines(Search& search) {
  while (cut_one(search)) drop_lines(search);
}

}  // namespace strain::fuzz

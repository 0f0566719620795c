// The passes that take lines away.

#include <algorithm>
#include <set>

#include "fuzz/ops/table.h"
#include "fuzz/oracle/oracle.h"
#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/search.h"

namespace strain::fuzz {
namespace {

Program without(Program program, std::size_t first, std::size_t end) {
  program.erase(program.begin() + static_cast<std::ptrdiff_t>(first),
                program.begin() + static_cast<std::ptrdiff_t>(std::min(end, program.size())));
  return program;
}

void drop_tail(Search& search) {
  const int failing = search.finding().line;
  Program start = search.program();
  std::erase_if(start, [&](const Instruction& line) { return failing > 0 && line.line > failing; });
  search.keeps(std::move(start));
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

/// Puts `tensor` lines with what the engine made in the place of a line that computes.
bool cut(Search& search, std::size_t at, const LineNote& note) {
  const Instruction line = search.program()[at];
  const Form form = form_of(line);
  const std::vector<std::string> names =
      form == Form::plain ? line.results
                          : std::vector{form == Form::out ? line.out : line.operands[0]};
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
  const auto is_backward = [](const Instruction& each) { return role_of(each) == Role::backward; };
  const bool has_later_op =
      std::any_of(program.begin() + static_cast<std::ptrdiff_t>(at) + 1, program.end(),
                  [](const Instruction& each) { return role_of(each) == Role::compute; });
  if (!has_later_op || std::ranges::none_of(program, is_backward)) return false;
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
  for (const auto edit : {move_root, cut}) {
    for (std::size_t step = 0; step < search.program().size(); ++step) {
      const std::size_t at = edit == cut ? search.program().size() - 1 - step : step;
      const LineNote* note = note_for(*trial, at);
      if (note != nullptr && computes(search.program()[at]) && edit(search, at, *note)) return true;
    }
  }
  return false;
}

}  // namespace

void drop_lines(Search& search) {
  drop_tail(search);
  search.keeps(sources_only(search.program()));
  for (std::size_t width = std::max<std::size_t>(search.program().size() / 4, 1); width > 0;
       width /= 2) {
    for (std::size_t end = search.program().size(); end >= width && !search.is_spent();
         end = std::min(end - width, search.program().size())) {
      search.keeps(without(search.program(), end - width, end));
    }
  }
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

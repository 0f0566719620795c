#include "fuzz/reduce/mend.h"

#include <algorithm>
#include <map>

#include "fuzz/ops/check.h"
#include "fuzz/ops/scope.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/limits.h"
#include "fuzz/program/printer.h"
#include "fuzz/reduce/declared.h"

namespace strain::fuzz {
namespace {

std::string short_name(std::size_t number) {
  constexpr std::size_t kLetters = 26;
  return number < kLetters ? std::string(1, static_cast<char>('a' + number))
                           : "t" + std::to_string(number);
}

void sort_attributes(Instruction& line) {
  const std::vector<Parameter>& parameters = find_op(line.op)->parameters;
  const auto place = [&](const Attribute& attribute) {
    return std::ranges::find(parameters, attribute.key, &Parameter::key);
  };
  std::sort(line.attributes.begin(), line.attributes.end(),
            [&](const Attribute& a, const Attribute& b) { return place(a) < place(b); });
}

/// A layout that is not contiguous stays so where it can, since that may be the trigger.
bool reshape(Instruction& line, const Shape& shape) {
  Layout layout = layout_of(line);
  if (layout.shape == shape || wide_count(shape) > kMaxElements) return false;
  const bool is_plain = given(line, "strides") == nullptr;
  Reals values = given(line, "values") != nullptr ? values_of(line) : Reals();
  const bool was_empty = count(layout.shape) == 0;
  if (is_plain || layout.shape.size() != shape.size()) {
    layout.strides = contiguous_strides(shape);
    for (std::int64_t& stride : layout.strides) stride *= is_plain ? 1 : 2;
  }
  layout.shape = shape;
  set_layout(line, layout);
  if (was_empty || given(line, "values") != nullptr) {
    values.resize(count(shape), 1);
    set_values(line, values);
  }
  return true;
}

bool bring_into_range(Instruction& line, std::int64_t bound) {
  const auto is_outside = [&](Real index) {
    return index < 0 || index >= static_cast<Real>(bound);
  };
  Reals indices = values_of(line);
  if (bound <= 0 || std::ranges::none_of(indices, is_outside)) return false;
  if (given(line, "high") != nullptr) {
    line.set("high", bound);
    return true;
  }
  std::ranges::replace_if(indices, is_outside, static_cast<Real>(bound - 1));
  set_values(line, indices);
  return true;
}

/// Gives whether it changed a line. The model must then start over.
bool refit_one(Program& program, bool indices, bool shapes) {
  Scope scope(any_engine());
  Declarations declarations;
  for (std::size_t at = 0; at < program.size(); ++at) {
    const Instruction& written = program[at];
    check_signature(written);
    const std::optional<Line> line = scope.resolve(written);
    if (!line) return false;
    const Plan plan = scope.judge(*line);
    if (line->op.role == Role::create && !plan.has_result()) return false;
    const auto edit = [&](const std::string& name, const auto& change) {
      const std::optional<std::size_t> declared = declarations.of(name);
      return declared && change(program[*declared]);
    };
    const auto to_shape = [](const Shape& shape) {
      return [&](Instruction& tensor) { return reshape(tensor, shape); };
    };
    const bool has_own_out = line->form == Form::out && !plan.results.empty() &&
                             std::ranges::count(written.operands, written.out) == 0;
    const bool has_cotangent = line->op.role == Role::backward && written.operands.size() > 1;
    if (shapes && has_own_out && edit(written.out, to_shape(plan.results[0].shape))) return true;
    if (shapes && has_cotangent && edit(written.operands[1], to_shape((*line)[0].shape)))
      return true;
    if (indices && plan.index_bound && edit(written.operands[1], [&](Instruction& tensor) {
          return bring_into_range(tensor, *plan.index_bound);
        })) {
      return true;
    }
    scope.simulate(*line, plan);
    declarations.add(written, at);
  }
  return false;
}

}  // namespace

Program tidied(const Program& program) {
  Program result;
  std::map<std::string, std::string> renamed;
  std::size_t next = 0;
  for (Instruction line : program) {
    bool stays = true;
    const auto rename = [&](std::string& name) {
      stays = stays && renamed.contains(name);
      if (stays) name = renamed[name];
    };
    std::ranges::for_each(line.operands, rename);
    if (!line.out.empty()) rename(line.out);
    for (std::string& name : line.results) {
      renamed.erase(name);
      if (stays) name = renamed[name] = short_name(next++);
    }
    if (!stays) continue;
    sort_attributes(line);
    line.comment.clear();
    line.columns.clear();
    line.line = static_cast<int>(result.size()) + 2;
    result.push_back(std::move(line));
  }
  return result;
}

Program up_to_line(Program program, int failing) {
  std::erase_if(program,
                [&](const Instruction& line) { return failing > 0 && line.line > failing; });
  return program;
}

void refit(Program& program, bool indices, bool shapes) {
  // Two lines may pull one tensor two ways.
  constexpr int kMostChanges = 4;
  try {
    for (int change = 0; change < kMostChanges && refit_one(program, indices, shapes);) ++change;
  } catch (const OverLimit&) {
    return;
  } catch (const ProgramError&) {
    return;
  }
}

long cost_of(const Program& program) {
  constexpr long kPerLine = 100;
  auto cost = static_cast<long>(print_program(program).size());
  for (const Instruction& line : program)
    cost += kPerLine + (is_declaration(line) ? count(layout_of(line).shape) : 0);
  return cost;
}

}  // namespace strain::fuzz

#include "fuzz/reduce/margins.h"

#include <algorithm>
#include <cmath>

#include "fuzz/ops/statements.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/parser.h"
#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/mend.h"
#include "fuzz/reduce/survey.h"

namespace strain::fuzz {
namespace {

using Basis = Grading::Basis;

constexpr Real kFewUlps = 8;
/// A value is at an edge of its dtype's range if it is within this factor of that edge.
constexpr Real kNearEdge = 4;

struct WrongElement {
  Real got;
  /// The right value that is nearest to it.
  Real right;
};

/// Whether the finding has wrong elements in a float dtype, and all of them pass the test.
bool all_wrong_elements(const Finding& finding,
                        const std::function<bool(WrongElement, const Format&)>& holds) {
  if (!is_of_elements(finding.kind) || !finding.witness || finding.witness->elements.empty())
    return false;
  const std::optional<DType> dtype = dtype_named(finding.witness->dtype);
  if (!dtype || !is_floating(*dtype)) return false;
  const auto number = [](const std::string& text) { return std::strtold(text.c_str(), nullptr); };
  return std::ranges::all_of(finding.witness->elements, [&](const Witness::Element& element) {
    if (!element.is_wrong) return true;
    const Real got = number(element.got);
    const Real right = number(got < number(element.low) ? element.low : element.high);
    return !element.low.empty() && holds({got, right}, format_of(*dtype));
  });
}

bool is_few_ulps_off(const Finding& finding) {
  return finding.what == kInaccurateValue ||
         all_wrong_elements(finding, [](WrongElement x, const Format& format) {
           return std::isfinite(x.right) &&
                  std::fabs(x.got - x.right) <= kFewUlps * 2 * format.roundoff * std::fabs(x.right);
         });
}

bool has_results_at_edge(const Finding& finding) {
  return all_wrong_elements(finding, [](WrongElement x, const Format& format) {
    const bool overflows_early = std::isinf(x.got) && std::isfinite(x.right) &&
                                 x.got * x.right > 0 && std::fabs(x.right) > format.max / kNearEdge;
    return overflows_early || std::fabs(x.got - x.right) < format.min_normal;
  });
}

/// Calls `change` with each number in the line's attributes, but for a tensor's data. Gives whether
/// any has changed.
template <typename Number>
bool change_attributes(Instruction& line, const std::function<Number(Number)>& change) {
  bool has_changed = false;
  const auto visit = [&](auto& holder) {
    Number* const number = std::get_if<Number>(&holder);
    if (number == nullptr || std::isnan(static_cast<double>(*number))) return;
    const Number before = std::exchange(*number, change(*number));
    has_changed = has_changed || before != *number;
  };
  for (Attribute& attribute : line.attributes) {
    if (is_declaration(line) && std::ranges::count(kDataKeys, attribute.key) > 0) continue;
    visit(attribute.value);
    if (auto* list = std::get_if<List>(&attribute.value)) std::ranges::for_each(*list, visit);
  }
  return has_changed;
}

/// Some engines take their attributes as 32-bit integers, which end much sooner.
std::int64_t far_from_integer_edges(std::int64_t value) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 60;
  if (value >= kHuge || value <= -kHuge) return value >> 22;
  const std::int64_t room = value < 0 ? value - INT32_MIN : INT32_MAX - value;
  return room >= 0 && room < 1 << 16 ? value >> 8 : value;
}

bool without_huge_attributes(Program& program) {
  bool has_changed = false;
  for (Instruction& line : program)
    has_changed = change_attributes<std::int64_t>(line, far_from_integer_edges) || has_changed;
  return has_changed;
}

/// With `overflows`, a value is also at the edge if its square or that of its reciprocal is past
/// it. A half is squared in f32.
Real far_from_edges(Real value, DType dtype, bool overflows) {
  const Format& format = format_of(dtype);
  const Real size = std::fabs(value);
  if (!is_floating(dtype))
    return format.bytes > 1 && size > format.max / 2 ? std::trunc(value / 256) : value;
  if (size == 0 || !std::isfinite(size)) return value;
  Real most = format.max / kNearEdge;
  Real least = format.min_normal * kNearEdge;
  if (overflows && dtype != DType::f16) least = 1 / (most = std::sqrt(format.max) / kNearEdge);
  if (size > most) return std::scalbn(value, std::ilogb(most) - 4 - std::ilogb(value));
  return size < least ? std::scalbn(value, std::ilogb(least) + 4 - std::ilogb(value)) : value;
}

bool without_edge_values(Program& program, const Finding& finding, const Op& op) {
  const bool overflows = finding.what.ends_with("in place of a number");
  // A function's limits are rare cases. Over many elements they are not: a mask is -infinity.
  const bool has_limits = overflows && op.elementwise;
  const std::optional<DType> compute = dtype_named(finding.dtype);
  bool has_changed = false;
  for (Instruction& line : program) {
    if (!is_declaration(line)) {
      const DType dtype = compute && is_floating(*compute) ? *compute : DType::f64;
      const auto change = [&](double value) {
        return static_cast<double>(far_from_edges(value, dtype, overflows));
      };
      has_changed = change_attributes<double>(line, change) || has_changed;
      continue;
    }
    const DType dtype = layout_of(line).dtype;
    Reals values = values_of(line);
    bool is_at_edge = false;
    for (Real& value : values) {
      const bool is_limit = has_limits && (std::isinf(value) || is_same(value, -0.0));
      const Real before =
          std::exchange(value, is_limit ? 2 : far_from_edges(value, dtype, overflows));
      is_at_edge = is_at_edge || !is_same(before, value);
    }
    if (is_at_edge) set_values(line, values);
    has_changed = has_changed || is_at_edge;
  }
  return has_changed;
}

/// Gives the blamed line a destination of its own.
bool without_overlap(Program& program, const Survey& survey) {
  if (!survey.overlapping) return false;
  Instruction& line = program[survey.culprit];
  const std::string name = "(apart)";
  (line.out.empty() ? line.operands[0] : line.out) = name;
  program.insert(program.begin() + static_cast<std::ptrdiff_t>(survey.culprit),
                 declaration(name, *survey.overlapping));
  return true;
}

}  // namespace

Grading grade_by_program(std::span<const Finding> steps, const StillFails& still_fails) {
  const Finding& finding = steps.back();
  Grading overlap = {Basis::overlap, "it needs a destination that overlaps an operand or itself"};
  if (finding.kind == Kind::wrong_overlap) return overlap;
  // A reduction ends at the least error that shows, and the bug may give larger ones.
  if (std::ranges::all_of(steps, is_few_ulps_off))
    return {Basis::few_ulps, "the error is a few ulps, or the sign of a zero"};
  const std::optional<Survey> seen = survey(finding);
  if (!seen || severity_of(finding) == Severity::memory) return {};
  if (finding.what == kUnwrittenElement &&
      (seen->traits & (bit(Trait::out) | bit(Trait::in_place))) == 0)
    return {Basis::uninitialised, "an element of a new tensor is never written"};
  if (std::ranges::all_of(steps, has_results_at_edge))
    return {Basis::edge_value, "the right result is at the very edge of its dtype"};

  const auto passes = [&](const std::function<bool(Program&)>& edit) {
    Program program = up_to_line(parse_program(finding.input), finding.line);
    return edit(program) && !still_fails(tidied(program));
  };
  if (passes([&](Program& program) { return without_overlap(program, *seen); })) return overlap;
  if (passes(without_huge_attributes))
    return {Basis::huge_attribute, "it needs an attribute near the end of its integer type"};
  // A programmer chooses the attributes, but the data may come from anyone.
  const bool ends_the_process = is_one_of(finding.kind, {Kind::crash, Kind::hang}) ||
                                finding.what.find("divi") != std::string::npos;
  if (!ends_the_process &&
      passes([&](Program& program) { return without_edge_values(program, finding, *seen->op); }))
    return {Basis::edge_value,
            "it needs a value at the edge of its dtype, or a step that overflows"};
  return {};
}

Grading grade_as_stored(const Finding& finding, bool is_reduced) {
  return grade_by_program({&finding, 1}, [&](const Program&) { return !is_reduced; });
}

}  // namespace strain::fuzz

#include "fuzz/ops/reference.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "fuzz/ops/table.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kIntroduction = R"(# Op reference

`strain ops` prints this page from the op table. Each op means what it does in PyTorch's Python API, unless its note says what it means.

- Attributes in bold are required, and the others show their default if they have one.
- "2, or 1 and `other`" means that the number `other=` may stand in for the last operand.
- In the column of forms, `_` is the in-place form and `out` is `out=`.
- The dtypes are those that an op computes in. "numbers" are all but `bool`. The two f8 formats count only where they are named. An engine may have fewer.
)";

constexpr const char* kDerivatives = R"(## Family `derivatives`

These ops also have [the derivatives](programs.md#derivatives) `jvp_OP` and `hvp_OP`:

`)";

std::string operands_of(const Op& op) {
  if (!op.scalar_operand.empty())
    return fmt::format("{}, or {} and `{}`", op.max_operands, op.min_operands, op.scalar_operand);
  if (op.min_operands == op.max_operands) return std::to_string(op.min_operands);
  return fmt::format("{} to {}", op.min_operands, op.max_operands);
}

std::string attributes_of(const Op& op) {
  Words attributes;
  for (const Parameter& parameter : op.parameters) {
    if (parameter.key == op.scalar_operand) continue;
    std::string text =
        fmt::format("{0}`{1}{2}`{0}", parameter.required ? "**" : "", parameter.key,
                    parameter.fallback ? "=" + print_value(*parameter.fallback) : "");
    if (!parameter.words.empty()) text += fmt::format(" ({})", joined(parameter.words, ", "));
    attributes.push_back(std::move(text));
  }
  return joined(attributes, " ");
}

std::string forms_of(const Op& op) {
  Words forms;
  if (op.forms.has(Form::in_place)) forms.emplace_back("`_`");
  if (op.forms.has(Form::out)) forms.emplace_back("`out`");
  return joined(forms, " ");
}

std::string dtypes_of(const Op& op) {
  if (op.dtypes == kAnyDType) return "any";
  if (op.dtypes == kStorable) return "any, f8";
  if (op.dtypes == kIntegers) return "integers";
  if (op.dtypes == kIntegersAndBool) return "integers, `bool`";
  if (op.dtypes == kNumbers) return "numbers";
  return op.dtypes == kFloats ? "floats" : "`" + joined(names_of(op.dtypes), "` `") + "`";
}

std::string notes_of(const Op& op) {
  Words notes;
  if (op.indexes) notes.emplace_back("The indices come second");
  if (op.picks && op.max_results > 1) notes.emplace_back("Gives the values and their indices");
  if (!op.note.empty()) notes.emplace_back(op.note);
  return joined(notes, ". ");
}

struct Row {
  std::string signature;
  Words ops = {};
};

}  // namespace

std::string op_reference(const std::vector<std::string>& names) {
  std::map<Family, std::vector<Row>> tables;
  Words derived;
  for (const Op& op : op_table()) {
    if (op.role != Role::compute || std::ranges::count(names, op.spelling()) == 0) continue;
    if (op.family == Family::derivatives) {
      if (std::ranges::count(derived, op.derives) == 0) derived.emplace_back(op.derives);
      continue;
    }
    std::string signature;
    for (const auto cell_of : {operands_of, attributes_of, forms_of, dtypes_of, notes_of}) {
      const std::string cell = cell_of(op);
      signature += cell.empty() ? " |" : " " + cell + " |";
    }
    std::vector<Row>& rows = tables[op.family];
    const auto same = std::ranges::find(rows, signature, &Row::signature);
    (same != rows.end() ? *same : rows.emplace_back(Row{signature})).ops.push_back(op.spelling());
  }
  Words sections = {kIntroduction};
  for (const auto& [family, rows] : tables) {
    std::string& text = sections.emplace_back(
        fmt::format("## Family `{}`\n\n| Ops | Operands | Attributes | Forms | Dtypes | Notes |\n"
                    "|---|---|---|---|---|---|\n",
                    name_of(family)));
    for (const Row& row : rows)
      text += fmt::format("| `{}` |{}\n", joined(row.ops, "` `"), row.signature);
  }
  if (!derived.empty()) sections.push_back(kDerivatives + joined(derived, "` `") + "`\n");
  return joined(sections, "\n");
}

}  // namespace strain::fuzz

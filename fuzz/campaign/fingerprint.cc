#include "fuzz/campaign/fingerprint.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/table.h"
#include "fuzz/program/parser.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "fuzz/reduce/declared.h"
#include "fuzz/reduce/survey.h"

namespace strain::fuzz {
namespace {

using Names = std::set<std::string>;

std::string listed(const Names& names) { return names.empty() ? "none" : joined(names, ", "); }

std::string symptom_of(const Symptom& symptom) {
  return fmt::format("{}{}{}{}", symptom.of_gradient ? "a gradient's " : "",
                     symptom.is_bad_access() ? "bad memory access" : symptom.text(),
                     symptom.site.empty() ? "" : " in " + symptom.site,
                     symptom.of_whole_run ? kInAWholeRun : "");
}

/// The attributes that choose a way to compute come with their values.
Names trigger_of(const Identity& identity, const Instruction& culprit) {
  Names names(identity.trigger.begin(), identity.trigger.end());
  for (const std::string& name : identity.common_traits) {
    if (names_a_dim(name)) continue;
    const Value* value = given(culprit, std::string_view(name).substr(0, name.find('=')));
    const bool is_word = value != nullptr && std::holds_alternative<std::string>(*value);
    names.insert(is_word ? name + print_value(*value) : name);
  }
  return names;
}

/// A reduction leaves the plainest dtypes that fail.
Names dtypes_in(const Program& program) {
  Names names;
  for (const Instruction& line : program) {
    if (is_declaration(line)) names.emplace(name_of(layout_of(line).dtype));
  }
  return names;
}

/// What overflows and what underflows are seldom one bug.
Names extremes_in(const Program& program) {
  Names names;
  const auto add = [&](Real value) {
    if ((class_of(value, DType::f64) & kHasRemote) != 0)
      names.emplace(std::fabs(value) < 1 ? "very small" : "very large");
  };
  for (const Instruction& line : program) {
    if (is_declaration(line)) {
      if (count(layout_of(line).shape) <= kMostSpelledOut)
        std::ranges::for_each(values_of(line), add);
      continue;
    }
    for (const Attribute& attribute : line.attributes) {
      if (const auto* real = std::get_if<double>(&attribute.value)) add(*real);
      if (const auto* whole = std::get_if<std::int64_t>(&attribute.value))
        add(static_cast<Real>(*whole));
    }
  }
  return names;
}

Names other_ops_in(const Program& program, const Op& blamed) {
  Names names;
  for (const Instruction& line : program) {
    const Op& op = *find_op(line.op);
    if (op.role == Role::compute && op.family != Family::views && &op != &blamed)
      names.insert(op.spelling());
  }
  return names;
}

/// For a failure that no op is blamed for. An input of `parsers` has none.
Names verbs_in(std::string_view input) {
  Names names;
  try {
    for (const Instruction& line : parse_program(input)) names.insert(line.op);
  } catch (const ProgramError&) {
    return {};
  }
  return names;
}

}  // namespace

Fingerprint::Fingerprint(const Identity& identity, std::string_view program) {
  const Symptom symptom(identity.sign);
  Finding with_input = identity.sign;
  with_input.input = program;
  const std::optional<Survey> seen = identity.op.empty() ? std::nullopt : survey(with_input);
  if (!seen) {
    facts = {{"title", group_title_of(identity)}, {"set of verbs", listed(verbs_in(program))}};
    return;
  }
  const Program lines = parse_program(program);
  const Traits trigger = traits_named(identity.trigger, *seen->op);
  const auto if_needed = [&](Trait trait, const Names& names) {
    return listed((trigger & bit(trait)) != 0 ? names : Names());
  };
  is_slight = symptom.is_slight;
  facts = {{"op", identity.op},
           {"symptom", is_slight && trigger == 0 ? "slightly wrong value" : symptom_of(symptom)},
           {"trigger", listed(trigger_of(identity, lines[seen->culprit]))},
           {"dtype", listed(dtypes_in(lines))},
           {"extreme value", if_needed(Trait::extreme_value, extremes_in(lines))},
           {"earlier op", if_needed(Trait::earlier_op, other_ops_in(lines, *seen->op))}};
}

std::vector<std::string> attributes_needed_by(const Identity& identity) {
  std::vector<std::string> names = identity.common_traits;
  std::erase_if(names, [](const std::string& name) {
    return !name.ends_with('=') || name == "out=" || names_a_dim(name);
  });
  return names;
}

std::size_t facts_in_common(const Fingerprint& known, const Fingerprint& found) {
  return std::ranges::mismatch(known.facts, found.facts, {}, &Detail::text, &Detail::text).in1 -
         known.facts.begin();
}

std::string difference(const Fingerprint& known, const Fingerprint& found) {
  if (known.facts.size() != found.facts.size()) return "only one of the two could be reduced";
  if (const std::size_t at = facts_in_common(known, found); at < known.facts.size()) {
    return fmt::format("its {} is '{}', and this finding's is '{}'", known.facts[at].label,
                       known.facts[at].text, found.facts[at].text);
  }
  if (known.is_slight && !found.is_slight)
    return "its error is slight, and this finding's is gross";
  if (known.needs_as_given && found.needs_as_given &&
      known.needs_as_given != found.needs_as_given) {
    return fmt::format("the attributes that it needs are {}, and this program's are {}",
                       listed(*known.needs_as_given), listed(*found.needs_as_given));
  }
  return {};
}

}  // namespace strain::fuzz

#include "fuzz/reduce/reduce.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/table.h"
#include "fuzz/program/printer.h"
#include "fuzz/reduce/declared.h"

namespace strain::fuzz {
namespace {

/// Gives whether no edit is left to try.
bool run_passes(Search& search) try {
  for (std::size_t steps = 0; steps < search.steps().size();) {
    steps = search.steps().size();
    // The first three make each later candidate cheap.
    for (const auto pass : {halve_strands, shorten_long_program, shrink_large_tensors, drop_lines,
                            cut_lines, simplify_calls, drop_lines, simplify_layouts,
                            simplify_dtypes, shrink_shapes, simplify_values}) {
      pass(search);
    }
  }
  return !search.is_spent();
} catch (const Search::Spent&) {
  return false;
}

/// The traits that the program has, and that some passing program next to it lacks.
Traits needed_traits(const Search& search) {
  Traits needed = 0;
  for (const Search::Contrast& contrast : search.contrasts()) {
    if (contrast.survey.op == search.survey().op)
      needed |= search.survey().traits & ~contrast.survey.traits;
  }
  return needed;
}

/// Each of these comes with another, and would only split one bug by the way that it was met.
Traits without_echoes(Traits traits) {
  const auto drop_beside = [&](Traits echoes, Traits others) {
    if ((traits & others) != 0) traits &= ~echoes;
  };
  drop_beside(bit(Trait::out) | bit(Trait::in_place),
              bit(Trait::strided_destination) | bit(Trait::aliased));
  drop_beside(bit(Trait::mixed_dtypes), bit(Trait::booleans));
  return traits;
}

std::string size_sentence(Search& search) {
  if (std::string tail = search.is_slow() ? "" : describe_lengths(search); !tail.empty())
    return tail;
  const Survey& survey = search.survey();
  std::int64_t most_that_pass = 0;
  for (const Search::Contrast& contrast : search.contrasts()) {
    if (contrast.survey.op == survey.op && contrast.survey.largest < survey.largest)
      most_that_pass = std::max(most_that_pass, contrast.survey.largest);
  }
  // A trigger such as a gap between elements takes a few of them anyway.
  if (most_that_pass == 0 || (survey.traits & bit(Trait::many_elements)) == 0) return {};
  if (most_that_pass + 1 == survey.largest)
    return fmt::format("needs {} or more elements; passes with {}", survey.largest, most_that_pass);
  return fmt::format("needs more than {} elements; fails with {}", most_that_pass, survey.largest);
}

std::string sentence_for(const Search& search, std::size_t index) {
  const Survey& survey = search.survey();
  const Instruction& culprit = search.program()[survey.culprit];
  const auto trait =
      static_cast<Trait>(std::min(index, static_cast<std::size_t>(Trait::attribute)));
  if (trait == Trait::many_elements) return {};
  if (trait == Trait::threads) {
    return survey.threads == 2 ? "needs two threads; passes on one"
                               : fmt::format("needs {} threads; passes on one", survey.threads);
  }
  const bool is_input = trait == Trait::strided_input;
  if ((is_input || trait == Trait::strided_destination) && survey.has_idle_stride) {
    return fmt::format(
        "needs {} with an unusual stride along a dim of size 1; passes with the usual one",
        is_input ? "an input" : "a destination");
  }
  if (trait == Trait::strided_destination && culprit.out.empty())
    return "needs a non-contiguous tensor written in place; passes when contiguous";
  if (trait != Trait::attribute) return std::string(sentence_for(trait));
  const Parameter& parameter = survey.op->parameters[index - static_cast<std::size_t>(trait)];
  return fmt::format(
      "needs `{}={}`; passes {}", parameter.key, print_value(*given(culprit, parameter.key)),
      parameter.required ? fmt::format("with `{}`", parameter.words[0]) : "without it");
}

std::vector<std::string> sentences_for(Search& search, Traits needed) {
  std::vector<std::string> sentences;
  for (std::size_t index = 0; needed >> index != 0; ++index) {
    if ((needed >> index & 1U) != 0) sentences.push_back(sentence_for(search, index));
  }
  sentences.push_back(size_sentence(search));
  if (search.survey().threads == 0 && !search.is_slow()) {
    // Some engines start every program on several threads.
    Program serial = search.program();
    serial.insert(serial.begin(),
                  {.op = "set_num_threads", .attributes = {{"n", std::int64_t{1}}}});
    const std::optional<Trial> trial = search.look_at(std::move(serial));
    if (trial && search.is_clean(*trial)) sentences.emplace_back(sentence_for(Trait::threads));
  }
  std::erase(sentences, "");
  return sentences;
}

/// The culprit with another op, and with those of its attributes that this op has.
Program with_op(Program program, std::size_t culprit, const Op& op) {
  Instruction& line = program[culprit];
  const std::string_view scalar = find_op(line.op)->scalar_operand;
  line.op = std::string(op.name) + (form_of(line) == Form::in_place ? "_" : "");
  for (Attribute& attribute : line.attributes) {
    if (attribute.key == scalar) attribute.key = op.scalar_operand;
  }
  std::erase_if(line.attributes, [&](const Attribute& attribute) {
    return std::ranges::count(op.parameters, attribute.key, &Parameter::key) == 0;
  });
  for (const Parameter& parameter : op.parameters) {
    if (parameter.required && !parameter.words.empty() && given(line, parameter.key) == nullptr)
      line.set(parameter.key, std::string(parameter.words[0]));
  }
  return program;
}

/// The ops of the culprit's family that fail on the reduced program, and pass without its trigger.
std::vector<std::string> kin_of(Search& search, Traits needed, std::vector<Finding>& findings) {
  const Survey& survey = search.survey();
  const Symptom& symptom = search.symptom();
  const Traits trigger = (needed & kMarkedTraits) != 0 ? needed & kMarkedTraits : needed;
  const auto contrast = std::ranges::find_if(search.contrasts(), [&](const Search::Contrast& each) {
    return each.survey.op == survey.op && (trigger & ~each.survey.traits) != 0;
  });
  const auto fails_alike = [&](const Op& op) {
    if (search.is_slow() || op.family != survey.op->family || contrast == search.contrasts().end())
      return false;
    const std::optional<Trial> with = search.look_at(with_op(search.program(), survey.culprit, op));
    if (!with || !with->finding) return false;
    const Symptom shown(*with->finding);
    if (shown.group != symptom.group || shown.of_gradient != symptom.of_gradient) return false;
    const std::optional<Trial> without =
        search.look_at(with_op(contrast->program, contrast->survey.culprit, op));
    if (!without || without->finding) return false;
    findings.push_back(*with->finding);
    return true;
  };
  std::vector<std::string> ops;
  for (const Op& op : op_table()) {
    if (&op == survey.op || fails_alike(op)) ops.push_back(op.spelling());
  }
  return ops;
}

/// The line at which the allocator gives up is chance.
Finding sign_of_corruption(const Search& search) {
  const bool has_backward = std::ranges::any_of(
      search.program(), [](const Instruction& line) { return role_of(line) == Role::backward; });
  const Finding& finding = search.finding();
  return {.kind = finding.kind,
          .what = finding.what,
          .op = has_backward ? "backward" : search.survey().op->spelling(),
          .reason = finding.reason,
          .signal = finding.signal};
}

}  // namespace

Reduction reduce(const Finding& finding, const Trials& trials) {
  Search search(finding, trials);
  if (search.survey().op == nullptr)
    return {{finding}, {finding.title(), sign_of(finding, finding)}};
  const bool is_complete = run_passes(search);
  Reduction reduction{.steps = search.steps(),
                      .identity = {},
                      .plainer = search.plainer(),
                      .is_complete = is_complete};
  const Traits needed = without_echoes(needed_traits(search));
  const Traits trigger =
      reduction.is_complete ? needed : needed | without_echoes(search.survey().traits);
  const Op& op = *search.survey().op;
  Identity& identity = reduction.identity;
  identity.sign = sign_of(search.finding(), finding);
  if (search.symptom().is_heap_corruption) identity.sign = sign_of_corruption(search);
  identity.op = op.spelling();
  identity.ops = kin_of(search, needed, reduction.in_other_ops);
  identity.trigger = names_of(trigger & kMarkedTraits, op);
  identity.common_traits = names_of(trigger & ~kMarkedTraits, op);
  identity.title = title_of(identity);
  reduction.needs = sentences_for(search, needed);
  // Some of the other ops or of the needs may have gone untried.
  if (trials.should_hurry()) reduction.is_complete = false;
  return reduction;
}

}  // namespace strain::fuzz

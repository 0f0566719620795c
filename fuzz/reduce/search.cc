#include "fuzz/reduce/search.h"

#include <algorithm>

#include "fuzz/model/random.h"
#include "fuzz/ops/check.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/printer.h"
#include "fuzz/reduce/mend.h"

namespace strain::fuzz {
namespace {

constexpr std::size_t kMostTries = 4000;
/// A long program may need all of its lines. The work on it is linear in its length all the same.
constexpr std::int64_t kLinesOfLongTries = 1 << 17;
constexpr std::int64_t kTriesAtFullLength = 128;
constexpr Traits kNeverAdded = bit(Trait::invalid) | bit(Trait::empty) | bit(Trait::aliased) |
                               bit(Trait::mixed_dtypes) | bit(Trait::nan) | bit(Trait::infinity) |
                               bit(Trait::extreme_attribute) | bit(Trait::empty_list);

bool is_more_awkward(const Survey& candidate, const Survey& present) {
  // A stride that leads nowhere is not the plainer form of one that does.
  return (candidate.traits & ~present.traits & kNeverAdded) != 0 ||
         (candidate.has_idle_stride && !present.has_idle_stride);
}

std::ptrdiff_t ops_in(const Program& program) {
  return std::ranges::count(program, Role::compute, role_of);
}

/// The oracle names overlap or a half accumulator wherever one could be the cause. Neither is, if
/// the op is as wrong without it.
bool has_lost_its_cause(const Symptom& present, const Symptom& shown, const Survey& candidate) {
  if (shown.kind != Kind::wrong_value || shown.op != present.op || shown.of_whole_run) return false;
  return (present.kind == Kind::wrong_overlap && (candidate.traits & bit(Trait::aliased)) == 0) ||
         (present.kind == Kind::lost_precision && (candidate.traits & bit(Trait::half)) == 0);
}

}  // namespace

Search::Search(const Finding& finding, const Trials& trials)
    : trials_(trials),
      program_(load_program(finding.input)),
      symptom_(finding),
      survey_(fuzz::survey(program_, symptom_).value_or(Survey())),
      steps_{finding},
      lines_left_(kLinesOfLongTries + kTriesAtFullLength * std::ssize(program_)) {
  // Lines after the failing one have not run, and may have any flaw.
  if (const std::optional<Survey> start = fuzz::survey(finding)) survey_.traits |= start->traits;
}

bool Search::is_spent() const {
  return tried_.size() >= kMostTries || lines_left_ < 0 || trials_.should_hurry();
}

std::optional<Survey> Search::prepare(Program& candidate) const {
  candidate = tidied(candidate);
  refit(candidate, !survey_.flaws.contains(kIndexOutOfRange), survey_.flaws.empty());
  std::optional<Survey> survey = fuzz::survey(candidate, symptom_);
  if (!survey || !std::ranges::includes(survey_.flaws, survey->flaws)) return std::nullopt;
  return survey;
}

Search::Result Search::attempt(Program candidate) {
  if (is_spent()) throw Spent();
  if (candidate.size() > kLongProgram) lines_left_ -= std::ssize(candidate);
  const std::optional<Survey> survey = prepare(candidate);
  // With fewer lines the blame may move to a line that was awkward all along, and a tensor in the
  // place of an op holds whatever that made.
  const bool is_shorter =
      candidate.size() < program_.size() || ops_in(candidate) < ops_in(program_);
  if (!survey || (!is_shorter && is_more_awkward(*survey, survey_))) return Result::invalid;
  if (!symptom_.op.empty() && !symptom_.of_whole_run && !symptom_.is_heap_corruption &&
      survey->op->spelling() != symptom_.op) {
    return Result::invalid;
  }
  const std::string text = print_program(candidate);
  const auto [entry, is_new] = tried_.try_emplace(Random::hash(text), Result::lost);
  if (is_new) {
    Trial trial = trials_.run(text, false);
    const std::optional<Symptom> shown =
        trial.finding ? std::optional(Symptom(*trial.finding)) : std::nullopt;
    // A backward gives the message of the last op that refuses, and the first one is blamed.
    const bool is_of_other_op = shown && symptom_.of_gradient && shown->of_gradient &&
                                shown->kind == symptom_.kind && shown->op == symptom_.op &&
                                (survey_.traits & ~survey->traits & bit(Trait::earlier_op)) != 0;
    if (is_of_other_op ||
        (shown && (symptom_.stays_as(*shown) || has_lost_its_cause(symptom_, *shown, *survey)))) {
      const std::string site = symptom_.site;
      symptom_ = *shown;
      symptom_.site = site;
      program_ = std::move(candidate);
      survey_ = fuzz::survey(program_, symptom_).value_or(*survey);
      steps_.push_back(*std::move(trial.finding));
      contrasts_.clear();
      return Result::kept;
    }
    if (shown && symptom_.is_plainer_as(*shown)) plainer_ = trial.finding;
    if (is_clean(trial)) entry->second = Result::passed;
  }
  const auto says_the_same = [&](const Contrast& other) {
    return other.survey.op == survey->op && other.survey.traits == survey->traits &&
           other.survey.largest == survey->largest;
  };
  if (entry->second == Result::passed && std::ranges::none_of(contrasts_, says_the_same))
    contrasts_.push_back({std::move(candidate), *survey});
  return entry->second;
}

bool Search::keeps(std::size_t at, const std::function<void(Instruction&)>& edit) {
  if (at >= program_.size()) return false;
  Program candidate = program_;
  edit(candidate[at]);
  return keeps(std::move(candidate));
}

std::optional<Trial> Search::look_at(Program candidate, bool with_tensors) {
  if (trials_.should_hurry() || !prepare(candidate)) return std::nullopt;
  return trials_.run(print_program(candidate), with_tensors);
}

bool Search::is_clean(const Trial& trial) const {
  if (trial.finding || trial.notes.empty()) return false;
  const bool needs_verdict = finding().witness && symptom_.kind != Kind::stray_write;
  if (needs_verdict && trial.notes.back().outcome != "passed") return false;
  return std::ranges::all_of(trial.notes, &LineNote::was_tried);
}

}  // namespace strain::fuzz

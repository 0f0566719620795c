#include "fuzz/reduce/unreduced.h"

#include <algorithm>

namespace strain::fuzz {

Unreduced::Unreduced(const Finding& finding)
    : title_(finding.group_title()), symptom_(finding), survey_(survey(finding)) {
  // The destination of an in-place form is an input too.
  constexpr Traits kStridedInPlace = bit(Trait::in_place) | bit(Trait::strided_destination);
  if (survey_ && (survey_->traits & kStridedInPlace) == kStridedInPlace)
    survey_->traits |= bit(Trait::strided_input);
}

bool Unreduced::may_be(const Identity& known) const {
  const Symptom symptom(known.sign);
  if (known.op.empty() || symptom.names_cause || symptom_.names_cause)
    return known.sign.group_title() == title_;

  if (symptom.group != symptom_.group || symptom.of_gradient != symptom_.of_gradient) return false;
  if (!survey_ || std::ranges::count(known.ops, survey_->op->spelling()) == 0) return false;
  if (known.trigger.empty()) return symptom.reads_as(symptom_);
  return (traits_named(known.trigger, *survey_->op) & ~survey_->traits) == 0;
}

bool Unreduced::matches_fully(const Identity& known) const {
  if (!may_be(known)) return false;
  if (known.op.empty()) return true;
  const Symptom symptom(known.sign);
  const bool shows_the_same =
      (symptom.reads_as(symptom_) && (symptom_.is_slight || !symptom.is_slight)) ||
      (symptom.is_bad_access() && symptom_.is_bad_access());
  if (!shows_the_same || !survey_ || survey_->op->spelling() != known.op) return false;
  const Traits needed =
      traits_named(known.trigger, *survey_->op) | traits_named(known.common_traits, *survey_->op);
  return (needed & ~survey_->traits) == 0;
}

}  // namespace strain::fuzz

#include "fuzz/finding/symptom.h"

#include <algorithm>
#include <array>

#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// These are how glibc's messages begin.
bool is_from_allocator(std::string_view message) {
  constexpr std::array<std::string_view, 9> kStarts = {
      "free()",    "malloc",          "realloc()",         "double free",  "corrupted",
      "munmap_ch", "invalid fastbin", "Fatal glibc error", "tcache_thread"};
  return std::ranges::any_of(kStarts, [&](auto start) { return message.starts_with(start); });
}

Symptom::Group group_of(Kind kind) {
  if (is_of_form(kind)) return Symptom::Group::form;
  if (is_error(kind)) return Symptom::Group::refusal;
  return is_one_of(kind, {Kind::accepted_invalid, Kind::wrong_overlap, Kind::undefined_behaviour})
             ? Symptom::Group::other
             : Symptom::Group::elements;
}

/// A lower one says more of the cause, and depends less on chance.
int rank_of(const Symptom& symptom) {
  if (symptom.kind == Kind::lost_precision) return 0;
  if (symptom.what == kWrongValue) return 1;
  return symptom.is_heap_corruption ? 3 : 2;
}

bool is_about_the_same_line(const Symptom& one, const Symptom& other) {
  return one.is_heap_corruption ||
         (one.of_gradient == other.of_gradient && one.of_whole_run == other.of_whole_run &&
          one.filed_under == other.filed_under &&
          (one.op == other.op || one.op.empty() || one.of_whole_run));
}

}  // namespace

Symptom::Symptom(const Finding& finding)
    : kind(finding.kind),
      what(finding.what),
      reason(finding.reason),
      site(kind == Kind::sanitizer ? finding.site : ""),
      group(group_of(kind)),
      of_whole_run(finding.in_whole_run || finding.op == kWholeProgram),
      stage(finding.stage),
      filed_under(finding.filed_under),
      names_cause(finding.subject || is_one_of(kind, {Kind::accepted_invalid, Kind::wrong_overlap,
                                                      Kind::lost_precision})),
      has_bad_address(finding.has_bad_address()) {
  const Op* row = find_op(finding.op);
  if (row != nullptr && row->role == Role::compute) op = finding.op;
  of_gradient = finding.blames_gradient || (row != nullptr && is_of_gradients(row->role));
  if (is_one_of(kind, {Kind::wrong_value, Kind::wrong_gradient}) && !names_cause &&
      !finding.op.empty()) {
    is_slight = what == kInaccurateValue;
    what = kWrongValue;
  }
  // With no op and no place in the source, only the function tells two deaths apart.
  if (finding.site.empty() && !finding.function.empty()) what += " in " + finding.function;
  if (kind == Kind::crash && !reason.empty()) {
    is_heap_corruption = is_from_allocator(reason);
    is_assert = !is_heap_corruption;
    if (is_assert) group = Group::refusal;
  }
  if (is_heap_corruption) {
    what = "heap corruption";
    reason.clear();
  }
}

std::string Symptom::text() const { return reason.empty() ? what : what + ": " + reason; }

bool Symptom::stays_as(const Symptom& other) const {
  // A common small error would take the place of every gross one.
  if (other.is_slight && !is_slight) return false;
  const bool is_alike =
      (kind == other.kind && reads_as(other)) || (is_heap_corruption && other.is_bad_access());
  return is_alike && is_about_the_same_line(*this, other);
}

bool Symptom::is_plainer_as(const Symptom& other) const {
  return group == Group::elements && other.group == group && site.empty() &&
         rank_of(other) < rank_of(*this) && is_about_the_same_line(*this, other);
}

}  // namespace strain::fuzz

#include "fuzz/reduce/identity.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "fuzz/ops/table.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/program/text.h"
#include "fuzz/reduce/traits.h"

namespace strain::fuzz {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t kMostNamed = 4;

bool has(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

bool needs(const Identity& identity, Trait trait) {
  return has(identity.trigger, names_of(bit(trait), op_table().front())[0]);
}

bool needs_all_of(const Identity& one, const Identity& other) {
  const bool is_marked = !other.trigger.empty();
  const Names& wanted = is_marked ? other.trigger : other.common_traits;
  return !wanted.empty() && std::ranges::all_of(wanted, [&](const std::string& name) {
    return has(is_marked ? one.trigger : one.common_traits, name);
  });
}

/// Whether one needs attributes, and the other none of them. Which dim is named follows from the
/// shapes.
bool need_other_attributes(const Identity& one, const Identity& other) {
  const auto attributes_of = [](Names names) {
    std::erase_if(names, [](const std::string& name) {
      return !name.ends_with('=') || name == "out=" || name.starts_with("dim");
    });
    return names;
  };
  const Names first = attributes_of(one.common_traits);
  const Names second = attributes_of(other.common_traits);
  return first != second && std::ranges::find_first_of(first, second) == first.end();
}

/// Something that an earlier line left behind is the bug, and any op may stumble on it.
bool is_left_behind(const Identity& identity, const Symptom& symptom) {
  return needs(identity, Trait::after_backward) ||
         (needs(identity, Trait::earlier_op) && symptom.group == Symptom::Group::refusal);
}

/// These errors are of a thread pool or an allocator, under whichever op happened to run.
bool is_of_any_op(const Symptom& symptom) {
  constexpr std::array<std::string_view, 6> kWords = {"race",      "lock", "mutex",
                                                      "use-after", "free", "leak"};
  return !symptom.site.empty() && std::ranges::any_of(kWords, [&](std::string_view word) {
    return symptom.what.find(word) != std::string::npos;
  });
}

Symptom symptom_for_title(const Identity& identity) {
  Symptom symptom(identity.sign);
  // With no trigger to tell them apart, a small error that is common would hide a gross one.
  if (symptom.is_slight && identity.trigger.empty()) symptom.what = kInaccurateValue;
  return symptom;
}

std::string ending_of(const Symptom& symptom) {
  return symptom.of_whole_run ? whole_run_ending(symptom.stage) : "";
}

std::string titled(const std::string& ops, const Identity& identity, const Symptom& symptom) {
  const std::string subject = std::string(symptom.of_gradient ? kGradientOf : "") + ops;
  const std::string end = ending_of(symptom);
  if (!symptom.site.empty())
    return fmt::format("{}: {} in {}{}", subject, symptom.what, symptom.site, end);
  // An engine's message varies with the op and the shapes, so a trigger is the better name.
  const bool has_message = symptom.group == Symptom::Group::refusal;
  const bool goes_by_message =
      symptom.is_assert || symptom.is_heap_corruption || (has_message && identity.trigger.empty());
  const Names& traits = identity.trigger.empty() ? identity.common_traits : identity.trigger;
  if (goes_by_message || traits.empty())
    return fmt::format("{}: {}{}", subject, symptom.text(), end);
  return fmt::format("{}: {} ({}){}", subject, symptom.what, joined(traits, ", "), end);
}

/// A sum that is kept in a half also overflows early, which no bound for rounding explains.
bool overflows_as(const Identity& found, const Identity& rounded) {
  const Symptom symptom(found.sign);
  const Op* op = find_op(found.op);
  if (rounded.sign.kind != Kind::lost_precision || symptom.kind != Kind::wrong_value ||
      op == nullptr)
    return false;
  const Traits large = bit(Trait::extreme_value) | bit(Trait::infinity);
  const Traits trigger = traits_named(found.trigger, *op);
  return (trigger & ~large) == bit(Trait::half) && (trigger & large) != 0 &&
         (has(found.ops, rounded.op) || rounded.sign.subject == subject_of(op->family));
}

/// For two findings in one op, whose symptoms are of one group.
bool have_one_trigger(const Identity& known, const Identity& found) {
  const Symptom one(known.sign);
  const Symptom other(found.sign);
  const bool shows_the_same = one.reads_as(other);
  if (one.is_heap_corruption || other.is_heap_corruption) return true;
  if (!shows_the_same && one.group == Symptom::Group::elements &&
      need_other_attributes(known, found))
    return false;
  // Whether a stray access kills is chance, and so is some of the trigger that a reduction finds.
  const bool is_one_wrong_form = shows_the_same && one.group == Symptom::Group::form;
  if ((is_one_wrong_form || other.is_bad_access()) && needs_all_of(found, known)) return true;
  if ((is_one_wrong_form || one.is_bad_access()) && needs_all_of(known, found)) return true;
  if (!known.trigger.empty() || !found.trigger.empty()) return known.trigger == found.trigger;

  if (one.is_slight != other.is_slight) return false;
  if (known.common_traits.empty() && found.common_traits.empty()) return shows_the_same;
  return one.group != Symptom::Group::refusal &&
         std::ranges::any_of(known.common_traits, [&](const std::string& name) {
           return has(found.common_traits, name);
         });
}

}  // namespace

Finding sign_of(const Finding& finding, const Finding& with_stack) {
  Finding sign{.kind = finding.kind,
               .what = finding.what,
               .op = finding.op,
               .reason = finding.reason,
               .dtypes = finding.dtypes,
               .subject = finding.subject,
               .blames_gradient = finding.blames_gradient,
               .in_whole_run = finding.in_whole_run,
               .stage = finding.stage,
               .filed_under = finding.filed_under,
               .signal = finding.signal,
               .site = with_stack.site,
               .function = finding.function,
               .last_op = finding.last_op};
  std::ranges::copy_if(with_stack.details, std::back_inserter(sign.details),
                       [](const Detail& detail) { return detail.label == "stack"; });
  return sign;
}

std::string title_of(const Identity& identity) {
  Symptom symptom = symptom_for_title(identity);
  const std::string& op = identity.op.empty() ? symptom.op : identity.op;
  if (is_of_any_op(symptom)) return (op.empty() ? "" : op + ": ") + group_title_of(identity);
  if (identity.op.empty() || symptom.names_cause) return identity.sign.title();
  const bool is_wrong_value = symptom.what == kWrongValue || symptom.what == kInaccurateValue;
  if (is_wrong_value && identity.sign.grading.is_of_memory())
    symptom.what = words_for_access(identity.sign.grading);
  if (is_left_behind(identity, symptom)) {
    const std::string_view when =
        needs(identity, Trait::after_backward) ? "after a backward" : "after another op";
    const bool is_backward = symptom.of_gradient && symptom.op.empty();
    return fmt::format("{}: {}, {}{}", is_backward ? identity.sign.op : op, symptom.text(), when,
                       ending_of(symptom));
  }
  if (identity.ops.size() <= kMostNamed)
    return titled(joined(identity.ops, ", "), identity, symptom);
  return titled(fmt::format("{} and {} other {}", op, identity.ops.size() - 1,
                            subject_of(find_op(op)->family)),
                identity, symptom);
}

std::string group_title_of(const Identity& identity) {
  const Symptom symptom = symptom_for_title(identity);
  if (is_of_any_op(symptom)) return fmt::format("{} in {}", symptom.what, symptom.site);
  const Op* op = find_op(identity.op);
  if (op == nullptr || symptom.names_cause) return identity.sign.group_title();
  if (is_left_behind(identity, symptom)) {
    const std::string_view when = needs(identity, Trait::after_backward) ? "after a backward"
                                  : symptom.of_whole_run                 ? "several ops"
                                                                         : "after another op";
    return fmt::format("{}: {}{}", when, symptom.text(), ending_of(symptom));
  }
  return titled(
      identity.ops.size() > kMostNamed ? subject_of(op->family) : joined(identity.ops, ", "),
      identity, symptom);
}

bool is_tied_to_its_op(const Identity& identity) {
  const Symptom symptom(identity.sign);
  return !is_of_any_op(symptom) && !is_left_behind(identity, symptom) &&
         identity.sign.subject != "";
}

bool is_same_bug(const Identity& known, const Identity& found) {
  if (known.title == found.title || group_title_of(known) == group_title_of(found)) return true;
  if (known.op.empty() || found.op.empty()) return false;
  const Symptom one(known.sign);
  const Symptom other(found.sign);
  if (one.filed_under != other.filed_under) return false;
  if (one.group != other.group || one.group == Symptom::Group::other) return false;
  if (needs(known, Trait::after_backward) && needs(found, Trait::after_backward)) return true;
  if (one.of_gradient != other.of_gradient || one.of_whole_run != other.of_whole_run) return false;

  if (overflows_as(found, known) || overflows_as(known, found)) return true;

  // What the engine or a sanitizer says tells more than a trigger does.
  const bool shows_the_same = one.reads_as(other);
  const bool share_an_op = has(known.ops, found.op) || has(found.ops, known.op);
  const bool share_a_trigger = !known.trigger.empty() && known.trigger == found.trigger;
  if (shows_the_same && one.group == Symptom::Group::refusal && (share_an_op || one.is_assert))
    return true;
  if (shows_the_same && !one.site.empty() && one.site == other.site &&
      (share_an_op || share_a_trigger))
    return true;
  return share_an_op && have_one_trigger(known, found);
}

}  // namespace strain::fuzz

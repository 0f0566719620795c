#include "fuzz/reduce/symptom.h"

#include <algorithm>
#include <array>

#include "fuzz/finding/detail.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/compare.h"
#include "fuzz/oracle/whole.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr std::string_view kGradientOf = "gradient of ";
constexpr std::string_view kHeapCorruption = "heap corruption";

bool is_among(std::string_view word, Words words) { return std::ranges::count(words, word) > 0; }

bool take_start(std::string& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.erase(0, start.size());
  return true;
}

bool take_end(std::string& text, std::string_view end) {
  if (!text.ends_with(end)) return false;
  text.resize(text.size() - end.size());
  return true;
}

/// These are how glibc's messages begin.
bool is_from_allocator(std::string_view message) {
  constexpr std::array<std::string_view, 9> kStarts = {
      "free()",    "malloc",          "realloc()",         "double free",  "corrupted",
      "munmap_ch", "invalid fastbin", "Fatal glibc error", "tcache_thread"};
  return std::ranges::any_of(kStarts, [&](auto start) { return message.starts_with(start); });
}

/// The first frame that has a name of its own, which a lambda has not.
std::string site_of(const Finding& finding) {
  for (const std::string_view frame : split(detail_of(finding, "stack"), '\n')) {
    const std::size_t end = frame.find(" at ");
    if (end != std::string_view::npos && !frame.starts_with("operator"))
      return std::string(frame.substr(0, end));
  }
  return {};
}

Symptom::Group group_of(std::string_view kind) {
  if (is_among(kind, {"wrong-shape", "wrong-dtype", "wrong-layout", "wrong-alias"}))
    return Symptom::Group::form;
  if (is_among(kind, {"refused-valid", "internal-error"})) return Symptom::Group::refusal;
  return is_among(kind, {"accepted-invalid", "wrong-overlap"}) ? Symptom::Group::other
                                                               : Symptom::Group::elements;
}

int obscurity(const Symptom& symptom) {
  if (symptom.kind == "lost-precision") return 0;
  if (symptom.what == kWrongValue) return 1;
  return symptom.is_heap_corruption ? 3 : 2;
}

bool is_about_the_same_line(const Symptom& one, const Symptom& other) {
  return one.is_heap_corruption ||
         (one.of_gradient == other.of_gradient && one.of_whole_run == other.of_whole_run &&
          (one.op == other.op || one.op.empty() || one.of_whole_run));
}

}  // namespace

Symptom::Symptom(const Finding& finding)
    : kind(finding.kind), what(finding.title), site(site_of(finding)), group(group_of(kind)) {
  const Op* row = find_op(finding.op);
  if (row != nullptr && row->role == Role::compute) op = finding.op;
  of_gradient = take_start(what, kGradientOf) || (row != nullptr && is_of_gradients(row->role));
  of_whole_run = take_end(what, kInAWholeRun) || finding.op == kWholeProgram;
  const bool starts_with_op = take_start(what, finding.op + ": ");
  // A death outside any line is titled by the first function in its stack.
  if (const std::size_t in = what.rfind(" in ");
      finding.op.empty() && !site.empty() && in != std::string::npos)
    what.resize(in);
  names_cause = is_among(kind, {"accepted-invalid", "wrong-overlap", "lost-precision"}) ||
                (!starts_with_op && !finding.op.empty());
  if (is_among(kind, {"wrong-value", "wrong-gradient"}) && !names_cause) {
    is_slight = what.starts_with(kInaccurateValue);
    what = kWrongValue;
  }
  const std::size_t message = what.find(": ");
  if (kind == "crash" && message != std::string::npos) {
    is_heap_corruption = is_from_allocator(std::string_view(what).substr(message + 2));
    is_assert = !is_heap_corruption;
    if (is_heap_corruption) what = kHeapCorruption;
    if (is_assert) group = Group::refusal;
  }
  if (kind != "sanitizer") site.clear();
}

bool Symptom::is_bad_access() const {
  return is_heap_corruption || is_among(what, {"crash with SIGSEGV", "crash with SIGBUS"});
}

bool Symptom::is_lethal() const {
  return is_among(kind, {"crash", "sanitizer", "hang", "out-of-memory", "stray-write"});
}

bool Symptom::stays_as(const Symptom& other) const {
  // A common small error would take the place of every gross one.
  if (other.is_slight && !is_slight) return false;
  const bool is_alike =
      (kind == other.kind && what == other.what) || (is_heap_corruption && other.is_bad_access());
  return is_alike && is_about_the_same_line(*this, other);
}

bool Symptom::is_plainer_as(const Symptom& other) const {
  return group == Group::elements && other.group == group && site.empty() &&
         obscurity(other) < obscurity(*this) && is_about_the_same_line(*this, other);
}

}  // namespace strain::fuzz

#include "fuzz/finding/severity.h"

#include <algorithm>

#include "fuzz/finding/symptom.h"

namespace strain::fuzz {
namespace {

using Basis = Grading::Basis;

bool is_report_of_memory(std::string_view error) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"buffer-", "container-overflow", "use-after", "use-of-uninit", "free", "bounds", "race",
       "mismatch", "param-overlap", "negative-size", "unknown-crash", "object-size"});
  return std::ranges::any_of(kWords, [&](auto word) { return error.find(word) != error.npos; });
}

Severity by_kind(const Finding& finding) {
  switch (finding.kind) {
    case Kind::stray_write:
    case Kind::sync_misuse:
    case Kind::wrong_lifetime:
    case Kind::wrong_placement:
    case Kind::accepted_free:
      return Severity::memory;
    case Kind::sanitizer:
      return is_report_of_memory(finding.what) ? Severity::memory : Severity::crash;
    case Kind::undefined_behaviour:
      return finding.reason.starts_with("out-of-bounds") ||
                     finding.reason.starts_with("insufficient-object-size")
                 ? Severity::memory
                 : Severity::crash;
    case Kind::crash:
      return Symptom(finding).is_heap_corruption ? Severity::memory : Severity::crash;
    case Kind::hang:
    case Kind::out_of_memory:
    case Kind::deadlock:
    case Kind::excess_memory:
      return Severity::crash;
    case Kind::refused_valid:
    case Kind::accepted_invalid:
    case Kind::internal_error:
    case Kind::lost_error:
    case Kind::exception:
      return Severity::refusal;
    case Kind::wrong_overlap:
      return Severity::marginal;
    case Kind::wrong_value:
    case Kind::wrong_gradient:
      return finding.what == kInaccurateValue ? Severity::marginal : Severity::wrong_result;
    case Kind::wrong_layout:
      return finding.what.ends_with("fit no storage") ? Severity::memory : Severity::wrong_result;
    case Kind::none:
    case Kind::lost_precision:
    case Kind::wrong_shape:
    case Kind::wrong_dtype:
    case Kind::wrong_alias:
    case Kind::broken_join:
    case Kind::broken_promise:
    case Kind::wrong_mode:
      break;
  }
  return Severity::wrong_result;
}

bool writes_out_of_bounds(const Finding& finding) {
  return finding.grading.basis == Basis::stray_write ||
         (finding.kind == Kind::stray_write && finding.what.starts_with("writes outside")) ||
         (finding.kind == Kind::crash && Symptom(finding).is_heap_corruption);
}

}  // namespace

std::optional<Severity> severity_named(std::string_view name) {
  const auto found = std::ranges::find(kSeverityNames, name);
  if (found == kSeverityNames.end()) return std::nullopt;
  return static_cast<Severity>(found - kSeverityNames.begin());
}

Severity severity_of(const Finding& finding) {
  const Severity plain = by_kind(finding);
  if (plain == Severity::memory || finding.grading.is_of_memory()) return Severity::memory;
  return finding.grading.basis == Basis::none ? plain : Severity::marginal;
}

int rank_of(const Finding& finding) {
  return writes_out_of_bounds(finding) ? -1 : static_cast<int>(severity_of(finding));
}

std::string describe_severity(const Finding& finding) {
  const Severity severity = severity_of(finding);
  std::string text(name_of(severity));
  const bool is_the_reason = finding.grading.is_of_memory() || severity == Severity::marginal;
  if (is_the_reason && !finding.grading.evidence.empty()) text += ": " + finding.grading.evidence;
  return text;
}

std::string_view words_for_access(const Grading& grading) {
  if (grading.basis == Basis::stray_write) return "writes out of bounds";
  if (grading.basis == Basis::stray_read) return "reads out of bounds";
  return grading.basis == Basis::uninitialised ? "returns uninitialised memory" : "";
}

}  // namespace strain::fuzz

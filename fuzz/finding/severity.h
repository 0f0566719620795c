#pragma once

// How much a finding matters. docs/triage.md gives the rules.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace strain::fuzz {

struct Finding;

/// From the worst on.
enum class Severity : std::uint8_t { memory, wrong_result, crash, refusal, marginal };

inline constexpr auto kSeverityNames =
    std::to_array<std::string_view>({"memory", "wrong-result", "crash", "refusal", "marginal"});

constexpr std::string_view name_of(Severity severity) {
  return kSeverityNames[static_cast<std::size_t>(severity)];
}
std::optional<Severity> severity_named(std::string_view name);

/// What further runs of a failing program have shown, where that changes its severity.
struct Grading {
  enum class Basis : std::uint8_t {
    none,
    // These make it `memory`.
    stray_write,
    stray_read,
    uninitialised,
    // These make it `marginal`, unless its kind is one of memory.
    overlap,
    huge_attribute,
    edge_value,
    few_ulps
  };

  Basis basis = Basis::none;
  /// What was seen. It names no tensor, so it holds before and after a reduction.
  std::string evidence = {};

  bool is_of_memory() const { return basis >= Basis::stray_write && basis <= Basis::uninitialised; }
};

/// By the finding's grading, and where that says nothing, by its kind.
Severity severity_of(const Finding& finding);

/// Findings are listed from the lowest on: by severity, and within `memory` first those that write
/// out of bounds.
int rank_of(const Finding& finding);

/// "memory: it writes out of bounds", or the name alone where the kind is the only reason.
std::string describe_severity(const Finding& finding);

/// "writes out of bounds". Empty for a grading that is not of memory.
std::string_view words_for_access(const Grading& grading);

}  // namespace strain::fuzz

#pragma once

// The JSON that users read: summary.json, and what `--json` prints. docs/fuzzing.md lists the
// fields.

#include "fuzz/output/summary.h"
#include "fuzz/process/conformance.h"
#include "fuzz/process/side_by_side.h"

namespace strain::fuzz {

/// One row of `strain engines`.
struct EngineEntry {
  std::string name;
  /// If it is built and starts.
  std::optional<TargetInfo> info = {};
  std::vector<Fuzzer> fuzzers = {};
  /// Otherwise, what to do about it.
  std::string problem = {};
};

std::string json_of(const Summary& summary);
std::string json_of(const std::vector<EngineEntry>& engines);
std::string json_of(const std::vector<ReplayEntry>& replays,
                    const std::vector<SideBySide>& comparisons, const std::vector<Stale>& stale);
std::string json_of(const Conformance& conformance);
std::string json_of_error(std::string_view message);

/// With a replacement character for each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);

/// What `reduce` prints.
std::string json_of(const std::optional<Bug>& bug, const Fuzzer& fuzzer);
/// A finding's finding.json.
std::string json_of(const SavedFinding& saved);

/// A summary.json of a later format than this version knows.
struct LaterFormat : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// What a merge needs: how the campaign was run, its totals, and what it left out or set aside. The
/// unexplained deaths have only their paths. Empty for text that is not a campaign's summary.
/// Throws LaterFormat.
std::optional<Summary> summary_from(std::string_view text);
/// All but the inputs and the log. Empty for text that is not a finding.json.
std::optional<SavedFinding> finding_from(std::string_view text);

}  // namespace strain::fuzz

#pragma once

// Reads a campaign's folder. It may be from another machine or release, or still be in use.

#include <filesystem>
#include <optional>

#include "fuzz/output/summary.h"

namespace strain::fuzz {

inline constexpr std::string_view kInputName = "program.strain";
inline constexpr std::string_view kFindingName = "finding.json";
inline constexpr std::string_view kSummaryName = "summary.json";
/// A copy from the start or the end of the campaign, which a power cut does not empty.
inline constexpr std::string_view kSpareSummaryName = ".summary.json";
inline constexpr std::string_view kPending = "pending";

bool is_campaign(const std::filesystem::path& folder);

/// What an earlier campaign has left in a folder.
struct Remains {
  /// The findings that have a finding.json. One whose program is missing has an empty input.
  std::vector<SavedFinding> findings;
  /// The inputs of those that have none, or still wait for triage, with their paths in the folder.
  std::vector<SavedFinding> unexamined;
  std::vector<SavedFinding> unexplained;
  /// A sentence for each file that is missing or cannot be understood.
  std::vector<std::string> damage;
};

Remains remains_in(const std::filesystem::path& folder);

/// What the finding.json in `folder` says, if there is one that can be understood.
std::optional<SavedFinding> finding_in(const std::filesystem::path& folder);

/// Gives a finding that was stored with no severity the one that its programs suggest.
void grade_if_needed(SavedFinding& saved);

/// Whether the file is missing, or as blank as a power cut leaves it.
bool is_lost(const std::filesystem::path& file);

/// What `summary_from` reads of the folder's summary, or else of its spare. If both are lost, it
/// has only the engine and the target, as far as the findings name them. Throws std::exception for
/// a summary.json that is something else.
Summary summary_in(const std::filesystem::path& folder);

/// The engine and the target that a command from `replay_command` names.
Fuzzer fuzzer_named_by(std::string_view replay);

}  // namespace strain::fuzz

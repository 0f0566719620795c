#pragma once

// Joins the folders of campaigns that ran apart.

#include "fuzz/campaign/campaign.h"

namespace strain::fuzz {

struct MergeOptions {
  std::vector<std::string> folders;
  std::filesystem::path out;
  Limits limits = {};
  /// These are as for a campaign.
  std::filesystem::path catalog = {};
  Severity fail_on = Severity::marginal;
};

/// What the campaigns in the folders ran, as a command line would choose it here. A choice that is
/// `given` goes before theirs. Throws std::exception if they differ, or if one is no campaign.
Choice choice_of(const std::vector<std::string>& folders, Choice given);

/// Adds to `out` each bug once, and the fewest inputs that reach all that the corpora reach. The
/// findings are not replayed, since they may need another machine. The folders are left as they
/// are.
Summary merge_campaigns(const Fuzzer& fuzzer, const MergeOptions& options,
                        const Audience& audience);

}  // namespace strain::fuzz

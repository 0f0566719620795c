#pragma once

// Keeps workers fuzzing until the time is up, and collects what they find.

#include "fuzz/output/summary.h"
#include "fuzz/process/process.h"

namespace strain::fuzz {

struct CampaignOptions {
  double seconds = 60;
  long jobs = 1;
  std::uint64_t seed = 0;
  /// The ops to generate, with commas between them. Empty for all.
  std::string ops = {};
  /// Every new program has concurrent lines.
  bool is_concurrent = false;
  /// No input is kept or taken from the corpus. Coverage is still measured.
  bool is_unguided = false;
  /// Parts of the names of the libraries to measure, with commas between them. Empty for the usual.
  std::string cover = {};
  /// Empty for a new folder under strain-out/.
  std::filesystem::path out = {};
  Limits limits = {};
  /// A list of accepted findings, if any.
  std::filesystem::path known = {};
  /// Empty for the catalogue that comes with Strain.
  std::filesystem::path catalog = {};
  /// The mildest finding that fails the run.
  Severity fail_on = Severity::marginal;
};

/// How a campaign talks to whoever started it. Calls to the first two never overlap.
struct Audience {
  /// About once a second.
  std::function<void(const Summary&)> on_progress = [](const Summary&) {};
  /// One line: a new finding, or something else worth knowing.
  std::function<void(const std::string&)> on_news = [](const std::string&) {};
  /// Ends the campaign early. It is asked from several threads.
  std::function<bool()> is_interrupted = [] { return false; };
  /// Whether that was some program's doing, and not a choice of the user's.
  std::function<bool()> is_terminated = [] { return false; };
};

/// Throws std::exception for bad options, a folder that cannot be used, or a worker that cannot
/// start. What was found until then is saved.
Summary run_campaign(const Fuzzer& fuzzer, const CampaignOptions& options,
                     const Audience& audience);

}  // namespace strain::fuzz

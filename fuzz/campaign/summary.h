#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "fuzz/campaign/bug.h"
#include "fuzz/campaign/catalog.h"

namespace strain::fuzz {

/// What became of one op's lines. Those that `ran` include the undecided.
struct OpTotals {
  std::string op;
  std::uint64_t ran = 0;
  std::uint64_t undecided = 0;
  std::uint64_t refused = 0;
  std::uint64_t unsupported = 0;
  /// Of those that ran, by the names of their dtypes and layouts.
  std::map<std::string, std::uint64_t> dtypes = {};
  std::map<std::string, std::uint64_t> layouts = {};
};

/// The counters of Status, over all workers.
struct Totals {
  std::uint64_t programs = 0;
  std::uint64_t instructions = 0;
  std::uint64_t meant_valid = 0;
  std::uint64_t accepted = 0;
  std::uint64_t undecided = 0;
  std::uint64_t unsupported = 0;
  std::uint64_t avoided = 0;
  std::uint64_t whole_runs = 0;
  /// For each op that is generated, and for any other that some line had.
  std::vector<OpTotals> ops = {};
};

void operator+=(Totals& sum, const Totals& more);

/// The same bug, as it shows with another symptom or another op.
struct Variant {
  Identity identity;
  std::string input;
  std::string path = {};
};

struct SavedFinding {
  Bug bug;
  /// Of its input, from the campaign's folder.
  std::string path = {};
  /// When it was first seen.
  double seconds = 0;
  /// `--known` accepts it.
  bool is_known = false;
  std::vector<Variant> variants = {};

  const std::string& title() const { return bug.identity.title; }
};

/// How far a campaign had come at some time. `coverage` is the number of libFuzzer's features.
struct Moment {
  double seconds = 0;
  std::uint64_t programs = 0;
  std::size_t corpus = 0;
  std::uint64_t coverage = 0;
  std::size_t findings = 0;
};

/// An entry of `--known` that the campaign has not seen.
struct Stale {
  std::string title;
  bool has_input = false;
};

struct Summary {
  Fuzzer fuzzer;
  TargetInfo info;
  std::filesystem::path folder = {};
  std::uint64_t seed = 0;
  long jobs = 1;
  double seconds = 0;
  Totals totals = {};
  std::size_t corpus = 0;
  std::vector<SavedFinding> findings = {};
  /// Deaths of a worker that could not be laid at the engine's door.
  std::vector<SavedFinding> unexplained = {};
  std::vector<Moment> history = {};
  std::vector<Stale> stale = {};

  /// The findings that `--known` does not accept.
  std::size_t new_findings() const;
};

/// The command that replays the file on that fuzzer.
std::string replay_command(const Fuzzer& fuzzer, const std::filesystem::path& file);

/// "12 s: 34,567 programs (2,881 a second), 1,203 in the corpus, 2 findings"
std::string progress_line(const Summary& summary);

std::string render(const Stale& entry);

/// The finding as it is printed.
std::string render(const SavedFinding& saved, const Summary& summary);

/// Each finding that is new, and then the totals.
std::string render(const Summary& summary);

}  // namespace strain::fuzz

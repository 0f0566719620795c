#pragma once

// What a campaign's folder says. It may be from another machine or release, or still be in use, so
// any field may be missing and any file damaged.

#include <array>
#include <filesystem>
#include <map>

#include "fuzz/output/summary.h"

namespace strain::fuzz::report {

using Strings = std::vector<std::string>;
using Counts = std::map<std::string, std::uint64_t, std::less<>>;

inline constexpr std::array kOutcomes = {"ran", "undecided", "refused", "unsupported"};

/// Another way in which a finding's bug shows.
struct Also {
  std::string title;
  std::string path;
};

/// Unsigned, so that a negative count is damage.
struct Rate {
  std::uint64_t failed = 0;
  std::uint64_t runs = 0;
};

struct Entry {
  /// Its `input` is empty if that could not be read.
  Finding finding;
  std::string title;
  std::string kind;
  std::string path;
  double seconds = 0;
  bool is_known = false;
  Strings needs;
  Strings ops;
  std::vector<Also> also;
  Rate reproduces;
  std::string replay;
  std::string log;
  /// From its report.md.
  std::string reproducer;
  /// What could not be read.
  Strings damage;
};

struct OpRecord {
  std::string op;
  Counts outcomes;
  Counts dtypes;
  Counts layouts;
};

struct Record {
  std::string engine;
  std::string version;
  std::string target = "programs";
  std::string sanitizer;
  Strings flags;
  std::optional<std::uint64_t> seed;
  std::uint64_t jobs = 1;
  double seconds = 0;
  std::uint64_t programs = 0;
  std::uint64_t instructions = 0;
  std::uint64_t meant_valid = 0;
  std::uint64_t accepted = 0;
  std::uint64_t undecided = 0;
  std::uint64_t corpus = 0;
  std::vector<OpRecord> ops;
  std::vector<Moment> history;
  std::vector<Entry> findings;
  std::vector<Entry> unexplained;
  Strings stale;
  std::string inconclusive;
  std::vector<Blocked> blocked;
  /// What could not be read, outside the entries.
  Strings damage;
};

/// Opens no file outside `folder`. Throws std::runtime_error if it is not a campaign's.
Record read_record(const std::filesystem::path& folder);

/// Whether `path` lies in `folder`, once links are followed.
bool lies_in(const std::filesystem::path& folder, const std::filesystem::path& path);

/// Everything that could not be read, each with the finding that it belongs to.
Strings all_damage(const Record& record);

/// What `strain report --json` prints.
std::string json_of(const Record& record, const std::filesystem::path& page);

}  // namespace strain::fuzz::report

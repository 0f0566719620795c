#pragma once

// What a campaign's folder says. It may be from another machine or release, or still be in use, so
// any field may be missing and any file damaged.

#include <filesystem>

#include "fuzz/output/summary.h"

namespace strain::fuzz::report {

using Strings = std::vector<std::string>;

/// Another way in which a finding's bug shows.
struct Also {
  std::string title;
  std::string path;
};

struct Entry {
  /// Its `input` is empty if that could not be read.
  Finding finding;
  std::string title;
  std::string kind;
  Severity severity = Severity::wrong_result;
  /// The summary gives that. Otherwise it follows from the kind and the files.
  bool has_severity = false;
  /// The severity with its reason, if its finding.json gives that.
  std::string evidence;
  Catalogued catalog;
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

struct Record {
  std::string engine;
  std::string version;
  std::string target = "programs";
  std::string sanitizer;
  Strings flags;
  std::optional<std::uint64_t> seed;
  std::uint64_t jobs = 1;
  double seconds = 0;
  Totals totals;
  std::uint64_t corpus = 0;
  bool is_guided = true;
  std::vector<LibraryCoverage> libraries;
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

#pragma once

// What `strain explain` has to say about a log. docs/errors.md lists the fields of its JSON.

#include <string>
#include <vector>

#include "repro/explain/match.h"
#include "repro/explain/reports.h"

namespace strain::fuzz::explaining {

struct Explanation {
  std::vector<LoggedReport> reports = {};
  long reports_left_out = 0;
  std::vector<Match> matches = {};
  /// The lines that were read, blank ones at the end aside.
  long lines = 0;

  bool empty() const { return reports.empty() && matches.empty(); }
};

/// Reads the log as `read_log` does, and throws what it throws.
Explanation explain(const std::string& path, const std::vector<DocumentedError>& errors);

std::string render(const Explanation& explanation);
std::string json_of(const Explanation& explanation);

}  // namespace strain::fuzz::explaining

#pragma once

// Picks the sanitizers' reports out of a log.

#include <string>
#include <string_view>
#include <vector>

#include "fuzz/finding/crash_report.h"

namespace strain::fuzz::explaining {

struct LoggedReport {
  /// Where it first comes, and how often it does.
  long line = 0;
  long count = 1;
  std::string title = {};
  CrashReport report = {};
};

class ReportCollector {
 public:
  static constexpr std::size_t kMostReports = 20;

  void add(long number, std::string_view line);
  /// The first reports that differ in their titles or their stacks.
  std::vector<LoggedReport> finish();
  /// How many came after those, and are not repeats of them.
  long left_out() const { return left_out_; }

 private:
  void end_report();

  /// The report that is being read, and the line that it starts on.
  std::vector<std::string> lines_;
  long start_ = 0;
  std::vector<LoggedReport> reports_;
  long left_out_ = 0;
  int lines_since_frame_ = 0;
};

}  // namespace strain::fuzz::explaining

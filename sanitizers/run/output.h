#pragma once

// Compares the standard output of each run with that of the first.

#include <regex.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/process/descriptor.h"

namespace strain::fuzz::run {

/// The first line in which a run's output differs from the first run's.
struct Difference {
  /// In that run's output, from 1, with the ignored lines counted.
  std::uint64_t line = 0;
  /// Of a long line, the part around the difference. Absent if the output has ended.
  std::optional<std::string> first;
  std::optional<std::string> later;
};

/// Keeps the first output that it is given in a temporary file. Its memory is bounded however long
/// an output or a line is.
class OutputComparison {
 public:
  /// Lines that match one of these POSIX extended expressions are left out. Throws
  /// std::runtime_error for a malformed one, or if no temporary file can be made.
  explicit OutputComparison(const std::vector<std::string>& ignored);

  /// Takes the next bytes of the present run.
  void take(std::string_view bytes);
  /// Ends that run.
  std::optional<Difference> finish();
  /// How many lines of the first run are compared.
  std::uint64_t lines() const { return lines_; }

 private:
  /// A line, or a piece of a long one.
  void take_piece();
  bool is_ignored(std::string_view line) const;
  std::string next_recorded_piece();
  void note_difference(const std::string& first, const std::string& later);

  std::vector<std::shared_ptr<regex_t>> ignored_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> record_;
  bool is_recorded_ = false;
  std::uint64_t lines_ = 0;

  /// What is known of the present run.
  struct Reading {
    std::string piece;
    std::uint64_t line = 1;
    bool is_mid_line = false;
    bool is_line_ignored = false;
    std::optional<Difference> difference;
  } reading_;
};

/// The pipe that brings one run's output to a comparison.
class OutputPipe {
 public:
  /// Unless `echo` is negative, the output is also written to that descriptor. SIGPIPE must be
  /// blocked.
  OutputPipe(OutputComparison& comparison, int echo);

  /// The end for the program. Can be had once.
  Descriptor take_inlet() { return std::move(inlet_); }
  /// To poll for reading. Negative once every writer has gone.
  int outlet() const { return outlet_.get(); }
  /// Passes on what has arrived.
  void pump();
  std::optional<Difference> finish();

 private:
  void show(std::string_view bytes);

  OutputComparison& comparison_;
  int echo_;
  Descriptor outlet_;
  Descriptor inlet_;
};

}  // namespace strain::fuzz::run

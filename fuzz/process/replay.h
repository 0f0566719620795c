#pragma once

// Runs given inputs in workers, and says what became of them.

#include <optional>

#include "fuzz/oracle/whole.h"
#include "fuzz/process/catalog.h"
#include "fuzz/process/process.h"
#include "fuzz/reduce/bug.h"

namespace strain::fuzz {

/// At most one of `finding`, `rejection` and `failure` is set.
struct Replay {
  std::optional<Finding> finding = {};
  std::optional<Rejection> rejection = {};
  /// The worker died, and nothing shows that the engine was the cause.
  std::optional<Finding> failure = {};
  /// The lines that gave no finding.
  std::vector<LineNote> notes = {};
  /// What the worker printed, if it died.
  std::string log = {};
  bool was_stopped = false;
  /// The input holds nothing but a header, comments and blank lines.
  bool is_blank = false;
  /// The stray access that a probe has seen.
  Grading access = {};
};

/// One file on one engine.
struct ReplayEntry {
  std::string file;
  Fuzzer fuzzer;
  TargetInfo info;
  Replay replay;
  /// Under the title of its bug: the first finding that fails the run, or else the worst that is
  /// not known, or else the first.
  std::optional<Bug> bug = {};
  bool is_known = false;
  /// The findings that `--known` accepts, and what became of the lines after the first of them.
  std::vector<Bug> known_lines = {};
  std::vector<LineNote> later_notes = {};
  /// Those that are not known, and too mild for `--fail-on`. The lines after them are judged too.
  std::vector<Bug> tolerated_lines = {};
  /// The path that `--known` was given.
  std::string list = {};

  std::vector<LineNote> all_notes() const;
};

/// Why a replay without a finding shows nothing of the engine. Empty if some op reached it.
std::string why_unchecked(const ReplayEntry& entry);

/// Throws std::runtime_error if the file is no input of the target, or the fault may be Strain's.
void throw_if_failed(const ReplayEntry& entry);

/// Runs inputs one after another, in the children of one server. That takes milliseconds where a
/// new worker takes half a second. Stacks have no symbols.
class Bench {
 public:
  Bench(const Fuzzer& fuzzer, std::function<bool()> should_stop)
      : fuzzer_(fuzzer), should_stop_(std::move(should_stop)) {}

  /// In a child that has run nothing else.
  Replay run_alone(std::string_view input, const Limits& limits, bool with_tensors = false);
  /// In the same child as the inputs before it. A death is reported only if it comes in a new one.
  Replay run(std::string_view input, const Limits& limits, bool with_tensors = false);
  /// One of the requests for a probe, in a child that has run nothing else.
  Replay probe(Request request, std::string_view input, const Limits& limits);

  /// From now on, programs are run whole only in these ways. Gives those before.
  Ways keep_to(Ways ways) {
    status_->first_way.set(ways.first);
    status_->end_of_ways.set(ways.end);
    return std::exchange(ways_, ways);
  }
  /// See Status::wanted. Gives the title before.
  std::string want(std::string_view title) {
    std::string before(status_->wanted.get());
    status_->wanted.set(title);
    return before;
  }
  /// It is known once an input has run.
  bool compiles_slowly() const { return status_->compiles_slowly.get() != 0; }

 private:
  Replay serve(Request request, std::string_view input, const Limits& limits);

  const Fuzzer& fuzzer_;
  std::function<bool()> should_stop_;
  SharedStatus status_;
  std::optional<Server> server_;
  Ways ways_;
  bool has_child_ = false;
};

Replay replay(
    const Fuzzer& fuzzer, std::string_view input, const Limits& limits,
    const std::function<bool()>& should_stop = [] { return false; });

}  // namespace strain::fuzz

#pragma once

// From an input that has failed to a bug: reproduced, reduced, graded, named and measured.

#include <cmath>
#include <map>

#include "fuzz/campaign/bug_catalog.h"
#include "fuzz/process/replay.h"
#include "fuzz/process/stopwatch.h"
#include "fuzz/reduce/reduce.h"

namespace strain::fuzz {

/// For one thread, which its workers do not outlive.
class Triage {
 public:
  /// How often an input is run before it is taken to pass.
  static constexpr int kTries = 5;

  /// How much work one finding gets.
  struct Effort {
    /// For all of its reductions together, which then keep what they have. An engine that
    /// compiles slowly gets three times as long.
    double seconds = 30;
    /// For the rate.
    long runs = 10;
    /// Whether a bug is worth measuring. One that is not has no rate, and is not confirmed.
    std::function<bool(const Bug&)> is_wanted = [](const Bug&) { return true; };
    /// False for a program of the catalogue itself, which is neither probed nor looked up.
    bool grades = true;
  };

  static Effort for_the_title() {
    return {.is_wanted = [](const Bug&) { return false; }};
  }

  /// `should_stop` makes every call give up at once. Each bug is looked up in `catalog`, if there
  /// is one.
  Triage(
      const Fuzzer& fuzzer, const Limits& limits,
      std::function<bool()> should_stop = [] { return false; }, BugCatalog* catalog = nullptr)
      : fuzzer_(fuzzer),
        limits_(limits.impatient()),
        should_stop_(std::move(should_stop)),
        bench_(fuzzer, [this] { return should_stop_() || watch_.seconds() > last_second_; }),
        catalog_(catalog) {}
  Triage(const Triage&) = delete;
  Triage& operator=(const Triage&) = delete;

  bool is_stopped() const { return should_stop_(); }

  /// There are fewer runs if they are slow.
  Rate measure(const Finding& finding, long runs);

  /// Whether the input of a bug that is saved still fails. A hang is given less time.
  bool still_shows(const Bug& bug);

  /// The bug that `finding` shows. Before it comes any other that was met on the way, and may be
  /// the same with a plainer symptom. Empty if the finding's input does not fail again.
  std::vector<Bug> diagnose(const Finding& finding, const Effort& effort);

  /// For a bug that has not come from `diagnose`. These give it its severity, by further runs of
  /// its input as that is, and its entry in the catalogue if it has none yet.
  void grade(Bug& bug);
  void look_up(Bug& bug);

 private:
  /// How candidates are run. The later ways are slower, and are for bugs that the first loses.
  struct Care {
    bool alone = false;
    int tries = 1;
    /// A candidate is kept only if a probe shows a stray access in it.
    bool keeps_access = false;
  };

  void diagnose(const Finding& finding, const Effort& effort, Care care, std::vector<Bug>& bugs);
  Reduction reduce(const Finding& finding, const Effort& effort, Care care);
  double seconds_for(const Effort& effort) const;
  Limits hasty_limits(const Finding& finding) const;

  const Grading& probe(const Finding& finding);
  Grading grading_of(std::span<const Finding> steps);
  /// An earlier step that has a stray access, where the reduced program has none.
  const Finding* step_with_access(const Reduction& reduction);
  std::optional<Bug> identify(const std::string& program, std::string_view title, bool probes);
  void add_stack(Bug& bug);

  const Fuzzer& fuzzer_;
  Limits limits_;
  std::function<bool()> should_stop_;
  Bench bench_;
  BugCatalog* catalog_;
  /// By their inputs. Many findings are reduced to one program.
  std::map<std::string, Grading> probed_;
  /// Since the latest diagnosis saw its input fail.
  Stopwatch watch_;
  /// During a reduction: when, by that watch, a candidate that is still running is given up.
  double last_second_ = HUGE_VAL;
};

}  // namespace strain::fuzz

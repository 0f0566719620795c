#pragma once

// From an input that has failed to a bug: reproduced, reduced, named and measured.

#include <cmath>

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
    /// For all of its reductions together, which then keep what they have.
    double seconds = 30;
    /// For the rate.
    long runs = 10;
    /// Whether a bug is worth measuring. One that is not has no rate, and is not confirmed.
    std::function<bool(const Bug&)> is_wanted = [](const Bug&) { return true; };
  };

  static Effort for_the_title() {
    return {.is_wanted = [](const Bug&) { return false; }};
  }

  /// `should_stop` makes every call give up at once.
  Triage(
      const Fuzzer& fuzzer, const Limits& limits,
      std::function<bool()> should_stop = [] { return false; })
      : fuzzer_(fuzzer),
        limits_(limits.impatient()),
        should_stop_(std::move(should_stop)),
        bench_(fuzzer, [this] { return should_stop_() || watch_.seconds() > last_second_; }) {}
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

 private:
  /// How candidates are run. The later ways are slower, and are for bugs that the first loses.
  struct Care {
    bool alone = false;
    int tries = 1;
  };

  void diagnose(const Finding& finding, const Effort& effort, Care care, std::vector<Bug>& bugs);
  Reduction reduce(const Finding& finding, const Effort& effort, Care care);
  Limits hasty_limits(const Finding& finding) const;

  void add_stack(Bug& bug);

  const Fuzzer& fuzzer_;
  Limits limits_;
  std::function<bool()> should_stop_;
  Bench bench_;
  /// Since the latest diagnosis saw its input fail.
  Stopwatch watch_;
  /// During a reduction: when, by that watch, a candidate that is still running is given up.
  double last_second_ = HUGE_VAL;
};

}  // namespace strain::fuzz

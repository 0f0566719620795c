#pragma once

#include "fuzz/campaign/known.h"

namespace strain::fuzz {

/// Judges users' files on one engine, each to its end or to its first finding that fails the run.
/// For one thread.
class Judge {
 public:
  /// Takes a failure, and gives the bug that it shows.
  using Diagnose = std::function<Bug(const Replay&)>;

  Judge(const Fuzzer& fuzzer, TargetInfo info, const Limits& limits, Known& known, Severity fail_on,
        Diagnose diagnose, const std::function<bool()>& should_stop)
      : fuzzer_(fuzzer),
        info_(std::move(info)),
        limits_(limits),
        known_(known),
        fail_on_(fail_on),
        diagnose_(std::move(diagnose)),
        should_stop_(should_stop),
        bench_(fuzzer, should_stop) {}

  Bench& bench() { return bench_; }

  /// From now on the bench gives the tensors of each line too, as a new worker does.
  void keep_tensors() { keeps_tensors_ = true; }

  /// A folder of programs that pass takes a fraction of the time on the bench, which has no
  /// symbols.
  ReplayEntry judge(const std::string& file, const std::string& input, bool tries_the_bench);

 private:
  Replay run(std::string_view input, bool tries_the_bench);
  /// Gives whether it is known. `found` is the finding before its reduction.
  bool weigh(const Finding& found, Bug& bug);

  const Fuzzer& fuzzer_;
  TargetInfo info_;
  Limits limits_;
  Known& known_;
  Severity fail_on_;
  Diagnose diagnose_;
  std::function<bool()> should_stop_;
  Bench bench_;
  bool keeps_tensors_ = false;
};

}  // namespace strain::fuzz

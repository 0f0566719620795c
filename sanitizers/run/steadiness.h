#pragma once

// Tells an output that depends on the disturbance from one that varies by itself.

#include "sanitizers/run/diagnosis.h"

namespace strain::fuzz::run {

class Steadiness {
 public:
  /// `run_undisturbed` makes one silent run. It may throw.
  Steadiness(const Request& request, Diagnosis& result, std::function<Outcome()> run_undisturbed)
      : request_(request), result_(result), run_undisturbed_(std::move(run_undisturbed)) {}

  /// Whether the run passed but for its output, and the output has not been seen to vary by itself.
  bool differs(const Outcome& outcome) const;
  /// If the run `differs`, makes undisturbed runs until `controls` have followed the first such
  /// run. They come after it, since a clock may have shown the same second in every run before.
  void question(const Outcome& outcome, int controls);
  /// From now on no output counts, and the verdict cannot be clean.
  void give_up(const std::string& why, const Difference& difference);
  /// For a request that compares output: adds the outcome of that to the result.
  void sum_up(std::uint64_t lines);

 private:
  const Request& request_;
  Diagnosis& result_;
  std::function<Outcome()> run_undisturbed_;
  int controls_ = 0;
};

}  // namespace strain::fuzz::run

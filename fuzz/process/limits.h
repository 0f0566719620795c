#pragma once

// How long a worker may take, and how much it may hold.

#include <algorithm>
#include <atomic>
#include <limits>
#include <memory>

namespace strain::fuzz {

/// The longest that a call into the engine has taken and still ended. Threads share it.
class SlowestCall {
 public:
  double seconds() const { return seconds_; }
  void note(double seconds) {
    for (double known = seconds_; seconds > known;) {
      if (seconds_.compare_exchange_weak(known, seconds)) return;
    }
  }

 private:
  std::atomic<double> seconds_ = 0;
};

struct Limits {
  /// `--timeout`: how long one call into the engine may take, besides a microsecond for each scalar
  /// step. With zero, that follows the engine's speed.
  double seconds = 0;
  /// For all that a worker holds: the engine, the model and the sanitizer.
  long memory_mib = 4096;
  /// Strain's own code, and the loader, get this many times as long.
  double patience = 30;
  /// A shorter limit for a fast engine, where a call that is wrongly taken for hung does no harm.
  double hasty_seconds = std::numeric_limits<double>::infinity();
  /// The same for memory: how much more than its input needs is taken for a runaway.
  long hasty_mib = std::numeric_limits<int>::max();
  /// Copies share it, so that triage knows what a campaign's workers have measured.
  std::shared_ptr<SlowestCall> slowest = std::make_shared<SlowestCall>();

  /// After this long, a call is reported as a hang.
  double seconds_to_hang() const {
    // Without a ceiling, each slow call would make room for a slower one.
    return seconds > 0 ? seconds : std::clamp(5 * slowest->seconds(), 10.0, 120.0);
  }
  /// After this long, a call is stopped.
  double seconds_to_stop() const {
    return std::min(seconds_to_hang(), std::max(hasty_seconds, 3 * slowest->seconds()));
  }

  /// For inputs that are small, or have run before. An engine that corrupts the heap can hang any
  /// code.
  Limits impatient() const { return {seconds, memory_mib, 3, hasty_seconds, hasty_mib, slowest}; }
  /// For the candidates of a reduction.
  Limits hasty(double most) const {
    return {seconds, memory_mib, patience, most, hasty_mib, slowest};
  }
};

}  // namespace strain::fuzz

#pragma once

#include <algorithm>
#include <chrono>

#include "strain/sync/seam.h"

namespace strain::detail {

/// Waking a thread that sleeps takes as long as many a kernel. So a thread that has just worked
/// first polls for what it would wait for: no longer than it worked, and never for long. Nothing
/// may depend on this, since the wait itself still follows.
class Spinner {
 public:
  template <class Ready>
  void poll(const Ready& ready) const {
    // A schedule must not depend on the clock.
    if (scheduler != nullptr) return;
    const Clock::time_point now = Clock::now();
    const Clock::time_point end = now + std::min<Clock::duration>(now - start_, kLongest);
    while (!ready() && Clock::now() < end) {
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::microseconds kLongest{200};

  Clock::time_point start_ = Clock::now();
};

}  // namespace strain::detail

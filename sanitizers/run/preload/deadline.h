#pragma once

#include <algorithm>
#include <ctime>

#include "sanitizers/run/preload/session.h"

namespace strain::preload {

/// When a timed wait ends, as the program gives it.
struct Deadline {
  /// Null for none.
  const timespec* time = nullptr;
  clockid_t clock = CLOCK_REALTIME;

  /// Otherwise the wait would reject it.
  bool is_valid() const {
    return time == nullptr || ((clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC) &&
                               time->tv_nsec >= 0 && time->tv_nsec < 1'000'000'000);
  }
  /// For one that has a time.
  std::int64_t microseconds_left() const { return microseconds_in(*time) - microseconds_on(clock); }
  bool is_ahead() const { return time == nullptr || (is_valid() && microseconds_left() > 1); }

  /// Rounded up, and cut off at thousands of years.
  static std::int64_t microseconds_in(const timespec& time) {
    constexpr std::time_t kMostSeconds = std::time_t{1} << 40;
    return (std::clamp(time.tv_sec, -kMostSeconds, kMostSeconds) * 1'000'000) +
           (time.tv_nsec / 1000) + 1;
  }
};

}  // namespace strain::preload

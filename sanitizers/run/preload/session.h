#pragma once

// This process's part in a run. Code in this library runs before constructors and inside malloc
// and the sanitizers' runtimes. So its globals are constant-initialised, and it takes no memory or
// lock from libc.

#include <cerrno>
#include <ctime>

#include "sanitizers/run/preload/channel.h"

/// Marks a function that stands in for the one of the same name in a later library.
#define STRAIN_INTERPOSE extern "C" __attribute__((visibility("default")))

namespace strain::preload {

/// Null outside `strain run`, and until libc has started.
Channel* channel();
/// The value of kChannelVariable, once there is a channel.
const char* channel_path();

/// For a process that is no part of a run and explores its own threads: gives it a channel to
/// itself. A finding then aborts it.
Channel* go_alone();
bool is_alone();

inline bool is_on(Checker checker) {
  const Channel* shared = channel();
  return shared != nullptr && shared->settings.is_on[static_cast<std::size_t>(checker)];
}

/// Needs a channel. A checker whose counters stay zero is reported as idle, never as clean.
void count(Counter counter);

/// 1 for the first thread of the process to ask, which is the main one, then 2 and so on.
std::uint32_t thread_number();
/// The number for a thread that is about to be started, which that thread then adopts.
std::uint32_t reserve_thread_number();
void adopt_thread_number(std::uint32_t number);

/// The time on one of the kernel's clocks, or zero if there is no such clock.
std::int64_t microseconds_on(clockid_t clock);

/// Keeps `errno`, and cannot be cancelled.
void pause_for(long microseconds);

/// Whether this is a new child whose fork handlers have yet to run.
bool is_mid_fork();

/// Held while a checker works. It keeps `errno`, and tells a call that the checker itself caused,
/// or that a signal handler made meanwhile, from the program's. Never hold it over a call that can
/// be cancelled.
class Guard {
 public:
  Guard() : errno_(errno), is_outermost_(!is_inside) { is_inside = true; }
  ~Guard() {
    is_inside = !is_outermost_;
    errno = errno_;
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  /// If not, pass the call on unchecked.
  bool is_outermost() const { return is_outermost_; }
  static bool is_held() { return is_inside; }

 private:
  static inline thread_local constinit volatile bool is_inside = false;

  int errno_;
  bool is_outermost_;
};

/// For std::lock_guard. TSan does not see it, so it hides no race. A forked child takes it over
/// from a thread that did not come along.
class SpinLock {
 public:
  void lock();
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  std::atomic<int> holder_ = 0;
};

}  // namespace strain::preload

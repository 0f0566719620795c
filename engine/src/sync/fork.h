#pragma once

// A forked child has one thread, and inherits every lock that the others held. State that the whole
// process shares, and that a child goes on using, therefore takes these in place of a Mutex.

#include <atomic>
#include <cstdint>

#include "strain/sync/mutex.h"
#include "strain/sync/thread.h"

namespace strain::detail {

/// Holds the one lock that `fork` waits for, so a child never sees a change half made. It is for
/// short steps that run none of the user's code and take no other lock. The schedule explorer does
/// not see it.
class NoFork {
 public:
  NoFork() noexcept;
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork();
};

/// A mutex that every forked child finds unlocked. Change what it guards inside a NoFork.
class ProcessMutex {
 public:
  explicit ProcessMutex(Site site = Site::current()) : site_(site), latest_(new Latest(site)) {}
  ProcessMutex(const ProcessMutex&) = delete;
  ProcessMutex& operator=(const ProcessMutex&) = delete;
  ~ProcessMutex() { delete latest_.load(); }

 private:
  friend class ProcessLock;

  struct Latest {
    explicit Latest(Site site) : mutex(site) {}

    Mutex mutex;
    std::uint64_t generation = fork_generation();
  };

  Mutex& get();

  Site site_;
  std::atomic<Latest*> latest_;
};

/// Holds a ProcessMutex. The holder itself may fork.
class ProcessLock {
 public:
  explicit ProcessLock(ProcessMutex& mutex, Site site = Site::current())
      : mutex_(mutex.get()), site_(site) {
    mutex_.lock(site);
  }
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;
  ~ProcessLock() { mutex_.unlock(site_); }

 private:
  Mutex& mutex_;
  Site site_;
};

/// A number for this thread, from 1. Unlike a pthread_t it is never reused, so a new thread cannot
/// pass for one that has ended.
std::uint64_t this_thread() noexcept;

/// Whether a fork left that thread behind in an ancestor of this process.
bool is_left_behind(std::uint64_t thread) noexcept;

}  // namespace strain::detail

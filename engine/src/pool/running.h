#pragma once

#include <utility>

#include "strain/sync/state.h"

namespace strain::detail {

/// Marks this thread as inside a job for as long as it lives, so that a wait which could only be
/// for the waiter itself is refused instead of hanging.
class Running {
 public:
  /// `outer` is the job that waits for this one. For a loop's helper, it is on the caller's thread.
  Running(const void* pool, const void* job, const Running* outer = current())
      : pool_(pool), job_(job), outer_(outer), previous_(std::exchange(innermost(), this)) {}
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { innermost() = previous_; }

  static const Running* current() { return innermost(); }

  /// Whether this thread is inside that job, or any job of that pool.
  static bool inside(const void* pool_or_job) {
    for (const Running* frame = innermost(); frame; frame = frame->outer_) {
      if (frame->pool_ == pool_or_job || frame->job_ == pool_or_job) return true;
    }
    return false;
  }

 private:
  struct Frames {
    const Running* innermost;
  };

  static const Running*& innermost() { return thread_state<Frames>().innermost; }

  const void* pool_;
  const void* job_;
  const Running* outer_;
  const Running* previous_;
};

}  // namespace strain::detail

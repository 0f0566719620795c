#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "strain/base/error.h"

namespace strain {

/// A thread that is joined on every exit path.
class Thread {
 public:
  Thread() noexcept = default;
  /// Starts `body`, outside any NoGrad, DetectAnomaly or StreamScope of this thread. Throws
  /// SyncError if the system has no thread to give.
  explicit Thread(std::function<void()> body, Site site = Site::current());
  Thread(Thread&&) noexcept = default;
  /// Joins the thread held before, as the destructor does.
  Thread& operator=(Thread&& other) noexcept;
  /// Joins. If the body threw and no other exception is on its way, aborts with its message.
  ~Thread();

  /// Waits for the body to end and rethrows what it threw. Does nothing if already joined. Throws
  /// SyncError on the thread itself, and in a forked child, where the thread does not exist.
  void join(Site site = Site::current());

  /// Lets the thread run on alone. If its body throws, the exception is dropped.
  void detach() noexcept;

  bool joinable() const noexcept { return state_ != nullptr; }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Lets other threads run. A loop that polls must call it, or the explorer reports a livelock.
void yield(Site site = Site::current()) noexcept;

namespace detail {

/// Differs between a process and each child that it forks. State that involves threads records it
/// when made, and is left untouched in a child: its locks may be held by threads that are gone.
std::uint64_t fork_generation() noexcept;

}  // namespace detail
}  // namespace strain

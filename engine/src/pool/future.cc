#include "strain/pool/future.h"

#include "pool/running.h"
#include "strain/sync/thread.h"
#include "sync/inherited.h"

namespace strain::detail {

Task::Task() : generation_(fork_generation()) {}

void Task::help() noexcept {
  {
    const auto stage = stage_.lock();
    if (*stage != Stage::kQueued) return;
    *stage = Stage::kRunning;
  }
  try {
    const Running running(pool, this);
    const ModesScope submitters(*modes_);
    execute();
  } catch (...) {
    error_ = std::current_exception();
  }
  modes_.reset();
  if (generation_ != fork_generation()) {
    done_.store(true, std::memory_order_release);
    return;
  }
  const auto stage = stage_.lock();
  *stage = Stage::kDone;
  done_.store(true, std::memory_order_release);
  finished_.notify_all();
}

bool Task::done() const noexcept {
  // Polling through the lock lets the explorer switch threads in the poller's loop.
  if (generation_ == fork_generation()) return stage_.load() == Stage::kDone;
  return done_.load(std::memory_order_acquire);
}

void Task::join(const Site& site) {
  const auto refuse = [&](const char* reason) {
    throw SyncError("wait", reason,
                    {{"task", "submitted at " + to_string(submitted_at)}, {"at", to_string(site)}});
  };
  if (Running::inside(this)) refuse("the task is waiting for itself");
  if (generation_ == fork_generation()) help();
  if (generation_ != fork_generation()) {
    if (!done()) refuse("the task belongs to the parent of this forked process");
    return;
  }
  const auto stage = stage_.lock(site);
  finished_.wait(stage, [&] { return *stage == Stage::kDone; }, site);
  joined_.store(true, std::memory_order_relaxed);
}

bool Task::release() noexcept {
  if (generation_ != fork_generation() && !done()) return false;
  try {
    if (!joined_.load(std::memory_order_relaxed)) join(submitted_at);
  } catch (const SyncError& error) {
    fatal(error);
  }
  error_ = nullptr;
  return true;
}

void Task::drop(std::shared_ptr<Task> task) noexcept {
  if (task->generation_ != fork_generation()) keep_inherited(std::move(task));
}

void Task::rethrow() {
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void refuse_empty_future(const Site& site) {
  throw SyncError("wait", "the future is empty",
                  {{"at", to_string(site)}, {"fix", "call get once, and not after a move"}});
}

}  // namespace strain::detail

#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "strain/base/error.h"
#include "strain/sync/modes.h"
#include "strain/sync/mutex.h"

namespace strain {
namespace detail {

/// What a pool's queue holds.
class Job {
 public:
  virtual ~Job() = default;
  /// Does whatever part of the job nobody has taken yet.
  virtual void help() noexcept = 0;
};

/// A job that runs once, on the first thread to ask, in the modes of the thread that made it.
class Task : public Job {
 public:
  Task();

  void help() noexcept final;
  /// Runs the task here if it has not started, and else waits for its end.
  void join(const Site& site);
  /// Joins and drops any exception. Returns false if a fork left the task unfinished.
  bool release() noexcept;
  /// Lets go of a task. One inherited across a fork is kept, since its lock may be held.
  static void drop(std::shared_ptr<Task> task) noexcept;
  bool done() const noexcept;
  /// Throws what the finished task threw.
  void rethrow();

  /// Identifies the pool that it was submitted to.
  const void* pool = nullptr;
  Site submitted_at;

 private:
  /// Calls the function and destroys it, whether or not it throws.
  virtual void execute() = 0;

  enum class Stage { kQueued, kRunning, kDone };
  Guarded<Stage> stage_{Stage::kQueued};
  Condition finished_;
  /// Repeats `stage_` for a forked child, which cannot take the lock.
  std::atomic<bool> done_{false};
  std::atomic<bool> joined_{false};
  std::exception_ptr error_;
  std::uint64_t generation_;
  /// Empty once the task has run.
  std::optional<CarriedModes> modes_{std::in_place};
};

template <class T>
struct TaskWithResult : Task {
  std::optional<T> result;
};
template <>
struct TaskWithResult<void> : Task {};

template <class T, class F>
class FunctionTask final : public TaskWithResult<T> {
 public:
  explicit FunctionTask(F function) : function_(std::move(function)) {}

 private:
  void execute() override {
    struct Destroy {
      std::optional<F>& function;
      ~Destroy() { function.reset(); }
    } const destroy{function_};
    if constexpr (std::is_void_v<T>) {
      (*function_)();
    } else {
      this->result.emplace((*function_)());
    }
  }

  std::optional<F> function_;
};

[[noreturn]] void refuse_empty_future(const Site& site);

}  // namespace detail

/// The result of a submitted task. A task never outlives its future: the destructor waits for it,
/// and drops its result or exception. By then the task's function has been destroyed too.
template <class T>
class [[nodiscard]] Future {
 public:
  Future() noexcept = default;
  Future(Future&&) noexcept = default;
  Future& operator=(Future&& other) noexcept {
    Future previous(std::move(other));
    task_.swap(previous.task_);
    return *this;
  }
  ~Future() {
    if (!task_) return;
    // A worker may hold the task for a moment longer, and must not be the one to end the result.
    if (task_->release()) {
      if constexpr (!std::is_void_v<T>) task_->result.reset();
    }
    detail::Task::drop(std::move(task_));
  }

  /// False once the result has been taken.
  bool valid() const noexcept { return task_ != nullptr; }

  /// Whether `get` would return at once.
  bool ready() const noexcept { return task_ && task_->done(); }

  /// Returns when the task has ended, running it on this thread if no worker has started it. Throws
  /// SyncError if the future is empty, if the task is waiting for itself, or if it was unfinished
  /// when this process was forked.
  void wait(Site site = Site::current()) const {
    if (!task_) detail::refuse_empty_future(site);
    task_->join(site);
  }

  /// Waits, then returns the task's result or throws its exception. Leaves the future empty.
  T get(Site site = Site::current()) {
    wait(site);
    const Future taken(std::move(*this));
    taken.task_->rethrow();
    if constexpr (!std::is_void_v<T>) return std::move(*taken.task_->result);
  }

 private:
  friend class ThreadPool;
  explicit Future(std::shared_ptr<detail::TaskWithResult<T>> task) noexcept
      : task_(std::move(task)) {}

  std::shared_ptr<detail::TaskWithResult<T>> task_;
};

}  // namespace strain

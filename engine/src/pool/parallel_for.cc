#include <algorithm>
#include <exception>
#include <string>

#include "pool/running.h"
#include "pool/spin.h"
#include "pool/workers.h"
#include "strain/pool/thread_pool.h"
#include "strain/sync/atomic.h"
#include "strain/sync/modes.h"
#include "sync/inherited.h"

namespace strain {
namespace {

using Body = FunctionRef<void(std::int64_t, std::int64_t)>;

/// How a range is cut up. Unsigned, since a range may be longer than the largest int64.
struct Plan {
  std::uint64_t begin;
  std::uint64_t length;
  std::uint64_t grain;

  std::uint64_t chunks() const { return (length - 1) / grain + 1; }

  void run(std::uint64_t chunk, Body body) const {
    const std::uint64_t offset = chunk * grain;
    body(static_cast<std::int64_t>(begin + offset),
         static_cast<std::int64_t>(begin + offset + std::min(grain, length - offset)));
  }
};

/// One parallel loop. Everything that a late helper can touch is in here, and the helper shares
/// ownership of it. Only the body and the caller's job are borrowed, and those are out of reach
/// once `join` has begun.
class Loop final : public detail::Job {
 public:
  Loop(const void* pool, Plan plan, Body body) : pool_(pool), plan_(plan), body_(body) {}

  bool inherited() const { return generation_ != detail::fork_generation(); }

  void help() noexcept override {
    {
      const auto state = state_.lock();
      if (state->closed) return;
      ++state->helpers;
    }
    helping_.fetch_add(1, std::memory_order_relaxed);
    {
      const detail::ModesScope callers(modes_);
      run_chunks();
    }
    if (inherited()) return;
    {
      const auto state = state_.lock();
      if (--state->helpers == 0) idle_.notify_one();
    }
    helping_.fetch_sub(1, std::memory_order_relaxed);
  }

  /// Chunks are claimed in order, so when one throws, every lower one has been claimed and will
  /// run. That makes the lowest failure the same on every schedule.
  void run_chunks() noexcept {
    const detail::Running running(pool_, this, callers_job_);
    const std::uint64_t chunks = plan_.chunks();
    for (std::uint64_t chunk = 0; !inherited() && (chunk = next_.fetch_add(1)) < chunks;) {
      try {
        plan_.run(chunk, body_);
      } catch (...) {
        if (!inherited()) record_failure(chunk);
      }
      if (failed_.load(std::memory_order_relaxed)) return;
    }
  }

  void join(const Site& site) {
    spinner_.poll([&] { return helping_.load(std::memory_order_relaxed) == 0; });
    std::exception_ptr error;
    {
      const auto state = state_.lock(site);
      state->closed = true;
      idle_.wait(state, [&] { return state->helpers == 0; }, site);
      error = std::exchange(state->error, nullptr);
    }
    if (error) std::rethrow_exception(error);
  }

 private:
  struct State {
    int helpers = 0;
    bool closed = false;
    std::uint64_t failed_chunk = 0;
    std::exception_ptr error;
  };

  void record_failure(std::uint64_t chunk) {
    failed_.store(true, std::memory_order_relaxed);
    const auto state = state_.lock();
    if (state->error && state->failed_chunk < chunk) return;
    state->failed_chunk = chunk;
    state->error = std::current_exception();
  }

  const void* pool_;
  const Plan plan_;
  const Body body_;
  const detail::CarriedModes modes_;
  const detail::Running* const callers_job_ = detail::Running::current();
  const std::uint64_t generation_ = detail::fork_generation();
  Atomic<std::uint64_t> next_;
  std::atomic<bool> failed_{false};
  std::atomic<int> helping_{0};  // A hint of `helpers`, for the caller to poll.
  const detail::Spinner spinner_;
  Guarded<State> state_;
  Condition idle_;
};

}  // namespace

void ThreadPool::parallel_for(std::int64_t begin, std::int64_t end, std::int64_t grain, Body body,
                              Site site) {
  if (grain < 1) {
    throw ValueError("parallel_for", "the grain must be at least 1",
                     {{"grain", std::to_string(grain)}, {"at", to_string(site)}});
  }
  if (begin >= end) return;
  const auto first = static_cast<std::uint64_t>(begin);
  const Plan plan{first, static_cast<std::uint64_t>(end) - first,
                  static_cast<std::uint64_t>(grain)};
  std::shared_ptr<Loop> loop;
  try {
    if (plan.chunks() > 1 && num_threads() > 1) loop = std::make_shared<Loop>(this, plan, body);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the caller can do it alone.
  }
  if (!loop) {
    const detail::Running running(this, &plan);
    for (std::uint64_t chunk = 0; chunk < plan.chunks(); ++chunk) plan.run(chunk, body);
    return;
  }

  detail::Workers& helpers = workers();
  // Nothing from here to the join can throw.
  const bool offered = helpers.offer(loop, plan.chunks() - 1);
  loop->run_chunks();
  if (loop->inherited()) {
    detail::keep_inherited(loop);
    throw SyncError("parallel_for", "the loop was cut short by a fork inside it",
                    {{"at", to_string(site)}, {"fix", "end the child with exec or _exit"}});
  }
  if (offered) helpers.withdraw(loop.get());
  loop->join(site);
}

}  // namespace strain

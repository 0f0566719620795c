#include "pool/workers.h"

#include <algorithm>
#include <utility>

#include "pool/spin.h"
#include "sync/inherited.h"

namespace strain::detail {

Workers* Workers::create(std::size_t limit) {
  const auto workers = std::make_shared<Workers>();
  workers->state_.lock()->limit = limit;
  workers->self_ = workers;
  return workers.get();
}

void Workers::disown() noexcept {
  auto self = std::move(self_);
  if (inherited()) keep_inherited(std::move(self));
}

bool Workers::offer(const std::shared_ptr<Job>& job, std::size_t helpers) noexcept {
  const bool is_queued = enqueue(job, helpers);
  // After the lock is released, or a worker that polls would run into it and fall asleep.
  offered_.fetch_add(1, std::memory_order_relaxed);
  return is_queued;
}

bool Workers::enqueue(const std::shared_ptr<Job>& job, std::size_t helpers) noexcept {
  const auto state = state_.lock();
  if (state->closed) return false;
  std::size_t offers = 0;
  try {
    for (; offers < std::min(helpers, state->limit); ++offers) state->queue.push_back(job);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): fewer helpers will do.
  }
  hire(*state);
  if (state->live == 0) {
    state->queue.clear();
    return false;
  }
  for (std::size_t i = 0; i < offers; ++i) work_.notify_one();
  return offers > 0;
}

void Workers::withdraw(const Job* job) noexcept {
  const auto state = state_.lock();
  std::erase_if(state->queue, [&](const auto& queued) { return queued.get() == job; });
  if (state->closed) work_.notify_all();
}

void Workers::set_limit(std::size_t limit) {
  const auto state = state_.lock();
  state->limit = limit;
  if (!state->closed) hire(*state);
  work_.notify_all();
}

void Workers::hire(State& state) noexcept {
  try {
    while (state.live < std::min(state.limit, state.busy + state.queue.size())) {
      // Growing the vector after the start could throw, and would join the thread under the lock.
      state.threads.reserve(state.live + 1);
      state.threads.emplace_back([self = self_] { self->serve(); }, Site::current());
      ++state.live;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer workers will do.
  }
}

void Workers::serve() {
  for (;;) {
    std::shared_ptr<Job> job;
    {
      const auto state = state_.lock();
      work_.wait(state, [&] {
        if (state->queue.empty()) return state->closed;
        // What was queued before the limit fell to 0 still has to run.
        return state->busy < std::max<std::size_t>(state->limit, 1);
      });
      if (state->queue.empty()) {
        --state->live;
        work_.notify_all();
        ended_.notify_all();
        return;
      }
      job = std::move(state->queue.front());
      state->queue.pop_front();
      ++state->busy;
    }
    const Spinner spinner;
    const std::uint64_t seen = offered_.load(std::memory_order_relaxed);
    job->help();
    // The job forked, and this is the child's copy of the thread.
    if (inherited()) return keep_inherited(std::move(job));
    job = nullptr;
    const bool is_idle = state_.with([](State& state) {
      --state.busy;
      return state.queue.empty() && !state.closed;
    });
    if (is_idle) spinner.poll([&] { return offered_.load(std::memory_order_relaxed) != seen; });
  }
}

std::vector<Thread> Workers::close() {
  const auto state = state_.lock();
  state->closed = true;
  work_.notify_all();
  return std::exchange(state->threads, {});
}

void Workers::close_and_join(const Site& site) {
  for (Thread& thread : close()) thread.join(site);
  // Another thread may have got to the workers first.
  const auto state = state_.lock(site);
  ended_.wait(state, [&] { return state->live == 0; }, site);
}

void Workers::close_and_detach() {
  for (Thread& thread : close()) thread.detach();
}

}  // namespace strain::detail

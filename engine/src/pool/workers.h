#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "strain/pool/future.h"
#include "strain/sync/mutex.h"
#include "strain/sync/thread.h"

namespace strain::detail {

/// A pool's queue and the threads that serve it, in one process. Each thread shares ownership, so a
/// pool may be destroyed from its own task.
class Workers {
 public:
  /// The result keeps itself alive until `disown`.
  static Workers* create(std::size_t limit);
  void disown() noexcept;

  /// Whether this was made before a fork. If so, no other member may be called.
  bool inherited() const noexcept { return generation_ != fork_generation(); }

  /// Asks up to `helpers` workers to help with `job`. Returns false if none will, because there are
  /// none, the pool is closed, or memory or threads have run out.
  bool offer(const std::shared_ptr<Job>& job, std::size_t helpers) noexcept;
  /// Takes back the offers of `job` that no worker has picked up.
  void withdraw(const Job* job) noexcept;

  /// Sets how many workers may be busy at once. Spare threads stay asleep.
  void set_limit(std::size_t limit);

  /// Accepts no more work. The workers end once the queue is empty.
  void close_and_join(const Site& site);
  void close_and_detach();

 private:
  struct State {
    std::deque<std::shared_ptr<Job>> queue;
    std::vector<Thread> threads;
    std::size_t limit = 0;
    std::size_t live = 0;
    std::size_t busy = 0;
    bool closed = false;
  };

  bool enqueue(const std::shared_ptr<Job>& job, std::size_t helpers) noexcept;
  void hire(State& state) noexcept;
  void serve();
  std::vector<Thread> close();

  Guarded<State> state_;
  Condition work_;
  Condition ended_;
  std::atomic<std::uint64_t> offered_ = 0;  // A hint for workers that poll.
  std::uint64_t generation_ = fork_generation();
  std::shared_ptr<Workers> self_;
};

}  // namespace strain::detail

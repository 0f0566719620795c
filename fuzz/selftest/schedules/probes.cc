#include "fuzz/selftest/schedules/probes.h"

#include <array>
#include <future>
#include <stdexcept>

#include "strain/pool/thread_pool.h"
#include "strain/sync/atomic.h"
#include "strain/sync/thread.h"

namespace strain::fuzz {
namespace {

void futures(Probe& probe) {
  int runs = 0;
  Future<void> future = submit([&] {
    yield();
    ++runs;
  });
  if (future.ready()) probe.require(runs == 1, "a future is ready before its task has ended");
  future.wait();
  probe.require(runs == 1 && future.ready() && future.valid(), "a finished future is not ready");
  future.get();
  probe.require(!future.valid() && !future.ready(), "a future is not empty after get");
  probe.require_refusal<SyncError>("an empty future was waited for", [&] { future.get(); });
}

void self_wait(Probe& probe) {
  ThreadPool pool(2);
  Atomic<bool> is_stored(false);
  Future<void> future;
  future = pool.submit([&] {
    while (!is_stored.load()) yield();
    probe.require_refusal<SyncError>("a task waited for itself", [&] { future.wait(); });
  });
  is_stored.store(true);
  future.wait();
}

/// A task ends the pool that it runs on, whose workers then finish alone.
void self_destruct(Probe& probe) {
  auto pool = std::make_unique<ThreadPool>(2 + probe.choose(2));
  Atomic<bool> is_submitted(false);
  Future<int> first = pool->submit([&] {
    while (!is_submitted.load()) yield();
    pool.reset();
    return 1;
  });
  Future<int> second = pool->submit([] { return 2; });
  is_submitted.store(true);
  // Polling leaves the tasks to the workers, where `get` would run them here.
  while (!first.ready() || !second.ready()) yield();
  probe.require(first.get() == 1 && second.get() == 2, "a future did not give its task's outcome",
                Kind::broken_join);
}

void bad_requests(Probe& probe) {
  ThreadPool pool(2);
  const int count = std::array{0, -1, ThreadPool::kMaxThreads + 1}[probe.choose(3)];
  probe.require_refusal<ValueError>("an impossible thread count was not refused", [&] {
    probe.choose(2) == 0 ? pool.set_num_threads(count) : ThreadPool(count).shutdown();
  });
  const auto never = [&](std::int64_t /*first*/, std::int64_t /*last*/) {
    probe.require(false, "an empty or refused loop runs its body");
  };
  probe.require_refusal<ValueError>("a grain below 1 was not refused",
                                    [&] { pool.parallel_for(0, 2, -probe.choose(2), never); });
  pool.parallel_for(3, 3 - probe.choose(2), 1, never);
  probe.require(pool.num_threads() == 2, "a refused request changes a pool");
}

/// The range is wider than an i64 holds, and its last chunk is cut short at the largest one.
void widest_loop(Probe& probe) {
  constexpr std::int64_t kGrain = std::int64_t{1} << 62;
  const std::int64_t begin = INT64_MIN + probe.choose(3);
  std::array<std::int64_t, 4> ends{};
  parallel_for(begin, INT64_MAX, kGrain, [&](std::int64_t first, std::int64_t last) {
    ends.at((static_cast<__int128>(first) - begin) / kGrain) = last;
  });
  probe.require(ends == std::array{begin + kGrain, begin + kGrain + kGrain,
                                   begin + kGrain + kGrain + kGrain, INT64_MAX},
                "a chunk has the wrong bounds", Kind::broken_join);
}

void threads(Probe& probe) {
  int runs = 0;
  Thread thread([&] { ++runs; }, Site::current());
  probe.require(thread.joinable(), "a running thread is not joinable");
  thread = Thread([] { throw std::range_error("from a thread"); }, Site::current());
  probe.require(runs == 1, "assigning to a thread does not join it", Kind::broken_join);
  probe.require_refusal<std::range_error>("a thread's exception was lost", [&] { thread.join(); });
  probe.require(!thread.joinable(), "a joined thread is joinable");
}

/// The explorer stands in for the engine's mutexes and conditions, but only on its own thread.
template <typename Body>
void on_a_system_thread(const Body& body) {
  std::async(std::launch::async, body).get();
}

void real_mutex(Probe& probe) {
  std::vector<bool> outcomes;
  const auto is_refused = [](const auto& misuse) {
    try {
      misuse();
    } catch (const SyncError&) {
      return true;
    }
    return false;
  };
  on_a_system_thread([&] {
    Mutex mutex;
    Condition condition;
    outcomes.push_back(is_refused([&] { condition.wait(mutex, [] { return true; }); }));
    outcomes.push_back(mutex.try_lock());
    outcomes.push_back(is_refused([&] { static_cast<void>(mutex.try_lock()); }));
    on_a_system_thread([&] {
      outcomes.push_back(!mutex.try_lock());
      outcomes.push_back(is_refused([&] { mutex.unlock(); }));
    });
    mutex.unlock();
    alignas(Mutex) std::array<std::byte, sizeof(Mutex)> room;
    auto* const dead = new (room.data()) Mutex;
    dead->~Mutex();
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.*): that is the misuse.
    outcomes.push_back(is_refused([&] { dead->lock(); }));
  });
  probe.require(outcomes == std::vector(outcomes.size(), true),
                "a real mutex does not exclude, or allows a misuse", Kind::sync_misuse);
}

/// The waiter is woken once before its predicate holds, and must go back to sleep.
void real_condition(Probe& probe) {
  struct Stages {
    int reached = 0;
    int seen = -1;
  };
  int woke_at = 0;
  on_a_system_thread([&] {
    Guarded<Stages> stages;
    Condition moved;
    Condition noticed;
    const Thread mover(
        [&] {
          for (int next = 1; next <= 2; ++next) {
            const auto now = stages.lock();
            noticed.wait(now, [&] { return now->seen >= next - 1; });
            now->reached = next;
            moved.notify_one();
          }
        },
        Site::current());
    const auto now = stages.lock();
    const auto look = [&] {
      now->seen = now->reached;
      noticed.notify_all();
      return now->reached == 2;
    };
    moved.wait(now, look);
    woke_at = now->reached;
    look();
  });
  probe.require(woke_at == 2, "a real condition's wait returns before its predicate holds",
                Kind::sync_misuse);
}

}  // namespace

std::span<const Probe::Check> thread_probes() {
  static constexpr Probe::Check kKinds[] = {{"futures", futures},
                                            {"self_wait", self_wait},
                                            {"self_destruct", self_destruct},
                                            {"bad_requests", bad_requests},
                                            {"widest_loop", widest_loop},
                                            {"threads", threads},
                                            {"real_mutex", real_mutex},
                                            {"real_condition", real_condition}};
  return kKinds;
}

}  // namespace strain::fuzz

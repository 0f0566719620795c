// Threads that nest locks in opposite orders. In the first scenarios something keeps the orders
// apart, and in the others nothing does. A comment names each line that a test expects in a report.

#include <pthread.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <barrier>
#include <condition_variable>
#include <future>
#include <iostream>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "tests/run/scenario.h"

namespace {

using namespace std::chrono_literals;
using std::this_thread::sleep_for;

template <typename Outer, typename Inner>
void nest(Outer& outer, Inner& inner) {
  const std::lock_guard first(outer);   // The cycle's outer lock.
  const std::lock_guard second(inner);  // The cycle's inner lock.
}

struct Pair {
  void forward() { nest(a, b); }
  void backward() { nest(b, a); }

  std::mutex a;
  std::mutex b;
};

template <typename... Work>
void together(Work... work) {
  const std::array threads = {std::jthread(work)...};
}

struct FlagLock {
  void lock() {
    while (flag.test_and_set()) std::this_thread::yield();
  }
  void unlock() { flag.clear(); }

  std::atomic_flag flag;
};

struct PosixSpinLock {
  PosixSpinLock() { pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE); }
  void lock() { pthread_spin_lock(&spin); }
  void unlock() { pthread_spin_unlock(&spin); }

  pthread_spinlock_t spin = {};
};

template <int kCount>
struct Semaphore {
  Semaphore() { sem_init(&semaphore, 0, kCount); }
  void lock() { sem_wait(&semaphore); }
  void unlock() { sem_post(&semaphore); }

  sem_t semaphore = {};
};

// Each of these is passed with `lock` once another thread has called `unlock`.

struct Flag {
  void lock() const {
    while (!is_set) std::this_thread::yield();
  }
  void unlock() { is_set = true; }

  std::atomic<bool> is_set = false;
};

struct Barrier {
  void lock() { barrier.arrive_and_wait(); }
  void unlock() { barrier.arrive_and_wait(); }

  std::barrier<> barrier{2};
};

struct Future {
  void lock() const { future.wait(); }
  void unlock() { promise.set_value(); }

  std::promise<void> promise;
  std::future<void> future = promise.get_future();
};

struct Notice {
  void lock() {
    std::unique_lock held(mutex);
    changed.wait(held, [&] { return is_given; });
  }
  void unlock() {
    const std::lock_guard held(mutex);
    is_given = true;
    changed.notify_one();
  }

  std::mutex mutex;
  std::condition_variable changed;
  bool is_given = false;
};

struct Pipe {
  Pipe() { require(pipe(ends.data()) == 0); }
  void lock() { require(read(ends[0], &byte, 1) == 1); }
  void unlock() { require(write(ends[1], "x", 1) == 1); }

  std::array<int, 2> ends = {};
  char byte = 0;
};

void joined() {
  Pair pair;
  for (int i = 0; i < 100; ++i)
    on_another_thread([&] { i % 2 == 0 ? pair.forward() : pair.backward(); });
  pair.forward();
}

void started() {
  Pair pair;
  pair.forward();
  on_another_thread([&] { on_another_thread([&] { pair.backward(); }); });
}

void forked() {
  Pair pair;
  Future done;
  const std::jthread parents([&] {
    pair.forward();
    done.unlock();
  });
  done.lock();
  if (fork() == 0) {
    pair.backward();
    _exit(0);
  }
  wait(nullptr);
}

template <typename Gate>
void gated() {
  Pair pair;
  Gate gate;
  const auto work = [&](void (Pair::*order)()) {
    for (int i = 0; i < 100; ++i) {
      const std::lock_guard held(gate);
      (pair.*order)();
    }
  };
  together([&] { work(&Pair::forward); }, [&] { work(&Pair::backward); });
}

template <typename Signal>
void handed_over() {
  Pair pair;
  Signal signal;
  together(
      [&] {
        pair.forward();
        signal.unlock();
      },
      [&] {
        signal.lock();
        pair.backward();
      });
}

void called_once() {
  Pair pair;
  std::once_flag once;
  const auto work = [&] {
    std::call_once(once, [&] { pair.forward(); });
    pair.backward();
  };
  together(work, work, work);
}

void initialised_once() {
  static Pair pair;
  const auto work = [] {
    [[maybe_unused]] static const bool is_ready = (pair.forward(), true);
    pair.backward();
  };
  together(work, work, work);
}

void read_in_both_orders() {
  std::shared_mutex a;
  std::shared_mutex b;
  const auto read = [](std::shared_mutex& outer, std::shared_mutex& inner) {
    const std::shared_lock first(outer);
    const std::shared_lock second(inner);
  };
  together([&] { read(a, b); }, [&] { read(b, a); });
}

/// Runs `second` after `first` on another thread, with only time between them.
template <typename First, typename Second>
void staggered(First first, Second second, std::chrono::milliseconds gap = 100ms) {
  together(first, [&] {
    sleep_for(gap);
    second();
  });
}

template <int kMilliseconds>
void inverted() {
  Pair pair;
  staggered([&] { pair.forward(); }, [&] { pair.backward(); },
            std::chrono::milliseconds(kMilliseconds));
}

void started_later() {
  Pair pair;
  const std::jthread first([&] { pair.forward(); });
  sleep_for(100ms);
  on_another_thread([&] { pair.backward(); });
}

template <std::size_t kLength>
void ring() {
  std::array<std::mutex, kLength> mutexes;
  std::vector<std::jthread> threads;
  threads.reserve(kLength);
  for (std::size_t i = 0; i < kLength; ++i) {
    threads.emplace_back([&, i] {
      sleep_for(i * 30ms);
      nest(mutexes[i], mutexes[(i + 1) % kLength]);
    });
  }
}

void between_readers() {
  std::shared_mutex gate;
  Pair pair;
  const auto read = [&](void (Pair::*order)()) {
    const std::shared_lock reading(gate);
    (pair.*order)();
  };
  staggered([&] { read(&Pair::forward); }, [&] { read(&Pair::backward); });
}

void through_a_rwlock() {
  std::shared_mutex a;
  std::mutex b;
  staggered([&] { nest(a, b); }, [&] { nest(b, a); });
}

/// While the first thread is held at its step, the second cannot get to its own.
void behind_the_outer_lock() {
  Pair pair;
  staggered([&] { pair.forward(); },
            [&] {
              pair.a.lock();
              pair.a.unlock();
              pair.backward();
            });
}

void partly_gated() {
  Pair pair;
  FlagLock gate;
  staggered(
      [&] {
        const std::lock_guard held(gate);
        pair.forward();
      },
      [&] {
        gate.lock();
        pair.backward();
        gate.unlock();
        pair.backward();
      });
}

/// Only the last of the rounds has the same locks in both threads.
void late_in_a_loop() {
  std::array<Pair, 100> pairs;
  staggered(
      [&] {
        for (int i = 0; i < 50; ++i) pairs[i].forward();
      },
      [&] {
        for (int i = 99; i >= 49; --i) pairs[i].backward();
      });
}

/// The wait lets go of `a` and takes it again, with `b` held.
void through_a_wait() {
  Pair pair;
  std::condition_variable never;
  staggered(
      [&] {
        std::unique_lock first(pair.a);
        const std::lock_guard second(pair.b);
        never.wait_for(first, 1ms);
      },
      [&] { pair.forward(); });
}

void open_socket() { require(socket(AF_INET, SOCK_STREAM, 0) >= 0); }

void read_a_word() {
  std::string word;
  require(std::cin >> word && word == "go");
}

}  // namespace

Scenarios cycle_scenarios() {
  return {{"joined", joined},
          {"started", started},
          {"forked", forked},
          {"read-in-both-orders", read_in_both_orders},
          {"gated-by-posix-spin-lock", gated<PosixSpinLock>},
          {"gated-by-atomic-flag", gated<FlagLock>},
          {"gated-by-semaphore", gated<Semaphore<1>>},
          {"handed-by-atomic", handed_over<Flag>},
          {"handed-by-semaphore", handed_over<Semaphore<0>>},
          {"handed-by-barrier", handed_over<Barrier>},
          {"handed-by-future", handed_over<Future>},
          {"handed-by-condition", handed_over<Notice>},
          {"handed-by-pipe", handed_over<Pipe>},
          {"called-once", called_once},
          {"initialised-once", initialised_once},
          {"inverted", inverted<100>},
          {"inverted-seconds-apart", inverted<2000>},
          {"started-later", started_later},
          {"ring-of-three", ring<3>},
          {"ring-of-twelve", ring<12>},
          {"between-readers", between_readers},
          {"through-a-rwlock", through_a_rwlock},
          {"behind-the-outer-lock", behind_the_outer_lock},
          {"partly-gated", partly_gated},
          {"late-in-a-loop", late_in_a_loop},
          {"through-a-wait", through_a_wait},
          {"open-socket", open_socket},
          {"read-a-word", read_a_word}};
}

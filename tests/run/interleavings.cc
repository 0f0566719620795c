// Programs whose outcome depends on the order of their threads, unless the last argument is
// "fixed". A comment names each line that a test expects in a report.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <barrier>
#include <condition_variable>
#include <cstdio>
#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <vector>

#include <semaphore.h>

#include "tests/run/scenario.h"

namespace {

using namespace std::chrono_literals;

bool is_fixed = false;

template <typename Work>
void on_threads(int count, Work work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int k = 0; k < count; ++k) threads.emplace_back(work, k);
}

/// The caller may see the count at zero, and free the mutex, before the last worker has locked it.
void dead_mutex() {
  struct Join {
    std::mutex mutex;
    std::condition_variable done;
    std::atomic<int> left = 2;
  };
  std::array<std::jthread, 2> workers;
  auto join = std::make_unique<Join>();
  for (std::jthread& worker : workers) {
    worker = std::jthread([shared = join.get()] {
      if (!is_fixed && --shared->left > 0) return;
      const std::lock_guard held(shared->mutex);  // The last worker's lock.
      if (is_fixed) --shared->left;
      shared->done.notify_one();
    });
  }
  {
    std::unique_lock lock(join->mutex);
    join->done.wait(lock, [&] { return join->left == 0; });
  }
  join.reset();  // The caller's free.
}

/// Two threads may each make the zero to add to, and the later one replaces a sum.
void nil_gradient() {
  std::mutex mutex;
  std::shared_ptr<double> gradient;
  on_threads(2, [&](int k) {
    std::unique_lock lock(mutex);
    if (gradient == nullptr) {
      if (!is_fixed) lock.unlock();
      auto zero = std::make_shared<double>(0);
      if (!is_fixed) lock.lock();  // The lock after the zero.
      gradient = std::move(zero);
    }
    *gradient += 6 + (2 * k);
  });
  std::printf("gradient %g\n", *gradient);
  require(*gradient == 14);
}

void lost_wake_up() {
  std::mutex mutex;
  std::condition_variable condition;
  std::atomic<bool> is_ready = false;
  const std::jthread producer([&] {
    std::unique_lock lock(mutex, std::defer_lock);
    if (is_fixed) lock.lock();
    is_ready = true;
    condition.notify_one();
  });
  std::unique_lock lock(mutex);
  while (!is_ready) condition.wait(lock);  // The wait that nobody ends.
}

/// Each thread adds one, and `between` runs after its read. Only `exclusively` makes that right.
template <typename Exclusively, typename Between>
void count_to_two(Exclusively exclusively, Between between) {
  std::atomic<int> total = 0;
  const auto add = [&] {
    const int seen = total;
    between();
    total = seen + 1;
  };
  on_threads(2, [&](int) { is_fixed ? exclusively(add) : add(); });
  require(total == 2);
}

void across_a_yield() {
  std::atomic_flag is_taken;
  const auto spin_locked = [&](auto work) {
    while (is_taken.test_and_set()) {
    }
    work();
    is_taken.clear();
  };
  count_to_two(spin_locked, std::this_thread::yield);
}

void across_a_sleep() {
  std::binary_semaphore free(1);
  const auto acquired = [&](auto work) {
    free.acquire();
    work();
    free.release();
  };
  count_to_two(acquired, [] { std::this_thread::sleep_for(1ms); });
}

void across_a_read_lock() {
  std::shared_mutex outer;
  std::shared_mutex inner;
  const auto writing = [&](auto work) {
    const std::lock_guard held(outer);
    work();
  };
  count_to_two(writing, [&] { const std::shared_lock held(inner); });
}

void across_a_semaphore() {
  sem_t one;
  sem_t two;
  sem_init(&one, 0, 1);
  sem_init(&two, 0, 2);
  const auto taken = [&](auto work) {
    sem_wait(&one);
    work();
    sem_post(&one);
  };
  count_to_two(taken, [&] { sem_wait(&two); });
}

void across_a_futex() {
  std::atomic<int> word = 0;
  const auto futex = [&](long what) { syscall(SYS_futex, &word, what, 1L, nullptr); };
  const auto locked = [&](auto work) {
    while (word.exchange(1) == 1) futex(FUTEX_WAIT_PRIVATE);
    work();
    word = 0;
    futex(FUTEX_WAKE_PRIVATE);
  };
  count_to_two(locked, [&] { futex(FUTEX_WAKE_PRIVATE); });
}

void initialised_twice() {
  std::once_flag once;
  std::mutex mutex;
  int calls = 0;
  std::atomic<bool> is_done = false;
  const auto initialise = [&] {
    const std::lock_guard held(mutex);
    ++calls;
    is_done = true;
  };
  on_threads(2, [&](int) {
    if (is_fixed) return std::call_once(once, initialise);
    if (!is_done) initialise();
  });
  require(calls == 1);
}

void barrier_too_few() {
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, 2);
  std::atomic<int> scratch = 0;
  on_threads(2, [&](int k) {
    for (int round = 1; round <= 2; ++round) {
      if (k == 0) scratch = round;
      pthread_barrier_wait(&barrier);
      require(scratch == round);
      if (is_fixed) pthread_barrier_wait(&barrier);
    }
  });
}

void standard_waits() {
  std::barrier barrier(3);
  std::latch latch(3);
  std::atomic<int> turn = 0;
  on_threads(3, [&](int k) {
    barrier.arrive_and_wait();
    for (int now = 0; (now = turn) != k;) turn.wait(now);
    ++turn;
    turn.notify_all();
    latch.arrive_and_wait();
  });
  require(std::async(std::launch::async, [&] { return turn.load(); }).get() == 3);
}

void through_a_pipe() {
  std::array<int, 2> ends = {};
  require(pipe(ends.data()) == 0);
  char byte = 0;
  const std::jthread reader([&] { require(read(ends[0], &byte, 1) == 1); });
  std::this_thread::yield();
  require(write(ends[1], "x", 1) == 1);
}

}  // namespace

int main(int count, char** arguments) {
  const Scenarios all = {{"dead-mutex", dead_mutex},         {"nil-gradient", nil_gradient},
                         {"lost-wake-up", lost_wake_up},     {"yield", across_a_yield},
                         {"sleep", across_a_sleep},          {"rwlock", across_a_read_lock},
                         {"semaphore", across_a_semaphore},  {"futex", across_a_futex},
                         {"once", initialised_twice},        {"barrier", barrier_too_few},
                         {"standard-waits", standard_waits}, {"pipe", through_a_pipe}};
  is_fixed = count > 2;
  all.at(arguments[1])();
}

// Waits that lose what they wait with. A comment names each line that a test expects in a report.

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "tests/run/scenario.h"

namespace {

pthread_cond_t woken = PTHREAD_COND_INITIALIZER;

/// Calls `end` while another thread waits with the mutex, and then wakes that thread.
template <typename End>
void during_a_wait(pthread_mutex_t* mutex, End end, pthread_cond_t* condition = &woken) {
  std::atomic<bool> has_locked = false;
  const std::jthread waiter([&] {
    pthread_mutex_lock(mutex);
    has_locked = true;
    pthread_cond_wait(condition, mutex);  // The robbed wait.
    _exit(0);
  });
  while (!has_locked) std::this_thread::yield();
  pthread_mutex_lock(mutex);
  pthread_mutex_unlock(mutex);
  end();
  pthread_cond_signal(condition);
}

template <std::size_t kBytesBefore>
void freed_during_wait() {
  struct Owner {
    std::array<char, kBytesBefore> before = {};
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  };
  auto* owner = new Owner;
  during_a_wait(&owner->mutex, [&] { delete owner; });  // The free during the wait.
}

void destroyed_during_wait() {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  during_a_wait(&mutex, [&] { pthread_mutex_destroy(&mutex); });  // The destroy during the wait.
}

void unmapped_during_wait() {
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const auto unmap = [&] { munmap(page, 4096); };  // The unmap during the wait.
  during_a_wait(static_cast<pthread_mutex_t*>(page), unmap);
}

void condition_destroyed_during_wait() {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  const auto destroy = [] { pthread_cond_destroy(&woken); };  // The condition's early end.
  during_a_wait(&mutex, destroy);
}

/// The allocator's own data makes the freed mutex look locked.
void lock_that_hangs() {
  auto* mutex = new std::mutex;
  mutex->lock();
  mutex->unlock();
  delete mutex;   // The free before the hang.
  mutex->lock();  // The lock that hangs.
}

void expired_waits() {
  for (const clockid_t clock : {CLOCK_REALTIME, CLOCK_MONOTONIC}) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, clock);
    pthread_cond_t condition;
    pthread_cond_init(&condition, &attributes);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    timespec now = {};
    clock_gettime(clock, &now);
    const timespec malformed = {now.tv_sec + 1000, 2'000'000'000};
    for (int i = 0; i < 8; ++i) {
      require(pthread_cond_timedwait(&condition, &mutex, &now) == ETIMEDOUT);
      require(pthread_cond_clockwait(&condition, &mutex, clock, &now) == ETIMEDOUT);
      require(pthread_cond_timedwait(&condition, &mutex, &malformed) == EINVAL);
    }
    pthread_mutex_unlock(&mutex);
    pthread_cond_destroy(&condition);
  }
}

void monotonic_wait() {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&woken, &attributes);
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  bool is_done = false;
  pthread_mutex_lock(&mutex);
  const std::jthread worker([&] {
    usleep(2000);
    pthread_mutex_lock(&mutex);
    is_done = true;
    pthread_cond_signal(&woken);
    pthread_mutex_unlock(&mutex);
  });
  timespec later = {};
  clock_gettime(CLOCK_MONOTONIC, &later);
  later.tv_sec += 1000;
  pthread_cond_timedwait(&woken, &mutex, &later);  // The monotonic wait.
  if (!is_done) _exit(1);
  pthread_mutex_unlock(&mutex);
}

/// POSIX lets a condition variable go as soon as its waiters have been notified.
void destroyed_after_notify() {
  std::mutex mutex;
  auto condition = std::make_unique<std::condition_variable>();
  bool is_waiting = false;
  const std::jthread waiter([&] {
    std::unique_lock lock(mutex);
    is_waiting = true;
    while (is_waiting) condition->wait(lock);
  });
  std::unique_lock lock(mutex);
  while (!is_waiting) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
  is_waiting = false;
  condition->notify_all();
  condition.reset();
}

}  // namespace

Scenarios wait_scenarios() {
  return {{"freed-during-wait", freed_during_wait<8>},
          {"freed-far-into-a-block", freed_during_wait<1 << 20>},
          {"destroyed-during-wait", destroyed_during_wait},
          {"unmapped-during-wait", unmapped_during_wait},
          {"condition-destroyed-during-wait", condition_destroyed_during_wait},
          {"lock-that-hangs", lock_that_hangs},
          {"expired-waits", expired_waits},
          {"monotonic-wait", monotonic_wait},
          {"destroyed-after-notify", destroyed_after_notify}};
}

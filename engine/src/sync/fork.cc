#include "sync/fork.h"

#include <pthread.h>

#include <cstdlib>
#include <memory>

#include "strain/sync/state.h"
#include "sync/inherited.h"

namespace strain::detail {
namespace {

// Relaxed, so as to add no ordering that would hide a race from TSan.
constexpr auto kRelaxed = std::memory_order_relaxed;

constinit pthread_mutex_t fork_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit std::atomic<std::uint64_t> threads{0};

// These change only in a new child, while it has one thread.
constinit std::atomic<std::uint64_t> forks{0};
constinit std::atomic<std::uint64_t> forker{0};
constinit std::atomic<std::uint64_t> threads_before_fork{0};

void hold_forks() { pthread_mutex_lock(&fork_mutex); }
void allow_forks() { pthread_mutex_unlock(&fork_mutex); }

void begin_child() {
  forks.fetch_add(1, kRelaxed);
  forker.store(this_thread(), kRelaxed);
  threads_before_fork.store(threads.load(kRelaxed), kRelaxed);
  allow_forks();
}

// At load time, since a fork that is under way would miss handlers added at the first use. The
// earliest handlers run closest to the fork, so the host's own may use the engine.
[[gnu::constructor(101)]] void watch_forks() {
  pthread_atfork(hold_forks, allow_forks, begin_child);
}

}  // namespace

NoFork::NoFork() noexcept { hold_forks(); }
NoFork::~NoFork() { allow_forks(); }

Mutex& ProcessMutex::get() {
  Latest* latest = latest_.load(std::memory_order_acquire);
  if (latest->generation == fork_generation()) return latest->mutex;
  auto fresh = std::make_unique<Latest>(site_);
  if (!latest_.compare_exchange_strong(latest, fresh.get())) return latest->mutex;
  keep_inherited(std::shared_ptr<Latest>(latest, [](Latest* /*may_be_held*/) {}));
  return fresh.release()->mutex;
}

std::uint64_t fork_generation() noexcept { return forks.load(kRelaxed); }

std::uint64_t this_thread() noexcept {
  static constinit thread_local std::uint64_t number = 0;
  if (number == 0) number = threads.fetch_add(1, kRelaxed) + 1;
  return number;
}

bool is_left_behind(std::uint64_t thread) noexcept {
  return thread <= threads_before_fork.load(kRelaxed) && thread != forker.load(kRelaxed);
}

void call_at_exit(void (*function)()) noexcept {
  // The C library's list has a lock that a fork does not reset.
  const NoFork no_fork;
  std::atexit(function);
}

}  // namespace strain::detail

// Each is correct, and looks like a fault to a careless checker.

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "tests/run/scenario.h"

namespace {

template <typename Outer, typename Inner>
void nest(Outer& outer, Inner& inner) {
  const std::lock_guard first(outer);
  const std::lock_guard second(inner);
}

void await_child(int child) {
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0);
}

void reused_addresses() {
  struct Pair {
    std::mutex a;
    std::mutex b;
    std::condition_variable condition;
  };
  std::optional<Pair> in_place;
  for (int round = 0; round < 4; ++round) {
    const auto on_heap = std::make_unique<Pair>();
    for (Pair* pair : {&in_place.emplace(), on_heap.get()}) {
      on_another_thread([&] { round % 2 == 0 ? nest(pair->a, pair->b) : nest(pair->b, pair->a); });
      pair->condition.notify_all();
    }
  }
  pthread_mutex_t mutex;
  for (int round = 0; round < 3; ++round) {
    if (round == 1) {
      pthread_mutex_init(&mutex, nullptr);
    } else {
      mutex = PTHREAD_MUTEX_INITIALIZER;
    }
    require(pthread_mutex_lock(&mutex) + pthread_mutex_unlock(&mutex) == 0);
    require(pthread_mutex_destroy(&mutex) == 0);
  }
}

void both_orders_in_one_thread() {
  std::mutex a;
  std::mutex b;
  nest(a, b);
  nest(b, a);
}

template <typename Gate, template <typename> typename SecondLock>
void gated_orders() {
  Gate gate;
  std::mutex a;
  std::mutex b;
  const std::jthread other([&] {
    const std::lock_guard held(gate);
    nest(a, b);
  });
  const SecondLock<Gate> held(gate);
  nest(b, a);
}

void back_off() {
  std::timed_mutex a;
  std::timed_mutex b;
  nest(a, b);
  on_another_thread([&] {
    {
      const std::scoped_lock both(b, a);
    }
    const std::lock_guard held(b);
    const std::unique_lock timed(a, std::chrono::hours(1));
  });
}

void recursion() {
  std::recursive_mutex outer;
  std::mutex inner;
  const auto work = [&] {
    const std::lock_guard held(outer);
    nest(inner, outer);
    nest(outer, inner);
  };
  const std::jthread other(work);
  work();
}

void error_checking() {
  pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  require(pthread_mutex_lock(&mutex) == 0);
  require(pthread_mutex_lock(&mutex) == EDEADLK);
  require(pthread_mutex_unlock(&mutex) == 0);
}

void refused_unlocks() {
  pthread_mutex_t checking = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  pthread_mutex_t robust;
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&robust, &attributes);
  for (pthread_mutex_t* mutex : {&checking, &recursive, &robust}) {
    pthread_mutex_lock(mutex);
    on_another_thread([&] { require(pthread_mutex_unlock(mutex) == EPERM); });
    require(pthread_mutex_unlock(mutex) + pthread_mutex_destroy(mutex) == 0);
  }
}

void robust_and_shared() {
  auto* mutex = static_cast<pthread_mutex_t*>(mmap(
      nullptr, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(mutex, &attributes);
  const auto recover = [&] {
    require(pthread_mutex_lock(mutex) == EOWNERDEAD);
    require(pthread_mutex_consistent(mutex) + pthread_mutex_unlock(mutex) == 0);
  };
  on_another_thread([&] { pthread_mutex_lock(mutex); });
  recover();

  pthread_mutex_lock(mutex);
  const int child = fork();
  if (child == 0) _exit(pthread_mutex_lock(mutex));
  pthread_mutex_unlock(mutex);
  await_child(child);
  recover();
  require(pthread_mutex_destroy(mutex) == 0);
}

void fork_handlers() {
  static std::mutex prepared;
  static pthread_mutex_t strangers = PTHREAD_MUTEX_INITIALIZER;
  static std::atomic<bool> is_forking = false;
  const auto release = [] {
    if (is_forking) prepared.unlock();
  };
  pthread_atfork(
      [] {
        if (is_forking) prepared.lock();
      },
      release, release);
  std::promise<void> locked;
  std::promise<void> forked;
  const std::jthread stranger([&] {
    pthread_mutex_lock(&strangers);
    locked.set_value();
    forked.get_future().wait();
    pthread_mutex_unlock(&strangers);
  });
  locked.get_future().wait();
  is_forking = true;
  const int child = fork();
  is_forking = false;
  if (child == 0) {
    pthread_mutex_destroy(&strangers);
    pthread_mutex_init(&strangers, nullptr);
    const std::lock_guard held(prepared);
    _exit(pthread_mutex_lock(&strangers));
  }
  forked.set_value();
  await_child(child);
}

void cancelled_wait() {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  const auto wait = [](void*) -> void* {
    pthread_mutex_lock(&mutex);
    const std::unique_ptr<pthread_mutex_t, int (*)(pthread_mutex_t*)> held(&mutex,
                                                                           pthread_mutex_unlock);
    while (true) pthread_cond_wait(&never, &mutex);
  };
  pthread_t thread = {};
  pthread_create(&thread, nullptr, wait, nullptr);
  require(pthread_cancel(thread) + pthread_join(thread, nullptr) == 0);
  require(pthread_mutex_trylock(&mutex) + pthread_mutex_unlock(&mutex) == 0);
}

/// The last owner frees the mutex while the others may still be inside their unlocks.
void last_one_frees() {
  struct Shared {
    std::mutex mutex;
    int owners = 3;
  };
  const auto leave = [shared = new Shared] {
    std::unique_lock lock(shared->mutex);
    const bool is_last = --shared->owners == 0;
    lock.unlock();
    if (is_last) delete shared;
  };
  const std::jthread first(leave);
  const std::jthread second(leave);
  leave();
}

void many_held() {
  std::vector<std::mutex> stripes(100);
  const auto sweep = [&] {
    for (std::mutex& stripe : stripes) stripe.lock();
    for (std::mutex& stripe : stripes) stripe.unlock();
  };
  const std::jthread other(sweep);
  sweep();
}

}  // namespace

Scenarios correct_scenarios() {
  return {{"reused-addresses", reused_addresses},
          {"both-orders-in-one-thread", both_orders_in_one_thread},
          {"gated-by-mutex", gated_orders<std::mutex, std::lock_guard>},
          {"gated-by-writer", gated_orders<std::shared_mutex, std::shared_lock>},
          {"back-off", back_off},
          {"recursion", recursion},
          {"error-checking", error_checking},
          {"refused-unlocks", refused_unlocks},
          {"robust-and-shared", robust_and_shared},
          {"fork-handlers", fork_handlers},
          {"cancelled-wait", cancelled_wait},
          {"last-one-frees", last_one_frees},
          {"many-held", many_held}};
}

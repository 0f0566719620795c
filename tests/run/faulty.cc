// Each has one fault. A comment names each line that a test expects in a report.

#include <pthread.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "tests/run/scenario.h"

namespace {

void use_after_destroy() {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_destroy(&mutex);  // The early destroy.
  pthread_mutex_lock(&mutex);     // The lock after destroy.
  pthread_mutex_unlock(&mutex);
}

struct Job {
  std::array<long, 100> before = {};
  std::mutex mutex;
};

void use_after_free() {
  auto job = std::make_unique<Job>();
  std::mutex& mutex = job->mutex;
  std::lock_guard{mutex};             // NOLINT(bugprone-unused-raii)
  job.reset();                        // The early free.
  const std::lock_guard late(mutex);  // The lock after free.
}

void use_after_return() {
  std::mutex* escaped = nullptr;
  [&] {
    std::mutex local;
    escaped = &local;
  }();
  const std::lock_guard late(*escaped);  // The lock after return.
}

void use_of_garbage() {
  std::array<long, 5> reused = {0, 0, 0x7ffc'1234'567c, 0, 0};
  pthread_mutex_lock(reinterpret_cast<pthread_mutex_t*>(&reused));  // The lock of garbage.
}

void notify_after_destroy() {
  std::optional<std::condition_variable> condition(std::in_place);
  std::condition_variable& stale = *condition;
  condition.reset();   // The condition's end.
  stale.notify_all();  // The late notify.
}

void destroy_while_held() {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&mutex);                                 // The lock before destroy.
  on_another_thread([&] { pthread_mutex_destroy(&mutex); });  // The destroy while held.
  pthread_mutex_unlock(&mutex);
}

void free_while_held() {
  auto job = std::make_unique<Job>();
  job->mutex.lock();  // The lock before free.
  job.reset();        // The free while held.
}

void foreign_unlock() {
  std::mutex mutex;
  // These two stacks differ only above the standard library's frames, which are equally deep.
  mutex.lock();
  mutex.unlock();
  mutex.lock();                                // The owner's lock.
  on_another_thread([&] { mutex.unlock(); });  // The foreign unlock.
}

void nest(std::mutex& outer, std::mutex& inner) {
  const std::lock_guard first(outer);   // The outer lock.
  const std::lock_guard second(inner);  // The inner lock.
}

void deadlock() {
  std::mutex a;
  std::mutex b;
  std::atomic<int> arrived = 0;
  const auto cross = [&](std::mutex& outer, std::mutex& inner) {
    const std::lock_guard first(outer);  // The crossing's first lock.
    for (++arrived; arrived < 2;) std::this_thread::yield();
    const std::lock_guard second(inner);  // The crossing's second lock.
  };
  const std::jthread other([&] { cross(a, b); });
  cross(b, a);
}

void self_deadlock() {
  std::mutex mutex;
  nest(mutex, mutex);
}

void wait_in_wrapper(std::condition_variable& condition, std::unique_lock<std::mutex>& lock) {
  condition.wait(lock);  // The wrapper's wait.
}

/// Of several waits, three of them through one wrapper, one trusts its wake-up.
void one_wait_of_many() {
  std::mutex mutex;
  std::condition_variable changed;
  int stage = 0;
  std::unique_lock lock(mutex);
  const auto advance = [&] {
    std::thread([&] {
      usleep(2000);
      const std::lock_guard held(mutex);
      ++stage;
      changed.notify_all();
    }).detach();
    return stage + 1;
  };
  int goal = advance();
  changed.wait(lock, [&] { return stage == goal; });
  goal = advance();
  while (stage != goal) wait_in_wrapper(changed, lock);
  goal = advance();
  wait_in_wrapper(changed, lock);  // The trusting wait.
  if (stage != goal) _exit(1);
  goal = advance();
  while (stage != goal) wait_in_wrapper(changed, lock);
}

void c11_wait() {
  mtx_t mutex;
  cnd_t condition;
  mtx_init(&mutex, mtx_plain);
  cnd_init(&condition);
  const timespec later = {time(nullptr) + 1000, 0};
  bool is_done = false;
  mtx_lock(&mutex);
  const std::jthread worker([&] {
    usleep(2000);
    mtx_lock(&mutex);
    is_done = true;
    cnd_signal(&condition);
    mtx_unlock(&mutex);
  });
  cnd_timedwait(&condition, &mutex, &later);  // The C11 wait.
  if (!is_done) _exit(1);
  mtx_unlock(&mutex);
}

/// Stands for a program that loses a race whenever one call is slow. No real race is lost so
/// reliably on a busy machine: this one looks at whether its thread has slept.
void notify_slowly(std::mutex& mutex, std::condition_variable& condition) {
  const auto sleeps = [] {
    rusage usage = {};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  };
  int slow_calls = 0;
  for (int i = 0; i < 8; ++i) {
    const std::lock_guard held(mutex);
    const long before = sleeps();
    condition.notify_one();  // The slow notify.
    slow_calls += sleeps() > before ? 1 : 0;
  }
  if (slow_calls > 2) _exit(1);
}

void slow_notify() {
  std::mutex mutex;
  std::condition_variable condition;
  notify_slowly(mutex, condition);
}

/// Locks at 2 ** `depth` different stacks, as the import of a large library does.
void lock_everywhere(std::mutex& mutex, int depth) {
  if (depth > 0) {
    lock_everywhere(mutex, depth - 1);
    lock_everywhere(mutex, depth - 1);
    return;
  }
  for (int i = 0; i < 4; ++i) const std::lock_guard held(mutex);
}

void long_start_up() {
  std::mutex mutex;
  lock_everywhere(mutex, 14);
}

/// The other thread makes no call all through the start-up.
void slow_notify_to_idle_thread() {
  std::mutex mutex;
  std::condition_variable condition;
  bool is_done = false;
  std::atomic<bool> is_up = false;
  const std::jthread idle([&] {
    std::unique_lock lock(mutex);
    is_up = true;
    condition.wait(lock, [&] { return is_done; });
  });
  while (!is_up) std::this_thread::yield();
  long_start_up();
  notify_slowly(mutex, condition);
  const std::lock_guard held(mutex);
  is_done = true;
  condition.notify_one();
}

/// The fault is in a child, and these two leave it no environment.
void in_spawned_child() {
  std::string program = "/proc/self/exe";
  std::string scenario = "foreign-unlock";
  const std::array<char*, 3> words = {program.data(), scenario.data(), nullptr};
  require(posix_spawn(nullptr, words[0], nullptr, nullptr, words.data(), &words[2]) == 0);
  wait(nullptr);
}

void in_executed_child() {
  char* nothing = nullptr;
  if (fork() == 0) execle("/proc/self/exe", "child", "foreign-unlock", nullptr, &nothing);
  wait(nullptr);
}

void in_forked_child() {
  if (fork() == 0) foreign_unlock();
  wait(nullptr);
}

}  // namespace

Scenarios faulty_scenarios() {
  return {{"use-after-destroy", use_after_destroy},
          {"use-after-free", use_after_free},
          {"use-after-return", use_after_return},
          {"use-of-garbage", use_of_garbage},
          {"notify-after-destroy", notify_after_destroy},
          {"destroy-while-held", destroy_while_held},
          {"free-while-held", free_while_held},
          {"foreign-unlock", foreign_unlock},
          {"deadlock", deadlock},
          {"self-deadlock", self_deadlock},
          {"one-wait-of-many", one_wait_of_many},
          {"in-spawned-child", in_spawned_child},
          {"in-executed-child", in_executed_child},
          {"in-forked-child", in_forked_child},
          {"c11-wait", c11_wait},
          {"slow-notify", slow_notify},
          {"long-start-up", long_start_up},
          {"slow-notify-in-thread", [] { on_another_thread(slow_notify); }},
          {"slow-notify-to-idle-thread", slow_notify_to_idle_thread}};
}

int main(int count, char** arguments) {
  Scenarios all = faulty_scenarios();
  all.merge(correct_scenarios());
  all.merge(cycle_scenarios());
  all.merge(wait_scenarios());
  all["lock-loop"] = [] {
    std::mutex mutex;
    for (int i = 0; i < 2'000'000; ++i) const std::lock_guard held(mutex);
  };
  all["short-lived-mutexes"] = [] {
    std::mutex outer;
    const std::lock_guard held(outer);
    for (int i = 0; i < 100'000; ++i) {
      std::mutex inner;
      const std::lock_guard held_too(inner);
    }
  };
  for (int i = 1; i < count; ++i) {
    if (std::string(arguments[i]) != "correct") {
      all.at(arguments[i])();
      continue;
    }
    for (const auto& [name, scenario] : correct_scenarios()) scenario();
  }
}

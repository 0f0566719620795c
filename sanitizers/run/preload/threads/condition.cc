// Stands in for the functions on condition variables.

#include <utility>

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/threads/disturb.h"
#include "sanitizers/run/preload/threads/drive.h"
#include "sanitizers/run/preload/threads/lifetime.h"
#include "sanitizers/run/preload/threads/order.h"

namespace strain::preload {
namespace {

/// What is kept for the condition variables whose addresses hash alike.
struct Record {
  /// One whose timed waits are on the monotonic clock.
  std::atomic<const pthread_cond_t*> monotonic;
  std::atomic<std::uint32_t> notifies;
};

constinit std::array<Record, 1 << 14> records = {};

Record& record_of(const pthread_cond_t* condition) {
  return records[mix(0, reinterpret_cast<std::uintptr_t>(condition)) % records.size()];
}

struct Deadline {
  /// Null for none.
  const timespec* time = nullptr;
  clockid_t clock = CLOCK_REALTIME;

  /// False too for one that the wait would reject.
  bool is_ahead() const {
    if (time == nullptr) return true;
    if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC) return false;
    if (time->tv_nsec < 0 || time->tv_nsec >= 1'000'000'000) return false;
    const std::int64_t now = microseconds_on(clock);
    return std::pair(now / 1'000'000, now % 1'000'000) <
           std::pair(time->tv_sec, time->tv_nsec / 1000);
  }
};

/// When in doubt it is the real-time clock, by which a monotonic deadline has long passed, so that
/// nothing is injected. A record is stale if its condition variable was never destroyed.
clockid_t clock_of(const pthread_cond_t* condition, const timespec& deadline) {
  constexpr std::time_t kLongerThanAnyUptime = 1'000'000'000;
  return record_of(condition).monotonic == condition && deadline.tv_sec < kLongerThanAnyUptime
             ? CLOCK_MONOTONIC
             : CLOCK_REALTIME;
}

int wake_spuriously(pthread_mutex_t* mutex, const Deadline& deadline) {
  pthread_testcancel();
  int error = next().pthread_mutex_unlock(mutex);
  if (error == 0) error = next().pthread_mutex_lock(mutex);
  return error == 0 && !deadline.is_ahead() ? ETIMEDOUT : error;
}

/// Holds the thread back as if it had woken and had yet to get its mutex again.
int stop_after_wait(pthread_mutex_t* mutex, const Attempt& relock) {
  const Guard guard;
  next().pthread_mutex_unlock(mutex);
  note_nesting(relock);
  return next().pthread_mutex_lock(mutex);
}

template <typename RealWait>
int wait_on(const pthread_cond_t* condition, pthread_mutex_t* mutex, const Deadline& deadline,
            const void* caller, RealWait real_wait) {
  bool is_spurious = false;
  bool is_stop = false;
  Attempt relock;
  if (Call call(caller); call) {
    const Point point = call.visit();
    count(Counter::waits);
    pause_for(draw_delay(call, Injection::wait));
    check_alive(call, condition, "waited on");
    Thread& thread = call.thread();
    relock = {&thread, {identify(call, mutex, "waited with"), false}, call.stack(), point};
    is_spurious = channel()->settings.wakes && deadline.is_ahead() && wakes_spuriously(call);
    thread.wait.stack = relock.stack;
    thread.wait.condition = condition;
    thread.wait.is_timed = deadline.time != nullptr;
    thread.wait.notifies = record_of(condition).notifies.load();
    thread.wait.mutex.store(mutex, std::memory_order_release);
    if (relock.claim.id != 0 && thread.holds().size() > 1 && thread.find(mutex) != nullptr) {
      await(relock);
      is_stop = is_nesting_stop(point);
      if (!is_stop) note_nesting(relock);
    }
  }
  int error = is_spurious ? wake_spuriously(mutex, deadline) : real_wait();
  if (is_stop && (error == 0 || error == ETIMEDOUT)) {
    if (const int failure = stop_after_wait(mutex, relock)) error = failure;
  }
  // A mutex on a stack, or under ASan, dies with no call that could have been seen meanwhile.
  if (Call call(caller); call && relock.claim.id != 0) identify(call, mutex, "waited with");
  return error;
}

template <typename Notify>
int notify(pthread_cond_t* condition, const void* caller, Notify send) {
  long delay = 0;
  if (Call call(caller); call) {
    count(Counter::notifies);
    pause_for(draw_delay(call, Injection::notify));
    check_alive(call, condition, "notified");
    delay = draw_delay(call, Injection::notify);
  }
  // Twice, since a wait may begin between either count and the notify.
  std::atomic<std::uint32_t>& notifies = record_of(condition).notifies;
  ++notifies;
  const int error = send(condition);
  ++notifies;
  pause_for(delay);
  return error;
}

/// A condition variable may be destroyed once its waiters have been notified. glibc waits for any
/// others, perhaps for ever.
void check_no_waiter(Call& call, const pthread_cond_t* condition) {
  bool would_hang = false;
  for (const Thread* thread = first_thread(); thread != nullptr; thread = thread->next) {
    const Wait& wait = thread->wait;
    const auto* mutex = static_cast<const pthread_mutex_t*>(wait.mutex.load());
    // In this order, all three are of one wait although the thread may be moving on.
    if (mutex == nullptr || wait.notifies != record_of(condition).notifies ||
        wait.condition != condition || is_mid_fork() || is_process_shared(mutex))
      continue;
    would_hang |= !wait.is_timed;
    Report(Checker::threads, "dead-condition",
           "a condition variable is destroyed in {2} during a wait in {1}")
        .detail("condition", "%p", static_cast<const void*>(condition))
        .detail("fix", "notify the thread and join it first")
        .stack(wait.stack, "waited on by thread %u", thread->number)
        .stack(call.stack(), "destroyed by thread %u", call.thread().number)
        .send();
  }
  if (would_hang) end_run();
}

void forget_clock(const pthread_cond_t* condition) {
  record_of(condition).monotonic.compare_exchange_strong(condition, nullptr);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

STRAIN_INTERPOSE int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return wait_on(condition, mutex, {}, __builtin_return_address(0),
                 [&] { return next().pthread_cond_wait(condition, mutex); });
}

STRAIN_INTERPOSE int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                            const timespec* until) {
  return wait_on(condition, mutex, {until, clock_of(condition, *until)},
                 __builtin_return_address(0),
                 [&] { return next().pthread_cond_timedwait(condition, mutex, until); });
}

STRAIN_INTERPOSE int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                            clockid_t clock, const timespec* until) {
  return wait_on(condition, mutex, {until, clock}, __builtin_return_address(0),
                 [&] { return next().pthread_cond_clockwait(condition, mutex, clock, until); });
}

STRAIN_INTERPOSE int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  return notify(condition, __builtin_return_address(0), next().pthread_cond_signal);
}

STRAIN_INTERPOSE int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  return notify(condition, __builtin_return_address(0), next().pthread_cond_broadcast);
}

STRAIN_INTERPOSE int pthread_cond_init(pthread_cond_t* condition,
                                       const pthread_condattr_t* attributes) noexcept {
  clockid_t clock = CLOCK_REALTIME;
  if (attributes != nullptr) pthread_condattr_getclock(attributes, &clock);
  forget_clock(condition);
  if (clock == CLOCK_MONOTONIC) record_of(condition).monotonic = condition;
  return next().pthread_cond_init(condition, attributes);
}

STRAIN_INTERPOSE int pthread_cond_destroy(pthread_cond_t* condition) noexcept {
  if (Call call(__builtin_return_address(0)); call) check_no_waiter(call, condition);
  forget_clock(condition);
  const std::uint64_t alive = fingerprint_of(condition);
  const int error = next().pthread_cond_destroy(condition);
  // Unless libc has marked it, it could not be told from a new one.
  if (Call call(__builtin_return_address(0)); call && fingerprint_of(condition) != alive)
    bury(call, condition);
  return error;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload

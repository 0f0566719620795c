// Stands in for the functions on condition variables.

#include <climits>

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/threads/disturb.h"
#include "sanitizers/run/preload/threads/drive.h"
#include "sanitizers/run/preload/threads/lifetime.h"
#include "sanitizers/run/preload/threads/order.h"
#include "sanitizers/run/preload/turns/waits.h"

namespace strain::preload {
namespace {

/// For the condition variables whose addresses hash alike.
std::atomic<std::uint32_t>& notifies_of(const pthread_cond_t* condition) {
  static constinit std::array<std::atomic<std::uint32_t>, 1 << 14> counts = {};
  return counts[mix(0, reinterpret_cast<std::uintptr_t>(condition)) % counts.size()];
}

/// glibc keeps that in the second bit of this field.
clockid_t clock_of(const pthread_cond_t* condition) {
  return (__atomic_load_n(&condition->__data.__wrefs, __ATOMIC_RELAXED) & 2U) != 0 ? CLOCK_MONOTONIC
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
    draw_delay(call, Injection::wait).take();
    check_alive(call, condition, "waited on");
    Thread& thread = call.thread();
    relock = {&thread, {identify(call, mutex, "waited with"), false}, call.stack(), point};
    is_spurious = channel()->settings.wakes && deadline.is_ahead() && wakes_spuriously(call);
    thread.wait.stack = relock.stack;
    thread.wait.condition = condition;
    thread.wait.is_timed = deadline.time != nullptr;
    thread.wait.notifies = notifies_of(condition).load();
    thread.wait.mutex.store(mutex, std::memory_order_release);
    if (relock.claim.id != 0 && thread.holds().size() > 1 && thread.find(mutex) != nullptr) {
      await(relock);
      is_stop = is_nesting_stop(point);
      if (!is_stop) note_nesting(relock);
    }
  }
  int error = is_spurious ? wake_spuriously(mutex, deadline)
              : turns::models(mutex) && deadline.is_valid()
                  ? turns::wait(condition, mutex, deadline, relock.stack)
                  : real_wait();
  if (is_stop && (error == 0 || error == ETIMEDOUT)) {
    if (const int failure = stop_after_wait(mutex, relock)) error = failure;
  }
  // A mutex on a stack, or under ASan, dies with no call that could have been seen meanwhile.
  if (Call call(caller); call && relock.claim.id != 0) identify(call, mutex, "waited with");
  return error;
}

int notify(pthread_cond_t* condition, const void* caller, bool wakes_all) {
  Pause delay;
  if (Call call(caller); call) {
    count(Counter::notifies);
    draw_delay(call, Injection::notify, condition).take();
    check_alive(call, condition, "notified");
    delay = draw_delay(call, Injection::notify, condition);
  }
  // Twice, since a wait may begin between either count and the notify.
  std::atomic<std::uint32_t>& notifies = notifies_of(condition);
  ++notifies;
  turns::wake(condition, wakes_all ? INT_MAX : 1);
  const int error =
      (wakes_all ? next().pthread_cond_broadcast : next().pthread_cond_signal)(condition);
  ++notifies;
  delay.take();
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
    if (mutex == nullptr || wait.notifies != notifies_of(condition) ||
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

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

STRAIN_INTERPOSE int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return wait_on(condition, mutex, {}, __builtin_return_address(0),
                 [&] { return next().pthread_cond_wait(condition, mutex); });
}

STRAIN_INTERPOSE int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                            const timespec* until) {
  return wait_on(condition, mutex, {until, clock_of(condition)}, __builtin_return_address(0),
                 [&] { return next().pthread_cond_timedwait(condition, mutex, until); });
}

STRAIN_INTERPOSE int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                            clockid_t clock, const timespec* until) {
  return wait_on(condition, mutex, {until, clock}, __builtin_return_address(0),
                 [&] { return next().pthread_cond_clockwait(condition, mutex, clock, until); });
}

STRAIN_INTERPOSE int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  return notify(condition, __builtin_return_address(0), false);
}

STRAIN_INTERPOSE int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  return notify(condition, __builtin_return_address(0), true);
}

STRAIN_INTERPOSE int pthread_cond_destroy(pthread_cond_t* condition) noexcept {
  if (Call call(__builtin_return_address(0)); call) check_no_waiter(call, condition);
  const std::uint64_t alive = fingerprint_of(condition);
  const int error = next().pthread_cond_destroy(condition);
  // Unless libc has marked it, it could not be told from a new one.
  if (Call call(__builtin_return_address(0)); call && fingerprint_of(condition) != alive)
    bury(call, condition);
  return error;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload

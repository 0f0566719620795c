// Stands in for the functions on mutexes.

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/threads/disturb.h"
#include "sanitizers/run/preload/threads/drive.h"
#include "sanitizers/run/preload/threads/lifetime.h"
#include "sanitizers/run/preload/threads/order.h"
#include "sanitizers/run/preload/turns/waits.h"

namespace strain::preload {
namespace {

/// Whether a lock of it still waits after a second.
bool stays_locked(pthread_mutex_t* mutex) {
  const std::int64_t until = microseconds_on(CLOCK_REALTIME) + 1'000'000;
  const timespec deadline = {until / 1'000'000, until % 1'000'000 * 1000};
  const int error = next().pthread_mutex_timedlock(mutex, &deadline);
  if (error == 0) next().pthread_mutex_unlock(mutex);
  return error == ETIMEDOUT;
}

/// Some programs use a mutex as a semaphore, and so another thread gets a while to unlock it.
void check_relock(Call& call, pthread_mutex_t* mutex, const Hold& hold) {
  if (hold.is_inherited || !stays_locked(mutex) || hold.lock != mutex) return;
  Report(Checker::threads, "lock-cycle", "a thread waits for a mutex that it holds, in {2}")
      .stack(hold.stack, "thread %u holds the mutex", call.thread().number)
      .stack(call.stack(), "and then locks it again")
      .stuck()
      .send();
}

Attempt before_lock(pthread_mutex_t* mutex, Patience patience, const void* caller) {
  Call call(caller);
  if (!call) return {};
  const Point point = call.visit();
  count(Counter::locks);
  draw_delay(call, Injection::lock, mutex).take();
  stop_early(point);
  const LockId id = identify(call, mutex, "locked");
  if (id == 0) {
    // The allocator's own data in a freed mutex can read as locked.
    if (patience == Patience::endless && stays_locked(mutex)) end_run();
    return {};
  }
  Thread& thread = call.thread();
  const Attempt attempt = {&thread, {id, false}, call.stack(), point};
  Hold* hold = thread.find(mutex);
  if (hold != nullptr && hold->claim.id != id) {
    thread.remove(*hold);
    hold = nullptr;
  }
  if (patience == Patience::endless && hold != nullptr) {
    if (blocks_its_holder(mutex)) check_relock(call, mutex, *hold);
  } else if (patience == Patience::endless && !thread.holds().empty()) {
    await(attempt);
    note_nesting(attempt);
  }
  thread.wait.stack = attempt.stack;
  thread.wait.condition.store(nullptr, std::memory_order_release);
  thread.wait.mutex.store(mutex, std::memory_order_release);
  return attempt;
}

template <typename Lock>
int lock_mutex(pthread_mutex_t* mutex, Patience patience, const void* caller, Lock lock) {
  const auto [thread, claim, stack, point] = before_lock(mutex, patience, caller);
  const int error = lock();
  if (thread == nullptr) return error;
  thread->stop_waiting();
  if (error != 0 && error != EOWNERDEAD) return error;
  if (error == EOWNERDEAD) {
    if (Hold* of_the_dead = holder_of(mutex, claim.id).hold) of_the_dead->lock = nullptr;
  }
  Hold* hold = thread->find(mutex);
  if (hold != nullptr && is_recursive(mutex) && !hold->is_inherited) {
    ++hold->depth;
    return error;
  }
  if (hold != nullptr) thread->remove(*hold);
  thread->add(mutex, claim, stack, point);
  return error;
}

void check_foreign_unlock(Call& call, const pthread_mutex_t* mutex, LockId id) {
  if (refuses_foreign_unlock(mutex)) return;
  const Holder holder = holder_of(mutex, id);
  if (holder.hold == nullptr) return;
  Report(Checker::threads, "foreign-unlock",
         "a mutex is unlocked by a thread that does not hold it, in {1}")
      .detail("mutex", "%p", static_cast<const void*>(mutex))
      .stack(call.stack(), "unlocked by thread %u", call.thread().number)
      .stack(holder.hold->stack, "locked by thread %u", holder.thread->number)
      .send();
  holder.hold->lock = nullptr;
}

/// Gives the delay for after the unlock, when the mutex may be gone.
Pause before_unlock(pthread_mutex_t* mutex, const void* caller) {
  Call call(caller);
  if (!call) return {};
  Thread& thread = call.thread();
  if (Hold* hold = thread.find(mutex)) {
    if (--hold->depth == 0) thread.remove(*hold);
    identify(call, mutex, "unlocked");
  } else if (thread.last_dead == mutex) {
    thread.last_dead = nullptr;
  } else if (const LockId id = identify(call, mutex, "unlocked")) {
    check_foreign_unlock(call, mutex, id);
  }
  return draw_delay(call, Injection::unlock, mutex);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

STRAIN_INTERPOSE int pthread_mutex_init(pthread_mutex_t* mutex,
                                        const pthread_mutexattr_t* attributes) noexcept {
  const int error = next().pthread_mutex_init(mutex, attributes);
  if (const Call call(nullptr); call && error == 0) {
    call.thread().drop_hold(mutex);
    if (refuses_foreign_unlock(mutex) || is_process_shared(mutex)) note_replaced(mutex);
  }
  return error;
}

STRAIN_INTERPOSE int pthread_mutex_destroy(pthread_mutex_t* mutex) noexcept {
  Call call(__builtin_return_address(0));
  const LockId id = call ? identify(call, mutex, "destroyed again") : 0;
  if (id != 0) {
    check_not_awaited(call, mutex, sizeof *mutex, Death::destroyed);
    check_not_held(call, mutex, id, Death::destroyed);
  }
  const int error = next().pthread_mutex_destroy(mutex);
  if (id != 0 && error == 0) bury(call, mutex, Death::destroyed);
  return error;
}

STRAIN_INTERPOSE int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  return lock_mutex(mutex, Patience::endless, __builtin_return_address(0), [&] {
    return turns::models(mutex) ? turns::lock(mutex, {}) : next().pthread_mutex_lock(mutex);
  });
}

STRAIN_INTERPOSE int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  return lock_mutex(mutex, Patience::bounded, __builtin_return_address(0),
                    [&] { return next().pthread_mutex_trylock(mutex); });
}

STRAIN_INTERPOSE int pthread_mutex_timedlock(pthread_mutex_t* mutex,
                                             const timespec* until) noexcept {
  return lock_mutex(mutex, Patience::bounded, __builtin_return_address(0), [&] {
    return turns::models(mutex) ? turns::lock(mutex, {until, CLOCK_REALTIME})
                                : next().pthread_mutex_timedlock(mutex, until);
  });
}

STRAIN_INTERPOSE int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                             const timespec* until) noexcept {
  return lock_mutex(mutex, Patience::bounded, __builtin_return_address(0), [&] {
    return turns::models(mutex) ? turns::lock(mutex, {until, clock})
                                : next().pthread_mutex_clocklock(mutex, clock, until);
  });
}

STRAIN_INTERPOSE int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  const Pause delay = before_unlock(mutex, __builtin_return_address(0));
  const int error = next().pthread_mutex_unlock(mutex);
  delay.take();
  return error;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload

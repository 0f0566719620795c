// Stands in for the functions on read-write locks and spin locks.

#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/threads/disturb.h"
#include "sanitizers/run/preload/threads/drive.h"
#include "sanitizers/run/preload/threads/lifetime.h"
#include "sanitizers/run/preload/threads/order.h"
#include "sanitizers/run/preload/turns/waits.h"

namespace strain::preload {
namespace {

template <typename Lock>
int lock_rwlock(const pthread_rwlock_t* rwlock, bool is_shared, Patience patience,
                const void* caller, Lock lock) {
  Attempt attempt;
  if (Call call(caller); call) {
    const Point point = call.visit();
    count(Counter::locks);
    draw_delay(call, Injection::lock).take();
    stop_early(point);
    Thread& thread = call.thread();
    attempt = {&thread, {identify(rwlock), is_shared}, call.stack(), point};
    if (patience == Patience::endless && !thread.holds().empty() &&
        thread.find(rwlock) == nullptr) {
      await(attempt);
      note_nesting(attempt);
    }
  }
  const int error = lock();
  if (attempt.thread == nullptr) return error;
  attempt.thread->stop_waiting();
  if (error == 0) attempt.thread->add(rwlock, attempt.claim, attempt.stack, attempt.point);
  return error;
}

const void* address_of(pthread_spinlock_t* lock) { return const_cast<const int*>(lock); }

int note_spin_lock(pthread_spinlock_t* lock, int error) {
  if (const Call call(nullptr); call && error == 0) {
    count(Counter::locks);
    call.thread().add(address_of(lock), {reinterpret_cast<LockId>(lock), false}, nullptr, {});
  }
  return error;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

// `way` is rd or wr.
#define STRAIN_INTERPOSE_RWLOCK(way, is_shared)                                                 \
  STRAIN_INTERPOSE int pthread_rwlock_##way##lock(pthread_rwlock_t* lock) noexcept {            \
    return lock_rwlock(lock, is_shared, Patience::endless, __builtin_return_address(0),         \
                       [&] { return next().pthread_rwlock_##way##lock(lock); });                \
  }                                                                                             \
  STRAIN_INTERPOSE int pthread_rwlock_try##way##lock(pthread_rwlock_t* lock) noexcept {         \
    return lock_rwlock(lock, is_shared, Patience::bounded, __builtin_return_address(0),         \
                       [&] { return next().pthread_rwlock_try##way##lock(lock); });             \
  }                                                                                             \
  STRAIN_INTERPOSE int pthread_rwlock_timed##way##lock(pthread_rwlock_t* lock,                  \
                                                       const timespec* until) noexcept {        \
    return lock_rwlock(lock, is_shared, Patience::bounded, __builtin_return_address(0),         \
                       [&] { return next().pthread_rwlock_timed##way##lock(lock, until); });    \
  }                                                                                             \
  STRAIN_INTERPOSE int pthread_rwlock_clock##way##lock(pthread_rwlock_t* lock, clockid_t clock, \
                                                       const timespec* until) noexcept {        \
    return lock_rwlock(lock, is_shared, Patience::bounded, __builtin_return_address(0), [&] {   \
      return next().pthread_rwlock_clock##way##lock(lock, clock, until);                        \
    });                                                                                         \
  }

STRAIN_INTERPOSE_RWLOCK(rd, true)
STRAIN_INTERPOSE_RWLOCK(wr, false)

STRAIN_INTERPOSE int pthread_rwlock_unlock(pthread_rwlock_t* lock) noexcept {
  Pause delay;
  if (Call call(__builtin_return_address(0)); call) {
    call.thread().drop_hold(lock);
    delay = draw_delay(call, Injection::unlock);
  }
  const int error = next().pthread_rwlock_unlock(lock);
  delay.take();
  return error;
}

STRAIN_INTERPOSE int pthread_rwlock_destroy(pthread_rwlock_t* lock) noexcept {
  note_replaced(lock);
  return next().pthread_rwlock_destroy(lock);
}

STRAIN_INTERPOSE int pthread_spin_lock(pthread_spinlock_t* lock) noexcept {
  if (!turns::is_taking_turns()) return note_spin_lock(lock, next().pthread_spin_lock(lock));
  const Stack* stack = turns::offer_at("before a lock", __builtin_return_address(0));
  while (next().pthread_spin_trylock(lock) != 0) turns::give_way("waits for a spin lock", stack);
  return note_spin_lock(lock, 0);
}

STRAIN_INTERPOSE int pthread_spin_trylock(pthread_spinlock_t* lock) noexcept {
  return note_spin_lock(lock, next().pthread_spin_trylock(lock));
}

STRAIN_INTERPOSE int pthread_spin_unlock(pthread_spinlock_t* lock) noexcept {
  if (const Call call(nullptr); call) call.thread().drop_hold(address_of(lock));
  return next().pthread_spin_unlock(lock);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload

#include "sanitizers/run/preload/turns/waits.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <climits>
#include <cstdarg>

#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/threads/lifetime.h"

namespace strain::preload::turns {
namespace {

using For = Wait::For;

/// A sleep up to this long is taken for a yield. A longer one ends only when nothing else can run.
constexpr std::int64_t kLongestYield = 10'000;

std::int64_t now() { return microseconds_on(CLOCK_MONOTONIC); }

std::int64_t end_of(const Deadline& deadline) {
  return deadline.time == nullptr ? 0
                                  : now() + std::max<std::int64_t>(deadline.microseconds_left(), 0);
}

int failed_with(int error) {
  errno = error;
  return -1;
}

int take(sem_t* semaphore, const Deadline& deadline, const void* caller) {
  const Stack* stack = offer_at("before a semaphore", caller);
  // In glibc's semaphore, the flag follows the value and the count of waiters.
  const bool is_shared = reinterpret_cast<const int*>(semaphore)[2] != 0;
  while (true) {
    pthread_testcancel();
    if (next().sem_trywait(semaphore) == 0) return 0;
    if (errno != EAGAIN) return -1;
    if (!deadline.is_valid()) return failed_with(EINVAL);
    const Woken woken = block({For::semaphore, semaphore, end_of(deadline), 0, is_shared}, stack);
    pthread_testcancel();
    if (woken != Woken::properly)
      return failed_with(woken == Woken::by_timeout ? ETIMEDOUT : EINTR);
  }
}

/// Gives the microseconds that are left if a signal ends it early, and otherwise zero.
std::int64_t sleep_for(std::int64_t microseconds, const void* caller) {
  const std::int64_t end = now() + microseconds;
  const Stack* stack = stack_at(caller);
  pthread_testcancel();
  if (microseconds <= kLongestYield) {
    give_way("sleeps", stack);
    const Undisturbed undisturbed;
    pause_for(std::max<std::int64_t>(end - now(), 0));
    return 0;
  }
  const Woken woken = block({For::time, nullptr, end}, stack);
  pthread_testcancel();
  return woken == Woken::by_signal ? std::max<std::int64_t>(end - now(), 1) : 0;
}

int sleep_as_clock_nanosleep(const Deadline& time, bool is_absolute, timespec* left,
                             const void* caller) {
  const std::int64_t rest = sleep_for(
      is_absolute ? time.microseconds_left() : Deadline::microseconds_in(*time.time), caller);
  if (rest != 0 && left != nullptr && !is_absolute)
    *left = {rest / 1'000'000, rest % 1'000'000 * 1000};
  return rest == 0 ? 0 : EINTR;
}

/// The operation is an int, so the upper half of its register may hold anything.
std::uint32_t command_of(std::uint64_t operation) {
  return static_cast<std::uint32_t>(operation) & FUTEX_CMD_MASK;
}

long futex(const std::array<std::uint64_t, 6>& words, const void* caller) {
  const auto& [address, operation, value, timeout, fifth, sixth] = words;
  const auto real = [&] {
    return next().syscall(SYS_futex, address, operation, value, timeout, fifth, sixth);
  };
  const std::uint32_t command = command_of(operation);
  if (is_futex_wait(operation) && is_taking_turns()) {
    const Stack* stack = offer_at("before a futex", caller);
    const Wait wait = futex_wait({address, operation, value, timeout});
    if (*static_cast<const std::atomic<std::uint32_t>*>(wait.object) != wait.expected)
      return failed_with(EAGAIN);
    return block(wait, stack) == Woken::by_timeout ? failed_with(ETIMEDOUT) : 0;
  }
  if (command != FUTEX_WAKE && command != FUTEX_WAKE_BITSET) return real();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const int woken = wake(reinterpret_cast<const void*>(address),
                         command == FUTEX_WAKE ? static_cast<int>(value) : INT_MAX);
  const long result = real();
  offer_at("after waking a futex", caller);
  return result < 0 ? result : result + woken;
}

/// The set without the watcher's signal.
template <typename Mask>
int mask_signals(Mask real, int how, const sigset_t* set, sigset_t* former) {
  if (set == nullptr || how == SIG_UNBLOCK || !is_exploring()) return real(how, set, former);
  sigset_t rest = *set;
  sigdelset(&rest, watcher_signal());
  return real(how, &rest, former);
}

}  // namespace

bool models(const pthread_mutex_t* mutex) { return is_taking_turns() && !is_process_shared(mutex); }

int lock(pthread_mutex_t* mutex, const Deadline& deadline) {
  while (true) {
    if (const int error = next().pthread_mutex_trylock(mutex); error != EBUSY) return error;
    if (mutex->__data.__owner == gettid() && !blocks_its_holder(mutex)) return EDEADLK;
    if (!deadline.is_valid()) return EINVAL;
    if (block({For::mutex, mutex, end_of(deadline)}, latest_stack()) == Woken::by_timeout)
      return ETIMEDOUT;
  }
}

int wait(const pthread_cond_t* condition, pthread_mutex_t* mutex, const Deadline& deadline,
         const Stack* stack) {
  if (refuses_foreign_unlock(mutex) && mutex->__data.__owner != gettid()) return EPERM;
  pthread_testcancel();
  const Woken woken = block({For::condition, condition, end_of(deadline)}, stack, mutex);
  const int error = lock(mutex, {});
  pthread_testcancel();
  return error == 0 && woken == Woken::by_timeout ? ETIMEDOUT : error;
}

int join(pthread_t thread, void** result, const void* caller) {
  if (!is_taking_turns()) return next().pthread_join(thread, result);
  const Stack* stack = offer_at("before a join", caller);
  const Actor* const other = actor_of(thread);
  while (other != nullptr && block({For::thread, other}, stack) == Woken::by_signal)
    pthread_testcancel();
  // It has had its last turn and is about to leave, unless it runs freely.
  timespec soon = {};
  clock_gettime(CLOCK_REALTIME, &soon);
  ++soon.tv_sec;
  if (const Undisturbed undisturbed; next().pthread_timedjoin_np(thread, result, &soon) == 0)
    return 0;
  return next().pthread_join(thread, result);
}

bool is_futex_wait(std::uint64_t operation) {
  const std::uint32_t command = command_of(operation);
  return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
}

Wait futex_wait(const std::array<std::uint64_t, 4>& arguments) {
  const auto& [address, operation, value, timeout] = arguments;
  // NOLINTBEGIN(performance-no-int-to-ptr)
  Wait wait = {For::futex, reinterpret_cast<const void*>(address), 0,
               static_cast<std::uint32_t>(value)};
  const auto* time = reinterpret_cast<const timespec*>(timeout);
  // NOLINTEND(performance-no-int-to-ptr)
  if (time == nullptr) return wait;
  wait.deadline = command_of(operation) == FUTEX_WAIT
                      ? now() + Deadline::microseconds_in(*time)
                      : end_of({time, (operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME
                                                                              : CLOCK_MONOTONIC});
  return wait;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

#define STRAIN_CALLER __builtin_return_address(0)

STRAIN_INTERPOSE long syscall(long number, ...) noexcept {
  std::va_list arguments;
  va_start(arguments, number);
  std::array<std::uint64_t, 6> words = {};
  for (std::uint64_t& word : words) word = va_arg(arguments, std::uint64_t);
  va_end(arguments);
  if (number == SYS_futex && !Guard::is_held() && is_exploring())
    return futex(words, STRAIN_CALLER);
  return next().syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

STRAIN_INTERPOSE int sem_wait(sem_t* semaphore) {
  return is_taking_turns() ? take(semaphore, {}, STRAIN_CALLER) : next().sem_wait(semaphore);
}

STRAIN_INTERPOSE int sem_timedwait(sem_t* semaphore, const timespec* until) {
  return is_taking_turns() ? take(semaphore, {until}, STRAIN_CALLER)
                           : next().sem_timedwait(semaphore, until);
}

STRAIN_INTERPOSE int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* until) {
  return is_taking_turns() ? take(semaphore, {until, clock}, STRAIN_CALLER)
                           : next().sem_clockwait(semaphore, clock, until);
}

STRAIN_INTERPOSE int sem_trywait(sem_t* semaphore) noexcept {
  offer_at("before a semaphore", STRAIN_CALLER);
  return next().sem_trywait(semaphore);
}

STRAIN_INTERPOSE int sem_post(sem_t* semaphore) noexcept {
  const int result = next().sem_post(semaphore);
  offer_at("after posting a semaphore", STRAIN_CALLER);
  return result;
}

STRAIN_INTERPOSE int pthread_barrier_wait(pthread_barrier_t* barrier) noexcept {
  offer_at("before a barrier", STRAIN_CALLER);
  const int result = next().pthread_barrier_wait(barrier);
  offer_at("after a barrier", STRAIN_CALLER);
  return result;
}

STRAIN_INTERPOSE int pthread_once(pthread_once_t* once, void (*routine)()) {
  constexpr int kDone = 2;
  if (__atomic_load_n(once, __ATOMIC_RELAXED) != kDone) offer_at("before a once", STRAIN_CALLER);
  return next().pthread_once(once, routine);
}

STRAIN_INTERPOSE int pthread_cancel(pthread_t thread) {
  const int error = next().pthread_cancel(thread);
  if (is_exploring()) interrupt(thread);
  return error;
}

STRAIN_INTERPOSE int sched_yield() noexcept {
  if (!is_taking_turns()) return next().sched_yield();
  give_way("yields", stack_at(STRAIN_CALLER));
  return 0;
}

STRAIN_INTERPOSE int clock_nanosleep(clockid_t clock, int flags, const timespec* time,
                                     timespec* left) {
  const Deadline given = {time, clock};
  if (!is_taking_turns() || time == nullptr || !given.is_valid() || time->tv_sec < 0)
    return next().clock_nanosleep(clock, flags, time, left);
  return sleep_as_clock_nanosleep(given, (flags & TIMER_ABSTIME) != 0, left, STRAIN_CALLER);
}

STRAIN_INTERPOSE int nanosleep(const timespec* time, timespec* left) {
  if (!is_taking_turns() || time == nullptr || !Deadline{time}.is_valid() || time->tv_sec < 0)
    return next().nanosleep(time, left);
  return sleep_as_clock_nanosleep({time}, false, left, STRAIN_CALLER) == 0 ? 0 : failed_with(EINTR);
}

STRAIN_INTERPOSE int usleep(useconds_t microseconds) {
  if (!is_taking_turns()) return next().usleep(microseconds);
  return sleep_for(microseconds, STRAIN_CALLER) == 0 ? 0 : failed_with(EINTR);
}

STRAIN_INTERPOSE unsigned sleep(unsigned seconds) {
  if (!is_taking_turns()) return next().sleep(seconds);
  return sleep_for(seconds * std::int64_t{1'000'000}, STRAIN_CALLER) / 1'000'000;
}

STRAIN_INTERPOSE int pthread_sigmask(int how, const sigset_t* set, sigset_t* former) noexcept {
  return mask_signals(next().pthread_sigmask, how, set, former);
}

STRAIN_INTERPOSE int sigprocmask(int how, const sigset_t* set, sigset_t* former) noexcept {
  return mask_signals(next().sigprocmask, how, set, former);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload::turns

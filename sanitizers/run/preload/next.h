#pragma once

// The definitions that this library's own stand in front of: libc's, or a shared sanitizer's.

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

// clang-format off
#define STRAIN_EACH_NEXT(X)                                                                       \
  X(syscall) X(free) X(malloc_usable_size) X(munmap) X(pthread_create) X(pthread_join) X(pthread_timedjoin_np)            \
  X(pthread_cancel) X(pthread_once) X(pthread_barrier_wait) X(pthread_sigmask) X(sigaction)       \
  X(sem_wait) X(sem_trywait) X(sem_timedwait) X(sem_clockwait) X(sem_post) X(sigprocmask)         \
  X(sched_yield) X(nanosleep) X(clock_nanosleep) X(usleep) X(sleep)                               \
  X(pthread_mutex_init) X(pthread_mutex_destroy) X(pthread_mutex_lock) X(pthread_mutex_trylock)   \
  X(pthread_mutex_timedlock) X(pthread_mutex_clocklock) X(pthread_mutex_unlock)                   \
  X(pthread_cond_wait) X(pthread_cond_timedwait) X(pthread_cond_clockwait)                        \
  X(pthread_cond_signal) X(pthread_cond_broadcast) X(pthread_cond_destroy)                        \
  X(pthread_rwlock_rdlock) X(pthread_rwlock_tryrdlock) X(pthread_rwlock_timedrdlock)              \
  X(pthread_rwlock_clockrdlock) X(pthread_rwlock_wrlock) X(pthread_rwlock_trywrlock)              \
  X(pthread_rwlock_timedwrlock) X(pthread_rwlock_clockwrlock) X(pthread_rwlock_unlock)            \
  X(pthread_spin_lock) X(pthread_spin_trylock) X(pthread_spin_unlock)                             \
  X(pthread_rwlock_destroy) X(dlopen) X(signal) X(__sysv_signal) X(sigaltstack)                   \
  X(execve) X(execvpe) X(fexecve) X(posix_spawn) X(posix_spawnp) X(system) X(popen)
// clang-format on

namespace strain::preload {

struct Next {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define STRAIN_DECLARE(name) decltype(&::name) name;
  STRAIN_EACH_NEXT(STRAIN_DECLARE)
#undef STRAIN_DECLARE
};

/// They are all looked up at once, at the first call or at load. A later dlsym could wait for
/// another thread's dlopen. To a call from within the look-up, those yet to be found are null.
const Next& next();

}  // namespace strain::preload

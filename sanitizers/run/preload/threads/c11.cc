// glibc builds C11's mutexes and condition variables on pthread's, by calls that cannot be
// interposed. These make the same calls in the open.

#include <pthread.h>
#include <threads.h>

#include "sanitizers/run/preload/session.h"

namespace strain::preload {
namespace {

pthread_mutex_t* native(mtx_t* mutex) { return reinterpret_cast<pthread_mutex_t*>(mutex); }
pthread_cond_t* native(cnd_t* condition) { return reinterpret_cast<pthread_cond_t*>(condition); }

int status_of(int error) {
  if (error == EBUSY) return thrd_busy;
  if (error == ETIMEDOUT) return thrd_timedout;
  return error == 0 ? thrd_success : thrd_error;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

STRAIN_INTERPOSE int mtx_lock(mtx_t* mutex) { return status_of(pthread_mutex_lock(native(mutex))); }

STRAIN_INTERPOSE int mtx_trylock(mtx_t* mutex) {
  return status_of(pthread_mutex_trylock(native(mutex)));
}

STRAIN_INTERPOSE int mtx_timedlock(mtx_t* mutex, const timespec* until) {
  return status_of(pthread_mutex_timedlock(native(mutex), until));
}

STRAIN_INTERPOSE int mtx_unlock(mtx_t* mutex) {
  return status_of(pthread_mutex_unlock(native(mutex)));
}

STRAIN_INTERPOSE void mtx_destroy(mtx_t* mutex) { pthread_mutex_destroy(native(mutex)); }

STRAIN_INTERPOSE int cnd_wait(cnd_t* condition, mtx_t* mutex) {
  return status_of(pthread_cond_wait(native(condition), native(mutex)));
}

STRAIN_INTERPOSE int cnd_timedwait(cnd_t* condition, mtx_t* mutex, const timespec* until) {
  return status_of(pthread_cond_timedwait(native(condition), native(mutex), until));
}

STRAIN_INTERPOSE int cnd_signal(cnd_t* condition) {
  return status_of(pthread_cond_signal(native(condition)));
}

STRAIN_INTERPOSE int cnd_broadcast(cnd_t* condition) {
  return status_of(pthread_cond_broadcast(native(condition)));
}

STRAIN_INTERPOSE void cnd_destroy(cnd_t* condition) { pthread_cond_destroy(native(condition)); }

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload

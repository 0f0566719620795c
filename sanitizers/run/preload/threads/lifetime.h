#pragma once

// Which mutex lives at an address, and whether it still does.
//
// std::mutex calls neither pthread_mutex_init nor pthread_mutex_destroy, so an address says little.
// The checker therefore stamps each mutex, in a field that glibc uses for robust ones alone. Every
// way of making a mutex clears that field, and so a new one is never taken for its forerunner.
// It also reads the mutex's type, whose place the static initialisers in every compiled program
// fix. All other state, such as who holds or waits, is the checker's own.

#include <pthread.h>

#include "sanitizers/run/preload/threads/thread.h"

namespace strain::preload {

/// Zero for a mutex that is dead, which is reported. `use` is "locked" or the like.
LockId identify(Call& call, pthread_mutex_t* mutex, const char* use);

/// Changes when the lock's memory is freed, or the lock is destroyed.
LockId identify(const pthread_rwlock_t* lock);

/// Whether a second lock by its holder succeeds, or else waits for ever.
bool is_recursive(const pthread_mutex_t* mutex);
bool blocks_its_holder(const pthread_mutex_t* mutex);
/// Whether POSIX has an unlock by any other thread than the holder fail with EPERM.
bool refuses_foreign_unlock(const pthread_mutex_t* mutex);
bool is_process_shared(const pthread_mutex_t* mutex);

/// Another thread's hold on a mutex, or the caller's.
struct Holder {
  Thread* thread = nullptr;
  Hold* hold = nullptr;
};
/// Empty if nobody holds it, or if it was locked in another process.
Holder holder_of(const pthread_mutex_t* mutex, LockId id);

/// Gives a new identity to the lock at the address, if it is one that takes no stamp.
void note_replaced(const void* lock);

enum class Death : std::uint8_t { destroyed, freed, unmapped };
/// Reports each thread that waits with a mutex in these bytes. If they are freed or unmapped, that
/// thread would hang or crash, so the run is ended.
void check_not_awaited(Call& call, const void* start, std::size_t size, Death death);
/// Whether that would report anything. Needs no Call.
bool is_awaited(const void* start, std::size_t size);
/// Reports the death of a mutex that is held.
void check_not_held(Call& call, const pthread_mutex_t* mutex, LockId id, Death death);
void bury(Call& call, pthread_mutex_t* mutex, Death death);
/// The identity of the living, used mutex at the address. Zero if anything else is there.
LockId stamp_of(const pthread_mutex_t* mutex);

/// Tells whether an object's bytes have changed, without knowing what they mean.
std::uint64_t fingerprint_of(const pthread_cond_t* condition);
/// It counts as dead for as long as its bytes stay as they are now.
void bury(Call& call, const pthread_cond_t* condition);
/// Reports it if it is not.
void check_alive(Call& call, const pthread_cond_t* condition, const char* use);

}  // namespace strain::preload

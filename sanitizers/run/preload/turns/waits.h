#pragma once

// libc's blocking calls, for a thread that takes turns. Each keeps the real object up to date, so a
// thread that takes none can share it.

#include "sanitizers/run/preload/deadline.h"
#include "sanitizers/run/preload/turns/turns.h"

namespace strain::preload::turns {

/// Whether the calling thread should use the next two. A mutex that processes share is left to
/// libc.
bool models(const pthread_mutex_t* mutex);
int lock(pthread_mutex_t* mutex, const Deadline& deadline);
int wait(const pthread_cond_t* condition, pthread_mutex_t* mutex, const Deadline& deadline,
         const Stack* stack);

/// For any thread. `caller` is the return address of `pthread_join`.
int join(pthread_t thread, void** result, const void* caller);

bool is_futex_wait(std::uint64_t operation);
/// From the first arguments of such a system call.
Wait futex_wait(const std::array<std::uint64_t, 4>& arguments);

/// The signal that parks a thread.
int watcher_signal();

}  // namespace strain::preload::turns

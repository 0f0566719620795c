#pragma once

// Decides the injections. Each follows from the seed, the call's stack and how often that stack has
// come before with or without company, so turning one site off leaves the others' as they were.

#include "sanitizers/run/preload/threads/thread.h"

namespace strain::preload {

bool wakes_spuriously(Call& call);

/// A place where other threads may get ahead of this one.
struct Pause {
  long microseconds = 0;
  /// Null where the call goes unchecked.
  const Stack* stack = nullptr;
  Injection injection = {};

  /// Sleeps, or in an explored run lets the schedule pick a thread.
  void take() const;
};

/// It mostly takes no time. `object` is the mutex or the condition variable of the call.
Pause draw_delay(Call& call, Injection injection, const void* object = nullptr);

/// Names the stack alike in every run.
std::uint64_t stable_key(const Stack& stack);

}  // namespace strain::preload

#pragma once

// Decides the injections. Each follows from the seed, the call's stack and how often that stack has
// come before, so turning one site off leaves the others' as they were.

#include "sanitizers/run/preload/threads/thread.h"

namespace strain::preload {

bool wakes_spuriously(Call& call);

/// How many microseconds to delay the call by, which is mostly none.
long draw_delay(Call& call, Injection injection);

/// Names the stack alike in every run.
std::uint64_t stable_key(const Stack& stack);

}  // namespace strain::preload

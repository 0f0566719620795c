#pragma once

// Tells whether a thread runs beside others, which is when a delay can change their order.

#include "sanitizers/run/preload/threads/thread.h"

namespace strain::preload {

/// Counts one checked call of the calling thread's. It has company if the call is a wait or a
/// thread start, if another thread waits with `object`, or if one of those or a call of another
/// thread's came shortly before. That is measured in calls, so that the machine's speed has no say.
bool has_company(const Thread& thread, Injection injection, const void* object);

}  // namespace strain::preload

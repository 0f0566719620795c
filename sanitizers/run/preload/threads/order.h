#pragma once

// The order in which threads nest their locks.

#include "sanitizers/run/preload/threads/thread.h"

namespace strain::preload {

/// A lock that gives up, at once or in time, is no part of a deadlock.
enum class Patience : std::uint8_t { bounded, endless };

/// What is known of a lock before it is tried. `thread` is null if it goes unrecorded.
struct Attempt {
  Thread* thread = nullptr;
  Claim claim = {};
  const Stack* stack = nullptr;
  Point point = {};
};

/// Marks the thread as needing the lock, until it calls `stop_waiting`. Reports a ring of threads
/// that are all waiting for each other now.
void await(const Attempt& attempt);

/// Notes that the thread may wait for the lock while it holds what it holds. If the run is being
/// driven, it may first be held back here. Tells the command of each cycle that this closes, unless
/// two of its steps are kept apart by one thread, a start, a join or a common lock. Something
/// unseen may still keep them apart, so the cycle is no finding yet.
void note_nesting(const Attempt& attempt);

}  // namespace strain::preload

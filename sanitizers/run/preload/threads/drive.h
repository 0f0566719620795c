#pragma once

// Holds threads back at the stops in the settings, so that a run meets a lock cycle head on. A stop
// is only a delay, which a correct program must bear. All of this needs a Guard.

#include "sanitizers/run/preload/channel.h"

namespace strain::preload {

/// Waits, if the calling thread has an early stop here.
void stop_early(Point point);

bool is_nesting_stop(Point point);

enum class Stopped : std::uint8_t {
  never,
  /// The thread was held at another nesting, so it may be late because of that.
  before,
  /// It was held here until it was clear that the rest of the cycle was not coming.
  here
};

/// Waits, if the calling thread has a stop at this nesting.
Stopped stop_at_nesting(Point point);

}  // namespace strain::preload

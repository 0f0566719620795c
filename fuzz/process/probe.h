#pragma once

// Finds out whether a failure comes with an access to memory that the engine must not touch.

#include "fuzz/process/replay.h"

namespace strain::fuzz {

/// Runs the finding's input a few more times, each in a new process and with other memory around
/// its tensors. The grading has no basis if nothing shows, or if the finding's kind says enough.
Grading probe_memory(const Finding& finding, Bench& bench, const Limits& limits);

}  // namespace strain::fuzz

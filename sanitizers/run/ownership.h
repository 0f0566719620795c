#pragma once

// Says whose memory a free took, which only the symbols of its stacks can tell.

#include "sanitizers/run/diagnosis.h"

namespace strain::fuzz::run {

/// In a report of the device checker, puts the code that freed the memory in place of `{freer}`.
/// If other code allocated it, says so, and adds the likely cause and the fix.
void tell_ownership(Report& report);

}  // namespace strain::fuzz::run

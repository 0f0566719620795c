#pragma once

#include "fuzz/trace/blame.h"
#include "sanitizers/run/raw_report.h"

namespace strain::fuzz::trace {

/// Blames the op that was running, and the user's line that had called it. `crash` has the native
/// stack, and then the one of Python if there is one.
Blame blame_crash(const run::RawReport& crash);

}  // namespace strain::fuzz::trace

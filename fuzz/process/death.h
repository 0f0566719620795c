#pragma once

// How a worker's death is worded as a finding.

#include "fuzz/process/process.h"

namespace strain::fuzz {

struct Death {
  Finding finding;
  /// A sanitizer named an error, which is proof even if it never happens again.
  bool is_proven = false;
  /// It was proven, or it came while the engine's code ran. Otherwise Strain may be at fault.
  bool is_the_engines = false;
};

/// `suspect` has the input, and whatever is known of the line that was running. Throws
/// std::runtime_error if the worker was short of memory, which is no finding of any kind.
Death explain_death(const Ending& ending, const Limits& limits, bool in_engine, Finding suspect);

}  // namespace strain::fuzz

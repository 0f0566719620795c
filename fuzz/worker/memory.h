#pragma once

// How a worker and its supervisor keep to `--memory`.

#include <sys/types.h>

#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// A correct engine may take this much beyond what an input needs: the parts of its libraries that
/// it has yet to touch, its threads' stacks, and a sanitizer's quarantine.
inline constexpr long kEngineSlackMib = 128;

/// Zero if the process is gone.
long resident_mib(pid_t process);

/// Asked before each of a worker's `inputs`. True if it has slowly gathered so much memory that a
/// new one should take its place. A fast leak reaches the limit first, and so is still reported.
bool has_grown(const Status& status, std::uint64_t inputs);

/// Tells the supervisor that the running input needs `bytes`, before a sanitizer's overhead. Throws
/// ProgramError, at that `line`, if they would take the worker past its limit.
void claim_memory(Status& status, std::int64_t bytes, int line);

}  // namespace strain::fuzz

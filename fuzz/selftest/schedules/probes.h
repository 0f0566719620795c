#pragma once

#include "fuzz/selftest/script/probe.h"

namespace strain::fuzz {

/// Futures, pools and threads at their edges, and the real mutex and condition.
std::span<const Probe::Check> thread_probes();

}  // namespace strain::fuzz

#pragma once

#include "fuzz/selftest/script/probe.h"

namespace strain::fuzz {

/// Events, kernels that throw, drivers, and the misuse of each.
std::span<const Probe::Check> device_probes();

}  // namespace strain::fuzz

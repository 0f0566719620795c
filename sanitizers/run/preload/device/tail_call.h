#pragma once

// An optimised destructor that ends in cudaFree jumps there, and so is on no stack. This finds it
// again from the call that led to it.

#include "sanitizers/run/preload/device/ledger.h"

namespace strain::preload::device {

/// The event's stack, with a frame for such a function if there was one. That takes x86-64, and a
/// call that is not virtual. Each use may keep a little memory.
const Stack* stack_of(const Event& event);

}  // namespace strain::preload::device

#pragma once

#include "fuzz/selftest/script/grammar.h"

namespace strain::fuzz {

inline constexpr int kCallers = 3;

/// Which thread runs a line. The callers start together, and each runs its own lines in order.
inline Field caller_field() { return integer_field("caller", 0, 0, kCallers - 1, {0}); }

}  // namespace strain::fuzz

#pragma once

#include "fuzz/generator/builder.h"

namespace strain::fuzz {

/// Adds a few lines in one of the arrangements that a compiler's passes look for, or overlook.
/// They go by families of ops, and never name one.
void add_motif(Builder& builder);

}  // namespace strain::fuzz

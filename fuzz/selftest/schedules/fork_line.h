#pragma once

#include <vector>

#include "fuzz/selftest/script/grammar.h"
#include "strain/tensor/tensor.h"

namespace strain::fuzz {

Verb fork_verb();

/// Forks while the other callers hold locks. The child must be able to use each part of the engine
/// that the process shares, and to read the gradients of `leaves` if they are on the CPU.
void run_fork(const Instruction& line, const std::vector<Tensor>& leaves);

}  // namespace strain::fuzz

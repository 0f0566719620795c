#pragma once

#include "fuzz/oracle/whole.h"

namespace strain::fuzz {

/// Runs the program with its lines on their threads, for as many rounds as `observer` wants. Each
/// tensor that is left must be within the model's bounds. What also goes wrong on one thread is
/// left to the run in lockstep. `prober` is asked about each line.
std::optional<Finding> run_concurrently(const Program& program, Adapter& adapter,
                                        const EngineInfo& info, Arena& arena, Observer& observer,
                                        Observer& prober);

}  // namespace strain::fuzz

#pragma once

#include <optional>

#include "fuzz/oracle/arena.h"
#include "fuzz/oracle/observer.h"
#include "fuzz/oracle/transcript.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// Runs a program on the engine and the model together, one line at a time, and gives the first
/// finding. Each line is judged on the inputs that the engine really held. The instructions must
/// fit their signatures. Throws ProgramError for one that is past a limit, or is a bad `tensor`
/// line. A `transcript` gets the lines that ran. `prober` follows the further runs that find the
/// line of a stray write in a long program.
std::optional<Finding> run_in_lockstep(const Program& program, Adapter& adapter,
                                       const EngineInfo& info, Arena& arena, Observer& observer,
                                       Observer& prober, Transcript* transcript = nullptr);

}  // namespace strain::fuzz

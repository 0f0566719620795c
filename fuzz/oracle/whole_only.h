#pragma once

#include <optional>

#include "fuzz/oracle/whole.h"

namespace strain::fuzz {

/// Why a line is undecided from when it is entered until it is left, which is after the whole run.
inline constexpr std::string_view kAwaitsWholeRun = "it is judged with the whole program";

/// What `run_in_lockstep` and `run_whole` do together, for an engine that takes whole programs
/// alone. The model runs first, and leaves out each line that a correct engine might refuse, or run
/// in more than one way. A line has passed only if a tensor that depends on it was within bounds.
std::optional<Finding> run_only_whole(const Program& program, Adapter& adapter,
                                      const EngineInfo& info, Arena& arena, Observer& observer,
                                      Ways ways);

/// The lines that such a run would give to the engine. Only the model runs.
Program lines_for_engine(const Program& program, Adapter& adapter, const EngineInfo& info,
                         Arena& arena, Observer& observer);

}  // namespace strain::fuzz

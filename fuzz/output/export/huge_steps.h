#pragma once

// The steps with which a reproducer makes a huge tensor, from the engine's own ops.

#include "fuzz/output/export/identifiers.h"
#include "fuzz/output/export/script.h"

namespace strain::fuzz::exporting {

/// Adds steps that copy what `declaration` makes into a tensor of zeros with the huge layout, and
/// gives that tensor.
Variable spread_out(Step declaration, std::vector<Step>& steps, Identifiers& names);

/// Gives the step's result the rows that the model lacks.
void lengthen_result(Step& step, std::int64_t lead);
/// Adds a view of the other rows of the last step's result, and gives it.
Variable take_last_rows(std::vector<Step>& steps, std::int64_t lead, Identifiers& names);

}  // namespace strain::fuzz::exporting

#pragma once

// Finds out whether a failure needs something that ordinary use of an engine never has.

#include <functional>
#include <span>

#include "fuzz/finding/finding.h"
#include "fuzz/program/program.h"

namespace strain::fuzz {

using StillFails = std::function<bool(const Program&)>;

/// What the last of `steps` needs. The earlier ones are those that it was reduced from. Whatever is
/// remote in its program is made more ordinary, and counts only if the program then passes. The
/// grading has no basis if the finding is not marginal, and is of memory for an unwritten result.
Grading grade_by_program(std::span<const Finding> steps, const StillFails& still_fails);

/// The same with no engine to ask. A reduced program is taken to need what it has, and any other is
/// not.
Grading grade_as_stored(const Finding& finding, bool is_reduced);

}  // namespace strain::fuzz

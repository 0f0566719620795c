#pragma once

// Makes an edited program whole again.

#include "fuzz/program/program.h"

namespace strain::fuzz {

/// The lines whose operands are still made, without comments. Tensors are named a, b, c in order,
/// attributes stand in the order of their op's row, and lines are numbered as they are printed.
Program tidied(const Program& program);

/// Without the lines after the one numbered `failing`. With zero, all of them stay.
Program up_to_line(Program program, int failing);

/// Brings declared indices into range, and gives each declared `out=` and cotangent the shape that
/// its line calls for.
void refit(Program& program, bool indices, bool shapes);

/// How much there is to read and to run: for choosing between two programs that show one bug.
long cost_of(const Program& program);

}  // namespace strain::fuzz

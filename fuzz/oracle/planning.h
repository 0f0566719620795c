#pragma once

#include "fuzz/ops/scope.h"

namespace strain::fuzz {

/// The plan of a line that is about to run. Throws ProgramError for one that is over a limit, and
/// for a `tensor` line that is not valid.
inline Plan plan_for(const Scope& scope, const Line& line) {
  const Instruction& instruction = line.instruction;
  try {
    Plan plan = scope.judge(line);
    if (line.op.role != Role::create || plan.has_result()) return plan;
    throw ProgramError(instruction.line, instruction.op_column(), std::string(plan.reason));
  } catch (const OverLimit& limit) {
    throw ProgramError(instruction.line, instruction.op_column(), limit.cause);
  }
}

}  // namespace strain::fuzz

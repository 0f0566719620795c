#pragma once

// What is wrong with a program as a text, and is therefore no business of an engine's.

#include <string_view>

#include "fuzz/program/program.h"

namespace strain::fuzz {

class MemoryNeed;

/// Throws ProgramError for an unknown op or attribute, a value of the wrong type, the wrong number
/// of operands or results, or a form that the op lacks.
void check_signature(const Instruction& instruction);

/// Parses `text` and checks each signature, that each tensor is defined before it is used, that
/// each `tensor` line makes sense, and the limits. Throws ProgramError. A `need` gets every line.
Program load_program(std::string_view text, MemoryNeed* need = nullptr);

}  // namespace strain::fuzz

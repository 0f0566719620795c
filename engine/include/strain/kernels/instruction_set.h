#pragma once

#include <cstdint>
#include <string_view>

namespace strain {

/// One build holds the kernels for each of these. kDefault needs nothing beyond the compiler's own
/// target, and is the only one on processors other than x86-64.
enum class InstructionSet : std::uint8_t { kDefault, kAvx2, kAvx512 };

/// "default", "avx2" or "avx512".
std::string_view to_string(InstructionSet set);

/// The inverse, in any letter case. Throws ValueError for another name.
InstructionSet instruction_set_named(std::string_view name);

/// Whether this processor runs those kernels.
bool is_supported(InstructionSet set);

/// The kernels in use, on every thread. They start as those that the environment's STRAIN_CPU
/// names, or else the widest that the processor runs. Float results can differ in their last bits
/// between two sets.
InstructionSet instruction_set();

/// Throws ValueError unless the processor runs them.
void set_instruction_set(InstructionSet set);

}  // namespace strain

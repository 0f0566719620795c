#pragma once

// Shares SIGTRAP with the engine. A breakpoint kills a thread that has blocked that signal, and a
// handler of the engine's would go on from the middle of an instruction.

#include <ucontext.h>

#include <string_view>

namespace strain::fuzz {

/// Runs in a signal handler, and gives whether the trap was its own.
using TrapHandler = bool (*)(ucontext_t& context);

/// From now on `handler` sees each trap first, and the engine's own action gets the others. Gives
/// false if something had taken the signal since the last call.
bool handle_traps(TrapHandler handler);

/// What a library should call in place of this function of the C library, so that it neither blocks
/// SIGTRAP nor takes it. Null for the functions that cannot.
void* stand_in_for(std::string_view function);

}  // namespace strain::fuzz

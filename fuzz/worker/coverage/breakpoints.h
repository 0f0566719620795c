#pragma once

// Coverage of libraries that have no instrumentation. Each function starts with a breakpoint, which
// is taken out the first time that it is hit, and so costs nothing afterwards.
//
// Code is written through /proc/self/mem, so its pages are never writable, and a stray write to
// them still faults. They do become private to the process.

#include "fuzz/worker/coverage/modules.h"
#include "fuzz/worker/coverage/search.h"

namespace strain::fuzz {

#ifdef __x86_64__
inline constexpr bool kHasBreakpoints = true;
#else
inline constexpr bool kHasBreakpoints = false;
#endif

/// To be called once for each module, and by one thread. If `search` lists the module, its
/// functions that this run has not entered get breakpoints, or else its entry there says why not.
/// `file` is what Module::open gave. The search must outlive the process's threads.
void set_breakpoints(SharedSearch& search, const Module& module, const ElfFile* file);

/// Takes out those that other processes have hit, so that a fork does not hit them again.
void lift_reached_breakpoints();

/// How many functions this process has been the first to enter, since the last call. It adds to
/// `code` those that are new to this run, which an earlier run may have entered.
std::uint64_t take_new_functions(std::vector<std::string_view>& code);

/// False if some code has taken the breakpoints' signal since the last call, so that the engine may
/// have gone wrong through no fault of its own. The signal is then taken back.
bool were_breakpoints_handled();

}  // namespace strain::fuzz

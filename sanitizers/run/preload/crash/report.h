#pragma once

// Tells the command where a process crashed.

#include <ucontext.h>

#include <csignal>

namespace strain::preload::crash {

struct Crash {
  int signal;
  const siginfo_t& info;
  ucontext_t& context;
  /// A handler of the program's has raised the signal again, so the crash lies beyond its frames.
  bool is_passed_on;
};

/// Called by the handler, with a Guard. It needs little of the stack that it is called on.
void report(Crash crash);

}  // namespace strain::preload::crash

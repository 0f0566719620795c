#pragma once

#include <ucontext.h>

namespace strain::fuzz {

/// Whether the access that faulted was a write. Only x86-64 says so.
inline bool is_write([[maybe_unused]] const ucontext_t& context) {
#ifdef __x86_64__
  return (context.uc_mcontext.gregs[REG_ERR] & 2) != 0;
#else
  return false;
#endif
}

/// From now on, an access to memory that the process does not own sends the supervisor a Grading.
/// A null pointer, a stack overflow and a signal that was raised send none. Each ends the process.
void report_faults();

}  // namespace strain::fuzz

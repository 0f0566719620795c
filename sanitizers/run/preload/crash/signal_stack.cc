#include "sanitizers/run/preload/crash/signal_stack.h"

#include <sys/syscall.h>

#include <utility>

#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload::crash {
namespace {

/// The program's handlers run on it too, if they have SA_ONSTACK.
constexpr std::size_t kBytes = 512 << 10;
/// At its low end. A whole number of pages on any machine.
constexpr std::size_t kGuardBytes = 64 << 10;
constexpr stack_t kNone = {nullptr, SS_DISABLE, 0};

constinit pthread_key_t exit_key = 0;
constinit bool has_key = false;
thread_local constinit void* own = nullptr;

stack_t current() {
  stack_t stack = kNone;
  syscall(SYS_sigaltstack, nullptr, &stack);
  return stack;
}

void use_own() {
  const stack_t stack = {own, 0, kBytes};
  syscall(SYS_sigaltstack, &stack, nullptr);
}

void at_thread_exit(void* /*stack*/) {
  if (current().ss_sp == own && syscall(SYS_sigaltstack, &kNone, nullptr) != 0) return;
  unmap_pages(std::exchange(own, nullptr), kBytes);
}

}  // namespace

void prepare_signal_stacks() { has_key = pthread_key_create(&exit_key, at_thread_exit) == 0; }

void give_signal_stack() {
  const Guard guard;
  if (!has_key || (current().ss_flags & SS_DISABLE) == 0) return;
  own = map_pages(kBytes);
  if (own == nullptr) return;
  syscall(SYS_mprotect, own, kGuardBytes, long{PROT_NONE});
  use_own();
  pthread_setspecific(exit_key, own);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
STRAIN_INTERPOSE int sigaltstack(const stack_t* wanted, stack_t* former) noexcept {
  const int result = next().sigaltstack(wanted, former);
  if (result != 0 || own == nullptr) return result;
  if (former != nullptr && former->ss_sp == own) *former = kNone;
  if (wanted != nullptr && (current().ss_flags & SS_DISABLE) != 0) use_own();
  return 0;
}

}  // namespace strain::preload::crash

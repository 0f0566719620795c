#include "fuzz/worker/coverage/trap_signal.h"

#include <cerrno>
#include <csignal>

namespace strain::fuzz {
namespace {

using Action = struct sigaction;

TrapHandler first_handler = nullptr;
/// What the engine takes SIGTRAP's action to be.
Action engines_action = {};

void on_trap(int number, siginfo_t* info, void* context) {
  const int error = errno;
  const bool is_from_instruction = info->si_code > 0;
  const bool is_ours = is_from_instruction && first_handler(*static_cast<ucontext_t*>(context));
  errno = error;
  if (is_ours) return;
  const Action action = engines_action;
  if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) {
    if ((action.sa_flags & SA_RESETHAND) != 0) engines_action = {};
    (action.sa_flags & SA_SIGINFO) != 0 ? action.sa_sigaction(number, info, context)
                                        : action.sa_handler(number);
  } else if (action.sa_handler == SIG_DFL || is_from_instruction) {
    std::signal(SIGTRAP, SIG_DFL);
    std::raise(SIGTRAP);
  }
}

int set_action(int number, const Action* action, Action* before) {
  Action wanted = action != nullptr ? *action : Action();
  sigdelset(&wanted.sa_mask, SIGTRAP);
  if (number != SIGTRAP) return sigaction(number, action != nullptr ? &wanted : nullptr, before);
  if (before != nullptr) *before = engines_action;
  if (action != nullptr) engines_action = wanted;
  return 0;
}

template <sighandler_t (*kReal)(int, sighandler_t)>
sighandler_t set_handler(int number, sighandler_t handler) {
  if (number != SIGTRAP) return kReal(number, handler);
  const sighandler_t before = engines_action.sa_handler;
  engines_action = {};
  engines_action.sa_handler = handler;
  return before;
}

template <int (*kReal)(int, const sigset_t*, sigset_t*)>
int set_mask(int how, const sigset_t* mask, sigset_t* before) {
  if (mask == nullptr) return kReal(how, mask, before);
  sigset_t wanted = *mask;
  sigdelset(&wanted, SIGTRAP);
  return kReal(how, &wanted, before);
}

}  // namespace

bool handle_traps(TrapHandler handler) {
  const bool is_first = first_handler == nullptr;
  if (is_first) first_handler = handler;
  Action ours = {};
  ours.sa_sigaction = on_trap;
  // The engine's handler, which this one calls, may meet a breakpoint itself.
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER;
  Action before = {};
  sigaction(SIGTRAP, &ours, &before);
  if (before.sa_sigaction == on_trap) return true;
  engines_action = before;
  sigset_t trap;
  sigemptyset(&trap);
  sigaddset(&trap, SIGTRAP);
  pthread_sigmask(SIG_UNBLOCK, &trap, nullptr);
  return is_first;
}

void* stand_in_for(std::string_view function) {
  if (function == "sigaction") return reinterpret_cast<void*>(set_action);
  if (function == "signal") return reinterpret_cast<void*>(set_handler<signal>);
  // Strict C has `signal` call this.
  if (function == "__sysv_signal") return reinterpret_cast<void*>(set_handler<sysv_signal>);
  if (function == "sigprocmask") return reinterpret_cast<void*>(set_mask<sigprocmask>);
  if (function == "pthread_sigmask") return reinterpret_cast<void*>(set_mask<pthread_sigmask>);
  return nullptr;
}

}  // namespace strain::fuzz

#include "sanitizers/run/preload/crash/signals.h"

#include <sys/syscall.h>

#include <algorithm>

#include "sanitizers/run/preload/crash/report.h"
#include "sanitizers/run/preload/crash/signal_stack.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload::crash {
namespace {

using Action = struct sigaction;
using Handler = void (*)(int, siginfo_t*, void*);

constinit std::atomic<bool> is_armed = false;
/// The process that is reporting its crash. A child of vfork shares this with its parent.
constinit std::atomic<int> dying = 0;
/// By signal, the program's handlers that have SA_RESETHAND.
constinit std::array<std::atomic<Handler>, NSIG> one_shots = {};
/// The signal whose handler this thread last removed, as a handler does before it raises it again.
thread_local constinit int given_up = 0;
/// Set during `survive`.
thread_local constinit void** volatile way_out = nullptr;

bool is_ours_to_watch(int signal) {
  return is_armed && std::ranges::count(kCrashSignals, signal) > 0;
}

/// The signal comes again once the handler has returned, so a core file shows the crash itself.
void die_on_return(int signal, siginfo_t* info, ucontext_t& context) {
  const std::array<std::uint64_t, 4> default_action = {};
  syscall(SYS_rt_sigaction, long{signal}, &default_action, nullptr, sizeof(std::uint64_t));
  sigdelset(&context.uc_sigmask, signal);
  if (syscall(SYS_rt_tgsigqueueinfo, long{getpid()}, long{gettid()}, long{signal}, info) != 0)
    syscall(SYS_tgkill, long{getpid()}, long{gettid()}, long{signal});
}

void on_crash(int signal, siginfo_t* info, void* interrupted) {
  if (way_out != nullptr) __builtin_longjmp(way_out, 1);
  const Guard guard;
  // Of two threads that crash at once, the first ends the process.
  if (dying.exchange(getpid()) == getpid())
    while (true) pause_for(1'000'000);
  auto& context = *static_cast<ucontext_t*>(interrupted);
  report({signal, *info, context, given_up == signal && info->si_code <= 0});
  die_on_return(signal, info, context);
}

Action own_action() {
  Action action = {};
  action.sa_sigaction = on_crash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  return action;
}

void catch_signal(int signal) {
  const Action action = own_action();
  next().sigaction(signal, &action, nullptr);
}

/// The kernel has just put the default action back, with no call that could be seen.
void on_one_shot(int signal, siginfo_t* info, void* context) {
  catch_signal(signal);
  given_up = signal;
  one_shots[signal].load()(signal, info, context);
}

int change_action(int signal, const Action* wanted, Action* former) {
  if (!is_ours_to_watch(signal)) return next().sigaction(signal, wanted, former);
  if (way_out != nullptr) wanted = nullptr;
  const Handler one_shot = one_shots[signal];
  Action action = wanted == nullptr ? Action() : *wanted;
  const bool is_default = wanted != nullptr && action.sa_handler == SIG_DFL;
  if (is_default) {
    action = own_action();
  } else if ((action.sa_flags & SA_RESETHAND) != 0 && action.sa_handler != SIG_IGN) {
    one_shots[signal] = action.sa_sigaction;
    action.sa_sigaction = on_one_shot;
  }
  Action before = {};
  if (next().sigaction(signal, wanted == nullptr ? nullptr : &action, &before) != 0) return -1;
  if (before.sa_sigaction == on_crash) before = {};
  if (before.sa_sigaction == on_one_shot) before.sa_sigaction = one_shot;
  if (is_default && before.sa_handler != SIG_DFL) given_up = signal;
  if (former != nullptr) *former = before;
  return 0;
}

/// libc's own versions of `signal` do not go through `sigaction`.
sighandler_t change_handler(int signal, sighandler_t handler, unsigned flags) {
  Action action = {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  return change_action(signal, &action, &action) == 0 ? action.sa_handler : SIG_ERR;
}

[[gnu::constructor]] void arm() {
  if (channel() == nullptr || is_alone()) return;
  const Guard guard;
  prepare_signal_stacks();
  give_signal_stack();
  for (const int signal : kCrashSignals) {
    Action action = {};
    if (next().sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL)
      catch_signal(signal);
  }
  is_armed = true;
}

}  // namespace

bool is_watched() { return is_armed; }

void survive(void (*work)(void*), void* context, unsigned seconds) {
  std::uint64_t caught = 0;
  const auto watch = [&](int signal) {
    catch_signal(signal);
    caught |= std::uint64_t{1} << (signal - 1);
  };
  for (const int signal : kCrashSignals) watch(signal);
  if (seconds > 0) watch(SIGALRM);
  // A sanitizer would intercept libc's jumps.
  void* place[5];
  if (__builtin_setjmp(place) == 0) {
    way_out = place;
    syscall(SYS_rt_sigprocmask, long{SIG_UNBLOCK}, &caught, nullptr, sizeof caught);
    if (seconds > 0) alarm(seconds);
    work(context);
  }
  syscall(SYS_rt_sigprocmask, long{SIG_BLOCK}, &caught, nullptr, sizeof caught);
  way_out = nullptr;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

STRAIN_INTERPOSE int sigaction(int number, const Action* wanted, Action* former) noexcept {
  return change_action(number, wanted, former);
}

STRAIN_INTERPOSE sighandler_t signal(int number, sighandler_t handler) noexcept {
  return is_ours_to_watch(number) && handler != SIG_ERR
             ? change_handler(number, handler, SA_RESTART)
             : next().signal(number, handler);
}

/// This is `signal` to a program that is compiled as strict ISO C.
STRAIN_INTERPOSE sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return is_ours_to_watch(number) && handler != SIG_ERR
             ? change_handler(number, handler, SA_RESETHAND | SA_NODEFER)
             : next().__sysv_signal(number, handler);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload::crash

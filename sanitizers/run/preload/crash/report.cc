#include "sanitizers/run/preload/crash/report.h"

#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include "sanitizers/run/preload/crash/python.h"
#include "sanitizers/run/preload/crash/signals.h"
#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/session.h"
#include "sanitizers/run/preload/turns/turns.h"

namespace strain::preload::crash {
namespace {

constexpr std::size_t kSpareStackBytes = 1 << 20;
/// A fault this near to the stack pointer is taken for an overflow.
constexpr std::uintptr_t kNearBytes = 64 << 10;

struct Walk {
  const Crash& crash;
  bool has_left_handler = false;
  std::uintptr_t stack_pointer = 0;
  std::size_t depth = 0;
  std::array<std::uintptr_t, 128> frames = {};
};

_Unwind_Reason_Code visit(_Unwind_Context* context, void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  int is_interrupted = 0;
  const std::uintptr_t frame = _Unwind_GetIPInfo(context, &is_interrupted);
  if (frame == 0) return _URC_END_OF_STACK;
  if (is_interrupted != 0 && (!walk.has_left_handler || walk.crash.is_passed_on)) {
    walk.has_left_handler = true;
    walk.stack_pointer = _Unwind_GetCFA(context);
    walk.depth = 0;
  }
  // The others are return addresses, which lie just past their instructions.
  walk.frames[walk.depth++] = frame + is_interrupted;
  return walk.depth < walk.frames.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
}

#ifdef __x86_64__
/// After a call through a bad pointer there is no code to unwind, so this steps back to the caller.
void undo_wild_call(const Crash& crash) {
  greg_t* registers = crash.context.uc_mcontext.gregs;
  if (crash.signal != SIGSEGV || crash.info.si_code <= 0 ||
      reinterpret_cast<greg_t>(crash.info.si_addr) != registers[REG_RIP])
    return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  registers[REG_RIP] = *reinterpret_cast<const greg_t*>(registers[REG_RSP]) - 1;
  registers[REG_RSP] += sizeof(greg_t);
}

/// The unwinder can follow it back to the first stack.
[[gnu::naked]] void call_on_stack(void* /*argument*/, void (* /*work*/)(void*), void* /*top*/) {
  asm("push %rbp\n .cfi_def_cfa_offset 16\n .cfi_offset %rbp, -16\n"
      "mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"
      "mov %rdx, %rsp\n call *%rsi\n"
      "leave\n .cfi_def_cfa %rsp, 8\n ret");
}
#else
void undo_wild_call(const Crash& /*crash*/) {}
void call_on_stack(void* argument, void (*work)(void*), void* /*top*/) { work(argument); }
#endif

void unwind(void* argument) {
  undo_wild_call(static_cast<Walk*>(argument)->crash);
  _Unwind_Backtrace(visit, argument);
}

void add_cause(Message& message, const Walk& walk) {
  const siginfo_t& info = walk.crash.info;
  const auto address = reinterpret_cast<std::uintptr_t>(info.si_addr);
  const bool is_access = walk.crash.signal == SIGSEGV || walk.crash.signal == SIGBUS;
  if (info.si_code <= 0 && info.si_pid != getpid()) {
    message.add("cause", "another process sent the signal");
  } else if (info.si_code > 0 && info.si_code != SI_KERNEL && is_access) {
    const bool is_near = address - (walk.stack_pointer - kNearBytes) < 2 * kNearBytes;
    message.add("cause", "%s at address 0x%zx", is_near ? "a stack overflow" : "a bad access",
                address);
  }
}

void send(void* argument) {
  const Crash& crash = *static_cast<Crash*>(argument);
  // Otherwise a second fault would overwrite the frames of the first.
  const stack_t none = {nullptr, SS_DISABLE, 0};
  syscall(SYS_sigaltstack, &none, nullptr);

  Walk walk{crash};
  const mcontext_t registers = crash.context.uc_mcontext;
  // A smashed stack can crash the unwinder. The frames up to there are still good.
  survive(unwind, &walk);
  crash.context.uc_mcontext = registers;

  const Stack stack{nullptr, 0, {walk.frames.data(), walk.depth}};
  const bool is_python = runs_python();
  Message message("crash");
  message.add("signal", "%d", crash.signal)
      .add("program", "%s", executable_path())
      .add("thread", "%u", thread_number())
      .add("python", "%s", is_python ? "yes" : "")
      .add_frames(&stack);
  add_cause(message, walk);
  message.send();
  if (is_python) send_python_stack();
}

}  // namespace

void report(Crash crash) {
  turns::freeze();
  // The program may have set a signal stack that is too small for the unwinder.
  auto* spare = static_cast<char*>(map_pages(kSpareStackBytes));
  spare == nullptr ? send(&crash) : call_on_stack(&crash, send, spare + kSpareStackBytes);
}

}  // namespace strain::preload::crash

#include "fuzz/worker/faults.h"

#include <fmt/core.h>

#include <array>

#include "fuzz/worker/server.h"

namespace strain::fuzz {
namespace {

/// Linux maps nothing below this, so such an address is a null pointer with an offset.
constexpr std::uintptr_t kLeastAddress = 1 << 16;

/// A handler may not allocate. These are by whether it wrote, and whether the page is a guard.
std::array<std::array<std::string, 2>, 2>* messages = nullptr;

void on_fault(int /*signal*/, siginfo_t* info, void* context) {
  const bool is_guard = info->si_code == SEGV_ACCERR;
  if ((is_guard || info->si_code == SEGV_MAPERR) &&
      reinterpret_cast<std::uintptr_t>(info->si_addr) >= kLeastAddress) {
    const bool writes = is_write(*static_cast<const ucontext_t*>(context));
    write_all(kMessageDescriptor, (*messages)[writes ? 1 : 0][is_guard ? 1 : 0]);
  }
  std::_Exit(1);
}

std::string message_for(Grading::Basis basis, std::string_view verb, std::string_view where) {
  // The fault may come halfway through another message.
  return "\n" + encode(Grading{basis, fmt::format("it {} {}", verb, where)});
}

}  // namespace

void report_faults() {
  constexpr std::string_view kUnmapped = "an address that is not mapped";
  constexpr std::string_view kGuard = "a guard page, outside every tensor";
  using enum Grading::Basis;
  messages = new std::array<std::array<std::string, 2>, 2>{
      {{message_for(stray_read, "reads", kUnmapped), message_for(stray_read, "reads", kGuard)},
       {message_for(stray_write, "writes to", kUnmapped),
        message_for(stray_write, "writes to", kGuard)}}};
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

}  // namespace strain::fuzz

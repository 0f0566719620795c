#include "sanitizers/run/preload/threads/company.h"

namespace strain::preload {
namespace {

/// A thread is alone once it has made this many calls with no sign of another.
constexpr std::uint32_t kCallsInCompany = 256;

constinit std::atomic<std::uint32_t> latest_caller = 0;
thread_local constinit std::uint32_t calls_left = 0;

bool is_awaited(const Thread& caller, const void* object) {
  for (const Thread* each = first_thread(); each != nullptr; each = each->next) {
    const void* mutex = each->wait.mutex.load(std::memory_order_acquire);
    if (each != &caller && mutex != nullptr && (mutex == object || each->wait.condition == object))
      return true;
  }
  return false;
}

}  // namespace

bool has_company(const Thread& thread, Injection injection, const void* object) {
  const std::uint32_t before = latest_caller.exchange(thread.number, std::memory_order_relaxed);
  if ((before != 0 && before != thread.number) || injection == Injection::wait ||
      injection == Injection::start ||
      (calls_left == 0 && object != nullptr && is_awaited(thread, object)))
    calls_left = kCallsInCompany;
  if (calls_left == 0) return false;
  --calls_left;
  return true;
}

}  // namespace strain::preload

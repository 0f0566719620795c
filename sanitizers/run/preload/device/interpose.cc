// The functions that stand in for the CUDA runtime's. A program reaches one by its symbol, or
// through dlsym, as ctypes does.

#include <dlfcn.h>

#include <algorithm>
#include <type_traits>

#include "sanitizers/run/preload/device/checks.h"
#include "sanitizers/run/preload/device/entry_points.h"
#include "sanitizers/run/preload/device/static_runtime.h"
#include "sanitizers/run/preload/device/text.h"
#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload::device {
namespace {

/// What the runtime does within a call is its own affair.
thread_local constinit bool is_in_call = false;
constinit std::atomic<bool> has_been_called = false;
constinit std::atomic<bool> has_told_of_no_device = false;

void* linked(const char* name, const void* caller) {
  const Guard guard;
  return find_function(name, static_cast<const char*>(caller) - 1);
}

bool is_checked() {
  if (is_in_call || !is_on(Checker::device)) return false;
  return Guard().is_outermost();
}

void account_for(const Call& call, Status status) {
  if (status != Status::no_device && status != Status::insufficient_driver) {
    count(Counter::device_calls);
  } else if (!has_told_of_no_device.exchange(true)) {
    cannot_see(Checker::device, "%s failed, since the CUDA runtime finds no GPU or no driver",
               call.name);
  }
}

template <typename Check, typename Forward>
Status checked(const Call& call, Check check, const Forward& forward) {
  is_in_call = true;
  {
    const Guard guard;
    if (!has_been_called.exchange(true)) look_for_static_runtimes();
    check.before(call);
  }
  const Status status = forward();
  const Guard guard;
  check.after(call, status);
  // A look-up checks nothing, so it does not make the checker active.
  if constexpr (!std::is_same_v<Check, LookUpEntry>) account_for(call, status);
  is_in_call = false;
  return status;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define STRAIN_SPREAD(...) __VA_OPT__(, ) __VA_ARGS__
#define STRAIN_DEFINE_AS(name, base, parameters, arguments, operation)                         \
  namespace name##_entries {                                                                   \
    constinit std::atomic<void*> looked_up = nullptr;                                          \
    Status forward(const void* entry, void* function STRAIN_SPREAD parameters) {               \
      if (function == nullptr) return Status::symbol_not_found;                                \
      const auto call = [&] {                                                                  \
        return reinterpret_cast<Status(*) parameters>(function) arguments;                     \
      };                                                                                       \
      if (!is_checked()) return call();                                                        \
      return checked({#base, entry, function, sizeof #name != sizeof #base}, operation, call); \
    }                                                                                          \
    Status by_dlsym parameters { return forward(nullptr, looked_up STRAIN_SPREAD arguments); } \
  }
#define STRAIN_EXPORT_AS(name, base, parameters, arguments, operation)        \
  STRAIN_INTERPOSE Status name parameters {                                   \
    return name##_entries::forward(reinterpret_cast<const void*>(name),       \
                                   linked(#name, __builtin_return_address(0)) \
                                       STRAIN_SPREAD arguments);              \
  }
#define STRAIN_LIST_AS(name, ...) \
  {#name, name##_entries::looked_up, reinterpret_cast<void*>(name##_entries::by_dlsym)},

// Applies STRAIN_EACH to every call, and to its twin.
#define STRAIN_ALONE(name, ...) STRAIN_EACH(name, name, __VA_ARGS__)
#define STRAIN_WITH_PTDS(name, ...) \
  STRAIN_EACH(name, name, __VA_ARGS__) STRAIN_EACH(name##_ptds, name, __VA_ARGS__)
#define STRAIN_WITH_PTSZ(name, ...) \
  STRAIN_EACH(name, name, __VA_ARGS__) STRAIN_EACH(name##_ptsz, name, __VA_ARGS__)
#define STRAIN_ALL_CALLS                                              \
  STRAIN_CUDA_CALLS(STRAIN_ALONE, STRAIN_WITH_PTDS, STRAIN_WITH_PTSZ) \
  STRAIN_CUDA_WATCHED_CALLS(STRAIN_ALONE, STRAIN_WITH_PTSZ)
// NOLINTEND(bugprone-macro-parentheses)

#define STRAIN_EACH STRAIN_DEFINE_AS
STRAIN_ALL_CALLS
#undef STRAIN_EACH

/// What dlsym gives for a call, and the function that it would have given.
struct Entry {
  const char* name;
  std::atomic<void*>& function;
  void* stand_in;
};

void* look_up_for(const void* caller, void* handle, const char* name, const Entry& entry) {
  void* function = next_dlsym()(handle, name);
  if (function == nullptr) return nullptr;
  if (locate(function).is_own) {
    // A program that asks whether CUDA is there must not find this library in its place.
    return linked(name, caller) != nullptr ? function : next_dlsym()(RTLD_NEXT, name);
  }
  if (!is_on(Checker::device)) return function;
  void* earlier = nullptr;
  const Guard guard;
  if (entry.function.compare_exchange_strong(earlier, function)) keep_loaded(function);
  if (earlier == nullptr || earlier == function) return entry.stand_in;
  if (void* stand_in = stand_in_for(name, function); stand_in != function) return stand_in;
  cannot_see(Checker::device, "%s was looked up in two libraries, and only the first is seen",
             entry.name);
  return function;
}

/// Whether `name` is a call that is checked. If so, `found` is what dlsym should return.
bool intercepts(const void* caller, void* handle, const char* name, void*& found) {
  if (handle == RTLD_NEXT || !starts_with(name, "cu")) return false;
#define STRAIN_EACH STRAIN_LIST_AS
  const Entry entries[] = {STRAIN_ALL_CALLS};
#undef STRAIN_EACH
  const Entry* entry =
      std::ranges::find_if(entries, [&](const Entry& each) { return is_same(each.name, name); });
  if (entry == std::end(entries)) return false;
  found = look_up_for(caller, handle, name, *entry);
  return true;
}

}  // namespace

#define STRAIN_EACH STRAIN_EXPORT_AS
STRAIN_ALL_CALLS
#undef STRAIN_EACH

}  // namespace strain::preload::device

STRAIN_INTERPOSE void* dlsym(void* handle, const char* name) noexcept {
  using namespace strain::preload::device;
  if (void* found = nullptr; intercepts(__builtin_return_address(0), handle, name, found))
    return found;
  // The answer depends on who asks, which libc tells from the return address.
  [[clang::musttail]] return next_dlsym()(handle, name);
}

// What the opening of a library tells the checkers.

#include <dlfcn.h>

#include "sanitizers/run/preload/device/static_runtime.h"
#include "sanitizers/run/preload/device/text.h"
#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload {
namespace {

[[gnu::noinline]] void note_opening(const char* path, int flags) {
  if (path == nullptr || channel() == nullptr) return;
  const Guard guard;
  if (!guard.is_outermost()) return;
  char name[256];
  device::copy_text(device::file_name(path), name);
  if (is_on(Checker::device) && device::starts_with(name, "libcuda.so"))
    device::note_opening_of_driver();
  if ((flags & RTLD_DEEPBIND) == 0) return;
  note(is_on(Checker::threads) ? Checker::threads : Checker::device,
       "%s is opened with RTLD_DEEPBIND, so no checker sees its calls", name);
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
STRAIN_INTERPOSE void* dlopen(const char* path, int flags) noexcept {
  note_opening(path, flags);
  // Where libc searches depends on who asks, which it tells from the return address.
  [[clang::musttail]] return next().dlopen(path, flags);
}

}  // namespace strain::preload

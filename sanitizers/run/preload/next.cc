#include "sanitizers/run/preload/next.h"

#include <dlfcn.h>

#include <atomic>

namespace strain::preload {
namespace {

constinit Next functions = {};
constinit std::atomic<bool> is_found = false;
thread_local constinit volatile bool is_looking = false;

template <typename Function>
void find(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_NEXT, name));
}

/// Before glibc 2.36, dlsym gives the oldest version. But dlvsym alone would skip a sanitizer's
/// function, which has none.
template <typename Function>
[[maybe_unused]] void avoid_oldest(Function& function, const char* name, const char* version) {
  if (reinterpret_cast<void*>(function) == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
    function = reinterpret_cast<Function>(dlvsym(RTLD_NEXT, name, version));
}

[[gnu::constructor, gnu::noinline]] void find_all() {
  if (is_found || is_looking) return;
  is_looking = true;
#define STRAIN_FIND(name) find(functions.name, #name);
  STRAIN_EACH_NEXT(STRAIN_FIND)
#ifdef __x86_64__
  avoid_oldest(functions.pthread_cond_wait, "pthread_cond_wait", "GLIBC_2.3.2");
  avoid_oldest(functions.pthread_cond_timedwait, "pthread_cond_timedwait", "GLIBC_2.3.2");
  avoid_oldest(functions.pthread_cond_signal, "pthread_cond_signal", "GLIBC_2.3.2");
  avoid_oldest(functions.pthread_cond_broadcast, "pthread_cond_broadcast", "GLIBC_2.3.2");
  avoid_oldest(functions.pthread_cond_destroy, "pthread_cond_destroy", "GLIBC_2.3.2");
  avoid_oldest(functions.posix_spawn, "posix_spawn", "GLIBC_2.15");
  avoid_oldest(functions.posix_spawnp, "posix_spawnp", "GLIBC_2.15");
#endif
  is_looking = false;
  is_found = true;
}

}  // namespace

const Next& next() {
  if (!is_found.load(std::memory_order_acquire)) find_all();
  return functions;
}

}  // namespace strain::preload

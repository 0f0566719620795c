#include "sanitizers/run/preload/device/runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>
#include <mutex>

#include "sanitizers/run/preload/device/text.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload::device {
namespace {

struct Found {
  std::uint64_t key;
  void* function;
};

constinit SpinLock cache_lock;
constinit std::array<Found, 4096> cache = {};
constinit std::atomic<LookUp> the_next_dlsym = nullptr;

/// The function as the library and those that it needs have it.
void* function_in(const char* library, const char* name) {
  void* handle = library == nullptr ? nullptr : dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* function = next_dlsym()(handle, name);
  dlclose(handle);
  return function == nullptr || locate(function).is_own ? nullptr : function;
}

void* function_in_any_library(const char* name) {
  struct Visit {
    int left;
    char path[PATH_MAX];
  };
  // The loader's list is locked during the walk, so the library is opened after it.
  const auto copy_path = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    Visit& visit = *static_cast<Visit*>(data);
    if (visit.left-- > 0) return 0;
    copy_text(object->dlpi_name, visit.path);
    return 1;
  };
  for (int index = 1;; ++index) {
    Visit visit{index, {}};
    if (dl_iterate_phdr(copy_path, &visit) == 0) return nullptr;
    if (void* function = function_in(visit.path, name)) return function;
  }
}

void* search(const char* name, const char* library) {
  void* own = function_in(library, name);
  void* next = next_dlsym()(RTLD_NEXT, name);
  // Another preloaded library keeps its place in front of the runtime. Another runtime does not.
  const bool is_other_runtime =
      own != nullptr && next != nullptr && starts_with(file_name(locate(next).path), "libcudart");
  void* function = next != nullptr && !is_other_runtime ? next : own;
  if (function == nullptr) function = function_in_any_library(name);
  if (function != nullptr) keep_loaded(function);
  dlerror();
  return function;
}

void* cached_search(const char* name, const void* caller, bool remembers_absence) {
  const char* library = locate(caller).path;
  const std::uint64_t key = mix(hash_of(name), library == nullptr ? 0 : hash_of(library)) | 1;
  Found& slot = cache[(key >> 1) % cache.size()];
  {
    const std::lock_guard held(cache_lock);
    if (slot.key == key) return slot.function;
  }
  void* function = search(name, library);
  const std::lock_guard held(cache_lock);
  if (function != nullptr || remembers_absence) slot = {key, function};
  return function;
}

/// Whether the runtime has the function, and it succeeds.
template <typename... Arguments>
bool ask(const Call& call, const char* name, Arguments... arguments) {
  void* function = cached_search(name, call.function, true);
  return function != nullptr &&
         reinterpret_cast<Status (*)(Arguments...)>(function)(arguments...) == Status::success;
}

}  // namespace

LookUp next_dlsym() {
  if (const LookUp known = the_next_dlsym.load(std::memory_order_relaxed)) return known;
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    const auto of_libc = reinterpret_cast<LookUp>(dlvsym(RTLD_NEXT, "dlsym", version));
    if (of_libc == nullptr) continue;
    the_next_dlsym = reinterpret_cast<LookUp>(of_libc(RTLD_NEXT, "dlsym"));
    break;
  }
  return the_next_dlsym;
}

void* find_function(const char* name, const void* caller) {
  return cached_search(name, caller, false);
}

void keep_loaded(const void* function) {
  if (const char* path = locate(function).path)
    dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  dlerror();
}

Event Call::event() const { return {name, entry, capture_stack(), thread_number()}; }

int Call::current_device() const {
  int device = 0;
  ask(*this, "cudaGetDevice", &device);
  return device;
}

bool Call::is_capturing(Handle stream) const {
  int state = 0;
  ask(*this, has_per_thread_streams ? "cudaStreamIsCapturing_ptsz" : "cudaStreamIsCapturing",
      stream, &state);
  return state != 0;
}

bool Call::knows(Address address) const {
  PointerAttributes attributes = {};
  return ask(*this, "cudaPointerGetAttributes", &attributes, address) && attributes.type != 0;
}

bool Call::has_replaced(const Block& block) const {
  Address base = 0;
  Size size = 0;
  // The driver documents this for cuMemAlloc's memory alone. It may have rounded the size up.
  constexpr Size kRounding = 512;
  return block.memory == Memory::device &&
         ask(*this, "cuMemGetAddressRange_v2", &base, &size, block.base) &&
         (base != block.base || size >= block.size + kRounding);
}

std::optional<bool> try_read(Address address, void* buffer, Size size) {
  const iovec to = {buffer, size};
  const iovec from = {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  const long read = syscall(SYS_process_vm_readv, long{getpid()}, &to, 1L, &from, 1L, 0L);
  if (read < 0 && errno != EFAULT) return std::nullopt;
  return read == static_cast<long>(size);
}

}  // namespace strain::preload::device

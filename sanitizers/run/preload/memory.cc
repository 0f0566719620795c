#include "sanitizers/run/preload/memory.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>

#include "sanitizers/run/preload/session.h"

namespace strain::preload {
namespace {

constexpr std::size_t kChunkBytes = 1 << 20;

struct alignas(16) Chunk {
  std::size_t used;
};

constinit SpinLock chunk_lock;
constinit Chunk* chunk = nullptr;

}  // namespace

void* map_pages(std::size_t bytes, long file) {
  const long flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
  const long address = syscall(SYS_mmap, 0L, bytes, long{PROT_READ | PROT_WRITE}, flags, file, 0L);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address == -1 ? nullptr : reinterpret_cast<void*>(address);
}

void unmap_pages(void* pages, std::size_t bytes) { syscall(SYS_munmap, pages, bytes); }

void* allocate(std::size_t bytes) {
  if (bytes > kChunkBytes / 4) return map_pages(bytes);
  bytes = (bytes + 15) & ~std::size_t{15};
  const std::lock_guard lock(chunk_lock);
  if (chunk == nullptr || sizeof(Chunk) + chunk->used + bytes > kChunkBytes)
    chunk = static_cast<Chunk*>(map_pages(kChunkBytes));
  if (chunk == nullptr) return nullptr;
  chunk->used += bytes;
  return reinterpret_cast<char*>(chunk + 1) + chunk->used - bytes;
}

}  // namespace strain::preload

// The linker sends this library's own copies here. TSan intercepts libc's, and would report races
// on tables whose locks it cannot see.
extern "C" {

[[clang::no_builtin]] void* __wrap_memmove(void* target, const void* source, std::size_t size) {
  auto* to = static_cast<char*>(target);
  const auto* from = static_cast<const char*>(source);
  if (to < from) {
    for (std::size_t i = 0; i < size; ++i) to[i] = from[i];
  } else {
    while (size-- > 0) to[size] = from[size];
  }
  return target;
}

void* __wrap_memcpy(void* target, const void* source, std::size_t size) {
  return __wrap_memmove(target, source, size);
}

[[clang::no_builtin]] void* __wrap_memset(void* target, int value, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) static_cast<char*>(target)[i] = static_cast<char>(value);
  return target;
}
}

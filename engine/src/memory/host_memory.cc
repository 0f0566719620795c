#include "memory/host_memory.h"

#include <cstdint>
#include <cstdlib>

#include "memory/page_cache.h"

// Every sanitizer that replaces malloc defines this.
extern "C" [[gnu::weak]] int __sanitizer_get_ownership(const volatile void* address);

namespace strain::detail {
namespace {

/// Below this, rounding up to whole pages would waste too much.
constexpr std::size_t kLeastCachedSize = std::size_t{16} << 10;

/// Rounding a larger size up could wrap, and malloc refuses it.
constexpr std::size_t kMostCachedSize = PTRDIFF_MAX;

constinit PageCache cache(std::size_t{64} << 20);

HostMemory try_to_allocate(std::size_t size, std::size_t alignment) {
  if (std::byte* const pages = is_for_page_cache(size) ? cache.take(size) : nullptr) {
    return {pages, {size}};
  }
  void* data = nullptr;
  if (posix_memalign(&data, alignment, size) != 0) return nullptr;
  return HostMemory(static_cast<std::byte*>(data));
}

}  // namespace

bool is_for_page_cache(std::size_t size) noexcept {
  return size >= kLeastCachedSize && size <= kMostCachedSize && !__sanitizer_get_ownership;
}

void FreeHostMemory::operator()(std::byte* data) const noexcept {
  size_in_cache == 0 ? std::free(data) : cache.give(data, size_in_cache);
}

HostMemory allocate_host_memory(std::size_t size, std::size_t alignment) noexcept {
  if (HostMemory memory = try_to_allocate(size, alignment)) return memory;
  cache.empty();
  return try_to_allocate(size, alignment);
}

void empty_page_cache() noexcept { cache.empty(); }

}  // namespace strain::detail

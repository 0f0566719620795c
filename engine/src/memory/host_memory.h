#pragma once

// Large blocks of host memory come from the engine's own page cache. Were they to come from malloc,
// freeing one would raise glibc's thresholds, and so change how the host's own memory is freed.

#include <cstddef>
#include <memory>

namespace strain::detail {

/// Whether a block of this size is one for the page cache. None is in a program that has a
/// sanitizer, whose own allocator must see each block if it is to report a late use.
bool is_for_page_cache(std::size_t size) noexcept;

struct FreeHostMemory {
  void operator()(std::byte* data) const noexcept;
  /// 0 for a block from malloc.
  std::size_t size_in_cache = 0;
};
using HostMemory = std::unique_ptr<std::byte, FreeHostMemory>;

/// Uninitialised, and null if there is not enough. `alignment` is a power of two, from 8 to 4,096.
HostMemory allocate_host_memory(std::size_t size, std::size_t alignment) noexcept;

void empty_page_cache() noexcept;

}  // namespace strain::detail

#pragma once

#include <cstddef>

// Weak, so that an engine built without ASan still guards its memory in a program built with it.
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void* address, std::size_t size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* address, std::size_t size);
}

namespace strain::detail {

/// Makes ASan report any access to the range. Does nothing in a program without ASan.
inline void poison(const void* address, std::size_t size) noexcept {
  // Seeing the address, GCC would take this for a read of uninitialised memory.
  const void* const volatile hidden = address;
  if (__asan_poison_memory_region) __asan_poison_memory_region(hidden, size);
}

inline void unpoison(const void* address, std::size_t size) noexcept {
  if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(address, size);
}

}  // namespace strain::detail

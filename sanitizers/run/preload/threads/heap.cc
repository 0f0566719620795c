// Freeing its memory is the only sign that a std::mutex on the heap has died.

#include "sanitizers/run/preload/threads/heap.h"

#include <dlfcn.h>
#include <sys/syscall.h>

#include <bit>

#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/threads/lifetime.h"

extern "C" [[gnu::weak, gnu::visibility("default")]] void __sanitizer_set_report_path(const char*);

namespace strain::preload {
namespace {

// A bit for each word at which a lock has been used. A region's bits are mapped when needed.
constexpr std::size_t kWord = alignof(pthread_mutex_t);
constexpr std::size_t kSpan = 64 * kWord;
constexpr std::size_t kStretch = 64 * kSpan;
constexpr std::size_t kRegionBytes = std::size_t{1} << 30;

struct Region {
  /// Lets the search of a large block skip the stretches that never held a lock.
  std::array<std::atomic<bool>, kRegionBytes / kStretch> is_used;
  std::array<std::atomic<std::uint64_t>, kRegionBytes / kSpan> bits;
};

constinit std::array<std::atomic<Region*>, (std::size_t{1} << 48) / kRegionBytes> regions = {};
constinit bool is_watching = false;
constinit std::atomic<bool> has_seen_free = false;

const char* file_of(auto* function) { return locate(reinterpret_cast<const void*>(function)).path; }

/// A sanitizer knows what is freed by itself. And a size is of use only from the same allocator.
[[gnu::constructor]] void start_watching() {
  if (!is_on(Checker::threads) || __sanitizer_set_report_path != nullptr) return;
  const Guard guard;
  is_watching = file_of(next().free) == file_of(next().malloc_usable_size);
  // A program that defines `free` itself is ahead of this library.
  reinterpret_cast<decltype(&::free)>(dlsym(RTLD_DEFAULT, "free"))(nullptr);
  if (!has_seen_free || file_of(next().free) != file_of(next().execve))
    note(Checker::threads, "a program has its own allocator, which may free a mutex unseen");
}

std::atomic<Region*>& region_of(std::uintptr_t address) {
  return regions[address / kRegionBytes % regions.size()];
}

[[gnu::noinline]] void release(pthread_mutex_t* mutex, const void* caller) {
  Call call(caller);
  if (!call) return;
  if (const LockId id = stamp_of(mutex)) {
    check_not_held(call, mutex, id, Death::freed);
    bury(call, mutex, Death::freed);
  } else {
    note_replaced(mutex);
  }
}

[[gnu::noinline]] void check_waits(const void* start, std::size_t size, Death death,
                                   const void* caller) {
  if (!is_awaited(start, size)) return;
  if (Call call(caller); call) check_not_awaited(call, start, size, death);
}

void release_locks_in(void* block, const void* caller) {
  const std::size_t size = next().malloc_usable_size(block);
  if (size < sizeof(pthread_mutex_t)) return;
  const auto first = reinterpret_cast<std::uintptr_t>(block);
  const std::uintptr_t last = first + size - sizeof(pthread_mutex_t);
  for (std::uintptr_t span = first - (first % kSpan); span <= last; span += kSpan) {
    Region* region = region_of(span).load(std::memory_order_acquire);
    const std::size_t offset = span % kRegionBytes;
    if (region == nullptr || !region->is_used[offset / kStretch].load(std::memory_order_relaxed)) {
      span += kStretch - kSpan - (span % kStretch);
      continue;
    }
    std::atomic<std::uint64_t>& word = region->bits[offset / kSpan];
    std::uint64_t found = word.load(std::memory_order_relaxed);
    if (span < first) found &= ~std::uint64_t{0} << ((first - span) / kWord);
    if (last - span < kSpan) found &= ~std::uint64_t{0} >> (63 - ((last - span) / kWord));
    if (found != 0) word &= ~found;
    for (; found != 0; found &= found - 1) {
      char* lock = static_cast<char*>(block) + (span + (std::countr_zero(found) * kWord) - first);
      check_waits(lock, 1, Death::freed, caller);
      release(reinterpret_cast<pthread_mutex_t*>(lock), caller);
    }
  }
}

}  // namespace

void watch_for_free(const void* lock) {
  if (!is_watching) return;
  const auto address = reinterpret_cast<std::uintptr_t>(lock);
  Region* region = region_of(address);
  if (region == nullptr) {
    auto* fresh = static_cast<Region*>(map_pages(sizeof(Region)));
    if (fresh == nullptr) {
      is_watching = false;
      return cannot_see(Checker::threads, "the checker ran out of memory for its map of locks");
    }
    if (region_of(address).compare_exchange_strong(region, fresh)) {
      region = fresh;
    } else {
      unmap_pages(fresh, sizeof(Region));
    }
  }
  std::atomic<std::uint64_t>& word = region->bits[address % kRegionBytes / kSpan];
  const std::uint64_t bit = std::uint64_t{1} << (address % kSpan / kWord);
  if ((word.load(std::memory_order_relaxed) & bit) != 0) return;
  region->is_used[address % kRegionBytes / kStretch].store(true, std::memory_order_relaxed);
  word |= bit;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

STRAIN_INTERPOSE void free(void* block) noexcept {
  if (block == nullptr && !has_seen_free) has_seen_free = true;
  if (is_watching && block != nullptr) release_locks_in(block, __builtin_return_address(0));
  if (const auto next_free = next().free) next_free(block);
}

STRAIN_INTERPOSE int munmap(void* start, std::size_t size) noexcept {
  check_waits(start, size, Death::unmapped, __builtin_return_address(0));
  if (const auto next_munmap = next().munmap) return next_munmap(start, size);
  return static_cast<int>(syscall(SYS_munmap, start, size));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload

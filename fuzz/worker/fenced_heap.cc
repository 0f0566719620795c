#include "fuzz/worker/fenced_heap.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <span>

extern "C" {
void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t bytes);
void* __libc_realloc(void* block, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);
void __libc_free(void* block);
}

namespace strain::fuzz {
namespace {

/// What does not fit comes from the C library, and goes unchecked.
constexpr std::size_t kRange = std::size_t{128} << 20;
constexpr std::size_t kLargestBlock = std::size_t{4} << 20;
constexpr std::size_t kMostBlocks = 1 << 19;
constexpr std::size_t kLeastMargin = 128;
constexpr std::size_t kPage = 4096;
constexpr std::size_t kOpening = 64 << 10;
constexpr std::size_t kUsualAlignment = 16;

/// The list of these lies apart from the blocks, where a stray write does not reach it.
struct Block {
  std::size_t start;
  std::size_t size;
  bool is_freed;
};

constinit std::atomic<std::byte*> range = nullptr;
constinit Fillers fill;
constinit std::mutex mutex;
constinit std::span<Block> blocks;
/// The range is filled up to `used`. From `opened` on, an access faults.
constinit std::size_t used = 0;
constinit std::size_t opened = 0;

void paint(std::size_t from, std::size_t to, std::uint8_t byte) {
  std::memset(range + from, byte, to - from);
}

/// Null if the block has to come from the C library.
void* take(std::size_t size, std::size_t alignment) {
  std::byte* const memory = range.load(std::memory_order_acquire);
  if (memory == nullptr || size > kLargestBlock || alignment > kPage ||
      !std::has_single_bit(alignment))
    return nullptr;
  const std::scoped_lock lock(mutex);
  const std::size_t step = std::max(alignment, kUsualAlignment);
  const std::size_t start = (used + step) / step * step;
  const std::size_t end = start + size + std::clamp(2 * size, kLeastMargin, kPage);
  if (end > kRange || blocks.size() == kMostBlocks) return nullptr;
  if (end > opened) {
    const std::size_t more = (end - opened + kOpening - 1) / kOpening * kOpening;
    if (mprotect(memory + opened, more, PROT_READ | PROT_WRITE) != 0) return nullptr;
    opened += more;
  }
  paint(used, start, fill.around);
  paint(start, start + size, fill.fresh);
  paint(start + size, used = end, fill.around);
  blocks = {blocks.data(), blocks.size() + 1};
  blocks.back() = {start, size, false};
  return memory + start;
}

bool is_fenced(const void* block) {
  const std::byte* const memory = range.load(std::memory_order_acquire);
  return memory != nullptr &&
         reinterpret_cast<std::uintptr_t>(block) - reinterpret_cast<std::uintptr_t>(memory) <
             kRange;
}

/// For a fenced address, under the lock. As the C library does, it aborts for one that is no block.
Block& block_at(const void* address) {
  const auto start = static_cast<std::size_t>(static_cast<const std::byte*>(address) - range);
  const auto found = std::ranges::lower_bound(blocks, start, {}, &Block::start);
  if (found == blocks.end() || found->start != start || found->is_freed) std::abort();
  return *found;
}

std::size_t size_of(const void* address) {
  const std::scoped_lock lock(mutex);
  return block_at(address).size;
}

void give_back(void* address) {
  const std::scoped_lock lock(mutex);
  Block& block = block_at(address);
  block.is_freed = true;
  paint(block.start, block.start + block.size, fill.around);
}

void* aligned(std::size_t alignment, std::size_t size) {
  void* const block = take(size, alignment);
  return block != nullptr ? block : __libc_memalign(alignment, size);
}

/// The first byte outside the live blocks that has changed, and the block that is nearest to it.
std::pair<std::size_t, Block> first_change() {
  const std::scoped_lock lock(mutex);
  const std::byte* const memory = range;
  for (std::size_t k = 0; k < blocks.size(); ++k) {
    const Block& block = blocks[k];
    const std::size_t end = block.start + block.size;
    const bool is_last = k + 1 == blocks.size();
    const std::size_t next = is_last ? used : blocks[k + 1].start;
    for (std::size_t at = block.is_freed ? block.start : end; at < next; ++at) {
      if (memory[at] == std::byte{fill.around}) continue;
      const bool is_before_next = !is_last && at >= end && next - at < at - end;
      return {at, is_before_next ? blocks[k + 1] : block};
    }
  }
  return {};
}

}  // namespace

void fence_the_heap(Fillers fillers) {
  void* const mapped = mmap(nullptr, kMostBlocks * sizeof(Block) + kRange, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  std::byte* const memory = static_cast<std::byte*>(mapped) + kMostBlocks * sizeof(Block);
  if (mprotect(memory, kRange, PROT_NONE) != 0) throw std::bad_alloc();
  fill = fillers;
  blocks = {static_cast<Block*>(mapped), 0};
  range = memory;
}

std::string find_write_past_fence() {
  const auto [at, block] = first_change();
  if (at == 0) return {};
  const std::size_t end = block.start + block.size;
  const std::string which = "block of " + std::to_string(block.size) + " bytes";
  if (at < block.start) return std::to_string(block.start - at) + " bytes before a " + which;
  if (at < end) return "into a freed " + which;
  return "to byte " + std::to_string(at - block.start) + " of a " + which;
}

}  // namespace strain::fuzz

using strain::fuzz::aligned;
using strain::fuzz::is_fenced;
using strain::fuzz::size_of;
using strain::fuzz::take;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" {

void* malloc(std::size_t size) noexcept {
  void* const block = take(size, 1);
  return block != nullptr ? block : __libc_malloc(size);
}

void free(void* block) noexcept {
  is_fenced(block) ? strain::fuzz::give_back(block) : __libc_free(block);
}

void* calloc(std::size_t count, std::size_t each) noexcept {
  std::size_t size = 0;
  void* const block = __builtin_mul_overflow(count, each, &size) ? nullptr : take(size, 1);
  return block != nullptr ? std::memset(block, 0, size) : __libc_calloc(count, each);
}

void* realloc(void* block, std::size_t size) noexcept {
  if (!is_fenced(block)) return __libc_realloc(block, size);
  void* const moved = malloc(size);
  if (moved == nullptr) return nullptr;
  std::memcpy(moved, block, std::min(size, size_of(block)));
  free(block);
  return moved;
}

void* memalign(std::size_t alignment, std::size_t size) noexcept {
  return aligned(alignment, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return aligned(alignment, size);
}

int posix_memalign(void** result, std::size_t alignment, std::size_t size) noexcept {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) return EINVAL;
  void* const block = aligned(alignment, size);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

std::size_t malloc_usable_size(void* block) noexcept {
  if (is_fenced(block)) return size_of(block);
  static const auto usual =
      reinterpret_cast<std::size_t (*)(void*)>(dlsym(RTLD_NEXT, "malloc_usable_size"));
  return usual(block);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

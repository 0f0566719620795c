#include "fuzz/worker/own_heap.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>

namespace strain::fuzz {
namespace {

/// Blocks are powers of two, and each size has a range of addresses to itself.
constexpr int kLeastBits = 5;
constexpr int kSizes = 20;
constexpr std::size_t kRange = std::size_t{64} << 20;

struct FreeBlock {
  FreeBlock* next;
};

struct Shelf {
  FreeBlock* free = nullptr;
  std::size_t used = 0;
};

// Until the ranges are mapped, no address lies in them.
constexpr std::uintptr_t kNowhere = std::uintptr_t{1} << 63;
constinit std::atomic<std::uintptr_t> start = kNowhere;
constinit std::byte* memory = nullptr;
constinit bool has_tried = false;
constinit std::array<Shelf, kSizes> shelves;

[[gnu::noinline]] void* take_unused(int size) {
  if (!std::exchange(has_tried, true)) {
    void* const mapped = mmap(nullptr, kSizes * kRange, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    memory = static_cast<std::byte*>(mapped);
    start = reinterpret_cast<std::uintptr_t>(mapped);
  }
  std::size_t& used = shelves[size].used;
  if (memory == nullptr || used == kRange) return nullptr;
  return memory + size * kRange +
         std::exchange(used, used + (std::size_t{1} << (size + kLeastBits)));
}

/// Null if the block has to come from the usual heap.
void* take(std::size_t bytes) {
  if (!heap_choice.is_wanted || heap_choice.is_in_engine) return nullptr;
  const auto size = static_cast<int>(std::bit_width((bytes - 1) >> kLeastBits));
  if (size >= kSizes) return nullptr;
  FreeBlock*& free = shelves[size].free;
  return free != nullptr ? std::exchange(free, free->next) : take_unused(size);
}

/// Gives whether the block was from `take`. One that another thread frees is not used again.
bool give_back(void* block) {
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(block) - start.load(std::memory_order_relaxed);
  if (offset >= kSizes * kRange) return false;
  if (heap_choice.has_been_wanted) {
    FreeBlock*& free = shelves[offset / kRange].free;
    free = new (block) FreeBlock{free};
  }
  return true;
}

/// All else goes to the aligned forms, which are not replaced. They are a sanitizer's own, so it
/// still knows each block's size and which function must free it.
constexpr std::align_val_t kUsual{__STDCPP_DEFAULT_NEW_ALIGNMENT__};

}  // namespace
}  // namespace strain::fuzz

using strain::fuzz::give_back;
using strain::fuzz::kUsual;
using strain::fuzz::take;

void* operator new(std::size_t bytes) {
  void* const block = take(bytes);
  return block != nullptr ? block : operator new(bytes, kUsual);
}

void* operator new(std::size_t bytes, const std::nothrow_t& tag) noexcept {
  return operator new(bytes, kUsual, tag);
}

void operator delete(void* block) noexcept {
  if (!give_back(block)) operator delete(block, kUsual);
}

void operator delete(void* block, std::size_t bytes) noexcept {
  if (!give_back(block)) operator delete(block, bytes, kUsual);
}

void operator delete(void* block, const std::nothrow_t& /*tag*/) noexcept {
  operator delete(block);
}

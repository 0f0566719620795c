#include "fuzz/checking/python/numpy_heap.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <utility>

namespace strain::fuzz::checking {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kBefore = 256;
/// NaN in every floating dtype, and unlike what arithmetic or a new array holds.
constexpr std::array<std::byte, 2> kPattern = {std::byte{0xFD}, std::byte{0x7F}};

std::atomic<std::byte> filler{};

std::size_t after(std::size_t bytes) {
  return std::clamp<std::size_t>(bytes, 2048, 64 << 10) & ~1UL;
}

const auto& full_margin() {
  static const auto margin = [] {
    std::array<std::byte, 64 << 10> bytes{};
    for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = kPattern[at % 2];
    return bytes;
  }();
  return margin;
}

class Heap {
 public:
  void* allocate(std::size_t bytes, std::byte value) {
    void* block = nullptr;
    if (bytes > SIZE_MAX / 2 ||
        posix_memalign(&block, kAlignment, kBefore + bytes + after(bytes)) != 0)
      return nullptr;
    std::byte* const start = static_cast<std::byte*>(block) + kBefore;
    std::memcpy(block, full_margin().data(), kBefore);
    std::fill_n(start, bytes, value);
    std::memcpy(start + bytes, full_margin().data(), after(bytes));
    const std::scoped_lock lock(mutex_);
    sizes_[start] = bytes;
    return start;
  }

  std::size_t size_of(void* start) {
    const std::scoped_lock lock(mutex_);
    return sizes_.at(static_cast<std::byte*>(start));
  }

  void release(void* start) {
    if (start == nullptr) return;
    const std::scoped_lock lock(mutex_);
    const auto block = sizes_.extract(static_cast<std::byte*>(start));
    check(block.key(), block.mapped());
    std::free(block.key() - kBefore);
  }

  std::string take_overrun() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [start, bytes] : sizes_) check(start, bytes);
    return std::exchange(overrun_, {});
  }

 private:
  void check(const std::byte* start, std::size_t bytes) {
    const bool is_before = std::memcmp(start - kBefore, full_margin().data(), kBefore) != 0;
    if (is_before || std::memcmp(start + bytes, full_margin().data(), after(bytes)) != 0)
      overrun_ = fmt::format("{} of an array of {} bytes",
                             is_before ? "before the start" : "past the end", bytes);
  }

  std::mutex mutex_;
  std::map<std::byte*, std::size_t> sizes_;
  std::string overrun_;
};

Heap& heap() {
  static auto* const one = new Heap;
  return *one;
}

/// NumPy's PyDataMem_Handler, of version 1.
struct Handler {
  std::array<char, 127> name = {"strain"};
  std::uint8_t version = 1;
  void* context = nullptr;
  void* (*allocate)(void*, std::size_t) = [](void*, std::size_t bytes) {
    return heap().allocate(bytes, filler);
  };
  void* (*allocate_zeros)(void*, std::size_t, std::size_t) = [](void*, std::size_t count,
                                                                std::size_t size) {
    return heap().allocate(count * size, std::byte{});
  };
  void* (*reallocate)(void*, void*, std::size_t) = [](void*, void* old, std::size_t bytes) {
    void* const start = heap().allocate(bytes, filler);
    if (start == nullptr || old == nullptr) return start;
    std::memcpy(start, old, std::min(bytes, heap().size_of(old)));
    heap().release(old);
    return start;
  };
  void (*release)(void*, void*, std::size_t) = [](void*, void* start, std::size_t) {
    heap().release(start);
  };
};

}  // namespace

void fill_numpy_heap_with(std::byte value) { filler = value; }

std::string take_numpy_overrun() { return heap().take_overrun(); }

extern "C" void* strain_check_numpy_handler() {
  static Handler handler;
  return &handler;
}

}  // namespace strain::fuzz::checking

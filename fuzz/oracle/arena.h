#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "strain/fuzz/arguments.h"

namespace strain::fuzz {

/// The memory of the tensors that programs declare. Each buffer ends at a page that cannot be read
/// or written, and starts after a margin of sentinels, so that stray accesses show in an engine
/// that was built with no sanitizer. Some pages are kept from one program to the next.
class Arena {
 public:
  Arena() = default;
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// A buffer that is full of sentinels: NaN, 123 or true. It lives until `reset`.
  std::byte* allocate(std::int64_t elements, DType dtype);
  /// A buffer of zeros, whose pages take no memory until they are written.
  std::byte* zeros(std::size_t bytes);
  /// Whole pages between two guards, of at least that size. They live until `reset`.
  std::span<std::byte> pages(std::size_t least_bytes);
  /// From now on, in all of this process, a buffer starts at a guard page and has no margin.
  static void guard_starts();
  /// Whether the margin before a buffer from `allocate` still holds its sentinels.
  static bool margin_is_intact(const std::byte* buffer, DType dtype);
  void reset();

 private:
  struct Slot {
    std::byte* start;
    std::size_t bytes;
  };

  std::vector<Slot> used_;
  std::map<std::size_t, std::vector<std::byte*>> spare_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace strain::fuzz

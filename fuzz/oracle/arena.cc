#include "fuzz/oracle/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <new>

#include "fuzz/model/format.h"

namespace strain::fuzz {
namespace {

constexpr std::size_t kMargin = 64;
constexpr std::size_t kLargestSpare = 4 << 20;
constexpr std::size_t kMostSpare = 128 << 20;

bool guards_starts = false;

using Margin = std::array<std::byte, kMargin>;

const Margin& sentinels(DType dtype) {
  static const auto all = [] {
    std::array<Margin, kDTypes.size()> margins{};
    for (const DType each : kDTypes) {
      const Real value = is_floating(each) ? std::numeric_limits<Real>::quiet_NaN()
                                           : std::min<Real>(123, format_of(each).max);
      for (int at = 0; at < static_cast<int>(kMargin) / format_of(each).bytes; ++at) {
        store(value, margins[static_cast<std::size_t>(each)].data(), at, each);
      }
    }
    return margins;
  }();
  return all[static_cast<std::size_t>(dtype)];
}

std::size_t page_size() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

std::byte* map_between_guards(std::size_t bytes) {
  void* const mapped = mmap(nullptr, bytes + 2 * page_size(), PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  std::byte* const start = static_cast<std::byte*>(mapped) + page_size();
  if (mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return start;
}

void unmap(std::byte* start, std::size_t bytes) {
  munmap(start - page_size(), bytes + 2 * page_size());
}

}  // namespace

Arena::~Arena() {
  reset();
  for (const auto& [bytes, starts] : spare_) {
    for (std::byte* start : starts) unmap(start, bytes);
  }
}

std::span<std::byte> Arena::pages(std::size_t least_bytes) {
  const std::size_t bytes = std::max(std::bit_ceil(least_bytes), page_size());
  std::vector<std::byte*>& spare = spare_[bytes];
  if (spare.empty()) {
    spare.push_back(map_between_guards(bytes));
  } else {
    spare_bytes_ -= bytes;
  }
  used_.push_back({spare.back(), bytes});
  spare.pop_back();
  return {used_.back().start, bytes};
}

std::byte* Arena::allocate(std::int64_t elements, DType dtype) {
  const std::size_t wanted = kMargin + static_cast<std::size_t>(elements) * format_of(dtype).bytes;
  const std::span<std::byte> slot = pages(wanted);
  std::byte* const margin = slot.data() + (guards_starts ? 0 : slot.size() - wanted);
  const Margin& pattern = sentinels(dtype);
  for (std::size_t at = 0; at + kMargin <= wanted; at += kMargin)
    std::memcpy(margin + at, pattern.data(), kMargin);
  // The last piece may overlap the one before it, by a whole number of elements.
  std::memcpy(margin + wanted - kMargin, pattern.data(), kMargin);
  return guards_starts ? margin : margin + kMargin;
}

std::byte* Arena::zeros(std::size_t bytes) {
  // Pages of that size are never used twice.
  return pages(std::max(bytes, kLargestSpare + 1)).last(bytes).data();
}

void Arena::guard_starts() { guards_starts = true; }

bool Arena::margin_is_intact(const std::byte* buffer, DType dtype) {
  if (guards_starts) return true;
  const Margin& pattern = sentinels(dtype);
  std::byte changed{};
  for (std::size_t at = 0; at < kMargin; ++at) changed |= pattern[at] ^ (buffer - kMargin)[at];
  return changed == std::byte{};
}

void Arena::reset() {
  for (const Slot& slot : used_) {
    if (slot.bytes > kLargestSpare || spare_bytes_ + slot.bytes > kMostSpare) {
      unmap(slot.start, slot.bytes);
    } else {
      spare_[slot.bytes].push_back(slot.start);
      spare_bytes_ += slot.bytes;
    }
  }
  used_.clear();
}

}  // namespace strain::fuzz

#pragma once

// Comparing names. They are a few letters long, and in a fuzz target each call of memcmp goes
// through libFuzzer's hook, and a sanitizer's too.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace strain::fuzz {

inline bool is_same_name(std::string_view a, std::string_view b) {
  const std::size_t size = a.size();
  if (size != b.size()) return false;
  if (size < 4 || size > 8) return std::mismatch(a.begin(), a.end(), b.begin()).first == a.end();
  const auto four_at = [](const char* letters) {
    std::uint32_t four = 0;
    std::memcpy(&four, letters, sizeof four);
    return four;
  };
  return four_at(a.data()) == four_at(b.data()) && four_at(&a[size - 4]) == four_at(&b[size - 4]);
}

/// Alphabetical, as std::less is.
struct NameOrder {
  using is_transparent = void;

  bool operator()(std::string_view a, std::string_view b) const {
    const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
    return in_b != b.end() && (in_a == a.end() || *in_a < *in_b);
  }
};

}  // namespace strain::fuzz

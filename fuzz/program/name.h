#pragma once

// Comparing names. They are a few letters long, and in a fuzz target each call of memcmp goes
// through libFuzzer's hook, and a sanitizer's too.

#include <algorithm>
#include <string_view>

namespace strain::fuzz {

inline bool is_same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && std::mismatch(a.begin(), a.end(), b.begin()).first == a.end();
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

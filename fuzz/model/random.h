#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string_view>
#include <utility>

namespace strain::fuzz {

/// SplitMix64. Stored programs depend on its output, which is the same on every machine.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() { return mix(state_ += 0x9E3779B97F4A7C15U); }

  /// In [0, count), for a positive count.
  std::int64_t below(std::int64_t count) {
    return static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(count));
  }
  /// In [low, high].
  std::int64_t between(std::int64_t low, std::int64_t high) { return low + below(high - low + 1); }
  bool percent(int chance) { return below(100) < chance; }
  /// In [0, 1), with 53 bits.
  double fraction() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }

  template <typename T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(std::ssize(items))];
  }
  template <typename Items>
  auto& among(Items& items) {
    return items[below(std::ssize(items))];
  }
  template <typename Items>
  void shuffle(Items& items) {
    for (auto i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

  static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31U);
  }

  static std::uint64_t hash(std::string_view text) {
    std::uint64_t state = 1;
    for (const char c : text) state = mix(state + static_cast<unsigned char>(c));
    return state;
  }

 private:
  std::uint64_t state_;
};

}  // namespace strain::fuzz

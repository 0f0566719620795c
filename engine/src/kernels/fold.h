#pragma once

// Functions of two elements or two Vectors, and the fold of a dense row by one of them.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/vector.h"

namespace strain::detail {

inline constexpr auto kPlus = [](auto a, auto b) STRAIN_INLINE { return a + b; };
inline constexpr auto kTimes = [](auto a, auto b) STRAIN_INLINE { return a * b; };
// NOLINTNEXTLINE(misc-redundant-expression): unlike std::isnan, this takes integers and Vectors.
inline constexpr auto kIsNan = [](auto a) STRAIN_INLINE { return a != a; };
// A NaN wins a maximum or minimum. Only the inner choice, which is one instruction, waits for b.
inline constexpr auto kLarger = [](auto a, auto b) STRAIN_INLINE {
  return kIsNan(a) ? a : a > b ? a : b;
};
inline constexpr auto kSmaller = [](auto a, auto b) STRAIN_INLINE {
  return kIsNan(a) ? a : a < b ? a : b;
};
inline constexpr auto kItself = [](auto a) STRAIN_INLINE { return a; };

/// The type in which T's sums and products wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;

/// Where a maximum and a minimum start.
template <class T>
constexpr T kLowest =
    std::is_integral_v<T> ? std::numeric_limits<T>::min() : -std::numeric_limits<T>::infinity();
template <class T>
constexpr T kHighest =
    std::is_integral_v<T> ? std::numeric_limits<T>::max() : std::numeric_limits<T>::infinity();

/// Folds `term` of each of `count` elements, a multiple of Totals, in that many running totals.
template <int Totals, class Acc, int Bytes, class T, class Fold, class Term>
STRAIN_INLINE inline Acc fold_in_lanes(const T* in, std::int64_t count, Fold fold, Term term) {
  constexpr int kLanes = std::min<int>(Bytes / sizeof(Acc), Totals);
  constexpr int kVectors = Totals / kLanes;
  using Lanes = Vector<Acc, kLanes>;
  const auto terms_at = [&](std::int64_t i, std::int64_t v) STRAIN_INLINE {
    return term(__builtin_convertvector(load<kLanes>(in + i + v * kLanes), Lanes));
  };
  Lanes totals[kVectors];
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) totals[v] = terms_at(0, v);
  for (std::int64_t i = Totals; i < count; i += Totals) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) totals[v] = fold(terms_at(i, v), totals[v]);
    prefetch_after(in + i);
    prefetch_after(in + i + Totals / 2);
  }
#pragma GCC unroll 16
  for (int v = kVectors - 1; v > 0; --v) {
    const int partner = v - static_cast<int>(std::bit_floor(static_cast<unsigned>(v)));
    totals[partner] = fold(totals[partner], totals[v]);
  }
  return fold_lanes<Acc, kLanes>(totals[0], fold);
}

/// Folds `term` of each element into `start`, working in Acc. There are as many running totals at
/// every width, so the order depends on `count` alone.
template <class Acc, int Bytes, class T, class Fold, class Term = decltype(kItself)>
STRAIN_INLINE inline Acc fold_row(Width<Bytes> /*width*/, const T* in, std::int64_t count,
                                  Acc start, Fold fold, Term term = {}) {
  const std::int64_t body = count / 32 * 32;
  const std::int64_t tail = count / 8 * 8;
  if (body > 0) start = fold(start, fold_in_lanes<32, Acc, Bytes>(in, body, fold, term));
  if (tail > body)
    start = fold(start, fold_in_lanes<8, Acc, Bytes>(in + body, tail - body, fold, term));
  for (std::int64_t i = tail; i < count; ++i) start = fold(start, term(static_cast<Acc>(in[i])));
  return start;
}

}  // namespace strain::detail

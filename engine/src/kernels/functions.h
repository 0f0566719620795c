#pragma once

// Elementary functions. The C library's take one element at a time, so those for f32 are written
// here with no branch and no table, which lets the compiler vectorise a loop over them. Each is
// within 2 ulps, unless it says otherwise. The polynomials in f32 are minimax fits, on the ranges
// named beside them, and those in f64 are Taylor series.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "kernels/vector.h"

namespace strain::detail::math {

template <class T, class... Rest>
STRAIN_INLINE inline T polynomial(T x, T constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return polynomial(x, rest...) * x + constant;
  }
}

// The first has few bits, so that its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62ep-1F;
inline constexpr float kLn2Low = 3.19461849e-05F;

/// e^x as 2^n * (1 + rest), for x within 110 of zero.
struct Exponential {
  STRAIN_INLINE explicit Exponential(float x) {
    // Adding this rounds to a whole number, and leaves it in the low bits.
    constexpr float kShift = 0x1.8p23F;
    const float shifted = x * std::numbers::log2e_v<float> + kShift;
    const float whole = shifted - kShift;
    const float r = (x - whole * kLn2High) - whole * kLn2Low;  // Within ln(2) / 2 of zero.
    n = std::bit_cast<std::uint32_t>(shifted) - std::bit_cast<std::uint32_t>(kShift);
    rest = r * r *
               polynomial(r, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836653821F,
                          0.00138825155F) +
           r;
  }

  /// For an exponent from -126 to 127, modulo 2^32.
  STRAIN_INLINE static float power_of_two(std::uint32_t exponent) {
    return std::bit_cast<float>((exponent + 127) << 23);
  }

  std::uint32_t n;
  float rest;
};

/// A NaN stays one.
template <class T>
STRAIN_INLINE inline T at_least(std::type_identity_t<T> low, T x) {
  return low > x ? low : x;
}
template <class T>
STRAIN_INLINE inline T at_most(std::type_identity_t<T> high, T x) {
  return high < x ? high : x;
}

STRAIN_INLINE inline float exp(float x) {
  const Exponential e(at_most(89, at_least(-105, x)));
  // In two steps, since 2^n alone may be out of range when the result is not.
  const auto half = static_cast<std::uint32_t>(static_cast<std::int32_t>(e.n) >> 1);
  const float first = Exponential::power_of_two(half);
  return (e.rest * first + first) * Exponential::power_of_two(e.n - half);
}

/// factor * e^x in fewer steps, for x of at most zero and a factor of at most one.
STRAIN_INLINE inline float decay(float x, float factor = 1) {
  const Exponential e(at_least(-105, x));
  const float small = factor * 0x1p-32F;  // 2^n alone may be too small to be a normal number.
  return (e.rest * small + small) * Exponential::power_of_two(e.n + 32);
}

STRAIN_INLINE inline float expm1(float x) {
  const Exponential e(at_most(89, at_least(-20, x)));
  const float half = Exponential::power_of_two(e.n - 1);
  return std::copysign(e.n == 0 ? e.rest : 2 * (half * e.rest + (half - 0.5F)), x);
}

STRAIN_INLINE inline float tanh(float x) {
  const Exponential e(2 * at_most(10, std::abs(x)));
  const float scale = Exponential::power_of_two(e.n);
  return std::copysign((scale * e.rest + (scale - 1)) / (scale * e.rest + (scale + 1)), x);
}

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// A positive, finite x as 2^whole * (1 + f), with 1 + f between the root of a half and that of
/// two.
struct Binade {
  STRAIN_INLINE explicit Binade(float x) {
    const bool is_subnormal = x < 0x1p-126F;
    const auto bits = std::bit_cast<std::uint32_t>(is_subnormal ? x * 0x1p24F : x);
    const auto n =
        static_cast<std::int32_t>(bits - std::bit_cast<std::uint32_t>(0.70710678F)) >> 23;
    f = std::bit_cast<float>(bits - (static_cast<std::uint32_t>(n) << 23)) - 1;
    whole = static_cast<float>(n) - (is_subnormal ? 24.0F : 0.0F);
  }

  float whole;
  float f;
};

/// log(x) + small.
STRAIN_INLINE inline float log_plus(float x, float small) {
  const auto [whole, f] = Binade(x);
  // log(1 + f) is 2 atanh(s), whose first term 2s equals f - sf.
  const float s = f / (2 + f);
  const float later = s * s * polynomial(s * s, 0.666667759F, 0.399775386F, 0.298718572F);
  const float result = whole * kLn2High + (f - (s * (f - later) - (whole * kLn2Low + small)));
  const float outside = x == 0 ? -kInfinity : x > 0 ? x : kNan;
  return x > 0 && x < kInfinity ? result : outside;
}

STRAIN_INLINE inline float log(float x) { return log_plus(x, 0); }

STRAIN_INLINE inline float log1p(float x) {
  const float sum = 1 + x;
  const float result = log_plus(sum, (x - (sum - 1)) / sum);
  return sum == 1 ? x : result;
}

/// x^y for x of at least zero. It works in f64, so a result that f32 can hold is exact.
STRAIN_INLINE inline float pow_of_size(float x, float y) {
  constexpr double kShift = 0x1.8p52;
  const auto [whole, f] = Binade(x);
  const double s = f / (2.0 + f);
  const double atanh =
      s * polynomial(s * s, 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13);
  const float doublings = x == 0 ? -kInfinity : x < kInfinity ? whole : x;
  const double exponent =
      at_most(200.0, at_least(-200.0, y * (atanh * (2 * std::numbers::log2e) + doublings)));
  const double shifted = exponent + kShift;
  const double r = (exponent - (shifted - kShift)) * std::numbers::ln2;
  const auto scale = std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023) << 52);
  return static_cast<float>(scale * polynomial(r, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120,
                                               1.0 / 720, 1.0 / 5040, 1.0 / 40320));
}

/// With the special cases of C's.
STRAIN_INLINE inline float pow(float x, float y) {
  const float size = std::abs(y);
  // From 2^23 to 2^24 the last bit counts ones, and beyond that every number is even.
  const float lifted = size < 0x1p23F ? size + 0x1p23F : size;
  const bool is_fraction = size < 0x1p23F && lifted - 0x1p23F != size;
  const std::uint32_t odd =
      is_fraction || size >= 0x1p24F ? 0 : std::bit_cast<std::uint32_t>(lifted) << 31;
  const float general = pow_of_size(std::abs(x), y);
  const float result = y == 0 || x == 1 || (x == -1 && size == kInfinity) ? 1 : general;
  const auto with_sign = std::bit_cast<float>(std::bit_cast<std::uint32_t>(result) |
                                              (odd & std::bit_cast<std::uint32_t>(x)));
  return is_fraction && x < 0 && x > -kInfinity ? kNan : with_sign;
}

STRAIN_INLINE inline float erf(float x) {
  // For x within 1 of zero.
  const float near = x * polynomial(x * x, 0.128379121F, -0.37612325F, 0.112801798F, -0.0267113112F,
                                    0.00491755083F, -0.00056314189F) +
                     x;
  // For the rest. The fit ends at 10.2, where it is zero in f32.
  const float t = 1 / (1 + std::abs(x));
  const float complement =
      decay(-x * x, t * polynomial(t, 0.564157128F, 0.56549871F, 0.260565162F, -0.0949466899F,
                                   -1.62761629F, 2.34029388F, -1.05091333F));
  return std::abs(x) < 1 ? near : std::copysign(1 - complement, x);
}

/// factor times the standard normal distribution function, as factor / (1 + 2^t). Unlike 1 + erf,
/// that keeps its precision below zero: 2 ulps at -1, and 14 bits at -13.
STRAIN_INLINE inline float normal_cdf(float x, float factor = 1) {
  // The ends of the fit. The divisor has just overflowed at the first, and is one at the second.
  const float y = at_most(6, at_least(-13.07F, x));
  const float s = y * y;
  const float bend =
      polynomial(s, 0.104842208F, 0.0110992659F, 0.000727075792F, 6.3913717e-06F, 4.15250767e-09F) /
      polynomial(s, 1.0F, 0.106890142F, 0.00846580509F, 0.000151386383F, 3.66425439e-07F);
  // t is y * (slope - 2). Its fraction takes the product with 2 apart, since that one is exact.
  const float slope = -0.302208198F - s * bend;
  // Adding this rounds t to a whole number, and leaves the exponent of 2^t in the low bits.
  constexpr float kShift = 0x1.8p23F + 127;
  const float shifted = y * (slope - 2) + kShift;
  const float r = y * slope + (-2 * y - (shifted - kShift));  // Within a half of zero.
  const auto scale = std::bit_cast<float>(std::bit_cast<std::uint32_t>(shifted) << 23);
  return factor / (polynomial(r, 1.0F, 0.693147182F, 0.240226477F, 0.0555033237F, 0.00961843785F,
                              0.00133989006F, 0.00015353343F) *
                       scale +
                   1);
}

/// Beyond this, `sin_of_moderate` would need more bits of pi.
inline constexpr float kLargestModerate = 0x1p20F;

/// sin(x + QuarterTurns * pi / 2), for 0 or 1 quarter turns.
template <int QuarterTurns>
STRAIN_INLINE inline float sin_of_moderate(float x) {
  constexpr double kShift = 0x1.8p52;
  constexpr double kPiHigh = 0x1.921fb54p1;
  constexpr double kPiLow = 0x1.10b4611a62633p-29;
  const double shifted = (x * std::numbers::inv_pi + 0.5 * QuarterTurns) + kShift;
  const double half_turns = (shifted - kShift) - 0.5 * QuarterTurns;
  // Within pi / 2 of zero. An odd number of half turns changes the sign.
  const double wide = (x - half_turns * kPiHigh) - half_turns * kPiLow;
  const auto r = static_cast<float>(std::bit_cast<double>(
      std::bit_cast<std::uint64_t>(wide) ^ (std::bit_cast<std::uint64_t>(shifted) << 63)));
  const float rest =
      polynomial(r * r, -0.166666597F, 0.00833306555F, -0.000198095207F, 2.60558977e-06F);
  return std::copysign(at_most(1, std::abs(r * (r * r) * rest + r)), r);
}

inline double exp(double x) { return std::exp(x); }
inline double decay(double x) { return std::exp(x); }
inline double pow(double x, double y) { return std::pow(x, y); }
inline double expm1(double x) { return std::expm1(x); }
inline double tanh(double x) { return std::tanh(x); }
inline double log(double x) { return std::log(x); }
inline double log1p(double x) { return std::log1p(x); }
inline double erf(double x) { return std::erf(x); }
inline double normal_cdf(double x, double factor = 1) {
  return factor * (std::erfc(-x / std::numbers::sqrt2) / 2);
}

template <class T>
STRAIN_INLINE inline T logistic(T x) {
  // The exponential of a large argument would overflow, and flush a small result to zero.
  const T e = decay(-std::abs(x));
  return (x < 0 ? e : 1) / (1 + e);
}

}  // namespace strain::detail::math

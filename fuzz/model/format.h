#pragma once

// The number formats behind the dtypes.

#include <array>
#include <cstddef>
#include <limits>
#include <string>

#include "fuzz/program/dtype.h"

namespace strain::fuzz {

/// Holds every value of every dtype exactly, i64 included.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64, "the oracle needs an extended long double");

enum class Category : std::uint8_t { boolean, integer, floating };

struct Format {
  Category category;
  int bytes;
  Real lowest;
  Real max;
  /// The largest relative error of one rounding, and the least normal and subnormal values.
  Real roundoff = 0;
  Real min_normal = 0;
  Real tiny = 0;
};

inline constexpr std::array<Format, kDTypes.size()> kFormats = {{
    {Category::floating, 2, -65504, 65504, 0x1p-11L, 0x1p-14L, 0x1p-24L},
    {Category::floating, 2, -0x1.fep127L, 0x1.fep127L, 0x1p-8L, 0x1p-126L, 0x1p-133L},
    {Category::floating, 4, -0x1.fffffep127L, 0x1.fffffep127L, 0x1p-24L, 0x1p-126L, 0x1p-149L},
    {Category::floating, 8, -0x1.fffffffffffffp1023L, 0x1.fffffffffffffp1023L, 0x1p-53L, 0x1p-1022L,
     0x1p-1074L},
    {Category::integer, 4, -0x1p31L, 0x1p31L - 1},
    {Category::integer, 8, -0x1p63L, 0x1p63L - 1},
    {Category::integer, 1, 0, 255},
    {Category::boolean, 1, 0, 1},
}};

constexpr const Format& format_of(DType dtype) { return kFormats[static_cast<std::size_t>(dtype)]; }
constexpr Category category_of(DType dtype) { return format_of(dtype).category; }
constexpr bool is_floating(DType dtype) { return category_of(dtype) == Category::floating; }
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// The smallest dtype of the higher category that holds both, as in PyTorch.
DType promoted(DType a, DType b);

/// Any NaN is the same as another, and the two zeros differ.
bool is_same(Real a, Real b);

Real real_of(const Scalar& scalar);
Category category_of(const Scalar& scalar);

/// Whether `dtype` holds `value` without overflow, and for an integer dtype without a fraction.
bool fits(Real value, DType dtype);
double rounded_to_half(double value, DType dtype);
/// The nearest value of a floating dtype, with ties to even.
inline Real rounded(Real value, DType dtype) {
  if (dtype == DType::f32) return static_cast<float>(value);
  const auto wide = static_cast<double>(value);
  return dtype == DType::f64 ? wide : rounded_to_half(wide, dtype);
}
/// `value` modulo the range of an integer dtype. For bool, whether it is not zero.
Real wrapped(__int128 value, DType dtype);

Real load(const std::byte* storage, std::int64_t position, DType dtype);
/// `value` must fit an integer dtype. It is rounded to a floating one.
void store(Real value, std::byte* storage, std::int64_t position, DType dtype);

/// The shortest text that tells `value` from its neighbours in `dtype`.
std::string print_real(Real value, DType dtype);

}  // namespace strain::fuzz

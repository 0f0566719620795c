#pragma once

// The number formats behind the dtypes.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <string>

#include "fuzz/model/packed_real.h"
#include "fuzz/program/dtype.h"

namespace strain::fuzz {

enum class Category : std::uint8_t { boolean, integer, floating };

/// In double, all is exact but the greatest i64.
template <typename R>
struct FormatIn {
  Category category;
  int bytes;
  R lowest;
  R max;
  /// The largest relative error of one rounding, and the least normal and subnormal values.
  R roundoff = 0;
  R min_normal = 0;
  R tiny = 0;
};
using Format = FormatIn<Real>;

template <typename R>
inline constexpr std::array<FormatIn<R>, kDTypes.size()> kFormats = {{
    {Category::floating, 2, -65504, 65504, 0x1p-11, 0x1p-14, 0x1p-24},
    {Category::floating, 2, -0x1.fep127, 0x1.fep127, 0x1p-8, 0x1p-126, 0x1p-133},
    {Category::floating, 4, -0x1.fffffep127, 0x1.fffffep127, 0x1p-24, 0x1p-126, 0x1p-149},
    {Category::floating, 8, -0x1.fffffffffffffp1023, 0x1.fffffffffffffp1023, 0x1p-53, 0x1p-1022,
     0x1p-1074},
    {Category::integer, 4, -0x1p31, 0x1p31 - 1},
    {Category::integer, 8, -0x1p63, R{0x1p63} - 1},
    {Category::integer, 1, 0, 255},
    {Category::boolean, 1, 0, 1},
    {Category::integer, 1, -128, 127},
    {Category::integer, 2, -32768, 32767},
    {Category::floating, 1, -448, 448, 0x1p-4, 0x1p-6, 0x1p-9},
    {Category::floating, 1, -57344, 57344, 0x1p-3, 0x1p-14, 0x1p-16},
}};

/// The same ranges, with the precision of f64.
template <typename R>
inline constexpr auto kIdealFormats = [] {
  auto formats = kFormats<R>;
  for (FormatIn<R>& format : formats) format.roundoff = std::min<R>(format.roundoff, 0x1p-53);
  return formats;
}();

template <typename R = Real>
constexpr const FormatIn<R>& format_of(DType dtype) {
  return kFormats<R>[static_cast<std::size_t>(dtype)];
}
constexpr Category category_of(DType dtype) { return format_of(dtype).category; }
constexpr bool is_floating(DType dtype) { return category_of(dtype) == Category::floating; }
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
/// Engines store these, and convert to and from them, but do not compute in them.
constexpr bool is_f8(DType dtype) { return dtype == DType::f8e4m3 || dtype == DType::f8e5m2; }
/// The floats that engines reach by way of f32.
constexpr bool is_below_f32(DType dtype) { return is_half(dtype) || is_f8(dtype); }

/// The smallest dtype of the higher category that holds both, as in PyTorch.
DType promoted(DType a, DType b);

/// Any NaN is the same as another, and the two zeros differ.
bool is_same(Real a, Real b);

Real real_of(const Scalar& scalar);
Category category_of(const Scalar& scalar);

/// Whether `dtype` holds `value` without overflow, and for an integer dtype without a fraction.
bool fits(Real value, DType dtype);
/// f8e4m3 has no infinity, and gives NaN in its place.
double rounded_below_f32(double value, DType dtype);
/// The nearest value of a floating dtype, with ties to even.
template <std::floating_point R>
R rounded(R value, DType dtype) {
  if (dtype == DType::f32) return static_cast<float>(value);
  const auto wide = static_cast<double>(value);
  return dtype == DType::f64 ? wide : rounded_below_f32(wide, dtype);
}
inline Real rounded(PackedReal value, DType dtype) { return rounded<Real>(value, dtype); }
/// `value` modulo the range of an integer dtype. For bool, whether it is not zero.
inline std::int64_t wrapped(__int128 value, DType dtype) {
  if (dtype == DType::i32) return static_cast<std::int32_t>(value);
  if (dtype == DType::u8) return static_cast<std::uint8_t>(value);
  if (dtype == DType::i8) return static_cast<std::int8_t>(value);
  if (dtype == DType::i16) return static_cast<std::int16_t>(value);
  return dtype == DType::boolean ? std::int64_t{value != 0} : static_cast<std::int64_t>(value);
}
/// The value of a whole number that i64 holds.
inline std::int64_t integer_of(PackedReal value) {
  return value.is_double() ? static_cast<std::int64_t>(value.head())
                           : static_cast<std::int64_t>(Real{value});
}

inline float value_of_f16(std::uint32_t bits) {
  const std::uint32_t size = bits & 0x7FFFU;
  // Moved up into an f32, a normal number is off by the difference of the two biases.
  const float finite = size < 0x400U ? static_cast<float>(size) * 0x1p-24F
                                     : std::bit_cast<float>(size << 13U) * 0x1p112F;
  const float value = size < 0x7C00U ? finite : size == 0x7C00U ? HUGE_VALF : NAN;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) | (bits ^ size) << 16U);
}

/// Its bits are those of the upper byte of an f16, with a bias that is less by 8.
inline float value_of_f8e4m3(std::uint32_t bits) {
  const std::uint32_t size = bits & 0x7FU;
  return value_of_f16((size == 0x7FU ? 0x7E00U : size << 7U) | (bits ^ size) << 8U) * 0x1p8F;
}

[[gnu::always_inline]] inline PackedReal load_packed(const std::byte* storage,
                                                     std::int64_t position, DType dtype) {
  const auto read = [&](auto value) {
    std::memcpy(&value, storage + position * std::int64_t{sizeof value}, sizeof value);
    return value;
  };
  switch (dtype) {
    case DType::f16:
      return value_of_f16(read(std::uint16_t{}));
    case DType::bf16:
      return std::bit_cast<float>(std::uint32_t{read(std::uint16_t{})} << 16U);
    case DType::f32:
      return read(float{});
    case DType::f64:
      return read(double{});
    case DType::i32:
      return read(std::int32_t{});
    case DType::i64:
      return read(std::int64_t{});
    case DType::i8:
      return std::int32_t{read(std::int8_t{})};
    case DType::i16:
      return std::int32_t{read(std::int16_t{})};
    case DType::f8e4m3:
      return value_of_f8e4m3(read(std::uint8_t{}));
    case DType::f8e5m2:
      return value_of_f16(std::uint32_t{read(std::uint8_t{})} << 8U);
    // A bool that holds 2 reads as 2, which is then reported as wrong.
    default:
      return read(std::uint8_t{});
  }
}
inline Real load(const std::byte* storage, std::int64_t position, DType dtype) {
  return load_packed(storage, position, dtype);
}
/// `value` must fit an integer dtype. It is rounded to a floating one.
void store(PackedReal value, std::byte* storage, std::int64_t position, DType dtype);

/// The shortest text that tells `value` from its neighbours in `dtype`.
std::string print_real(Real value, DType dtype);

}  // namespace strain::fuzz

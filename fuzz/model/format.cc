#include "fuzz/model/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace strain::fuzz {
namespace {

template <typename T>
void write(T value, std::byte* storage, std::int64_t position) {
  std::memcpy(storage + position * std::int64_t{sizeof(T)}, &value, sizeof(T));
}

/// For a value that f16 holds.
std::uint16_t bits_of_f16(float value) {
  const float size = std::fabs(value);
  const std::uint32_t bits = !std::isfinite(size) ? (std::isnan(size) ? 0x7E00U : 0x7C00U)
                             : size < 0x1p-14F
                                 ? static_cast<std::uint32_t>(size * 0x1p24F)
                                 : std::bit_cast<std::uint32_t>(size * 0x1p-112F) >> 13U;
  return static_cast<std::uint16_t>(bits | (std::signbit(value) ? 0x8000U : 0));
}

// Adding a number whose last place is the format's last place makes the hardware do the rounding.
template <DType Narrow>
double rounded_to(double value) {
  constexpr FormatIn<double> format = format_of<double>(Narrow);
  const double size = std::fabs(value);
  if (!(size < 2 * format.max)) return std::isnan(value) ? value : std::copysign(HUGE_VAL, value);
  constexpr std::uint64_t kExponentBits = 0x7FFULL << 52U;
  const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) & kExponentBits);
  const double shifter = std::max(binade, format.min_normal) * format.roundoff * 0x1p53;
  const double result = (size + shifter) - shifter;
  return std::copysign(result > format.max ? HUGE_VAL : result, value);
}

}  // namespace

DType promoted(DType a, DType b) {
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  if (a != b && is_half(a) && is_half(b)) return DType::f32;
  if (a != b && format_of(a).bytes == 1 && format_of(b).bytes == 1)
    return is_floating(a) ? DType::f16 : DType::i16;
  return format_of(a).bytes >= format_of(b).bytes ? a : b;
}

bool is_same(Real a, Real b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

Real real_of(const Scalar& scalar) {
  return std::visit([](auto value) { return static_cast<Real>(value); }, scalar);
}

Category category_of(const Scalar& scalar) {
  if (std::holds_alternative<bool>(scalar)) return Category::boolean;
  return std::holds_alternative<double>(scalar) ? Category::floating : Category::integer;
}

bool fits(Real value, DType dtype) {
  const Format& format = format_of(dtype);
  const bool in_range = value >= format.lowest && value <= format.max;
  return is_floating(dtype)
             ? in_range || std::isnan(value) || (std::isinf(value) && dtype != DType::f8e4m3)
             : in_range && value == static_cast<Real>(static_cast<std::int64_t>(value));
}

double rounded_below_f32(double value, DType dtype) {
  if (dtype == DType::f16) return rounded_to<DType::f16>(value);
  if (dtype == DType::bf16) return rounded_to<DType::bf16>(value);
  if (dtype == DType::f8e5m2) return rounded_to<DType::f8e5m2>(value);
  const double nearest = rounded_to<DType::f8e4m3>(value);
  return std::isinf(nearest) ? std::numeric_limits<double>::quiet_NaN() : nearest;
}

void store(PackedReal value, std::byte* storage, std::int64_t position, DType dtype) {
  const auto nearest = [&](DType floating) {
    return value.is_double() ? rounded(value.head(), floating)
                             : static_cast<double>(rounded(value, floating));
  };
  switch (dtype) {
    case DType::f16:
      return write(bits_of_f16(static_cast<float>(nearest(DType::f16))), storage, position);
    case DType::bf16: {
      const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(nearest(DType::bf16)));
      return write(static_cast<std::uint16_t>(bits >> 16U), storage, position);
    }
    case DType::f32:
      return write(static_cast<float>(nearest(DType::f32)), storage, position);
    case DType::f64:
      return write(nearest(DType::f64), storage, position);
    case DType::i32:
      return write(static_cast<std::int32_t>(integer_of(value)), storage, position);
    case DType::i64:
      return write(integer_of(value), storage, position);
    case DType::i16:
      return write(static_cast<std::int16_t>(integer_of(value)), storage, position);
    case DType::f8e4m3: {
      const std::uint32_t bits = bits_of_f16(static_cast<float>(nearest(dtype)) * 0x1p-8F);
      const std::uint32_t size = std::min((bits & 0x7FFFU) >> 7U, 0x7FU);
      return write(static_cast<std::uint8_t>(size | (bits >> 15U << 7U)), storage, position);
    }
    case DType::f8e5m2:
      return write(static_cast<std::uint8_t>(bits_of_f16(static_cast<float>(nearest(dtype))) >> 8U),
                   storage, position);
    default:
      return write(static_cast<std::uint8_t>(integer_of(value)), storage, position);
  }
}

std::string print_real(Real value, DType dtype) {
  if (std::isnan(value)) return "nan";
  if (dtype == DType::boolean && (value == 0 || value == 1)) return value == 0 ? "false" : "true";
  if (!is_floating(dtype)) return std::to_string(static_cast<std::int64_t>(value));
  return dtype == DType::f64 ? fmt::format("{}", static_cast<double>(value))
                             : fmt::format("{}", static_cast<float>(value));
}

}  // namespace strain::fuzz

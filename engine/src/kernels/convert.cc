#include "kernels/convert.h"

#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "base/arithmetic.h"
#include "kernels/vector.h"

namespace strain::detail {
namespace {

/// Outside memory can hold any byte where a bool is expected, and loading that as `bool` is
/// undefined.
struct Flag {
  std::uint8_t byte;
};

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The neighbouring float with an odd last bit, unless the value is exact. Rounding that to 16 bits
/// gives what rounding the value itself would.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const auto bits = std::bit_cast<std::uint32_t>(nearest);
  return std::bit_cast<float>((std::abs(nearest) > std::abs(value) ? bits - 1 : bits) | 1U);
}

float round_to_odd(std::int64_t value) {
  constexpr std::int64_t kExact = std::int64_t{1} << 53;
  constexpr std::int64_t kLostBits = 0x7ff;
  if ((value > kExact || value < -kExact) && (value & kLostBits) != 0) {
    value = (value & ~kLostBits) | (kLostBits + 1);
  }
  return round_to_odd(static_cast<double>(value));
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Flag>) {
    return convert<To>(static_cast<std::uint8_t>(value.byte != 0));
  } else if constexpr (std::is_same_v<From, To>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Flag>) {
    return {static_cast<std::uint8_t>(value != 0)};
  } else if constexpr (kIsHalf<To> && std::is_integral_v<From>) {
    return To(round_to_odd(static_cast<std::int64_t>(value)));
  } else if constexpr (kIsHalf<To> && std::is_same_v<From, double>) {
    return To(round_to_odd(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// The pairs that every op meets: a dtype and its compute dtype, and a mask and f32.
template <class A, class B>
constexpr bool kIsUsual =
    (std::is_same_v<A, float> &&
     (kIsHalf<B> || std::is_same_v<B, Flag> || std::is_same_v<B, double>)) ||
    (std::is_same_v<A, std::int64_t> && (std::is_same_v<B, std::int32_t> || sizeof(B) == 1));

template <class From, class To>
void convert_row(std::byte* to, std::int64_t to_step, const std::byte* from, std::int64_t from_step,
                 std::int64_t count) {
  const auto step = [](std::byte* out, const std::byte* in) STRAIN_INLINE {
    From value;
    std::memcpy(&value, in, sizeof value);
    const To result = convert<To>(value);
    std::memcpy(out, &result, sizeof result);
  };
  // Steps known at compile time let the compiler vectorise the common cases.
  constexpr std::int64_t kOut = sizeof(To);
  constexpr std::int64_t kIn = sizeof(From);
  if (count > 1 && to_step == kOut && from_step == kIn) {
    if constexpr (std::is_same_v<From, To> && !std::is_same_v<From, Flag>) {
      std::memcpy(to, from, count * kOut);
    } else {
      const auto dense = [=](auto /*width*/) STRAIN_INLINE {
        std::byte* const out = to;
        const std::byte* const in = from;
        const std::int64_t end = count;
#pragma omp simd
        for (std::int64_t i = 0; i < end; ++i) step(out + i * kOut, in + i * kIn);
      };
      if constexpr (kIsUsual<From, To> || kIsUsual<To, From>) {
        vectorised(dense);
      } else {
        dense(Width<16>());
      }
    }
    return;
  }
  if constexpr (std::is_same_v<From, To>) {
    if (to_step == kOut && from_step == 0) {
      std::array<std::byte, kIn> value;
      std::memcpy(value.data(), from, kIn);
      for (std::int64_t i = 0; i < count; ++i) step(to + i * kOut, value.data());
      return;
    }
  }
  for (std::int64_t i = 0; i < count; ++i) step(to + i * to_step, from + i * from_step);
}

template <class... T>
struct ConverterTable {
  template <class From>
  static constexpr std::array kFrom = {&convert_row<From, T>...};
  static constexpr std::array kAll = {kFrom<T>...};
};

}  // namespace

Converter converter(DType from, DType to) {
  using InDTypeOrder = ConverterTable<Flag, std::uint8_t, std::int8_t, std::int32_t, std::int64_t,
                                      Float16, BFloat16, float, double>;
  return InDTypeOrder::kAll[static_cast<std::size_t>(from)][static_cast<std::size_t>(to)];
}

Cell to_cell(Scalar value, DType dtype) {
  const bool is_float = is_floating(value.dtype());
  const Cell given =
      is_float ? std::bit_cast<Cell>(value.to_double()) : std::bit_cast<Cell>(value.to_integer());
  Cell cell;
  converter(is_float ? DType::kF64 : DType::kI64, dtype)(cell.bytes, 0, given.bytes, 0, 1);
  return cell;
}

}  // namespace strain::detail

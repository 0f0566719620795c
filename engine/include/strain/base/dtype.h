#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>

#include "strain/base/half.h"

namespace strain {

/// The type of a tensor's elements.
enum class DType : std::uint8_t { kBool, kU8, kI8, kI32, kI64, kF16, kBF16, kF32, kF64 };

/// "bool", "u8", "i8", "i32", "i64", "f16", "bf16", "f32" or "f64".
std::string_view to_string(DType dtype);

/// Bytes per element.
constexpr std::int64_t size_of(DType dtype) {
  constexpr std::int64_t kSizes[] = {1, 1, 1, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}

constexpr bool is_floating(DType dtype) { return dtype >= DType::kF16; }

/// The dtype in which two tensors of these dtypes meet.
constexpr DType promote_types(DType a, DType b) {
  const DType low = a < b ? a : b;
  const DType high = a < b ? b : a;
  if (low == DType::kU8 && high == DType::kI8) return DType::kI32;
  return low == DType::kF16 && high == DType::kBF16 ? DType::kF32 : high;
}

/// Whether a result may be written into a tensor of dtype `to`: floats only into floats, and
/// integers into anything but bool.
constexpr bool can_cast(DType from, DType to) {
  return is_floating(from) ? is_floating(to) : from == DType::kBool || to != DType::kBool;
}

/// The C++ types that stand for a dtype.
template <class T>
concept Element =
    std::same_as<T, bool> || std::same_as<T, std::uint8_t> || std::same_as<T, std::int8_t> ||
    std::same_as<T, std::int32_t> || std::same_as<T, std::int64_t> || std::same_as<T, Float16> ||
    std::same_as<T, BFloat16> || std::same_as<T, float> || std::same_as<T, double>;

template <Element T>
inline constexpr DType kDTypeOf = std::same_as<T, bool>           ? DType::kBool
                                  : std::same_as<T, std::uint8_t> ? DType::kU8
                                  : std::same_as<T, std::int8_t>  ? DType::kI8
                                  : std::same_as<T, std::int32_t> ? DType::kI32
                                  : std::same_as<T, std::int64_t> ? DType::kI64
                                  : std::same_as<T, Float16>      ? DType::kF16
                                  : std::same_as<T, BFloat16>     ? DType::kBF16
                                  : std::same_as<T, float>        ? DType::kF32
                                                                  : DType::kF64;

}  // namespace strain

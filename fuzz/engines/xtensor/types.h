#pragma once

// The element types for which an op is compiled. Each one costs an instantiation of xtensor's
// expression templates, so an op takes only as many as have code paths of their own.

#include <cstdint>
#include <type_traits>

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::xtensor {

/// xtensor's indices, which are std::size_t, count as i64.
template <typename T>
constexpr DType kDType = std::is_same_v<T, bool>     ? DType::boolean
                         : std::is_same_v<T, float>  ? DType::f32
                         : std::is_same_v<T, double> ? DType::f64
                         : sizeof(T) == 1            ? DType::u8
                         : sizeof(T) == 4            ? DType::i32
                                                     : DType::i64;

template <typename... Ts>
struct Types {
  static bool has(DType dtype) { return ((dtype == kDType<Ts>) || ...); }

  /// Calls `visitor` with a zero of the type that `dtype` names.
  template <typename Visitor>
  static auto visit(DType dtype, const Visitor& visitor) {
    return among<Ts...>(dtype, visitor);
  }

 private:
  template <typename T, typename... Rest, typename Visitor>
  static auto among(DType dtype, const Visitor& visitor) {
    if (dtype == kDType<T>) return visitor(T{});
    if constexpr (sizeof...(Rest) > 0) return among<Rest...>(dtype, visitor);
    throw Unsupported("the adapter is not compiled for this dtype");
  }
};

using AllTypes = Types<float, double, std::int32_t, std::int64_t, std::uint8_t, bool>;

template <typename T>
T number(const Scalar& scalar) {
  return std::visit([](auto value) { return static_cast<T>(value); }, scalar);
}

}  // namespace strain::fuzz::xtensor

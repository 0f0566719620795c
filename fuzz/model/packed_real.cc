#include "fuzz/model/packed_real.h"

#include <bit>

namespace strain::fuzz {
namespace {

constexpr std::int32_t kScaleUnit = 1 << 16;

/// The bits after the 53rd are a whole number of these, at most 2^13 of either sign.
double tail_unit(double head) {
  constexpr std::uint64_t kExponentBits = 0x7FFULL << 52U;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(head) & kExponentBits) * 0x1p-66;
}

}  // namespace

PackedReal PackedReal::split(Real value) {
  int scale = 0;
  const double size = std::fabs(static_cast<double>(value));
  if (size < 0x1p-900 || size > 0x1p900) value = std::frexp(value, &scale);
  PackedReal packed(static_cast<double>(value));
  const double tail = static_cast<double>(value - packed.head_) / tail_unit(packed.head_);
  packed.rest_ = scale * kScaleUnit + static_cast<std::int32_t>(tail);
  return packed;
}

Real PackedReal::joined() const {
  const auto tail = static_cast<std::int16_t>(rest_);
  const Real value = Real{head_} + tail * tail_unit(head_);
  return rest_ == tail ? value : std::ldexp(value, (rest_ - tail) / kScaleUnit);
}

}  // namespace strain::fuzz

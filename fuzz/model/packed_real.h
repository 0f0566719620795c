#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>

namespace strain::fuzz {

/// Holds every value of every dtype exactly, i64 included.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64, "the oracle needs an extended long double");

/// A Real as the model stores it. Nearly every one is a double, and is then read and written as
/// one, which is several times as quick. Any other keeps its 64 bits and its exponent too.
class [[gnu::packed, gnu::aligned(4)]] PackedReal {
 public:
  PackedReal() = default;
  // These are implicit, so that `flag ? packed : 0` is ambiguous, and does not become an int.
  PackedReal(double value) : head_(value) {}
  PackedReal(Real value) : head_(static_cast<double>(value)) {
    if (head_ < value || head_ > value) *this = split(value);
  }
  PackedReal(std::integral auto value) : head_(static_cast<double>(value)) {
    if (sizeof value > 4 && std::fabs(head_) >= 0x1p53)
      *this = PackedReal(static_cast<Real>(value));
  }

  operator Real() const { return is_double() ? head_ : joined(); }
  bool is_double() const { return rest_ == 0; }
  /// The value if it `is_double`. In any case it has the value's sign, and is finite if that is.
  double head() const { return head_; }

 private:
  static PackedReal split(Real value);
  Real joined() const;

  double head_ = 0;
  /// A power of two that scales the value into the range of double, and the bits after the 53rd.
  std::int32_t rest_ = 0;
};

}  // namespace strain::fuzz

#pragma once

// Elementwise functions of several operands, which are broadcast and converted to a common dtype.
// Any operand may be a C++ number, as long as one is a tensor.

#include <optional>

#include "strain/tensor/arguments.h"

// Declares `name(a, b)`, `name(a, b, out(t))` and `name_(self, b)`.
#define STRAIN_BINARY_OP(name)                                                          \
  Tensor name(Operand input, Operand other, Output output = Site::current());           \
  inline Tensor name##_(Destination self, Operand other, Site site = Site::current()) { \
    return name(self.tensor(), other, in_place(self, site));                            \
  }

namespace strain {

// Integer arithmetic wraps. `sub` refuses bool. `div` is true division, which gives a float.
STRAIN_BINARY_OP(add)
STRAIN_BINARY_OP(sub)
STRAIN_BINARY_OP(mul)
STRAIN_BINARY_OP(div)
STRAIN_BINARY_OP(pow)

// An integer divisor of zero is a ValueError. `remainder` has the divisor's sign, `fmod` the other.
STRAIN_BINARY_OP(floor_divide)
STRAIN_BINARY_OP(remainder)
STRAIN_BINARY_OP(fmod)

// A NaN in either operand gives NaN.
STRAIN_BINARY_OP(minimum)
STRAIN_BINARY_OP(maximum)

// These give bool.
STRAIN_BINARY_OP(eq)
STRAIN_BINARY_OP(ne)
STRAIN_BINARY_OP(lt)
STRAIN_BINARY_OP(le)
STRAIN_BINARY_OP(gt)
STRAIN_BINARY_OP(ge)

/// input ± alpha * other. A float `alpha` needs a float result.
Tensor add(Operand input, Operand other, Scalar alpha, Output output = Site::current());
Tensor sub(Operand input, Operand other, Scalar alpha, Output output = Site::current());

enum class RoundingMode { kNone, kTrunc, kFloor };

Tensor div(Operand input, Operand other, RoundingMode rounding_mode,
           Output output = Site::current());

/// `condition` is bool.
Tensor where(const Tensor& condition, Operand input, Operand other,
             Output output = Site::current());

/// minimum(maximum(input, min), max), with at least one bound. A NaN bound gives NaN.
Tensor clamp(const Tensor& input, std::optional<Operand> min,
             std::optional<Operand> max = std::nullopt, Output output = Site::current());

/// `mask` is bool, and `value` a number or a 0-dim tensor. The result has the input's dtype.
Tensor masked_fill(const Tensor& input, const Tensor& mask, Operand value,
                   Output output = Site::current());

inline Tensor add_(Destination self, Operand other, Scalar alpha, Site site = Site::current()) {
  return add(self.tensor(), other, alpha, in_place(self, site));
}
inline Tensor sub_(Destination self, Operand other, Scalar alpha, Site site = Site::current()) {
  return sub(self.tensor(), other, alpha, in_place(self, site));
}
inline Tensor div_(Destination self, Operand other, RoundingMode rounding_mode,
                   Site site = Site::current()) {
  return div(self.tensor(), other, rounding_mode, in_place(self, site));
}
inline Tensor clamp_(Destination self, std::optional<Operand> min,
                     std::optional<Operand> max = std::nullopt, Site site = Site::current()) {
  return clamp(self.tensor(), min, max, in_place(self, site));
}
inline Tensor masked_fill_(Destination self, const Tensor& mask, Operand value,
                           Site site = Site::current()) {
  return masked_fill(self.tensor(), mask, value, in_place(self, site));
}

inline Tensor operator+(Operand a, Operand b) { return add(a, b, a.site()); }
inline Tensor operator-(Operand a, Operand b) { return sub(a, b, a.site()); }
inline Tensor operator*(Operand a, Operand b) { return mul(a, b, a.site()); }
inline Tensor operator/(Operand a, Operand b) { return div(a, b, a.site()); }
Tensor operator-(Operand a);
inline Tensor operator+=(Destination a, Operand b) {
  return add_(a.assigned_by("operator+="), b, a.site());
}
inline Tensor operator-=(Destination a, Operand b) {
  return sub_(a.assigned_by("operator-="), b, a.site());
}
inline Tensor operator*=(Destination a, Operand b) {
  return mul_(a.assigned_by("operator*="), b, a.site());
}
inline Tensor operator/=(Destination a, Operand b) {
  return div_(a.assigned_by("operator/="), b, a.site());
}

}  // namespace strain

#undef STRAIN_BINARY_OP

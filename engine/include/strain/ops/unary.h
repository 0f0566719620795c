#pragma once

// Elementwise functions of one tensor.

#include "strain/tensor/arguments.h"

// Declares `name(input)`, `name(input, out(t))` and `name_(self)`.
#define STRAIN_UNARY_OP(name)                                            \
  Tensor name(const Tensor& input, Output output = Site::current());     \
  inline Tensor name##_(Destination self, Site site = Site::current()) { \
    return name(self.tensor(), in_place(self, site));                    \
  }

namespace strain {

// These keep the dtype. `neg` and `abs` refuse bool, sign(NaN) is 0, and `round` takes ties to
// even.
STRAIN_UNARY_OP(neg)
STRAIN_UNARY_OP(abs)
STRAIN_UNARY_OP(sign)
STRAIN_UNARY_OP(relu)
STRAIN_UNARY_OP(floor)
STRAIN_UNARY_OP(ceil)
STRAIN_UNARY_OP(round)

// These give f32 for integers and bool.
STRAIN_UNARY_OP(exp)
STRAIN_UNARY_OP(expm1)
STRAIN_UNARY_OP(log)
STRAIN_UNARY_OP(log1p)
STRAIN_UNARY_OP(sqrt)
STRAIN_UNARY_OP(rsqrt)
STRAIN_UNARY_OP(reciprocal)
STRAIN_UNARY_OP(sin)
STRAIN_UNARY_OP(cos)
STRAIN_UNARY_OP(tanh)
STRAIN_UNARY_OP(sigmoid)
STRAIN_UNARY_OP(erf)

/// x * sigmoid(x), for floats only.
STRAIN_UNARY_OP(silu)

enum class Approximate { kNone, kTanh };

/// Takes floats only.
Tensor gelu(const Tensor& input, Approximate approximate = Approximate::kNone,
            Output output = Site::current());
inline Tensor gelu_(Destination self, Approximate approximate = Approximate::kNone,
                    Site site = Site::current()) {
  return gelu(self.tensor(), approximate, in_place(self, site));
}

}  // namespace strain

#undef STRAIN_UNARY_OP

#pragma once

// Forward mode and double backward, through the autograd engine. The reproducers define the same.

#include <vector>

#include "strain/fuzz/adapter.h"

namespace at {
class Tensor;
}

namespace strain::fuzz::libtorch {

using Tensors = std::vector<at::Tensor>;

/// For a call of `jvp_*` or `hvp_*`, whose tensors are `operands`.
at::Tensor derivative(const Call& call, Tensors operands);

}  // namespace strain::fuzz::libtorch

#pragma once

#include <ATen/core/Tensor.h>

#include "fuzz/engines/libtorch/invocation.h"

namespace strain::fuzz::libtorch {

using TensorOf = const at::Tensor& (*)(const Handle&);

bool has_operator(std::string_view op);
/// Its calls name no device, so it makes its result on the CPU.
bool is_factory(std::string_view op);

/// Makes the call that `invocation_of` gives through the boxed dispatcher, which reaches the same
/// kernels as C++ and Python.
std::vector<at::Tensor> dispatch(const Call& call, TensorOf tensor_of);

}  // namespace strain::fuzz::libtorch

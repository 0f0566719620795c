#pragma once

// The row kernels along any dims of any tensor. A long row is taken in segments, so the working
// space stays small even where one row is the whole tensor. Each returns a new contiguous tensor.

#include "strain/tensor/tensor.h"
#include "tensor/layout.h"

namespace strain::detail {

// One result for each row, in the input's shape with `dims` of size 1.
Tensor variance_along(const Tensor& input, DimSet dims, double correction);
Tensor logsumexp_along(const Tensor& input, DimSet dims, DType dtype);
Tensor arg_extreme_along(const Tensor& input, DimSet dims, bool largest);

// One result for each element.
Tensor softmax_along(const Tensor& input, DimSet dims, DType dtype);
Tensor log_softmax_along(const Tensor& input, DimSet dims, DType dtype);
Tensor cumsum_along(const Tensor& input, DimSet dims, DType dtype);

}  // namespace strain::detail

#pragma once

#include "strain/tensor/tensor.h"
#include "tensor/layout.h"

namespace strain::detail {

enum class Reducer { kSum, kMean, kProduct, kMax, kMin };

/// A new tensor of `shape`, which is the input's with each of `dims` left out or of size 1. Totals
/// are kept in f64 or i64, and rounded once to `dtype`. The order of the arithmetic depends on the
/// input's shape alone: not on its strides, and not on the number of threads.
Tensor reduce(const Tensor& input, Reducer reducer, DimSet dims, const Dims& shape, DType dtype);

/// The same over every dim, to a 0-dim f64 or i64 tensor.
Tensor reduce_all(const Tensor& input, Reducer reducer);

/// Undoes a broadcast from `shape`. The result is of `dtype` if there is anything to sum, and is
/// the input itself if that has the shape already.
Tensor sum_to(const Tensor& input, const Dims& shape, DType dtype);

}  // namespace strain::detail

#pragma once

// Kernels that need a whole row at once. They take a contiguous [rows, length] tensor of a compute
// dtype, which bands.h makes from any dims of any tensor. Each returns a new tensor.

#include <cstdint>

#include "strain/tensor/tensor.h"

namespace strain::detail {

// One result for each row, as [rows].
Tensor row_logsumexp(const Tensor& rows);
Tensor row_variance(const Tensor& rows, double correction);
Tensor row_arg_extreme(const Tensor& rows, bool largest);

// One result for each element.
Tensor row_log_softmax(const Tensor& rows);
Tensor row_cumsum(const Tensor& rows, bool reversed);
Tensor row_product_of_others(const Tensor& rows);
Tensor row_centered(const Tensor& rows);

/// One result for each element. The rows may lie along the last of any number of dims.
Tensor row_softmax(const Tensor& rows);

/// Each element over the root of the row's mean square, which with `centers` is about its mean.
Tensor row_normalized(const Tensor& rows, double eps, bool centers);

/// The gradient of `row_normalized`, given that of its result in the same form and dtype.
Tensor row_normalized_gradient(const Tensor& rows, const Tensor& grad, double eps, bool centers);

/// The positions of each row's first `k` elements in stable sorted order, with NaN the greatest.
Tensor row_order(const Tensor& rows, std::int64_t k, bool descending);

// These cut each row into segments, and give [rows, segments]. Their second argument is contiguous,
// with one value for each row.
inline constexpr std::int64_t kSegment = 16384;

/// In f64, as `means` is.
Tensor segment_squared_deviations(const Tensor& rows, const Tensor& means);
/// The sum of exp(x - top) in f64, where no element is above `top`.
Tensor segment_sums_of_exp(const Tensor& rows, const Tensor& tops);
/// Where the value first stands, counting a row's start as `first`, or else the greatest i64. A NaN
/// matches a NaN.
Tensor segment_matches(const Tensor& rows, const Tensor& values, std::int64_t first);

}  // namespace strain::detail

#pragma once

// Kernels that need a whole row at once. `to_rows` brings any dims of any tensor into the one form
// that they take: a contiguous [rows, length] tensor of a compute dtype. Each returns new tensors.

#include <cstdint>

#include "strain/tensor/tensor.h"
#include "tensor/layout.h"

namespace strain::detail {

/// One row for each position in the other dims. It copies only if it has to.
Tensor to_rows(const Tensor& input, DimSet dims);

/// The inverse, as a view: a tensor of `shape`, whose `dims` run along the rows.
Tensor from_rows(const Tensor& rows, const Dims& shape, DimSet dims);

// One result for each row, as [rows].
Tensor row_logsumexp(const Tensor& rows);
Tensor row_variance(const Tensor& rows, double correction);
Tensor row_arg_extreme(const Tensor& rows, bool largest);

// One result for each element.
Tensor row_softmax(const Tensor& rows);
Tensor row_log_softmax(const Tensor& rows);
Tensor row_cumsum(const Tensor& rows, bool reversed);
Tensor row_product_of_others(const Tensor& rows);
Tensor row_centered(const Tensor& rows);
Tensor row_normalized(const Tensor& rows, double eps);

/// The gradient of `row_normalized`, given that of its result in the same form and dtype.
Tensor row_normalized_gradient(const Tensor& rows, const Tensor& grad, double eps);

/// The positions of each row's first `k` elements in stable sorted order, with NaN the greatest.
Tensor row_order(const Tensor& rows, std::int64_t k, bool descending);

}  // namespace strain::detail

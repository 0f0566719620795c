#pragma once

// Kernels that follow an index along one dim. The index is i64 and in range, all operands have one
// rank of at least 1, and the index is no larger than they are in any other dim.

#include <cstddef>

#include "strain/tensor/tensor.h"

namespace strain::detail {

/// A new tensor of the index's shape and the input's dtype.
Tensor gather_along(const Tensor& input, std::size_t dim, const Tensor& index);

enum class Combine { kReplace, kSum, kProduct, kMax, kMin };

/// The dtype in which elements of `dtype` are combined. It is their own wherever that is exact.
DType scatter_dtype(DType dtype, Combine combine);

/// Combines each element of `source`, which is broadcast to the index's shape, into the element of
/// `target` that its index names, in index order. Both have the same `scatter_dtype`.
void scatter_along(const Tensor& target, std::size_t dim, const Tensor& index, const Tensor& source,
                   Combine combine);

/// Adds `source` into `target`, which may overlap itself. Both are f32, or both f64.
void accumulate(const Tensor& target, const Tensor& source);

}  // namespace strain::detail

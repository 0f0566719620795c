#pragma once

// Kernels that move elements, and the conversions that bring a tensor into the form that another
// kernel needs. Nothing here counts as a write for autograd.

#include "strain/base/scalar.h"
#include "strain/tensor/tensor.h"
#include "tensor/layout.h"

namespace strain::detail {

/// `out` may overlap itself.
void fill(const Tensor& out, Scalar value);
Tensor filled(const Dims& shape, Scalar value, DType dtype, Device device);

/// `source` is broadcast and converted, from any device. It must not overlap `out`.
void copy_into(const Tensor& out, const Tensor& source);

/// For a contiguous CPU tensor that was filled with outside bytes. If it holds bools, any byte but
/// 0 is true, and becomes the 1 that may be read as a C++ bool.
void normalize_bools(const Tensor& tensor);

// These always give a new contiguous tensor.
Tensor copy_of(const Tensor& input, DType dtype);
Tensor flipped(const Tensor& input, DimSet dims);

// These give a contiguous tensor, and copy only if they have to.
Tensor cast(const Tensor& input, DType dtype);
Tensor widened(const Tensor& input);
Tensor reshaped(const Tensor& input, const Dims& shape);

/// As `cast`, but the result also has row-major strides in its dims of size 1, and fills its
/// storage.
Tensor packed(const Tensor& input, DType dtype);

/// The input itself if it is on `device`, and else a contiguous copy there.
Tensor moved(const Tensor& input, Device device);

/// The one element of an f64 or i64 tensor. It waits for the device.
Scalar read_number(const Tensor& input);

}  // namespace strain::detail

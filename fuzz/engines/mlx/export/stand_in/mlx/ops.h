#pragma once

// What `strain export` compiles the adapter's mappings against, in place of MLX. Each function only
// remembers its call. So a reproducer makes the adapter's calls, with no second table to keep in
// step.

#include <algorithm>
#include <stdexcept>

#include "fuzz/engines/mlx/export/expression.h"

namespace mlx::core {

inline constexpr Dtype float16 = {strain::fuzz::DType::f16};
inline constexpr Dtype bfloat16 = {strain::fuzz::DType::bf16};
inline constexpr Dtype float32 = {strain::fuzz::DType::f32};
inline constexpr Dtype float64 = {strain::fuzz::DType::f64};
inline constexpr Dtype int32 = {strain::fuzz::DType::i32};
inline constexpr Dtype int64 = {strain::fuzz::DType::i64};
inline constexpr Dtype uint8 = {strain::fuzz::DType::u8};
inline constexpr Dtype bool_ = {strain::fuzz::DType::boolean};

// The mappings take the address of these four kinds, so they have MLX's signatures.
#define STRAIN_UNARY(op) \
  inline array op(const array& a, StreamOrDevice = {}) { return called(#op, a); }
#define STRAIN_BINARY(op) \
  inline array op(const array& a, const array& b, StreamOrDevice = {}) { return called(#op, a, b); }
#define STRAIN_REDUCTION(op)                                                                      \
  inline array op(const array& a, const std::vector<int>& axes, bool keep, StreamOrDevice = {}) { \
    return called(#op, a, axes, keep);                                                            \
  }
#define STRAIN_SCATTER(op)                                                                 \
  inline array op(const array& a, const std::vector<array>& indices, const array& updates, \
                  const std::vector<int>& axes, StreamOrDevice = {}) {                     \
    return called(#op, a, indices, updates, axes);                                         \
  }
#define STRAIN_OTHER(op) \
  array op(const auto&... arguments) { return called(#op, arguments...); }

// clang-format off
STRAIN_UNARY(negative) STRAIN_UNARY(abs) STRAIN_UNARY(sign) STRAIN_UNARY(exp) STRAIN_UNARY(expm1)
STRAIN_UNARY(log) STRAIN_UNARY(log1p) STRAIN_UNARY(sqrt) STRAIN_UNARY(rsqrt)
STRAIN_UNARY(reciprocal) STRAIN_UNARY(sin) STRAIN_UNARY(cos) STRAIN_UNARY(tanh)
STRAIN_UNARY(sigmoid) STRAIN_UNARY(erf) STRAIN_UNARY(floor) STRAIN_UNARY(ceil) STRAIN_UNARY(round)

STRAIN_BINARY(add) STRAIN_BINARY(subtract) STRAIN_BINARY(multiply) STRAIN_BINARY(divide)
STRAIN_BINARY(floor_divide) STRAIN_BINARY(remainder) STRAIN_BINARY(power) STRAIN_BINARY(minimum)
STRAIN_BINARY(maximum) STRAIN_BINARY(equal) STRAIN_BINARY(not_equal) STRAIN_BINARY(less)
STRAIN_BINARY(less_equal) STRAIN_BINARY(greater) STRAIN_BINARY(greater_equal)

STRAIN_REDUCTION(sum) STRAIN_REDUCTION(mean) STRAIN_REDUCTION(prod) STRAIN_REDUCTION(max)
STRAIN_REDUCTION(min) STRAIN_REDUCTION(logsumexp)

STRAIN_SCATTER(scatter) STRAIN_SCATTER(scatter_add) STRAIN_SCATTER(scatter_prod)
STRAIN_SCATTER(scatter_max) STRAIN_SCATTER(scatter_min)

STRAIN_OTHER(addmm) STRAIN_OTHER(arange) STRAIN_OTHER(argmax) STRAIN_OTHER(argmin)
STRAIN_OTHER(argpartition) STRAIN_OTHER(argsort) STRAIN_OTHER(as_strided) STRAIN_OTHER(broadcast_to)
STRAIN_OTHER(clip) STRAIN_OTHER(concatenate) STRAIN_OTHER(contiguous) STRAIN_OTHER(conv2d)
STRAIN_OTHER(copy) STRAIN_OTHER(cumsum) STRAIN_OTHER(diagonal) STRAIN_OTHER(expand_dims)
STRAIN_OTHER(gather) STRAIN_OTHER(matmul) STRAIN_OTHER(moveaxis) STRAIN_OTHER(put_along_axis)
STRAIN_OTHER(reshape) STRAIN_OTHER(roll) STRAIN_OTHER(scatter_add_axis) STRAIN_OTHER(slice)
STRAIN_OTHER(softmax) STRAIN_OTHER(sort) STRAIN_OTHER(squeeze) STRAIN_OTHER(stack)
STRAIN_OTHER(stop_gradient) STRAIN_OTHER(swapaxes) STRAIN_OTHER(take) STRAIN_OTHER(take_along_axis)
STRAIN_OTHER(topk) STRAIN_OTHER(transpose) STRAIN_OTHER(tril) STRAIN_OTHER(triu) STRAIN_OTHER(var)
STRAIN_OTHER(where)
    // clang-format on

    inline array scatter_add(const array& a, const array& indices, const array& updates, int axis) {
  return called(__func__, a, indices, updates, axis);
}

// As in MLX, these two give `a` itself if there is nothing to do.
array astype(const array& a, Dtype dtype);
array atleast_1d(const array& a);

std::vector<array> split(const array& a, int pieces, int axis);
std::vector<array> split(const array& a, const Shape& cuts, int axis);

}  // namespace mlx::core

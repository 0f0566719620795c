#pragma once

// What `strain export` compiles the adapter's mappings against, in place of ggml. These functions
// work out the sizes and strides that ggml's do, and compute nothing: a tensor remembers the call
// that made it. So a reproducer makes the adapter's calls, with no second table to keep in step.

#include <algorithm>

#include "fuzz/engines/ggml/export/tensor.h"

namespace strain::fuzz::ggml {

// An op whose result has the first operand's sizes, and its form that writes to that operand.
#define STRAIN_BOTH_FORMS(op, ...)                                  \
  inline constexpr auto op = alike<#op __VA_OPT__(, ) __VA_ARGS__>; \
  inline constexpr auto op##_inplace = aliased<#op "_inplace" __VA_OPT__(, ) __VA_ARGS__>
STRAIN_BOTH_FORMS(ggml_neg);
STRAIN_BOTH_FORMS(ggml_abs);
STRAIN_BOTH_FORMS(ggml_sgn);
STRAIN_BOTH_FORMS(ggml_exp);
STRAIN_BOTH_FORMS(ggml_expm1);
STRAIN_BOTH_FORMS(ggml_log);
STRAIN_BOTH_FORMS(ggml_sqrt);
STRAIN_BOTH_FORMS(ggml_sqr);
STRAIN_BOTH_FORMS(ggml_sin);
STRAIN_BOTH_FORMS(ggml_cos);
STRAIN_BOTH_FORMS(ggml_tanh);
STRAIN_BOTH_FORMS(ggml_sigmoid);
STRAIN_BOTH_FORMS(ggml_relu);
STRAIN_BOTH_FORMS(ggml_gelu);
STRAIN_BOTH_FORMS(ggml_gelu_erf);
STRAIN_BOTH_FORMS(ggml_floor);
STRAIN_BOTH_FORMS(ggml_ceil);
STRAIN_BOTH_FORMS(ggml_round);
STRAIN_BOTH_FORMS(ggml_add, Node);
STRAIN_BOTH_FORMS(ggml_sub, Node);
STRAIN_BOTH_FORMS(ggml_mul, Node);
STRAIN_BOTH_FORMS(ggml_div, Node);
STRAIN_BOTH_FORMS(ggml_fill, float);
STRAIN_BOTH_FORMS(ggml_scale_bias, float, float);
STRAIN_BOTH_FORMS(ggml_diag_mask_zero, int);
#undef STRAIN_BOTH_FORMS

inline constexpr auto ggml_cont = alike<"ggml_cont">;
inline constexpr auto ggml_dup = alike<"ggml_dup">;
inline constexpr auto ggml_cumsum = alike<"ggml_cumsum">;
inline constexpr auto ggml_soft_max = alike<"ggml_soft_max">;
inline constexpr auto ggml_norm = alike<"ggml_norm", float>;
inline constexpr auto ggml_tri = alike<"ggml_tri", ggml_tri_type>;
inline constexpr auto ggml_roll = alike<"ggml_roll", int, int, int, int>;
inline constexpr auto ggml_clamp = aliased<"ggml_clamp", float, float>;
inline constexpr auto ggml_set_rows = aliased<"ggml_set_rows", Node, Node>;

inline void ggml_set_no_alloc(Context /*ctx*/, bool /*no_alloc*/) {}
// The adapter takes this view only to keep its lines in graphs of their own.
inline Node ggml_view_tensor(Context /*ctx*/, Node a) { return a; }

Node ggml_new_tensor(Context ctx, ggml_type type, int dims, const Size* ne);
Node ggml_view_4d(Context ctx, Node a, Size ne0, Size ne1, Size ne2, Size ne3, std::size_t nb1,
                  std::size_t nb2, std::size_t nb3, std::size_t offset);
Node ggml_reshape_4d(Context ctx, Node a, Size ne0, Size ne1, Size ne2, Size ne3);
Node ggml_permute(Context ctx, Node a, int to0, int to1, int to2, int to3);
Node ggml_transpose(Context ctx, Node a);
Node ggml_custom_4d(Context ctx, ggml_type type, Size ne0, Size ne1, Size ne2, Size ne3,
                    Node* sources, int count, ggml_custom_op_t kernel, int tasks, void* user);

inline Node ggml_new_f32(Context ctx, float value) {
  return made(ctx, __func__, GGML_TYPE_F32, {1, 1, 1, 1}, value);
}
inline Node ggml_cast(Context ctx, Node a, ggml_type type) {
  return made(ctx, __func__, type, sizes_of(a), a, type);
}
inline Node ggml_cpy(Context ctx, Node a, Node b) {
  return as_alias(made(ctx, __func__, b->type, sizes_of(b), a, b), b);
}
inline Node ggml_cont_4d(Context ctx, Node a, Size ne0, Size ne1, Size ne2, Size ne3) {
  return made(ctx, __func__, a->type, {ne0, ne1, ne2, ne3}, a, ne0, ne1, ne2, ne3);
}
inline Node ggml_repeat_4d(Context ctx, Node a, Size ne0, Size ne1, Size ne2, Size ne3) {
  return made(ctx, __func__, a->type, {ne0, ne1, ne2, ne3}, a, ne0, ne1, ne2, ne3);
}
inline Node ggml_repeat_back(Context ctx, Node a, Node b) {
  return made(ctx, __func__, a->type, sizes_of(b), a, b);
}
inline Node ggml_concat(Context ctx, Node a, Node b, int axis) {
  return made(ctx, __func__, a->type, resized(a, axis, a->ne[axis] + b->ne[axis]), a, b, axis);
}

inline Node ggml_sum(Context ctx, Node a) { return made(ctx, __func__, a->type, {1, 1, 1, 1}, a); }
inline Node ggml_sum_rows(Context ctx, Node a) {
  return made(ctx, __func__, a->type, resized(a, 0, 1), a);
}
inline Node ggml_mean(Context ctx, Node a) {
  return made(ctx, __func__, GGML_TYPE_F32, resized(a, 0, 1), a);
}
inline Node ggml_argmax(Context ctx, Node a) {
  return made(ctx, __func__, GGML_TYPE_I32, {a->ne[1], 1, 1, 1}, a);
}
inline Node ggml_argsort(Context ctx, Node a, ggml_sort_order order) {
  return made(ctx, __func__, GGML_TYPE_I32, sizes_of(a), a, order);
}
inline Node ggml_top_k(Context ctx, Node a, int k) {
  return made(ctx, __func__, GGML_TYPE_I32, resized(a, 0, k), a, k);
}
inline Node ggml_argsort_top_k(Context ctx, Node a, int k) {
  Node top = made(ctx, __func__, GGML_TYPE_I32, sizes_of(a), a, k);
  top->ne[0] = k;
  return top;
}
inline Node ggml_get_rows(Context ctx, Node a, Node b) {
  const ggml_type type = a->type == GGML_TYPE_I32 ? a->type : GGML_TYPE_F32;
  return made(ctx, __func__, type, {a->ne[0], b->ne[0], b->ne[1], b->ne[2]}, a, b);
}

inline Node ggml_mul_mat(Context ctx, Node a, Node b) {
  return made(ctx, __func__, GGML_TYPE_F32, resized(b, 0, a->ne[1]), a, b);
}
inline Node ggml_out_prod(Context ctx, Node a, Node b) {
  return made(ctx, __func__, GGML_TYPE_F32, {a->ne[0], b->ne[0], b->ne[2], b->ne[3]}, a, b);
}

inline Size windows(Size size, Size kernel, Size stride, Size padding, Size dilation) {
  return (size + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1;
}
template <FunctionName name>
Node convolved(Context ctx, Node a, Node b, int s0, int s1, int p0, int p1, int d0, int d1) {
  const Sizes ne = {windows(b->ne[0], a->ne[0], s0, p0, d0),
                    windows(b->ne[1], a->ne[1], s1, p1, d1), a->ne[3], b->ne[3]};
  return made(ctx, name.text, GGML_TYPE_F32, ne, a, b, s0, s1, p0, p1, d0, d1);
}
inline constexpr auto ggml_conv_2d = convolved<"ggml_conv_2d">;
inline constexpr auto ggml_conv_2d_direct = convolved<"ggml_conv_2d_direct">;
inline Node ggml_conv_2d_dw_direct(Context ctx, Node a, Node b, int s0, int s1, int p0, int p1,
                                   int d0, int d1) {
  Node y = convolved<"ggml_conv_2d_dw_direct">(ctx, a, b, s0, s1, p0, p1, d0, d1);
  if (ggml_is_contiguous_channels(b)) {
    y->nb[2] = ggml_element_size(y);
    y->nb[0] = y->nb[2] * y->ne[2];
    y->nb[1] = y->nb[0] * y->ne[0];
  }
  return y;
}
inline Node ggml_pool_2d(Context ctx, Node a, ggml_op_pool op, int k0, int k1, int s0, int s1,
                         float p0, float p1) {
  const Sizes ne = {windows(a->ne[0], k0, s0, static_cast<Size>(p0), 1),
                    windows(a->ne[1], k1, s1, static_cast<Size>(p1), 1), a->ne[2], a->ne[3]};
  return made(ctx, __func__, GGML_TYPE_F32, ne, a, op, k0, k1, s0, s1, p0, p1);
}

}  // namespace strain::fuzz::ggml

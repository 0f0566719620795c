// The unary and binary ops.

#include <ggml-cpu.h>

#include <cmath>

#include "fuzz/engines/ggml/ops.h"

namespace strain::fuzz::ggml {
namespace {

using Unary = Node (*)(ggml_context*, Node);
using Binary = Node (*)(ggml_context*, Node, Node);

/// The first operand. An in-place form cannot convert it.
Node subject(const Line& line) {
  need(!line.in_place() || line[0]->type == type_of(line.call.compute),
       "a destination of the result's dtype");
  return line.input();
}

Nodes mapped(const Line& line, Unary plain, Unary in_place) {
  Node a = subject(line);
  need_packed_rows(a);
  return {(line.in_place() ? in_place : plain)(line.ctx, a)};
}

Op unary(std::string_view name, Unary plain, Unary in_place) {
  return {name, Forms::both, kFloats,
          [=](const Line& line) { return mapped(line, plain, in_place); }};
}

Nodes gelu(const Line& line) {
  if (line.args.word("approximate") == "none") {
    return mapped(line, ggml_gelu_erf, ggml_gelu_erf_inplace);
  }
  // By design (GGML_GELU_FP16) it rounds an f32 to f16, and looks that up in a table of f16.
  need(line.call.compute == DType::f16, "f16 to give gelu the precision of its dtype");
  return mapped(line, ggml_gelu, ggml_gelu_inplace);
}

Nodes pow(const Line& line) {
  need(line.args.has("exponent") && line.args.real("exponent") == 2, "the exponent 2");
  return mapped(line, ggml_sqr, ggml_sqr_inplace);
}

Nodes clamp(const Line& line) {
  const auto bound = [&](std::string_view key, float fallback) {
    return line.args.has(key) ? static_cast<float>(line.args.real(key)) : fallback;
  };
  const float low = bound("min", -HUGE_VALF);
  const float high = bound("max", HUGE_VALF);
  // Where the bounds cross, ggml gives the lower one and PyTorch the upper.
  need(low <= high, "bounds that are in order");
  Node a = subject(line);
  need_packed_rows(a);
  return {ggml_clamp(line.ctx, a, low, high)};
}

Node combined(ggml_context* ctx, Binary op, Node a, Node b) {
  need_packed_rows(a);
  need(ggml_can_repeat(b, a), "a second operand that repeats to the first");
  return op(ctx, a, b);
}

Node constant(ggml_context* ctx, float value) {
  ggml_set_no_alloc(ctx, false);
  Node node = ggml_new_f32(ctx, value);
  ggml_set_no_alloc(ctx, true);
  return node;
}

/// What ggml_scale demands: ggml_is_padded_1d in the graph, and more in the kernel.
bool can_scale(Node a) {
  return a->type == GGML_TYPE_F32 && ggml_is_contiguous(a) && has_packed_rows(a) &&
         a->nb[2] == a->nb[1] * a->ne[1] && a->nb[3] == a->nb[2] * a->ne[2];
}

Nodes with_number(const Line& line, Binary op) {
  const std::string_view name = line.call.op;
  const auto number = static_cast<float>(line.args.real("other"));
  Node a = subject(line);
  if (name == "div" || !can_scale(a)) {
    return {combined(line.ctx, op, a, constant(line.ctx, number))};
  }
  const auto scale = line.in_place() ? ggml_scale_bias_inplace : ggml_scale_bias;
  if (name == "mul") return {scale(line.ctx, a, number, 0)};
  return {scale(line.ctx, a, 1, name == "add" ? number : -number)};
}

Nodes with_tensor(const Line& line, Binary op) {
  const Extents extents = extents_of(line.result_shape());
  // There are kernels that combine a half with an f32 in f32, and give a half.
  const bool is_mixed = (line[0]->type == GGML_TYPE_F16 || line[0]->type == GGML_TYPE_BF16) &&
                        line[1]->type == GGML_TYPE_F32 && line.in_place() &&
                        line.call.compute == DType::f32;
  Node a = is_mixed ? line[0] : subject(line);
  return {combined(line.ctx, op, repeated(line.ctx, a, extents), line.input(1))};
}

Op binary(std::string_view name, Binary plain, Binary in_place) {
  return {name, Forms::both, kFloats, [=](const Line& line) {
            const Arguments& args = line.args;
            need(!args.has("alpha") || args.real("alpha") == 1, "alpha=1");
            need(!args.has("rounding_mode") || args.word("rounding_mode") == "none",
                 "a quotient that is not rounded");
            return (line.operands() == 2 ? with_tensor : with_number)(
                line, line.in_place() ? in_place : plain);
          }};
}

}  // namespace

Node plus(ggml_context* ctx, Node a, Node b) { return combined(ctx, ggml_add, a, b); }
Node times(ggml_context* ctx, Node a, Node b) { return combined(ctx, ggml_mul, a, b); }

std::vector<Op> elementwise_ops() {
  return {
      unary("neg", ggml_neg, ggml_neg_inplace),
      unary("abs", ggml_abs, ggml_abs_inplace),
      unary("sign", ggml_sgn, ggml_sgn_inplace),
      unary("exp", ggml_exp, ggml_exp_inplace),
      unary("expm1", ggml_expm1, ggml_expm1_inplace),
      unary("log", ggml_log, ggml_log_inplace),
      unary("sqrt", ggml_sqrt, ggml_sqrt_inplace),
      unary("sin", ggml_sin, ggml_sin_inplace),
      unary("cos", ggml_cos, ggml_cos_inplace),
      unary("tanh", ggml_tanh, ggml_tanh_inplace),
      unary("sigmoid", ggml_sigmoid, ggml_sigmoid_inplace),
      unary("relu", ggml_relu, ggml_relu_inplace),
      unary("floor", ggml_floor, ggml_floor_inplace),
      unary("ceil", ggml_ceil, ggml_ceil_inplace),
      unary("round", ggml_round, ggml_round_inplace),
      {"gelu", Forms::both, kF32AndF16, gelu},
      {"pow", Forms::both, kFloats, pow},
      {"clamp", Forms::in_place, kF32AndF16, clamp},
      binary("add", ggml_add, ggml_add_inplace),
      binary("sub", ggml_sub, ggml_sub_inplace),
      binary("mul", ggml_mul, ggml_mul_inplace),
      binary("div", ggml_div, ggml_div_inplace),
  };
}

}  // namespace strain::fuzz::ggml

// The unary and binary ops.

#include <ggml-cpu.h>

#include <cmath>

#include "fuzz/engines/ggml/ops.h"

namespace strain::fuzz::ggml {
namespace {

using Unary = Function<Node>;
using Binary = Function<Node, Node>;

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
    return mapped(line, GGML(gelu_erf), GGML(gelu_erf_inplace));
  }
  // By design (GGML_GELU_FP16) it rounds an f32 to f16, and looks that up in a table of f16.
  need(line.call.compute == DType::f16, "f16 to give gelu the precision of its dtype");
  return mapped(line, GGML(gelu), GGML(gelu_inplace));
}

Nodes pow(const Line& line) {
  need(line.args.has("exponent") && line.args.real("exponent") == 2, "the exponent 2");
  return mapped(line, GGML(sqr), GGML(sqr_inplace));
}

Nodes elu(const Line& line) {
  need(line.args.real("alpha") == 1, "alpha=1");
  return mapped(line, GGML(elu), GGML(elu_inplace));
}

Nodes softplus(const Line& line) {
  need(line.args.real("beta") == 1, "beta=1");
  return mapped(line, GGML(softplus), GGML(softplus_inplace));
}

Nodes leaky_relu(const Line& line) {
  Node a = subject(line);
  need(ggml_is_contiguous_1(a), "rows that follow each other at one stride");
  return {GGML(leaky_relu)(line.ctx, a, static_cast<float>(line.args.real("negative_slope")),
                           line.in_place())};
}

Op plain_unary(std::string_view name, Unary plain) {
  Op op = unary(name, plain, plain);
  op.forms = Forms::plain;
  return op;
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
  return {GGML(clamp)(line.ctx, a, low, high)};
}

Node combined(Context ctx, Binary op, Node a, Node b) {
  need_packed_rows(a);
  need(ggml_can_repeat(b, a), "a second operand that repeats to the first");
  return op(ctx, a, b);
}

Node constant(Context ctx, float value) {
  ggml_set_no_alloc(ctx.own, false);
  Node node = GGML(new_f32)(ctx, value);
  ggml_set_no_alloc(ctx.own, true);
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
  const auto scale = line.in_place() ? GGML(scale_bias_inplace) : GGML(scale_bias);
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

Node plus(Context ctx, Node a, Node b) { return combined(ctx, GGML(add), a, b); }
Node times(Context ctx, Node a, Node b) { return combined(ctx, GGML(mul), a, b); }

std::vector<Op> elementwise_ops() {
  return {
      unary("neg", GGML(neg), GGML(neg_inplace)),
      unary("abs", GGML(abs), GGML(abs_inplace)),
      unary("sign", GGML(sgn), GGML(sgn_inplace)),
      unary("exp", GGML(exp), GGML(exp_inplace)),
      unary("expm1", GGML(expm1), GGML(expm1_inplace)),
      unary("log", GGML(log), GGML(log_inplace)),
      unary("sqrt", GGML(sqrt), GGML(sqrt_inplace)),
      unary("sin", GGML(sin), GGML(sin_inplace)),
      unary("cos", GGML(cos), GGML(cos_inplace)),
      unary("tanh", GGML(tanh), GGML(tanh_inplace)),
      unary("sigmoid", GGML(sigmoid), GGML(sigmoid_inplace)),
      unary("relu", GGML(relu), GGML(relu_inplace)),
      unary("floor", GGML(floor), GGML(floor_inplace)),
      unary("ceil", GGML(ceil), GGML(ceil_inplace)),
      unary("round", GGML(round), GGML(round_inplace)),
      unary("trunc", GGML(trunc), GGML(trunc_inplace)),
      unary("square", GGML(sqr), GGML(sqr_inplace)),
      {"silu", Forms::both, kF32AndF16,
       [](const Line& line) { return mapped(line, GGML(silu), GGML(silu_inplace)); }},
      plain_unary("hardsigmoid", GGML(hardsigmoid)),
      plain_unary("hardswish", GGML(hardswish)),
      {"elu", Forms::both, kFloats, elu},
      {"softplus", Forms::plain, kFloats, softplus},
      {"leaky_relu", Forms::both, kF32AndF16, leaky_relu},
      {"gelu", Forms::both, kF32AndF16, gelu},
      {"pow", Forms::both, kFloats, pow},
      {"clamp", Forms::in_place, kF32AndF16, clamp},
      binary("add", GGML(add), GGML(add_inplace)),
      binary("sub", GGML(sub), GGML(sub_inplace)),
      binary("mul", GGML(mul), GGML(mul_inplace)),
      binary("div", GGML(div), GGML(div_inplace)),
  };
}

}  // namespace strain::fuzz::ggml

// Matrix products, and the ops that slide a window. Each gives f32, which is converted back.

#include <algorithm>

#include "fuzz/engines/ggml/ops.h"

namespace strain::fuzz::ggml {
namespace {

/// Whether the batch of `a` broadcasts to that of `b`.
bool batch_repeats(Node a, Node b) {
  return (a->ne[2] == 1 || a->ne[2] == b->ne[2]) && (a->ne[3] == 1 || a->ne[3] == b->ne[3]);
}

Nodes matmul(const Line& line) {
  const Context ctx = line.ctx;
  Node left = line[0];
  // ggml_mul_mat takes the right factor by columns. One that is stored by rows has to be copied.
  Node columns = line.rank(1) == 1 ? line[1] : GGML(transpose)(ctx, line[1]);
  if (!has_packed_rows(columns)) columns = GGML(cont)(ctx, columns);
  Node product = batch_repeats(columns, left)
                     ? row_products(ctx, columns, left)
                     : GGML(transpose)(ctx, row_products(ctx, left, columns));
  product = converted_from_f32(ctx, product, left->type);
  // The axis that stands in for a vector's missing dim goes to the end.
  if (line.rank(0) == 1) product = moved(ctx, product, 1, GGML_MAX_DIMS - 1);
  if (line.rank(1) == 1) product = moved(ctx, product, 0, GGML_MAX_DIMS - 1);
  return {product};
}

/// ggml_out_prod takes the right factor by rows, and the left with any strides.
Nodes mm(const Line& line) {
  Node right = line[1];
  if (right->type != GGML_TYPE_F32 || !has_packed_rows(right) || ggml_is_transposed(right)) {
    return matmul(line);
  }
  return {GGML(out_prod)(line.ctx, right, GGML(transpose)(line.ctx, line[0]))};
}

/// An attribute of a window, along axis 0 and axis 1.
struct Pair {
  int x;
  int y;
};

Pair pair_of(const Line& line, std::string_view key) {
  const Ints pair = line.args.pair(key);
  return {as_int(pair[1]), as_int(pair[0])};
}

/// Adds any bias along `axis`, to a result of f32.
Nodes with_bias(const Line& line, Node y, int axis) {
  if (line.operands() == 3)
    y = plus(line.ctx, y, moved(line.ctx, converted(line.ctx, line[2], GGML_TYPE_F32), 0, axis));
  return {converted_from_f32(line.ctx, y, type_of(line.call.compute))};
}

Nodes conv2d(const Line& line) {
  Node image = line[0];
  Node kernel = line[1];
  auto convolve = GGML(conv_2d_dw_direct);
  if (line.args.integer("groups") == 1) {
    need_contiguous(kernel);
    // The direct kernel reads its image as f32. The other one is im2col and a matrix product.
    convolve = image->type == GGML_TYPE_F32 ? GGML(conv_2d_direct) : GGML(conv_2d);
    if (image->type != GGML_TYPE_F32) {
      need_packed_rows(image);
      need_packed_rows(kernel);
    }
  } else {
    need(image->type == GGML_TYPE_F32 && kernel->ne[2] == 1 && kernel->ne[3] == image->ne[2],
         "one group, or in f32 one for each channel");
    const bool channels_last = ggml_is_contiguous_channels(image) &&
                               kernel->nb[0] >= kernel->nb[2] && kernel->nb[1] >= kernel->nb[0];
    need(ggml_is_contiguous(image) || channels_last, "a contiguous or channels-last image");
  }
  const Pair stride = pair_of(line, "stride");
  const Pair padding = pair_of(line, "padding");
  const Pair dilation = pair_of(line, "dilation");
  Node y = convolve(line.ctx, kernel, image, stride.x, stride.y, padding.x, padding.y, dilation.x,
                    dilation.y);
  return with_bias(line, y, 2);
}

/// The one value of a window's attribute.
int single(const Line& line, std::string_view key) {
  const Ints values = line.args.ints(key);
  need(std::ranges::count(values, values[0]) == std::ssize(values), "one value for all dims");
  return as_int(values[0]);
}

// The weight is the first factor, and a half meets activations of its own type or of f32.
Nodes linear(const Line& line) {
  Node x = line[0]->type == line[1]->type ? line[0] : converted(line.ctx, line[0], GGML_TYPE_F32);
  return with_bias(line, row_products(line.ctx, line[1], x), 0);
}

// Its im2col gives f16 whatever it takes.
Nodes conv1d(const Line& line) {
  need(line.args.integer("groups") == 1, "one group");
  need_contiguous(line[1]);
  Node image = converted(line.ctx, line[0], GGML_TYPE_F32);
  return with_bias(line,
                   GGML(conv_1d)(line.ctx, line[1], image, single(line, "stride"),
                                 single(line, "padding"), single(line, "dilation")),
                   1);
}

Nodes transposed_conv(const Line& line, int dims) {
  need(line.args.integer("groups") == 1 && single(line, "padding") == 0 &&
           single(line, "dilation") == 1 && single(line, "output_padding") == 0,
       "one group, and no padding or dilation");
  need(dims == 2 || ggml_is_matrix(line[0]), "one sequence");
  need_packed_rows(line[1]);
  Node image = converted(line.ctx, line[0], GGML_TYPE_F32);
  need_packed_rows(image);
  const int stride = single(line, "stride");
  return with_bias(line,
                   dims == 1 ? GGML(conv_transpose_1d)(line.ctx, line[1], image, stride, 0, 1)
                             : GGML(conv_transpose_2d_p0)(line.ctx, line[1], image, stride),
                   dims);
}

Nodes pool(const Line& line, ggml_op_pool op) {
  const Arguments& args = line.args;
  const Pair kernel = pair_of(line, "kernel_size");
  const Pair stride = args.has("stride") ? pair_of(line, "stride") : kernel;
  const Pair padding = pair_of(line, "padding");
  need(!args.flag("ceil_mode"), "ceil_mode=false");
  if (op == GGML_OP_POOL_MAX) {
    need(args.pair("dilation") == Ints{1, 1}, "dilation=1");
  } else {
    need(args.flag("count_include_pad") || padding.x + padding.y == 0, "the padding to count");
  }
  Node y = GGML(pool_2d)(line.ctx, line[0], op, kernel.x, kernel.y, stride.x, stride.y,
                         static_cast<float>(padding.x), static_cast<float>(padding.y));
  return {converted_from_f32(line.ctx, y, line[0]->type)};
}

}  // namespace

Node row_products(Context ctx, Node a, Node b) {
  need(batch_repeats(a, b), "one factor with the whole batch");
  need(!ggml_is_transposed(a), "a first factor that is not transposed");
  need_packed_rows(a);
  need_packed_rows(b);
  return GGML(mul_mat)(ctx, a, b);
}

std::vector<Op> product_ops() {
  return {
      {"matmul", Forms::plain, kFloats, matmul},
      {"mm", Forms::plain, kFloats, mm},
      {"bmm", Forms::plain, kFloats, mm},
      {"linear", Forms::plain, kFloats, linear},
      {"conv1d", Forms::plain, {DType::f16}, conv1d},
      {"conv_transpose1d", Forms::plain, kF32AndF16,
       [](const Line& line) { return transposed_conv(line, 1); }},
      {"conv_transpose2d", Forms::plain, kF32AndF16,
       [](const Line& line) { return transposed_conv(line, 2); }},
      {"conv2d", Forms::plain, kF32AndF16, conv2d},
      {"max_pool2d", Forms::plain, kF32AndF16,
       [](const Line& line) { return pool(line, GGML_OP_POOL_MAX); }},
      {"avg_pool2d", Forms::plain, kF32AndF16,
       [](const Line& line) { return pool(line, GGML_OP_POOL_AVG); }},
  };
}

}  // namespace strain::fuzz::ggml

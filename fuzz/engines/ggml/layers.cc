// The ops that ggml has for one kind of layer, the quantised ones, and those with no operand.

#include <algorithm>
#include <cmath>

#include "fuzz/engines/ggml/ops.h"

namespace strain::fuzz::ggml {
namespace {

float single(const Line& line, std::string_view key) {
  return static_cast<float>(line.args.real(key));
}

Node filled(Context ctx, const Extents& ne, float value) {
  return GGML(fill)(ctx, GGML(new_tensor_4d)(ctx, GGML_TYPE_F32, ne[0], ne[1], ne[2], ne[3]),
                    value);
}

Nodes constant(const Line& line) {
  const float value = line.args.has("fill_value") ? single(line, "fill_value")
                      : line.call.op == "ones"    ? 1
                                                  : 0;
  return {filled(line.ctx, extents_of(line.result_shape()), value)};
}

Nodes arange(const Line& line) {
  for (const char* key : {"start", "end", "step"})
    need(single(line, key) == line.args.real(key), "ends and a step that f32 holds");
  need(single(line, "end") > single(line, "start"), "an end above the start");
  return {GGML(arange)(line.ctx, single(line, "start"), single(line, "end"), single(line, "step"))};
}

/// Null for no mask.
Node attention_mask(const Line& line) {
  const std::int64_t queries = line[0]->ne[1];
  const std::int64_t keys = line[1]->ne[1];
  if (line.args.flag("is_causal"))
    return converted(line.ctx,
                     GGML(diag_mask_inf)(line.ctx, filled(line.ctx, {keys, queries, 1, 1}, 0), 0),
                     GGML_TYPE_F16);
  if (line.operands() == 3) return nullptr;
  need(line[3]->type == GGML_TYPE_F16, "a mask of f16");
  Node mask = repeated(line.ctx, line[3], {keys, queries, line[3]->ne[2], line[3]->ne[3]});
  need_contiguous(mask);
  return mask;
}

// It takes queries of f32, and gives [B,L,H,E] in f32.
Nodes attention(const Line& line) {
  Node queries = converted(line.ctx, line[0], GGML_TYPE_F32);
  for (Node each : {queries, line[1], line[2]}) need_packed_rows(each);
  const float scale = line.args.has("scale") ? single(line, "scale")
                                             : 1 / std::sqrt(static_cast<float>(queries->ne[0]));
  Node mixed =
      GGML(flash_attn_ext)(line.ctx, queries, line[1], line[2], attention_mask(line), scale, 0, 0);
  return {moved(line.ctx, converted_from_f32(line.ctx, mixed, line[0]->type), 1, 2)};
}

// Its positions run along axis 2.
Nodes rope(const Line& line) {
  Node rows = moved(line.ctx, line[0], 1, 2);
  need_packed_rows(rows);
  const float first = single(line, "offset");
  Node positions = GGML(arange)(line.ctx, first, first + static_cast<float>(rows->ne[2]), 1);
  const int mode = line.args.flag("interleaved") ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;
  Node turned =
      GGML(rope_ext)(line.ctx, rows, converted(line.ctx, positions, GGML_TYPE_I32), nullptr,
                     as_int(rows->ne[0]), mode, 0, single(line, "base"), 1, 0, 1, 0, 0);
  return {moved(line.ctx, turned, 2, 1)};
}

Nodes group_norm(const Line& line) {
  need(line.rank() == GGML_MAX_DIMS, "[N,C,H,W]");
  need_packed_rows(line[0]);
  Node y = GGML(group_norm)(line.ctx, line[0], as_int(line.args.integer("num_groups")),
                            single(line, "eps"));
  if (line.operands() > 1) y = times(line.ctx, y, moved(line.ctx, line[1], 0, 2));
  return {line.operands() > 2 ? plus(line.ctx, y, moved(line.ctx, line[2], 0, 2)) : y};
}

Nodes interpolate(const Line& line) {
  const std::string& mode = line.args.word("mode");
  need(mode != "nearest_exact", "another mode");
  std::uint32_t how = mode == "nearest" ? GGML_SCALE_MODE_NEAREST : GGML_SCALE_MODE_BILINEAR;
  if (line.args.flag("align_corners")) how |= GGML_SCALE_FLAG_ALIGN_CORNERS;
  const Extents ne = extents_of(line.result_shape());
  return {GGML(interpolate)(line.ctx, line[0], ne[0], ne[1], ne[2], ne[3], how)};
}

Nodes pad(const Line& line) {
  const std::string& mode = line.args.word("mode");
  const Ints given = line.args.ints("pad");
  std::array<int, std::size_t{2} * GGML_MAX_DIMS> w{};
  std::ranges::transform(given, w.begin(), as_int);
  need(std::ranges::min(w) >= 0, "widths that are not negative");
  if (mode == "reflect") {
    need(given.size() == 2, "one dim to reflect");
    need_contiguous(line[0]);
    return {GGML(pad_reflect_1d)(line.ctx, line[0], w[0], w[1])};
  }
  const double value = line.args.has("value") ? line.args.real("value") : 0;
  need(mode != "replicate" && value == 0 && !std::signbit(value), "zeros to pad with, or a circle");
  const auto function = mode == "circular" ? GGML(pad_ext_circular) : GGML(pad_ext);
  return {function(line.ctx, line[0], w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7])};
}

Nodes repeat(const Line& line) {
  need(std::ranges::count(line.result_shape(), 0) == 0, "a result with elements");
  Node tiled = repeated(line.ctx, line[0], extents_of(line.result_shape()));
  return {tiled != line[0] ? tiled : GGML(dup)(line.ctx, tiled)};
}

Nodes solve_triangular(const Line& line) {
  need(!line.args.flag("upper") && !line.args.flag("unitriangular"),
       "a lower triangle with its diagonal");
  need_contiguous(line[0]);
  need_contiguous(line[1]);
  return {GGML(solve_tri)(line.ctx, line[0], line[1], true, true, false)};
}

Node blocks_in(const Line& line, std::size_t operand) {
  static const std::map<std::string, ggml_type> types = {
      {"q4_0", GGML_TYPE_Q4_0}, {"q8_0", GGML_TYPE_Q8_0},  {"q2_k", GGML_TYPE_Q2_K},
      {"q3_k", GGML_TYPE_Q3_K}, {"q4_k", GGML_TYPE_Q4_K},  {"q5_k", GGML_TYPE_Q5_K},
      {"q6_k", GGML_TYPE_Q6_K}, {"mxfp4", GGML_TYPE_MXFP4}};
  return as_blocks(line.ctx, line[operand], types.at(line.args.word("format")));
}

}  // namespace

std::vector<Op> layer_ops() {
  return {
      {"zeros", Forms::plain, kF32, constant},
      {"ones", Forms::plain, kF32, constant},
      {"full", Forms::plain, kF32, constant},
      {"arange", Forms::plain, kF32, arange},
      {"scaled_dot_product_attention", Forms::plain, kFloats, attention},
      {"rope", Forms::plain, kF32AndF16, rope},
      {"group_norm", Forms::plain, kF32, group_norm},
      {"interpolate", Forms::plain, kF32, interpolate},
      {"pad", Forms::plain, kF32, pad},
      {"repeat",
       Forms::plain,
       {DType::f32, DType::f16, DType::bf16, DType::i32, DType::i16},
       repeat},
      {"solve_triangular", Forms::plain, kF32, solve_triangular},
      {"block_linear", Forms::plain, kF32,
       [](const Line& line) -> Nodes {
         return {row_products(line.ctx, blocks_in(line, 1), line[0])};
       }},
      {"block_rows", Forms::plain, kF32,
       [](const Line& line) -> Nodes { return {rows_at(line.ctx, blocks_in(line, 0), line[1])}; }},
  };
}

}  // namespace strain::fuzz::ggml

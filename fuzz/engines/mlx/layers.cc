// The fused ops of transformers, the quantised ones, and linear algebra.

#include <cmath>

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {
namespace {

#define SEVERAL(count, function) \
  several<count>(#function, [](const mx::array& a) { return mx::function(a); }, s[0])

Array attention(const Step& s) {
  s.meant();
  const bool is_causal = s.args.flag("is_causal");
  need(!is_causal || s[0].shape(2) == s[1].shape(2), "MLX's causal mask ends at the last key");
  need(s.args.has("scale") || s.compute() != mx::float64, "MLX takes the scale as a float");
  const float scale =
      s.args.has("scale") ? s.single("scale") : 1 / std::sqrt(static_cast<float>(s[0].shape(3)));
  const std::string mode = is_causal ? "causal" : "";
  if (s.operands().size() == 3)
    return MX(fast::scaled_dot_product_attention, s[0], s[1], s[2], scale, mode);
  return MX(fast::scaled_dot_product_attention, s[0], s[1], s[2], scale, mode, std::optional(s[3]));
}

Array rope(const Step& s) {
  s.meant();
  need(s.rank() >= 3 && s.compute() != mx::float64,
       "MLX's rope takes a batch, and has its angles in f32");
  return MX(fast::rope, s[0], s[0].shape(-1), s.args.flag("interleaved"), s.single("base"), 1.0F,
            s.integer("offset"));
}

/// The levels of operand `k`, as the words that MLX takes.
Array packed(const Step& s, std::size_t k) {
  s.meant();
  const int group = s.integer("group_size");
  need(s.operands().size() == k + 3 && s.integer("bits") != 7 &&
           (group == 32 || group == 64 || group == 128),
       "MLX's affine groups have biases, and 32, 64 or 128 levels of other than 7 bits");
  return MX(view, s[k], mx::uint32);
}

Array group_linear(const Step& s) {
  const Array levels = packed(s, 1);
  return MX(quantized_matmul, s[0], levels, s[2], std::optional(s[3]), true,
            s.integer("group_size"), s.integer("bits"));
}

Array group_dequantize(const Step& s) {
  const Array levels = packed(s, 0);
  return MX(dequantize, levels, s[1], std::optional(s[2]), s.integer("group_size"),
            s.integer("bits"));
}

Array embedding(const Step& s) {
  s.meant();
  need(s.integer("padding_idx") == -1, "MLX has no row without a gradient");
  return MX(take, s[0], s[1], 0);
}

Array pad(const Step& s) {
  s.meant();
  const std::string& mode = s.args.word("mode");
  need(mode == "constant" || mode == "replicate", "MLX pads with a constant or with the edge");
  const std::vector<int> flat = narrowed(s.args.ints("pad"));
  Widths widths(s.rank());
  for (std::size_t k = 0; k < flat.size(); k += 2) {
    need(flat[k] >= 0 && flat[k + 1] >= 0, "MLX's pad does not crop");
    widths[widths.size() - 1 - k / 2] = {flat[k], flat[k + 1]};
  }
  const Array value =
      s.args.has("value") ? s.scalar("value") : s.number(std::int64_t{0}, s.compute());
  return MX(pad, s[0], widths, value, std::string(mode == "constant" ? mode : "edge"));
}

Array repeat(const Step& s) {
  s.meant();
  return MX(tile, s[0], narrowed(s.args.ints("repeats")));
}

Array solve_triangular(const Step& s) {
  need(!s.args.flag("unitriangular"), "MLX always reads the diagonal");
  return MX(linalg::solve_triangular, s[0], s[1], s.args.flag("upper"));
}

Arrays svd(const Step& s) {
  need(s.rank() < 2 || s[0].shape(-1) == s[0].shape(-2), "MLX gives full matrices");
  return SEVERAL(3, linalg::svd);
}

}  // namespace

Mappings layer_mappings() {
  return {
      {"scaled_dot_product_attention", one(attention)},
      {"rope", one(rope)},
      {"group_linear", one(group_linear)},
      {"group_dequantize", one(group_dequantize)},
      {"embedding", one(embedding)},
      {"pad", one(pad)},
      {"repeat", one(repeat)},
      {"inv", one([](const Step& s) { return MX(linalg::inv, s[0]); })},
      {"cholesky", one([](const Step& s) { return MX(linalg::cholesky, s[0]); })},
      {"solve", one([](const Step& s) { return MX(linalg::solve, s[0], s[1]); })},
      {"solve_triangular", one(solve_triangular)},
      {"qr", [](const Step& s) { return SEVERAL(2, linalg::qr); }},
      {"eigh", [](const Step& s) { return SEVERAL(2, linalg::eigh); }},
      {"svd", svd},
  };
}

}  // namespace strain::fuzz::mlx

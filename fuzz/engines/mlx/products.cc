// The matrix products and the convolution.

#include <algorithm>

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {
namespace {

/// By NumPy's rules. Nothing if the two do not multiply.
std::optional<mx::Shape> product_shape(const Array& a, const Array& b) {
  if (a.ndim() == 0 || b.ndim() == 0 || a.shape(-1) != b.shape(b.ndim() > 1 ? -2 : 0))
    return std::nullopt;
  const auto batch = [](const Array& x) {
    return mx::Shape(x.shape().begin(), x.shape().end() - std::min(x.ndim(), 2));
  };
  std::optional<mx::Shape> shape = broadcast(batch(a), batch(b));
  if (shape && a.ndim() > 1) shape->push_back(a.shape(-2));
  if (shape && b.ndim() > 1) shape->push_back(b.shape(-1));
  return shape;
}

// MLX documents `beta * C + alpha * (A @ B)`, in which zero times an infinity is NaN. A program's
// `beta=0` leaves the input out, so it is masked.
Array added_product(const Step& s) {
  const Array input = s.args.real("beta") == 0
                          ? MX(where, s.number(false, mx::bool_), s[0], s.scalar("beta"))
                          : s[0];
  return MX(addmm, input, s[1], s[2], s.single("alpha"), s.single("beta"));
}

/// An op whose factors have fixed ranks, and may follow an input to add. MLX has one product for
/// all ranks, so factors of other ranks reach it only if it must refuse them too.
Mapping product(int left_rank, int right_rank) {
  return one([=](const Step& s) {
    const bool adds = s.operands().size() == 3;
    const Array& a = s[adds ? 1 : 0];
    const Array& b = s.operands().back();
    const bool has_ranks = a.ndim() == left_rank && b.ndim() == right_rank &&
                           (left_rank < 3 || a.shape(0) == b.shape(0));
    const std::optional<mx::Shape> shape = product_shape(a, b);
    need(has_ranks || !shape || (adds && broadcast(s[0].shape(), *shape) != shape),
         "MLX multiplies factors of any rank, and broadcasts their batches");
    return adds ? added_product(s) : MX(matmul, a, b);
  });
}

std::pair<int, int> pair_of(const Step& s, std::string_view key) {
  const std::vector<int> values = saturated(s.args.pair(key));
  need(values.size() == 2, "MLX takes a pair for each attribute of a window");
  return {values[0], values[1]};
}

/// An array of another rank is left for MLX to refuse.
Array channels_last(const Array& x) { return x.ndim() == 4 ? MX(moveaxis, x, 1, 3) : x; }

// MLX's images and weights have their channels last. The bias is added as mlx.nn.Conv2d adds it.
Array conv2d(const Step& s) {
  const std::pair<int, int> padding = pair_of(s, "padding");
  need(padding.first >= 0 && padding.second >= 0, "MLX crops the image by a negative padding");
  const bool has_bias = s.operands().size() == 3;
  need(!has_bias || s[1].ndim() != 4 || s[2].shape() == mx::Shape{s[1].shape(0)},
       "MLX's convolution takes no bias to check");

  const bool is_one_image = s.rank() == 3;
  const Array images =
      is_one_image ? MX(moveaxis, MX(expand_dims, s[0], 0), 1, 3) : channels_last(s[0]);
  Array y = MX(conv2d, images, channels_last(s[1]), pair_of(s, "stride"), padding,
               pair_of(s, "dilation"), s.integer("groups"));
  if (has_bias) y = MX(add, y, s[2]);
  y = MX(moveaxis, y, 3, 1);
  return is_one_image ? MX(squeeze, y, 0) : y;
}

}  // namespace

Mappings product_mappings() {
  return {
      {"matmul", one([](const Step& s) { return MX(matmul, s[0], s[1]); })},
      {"mm", product(2, 2)},
      {"bmm", product(3, 3)},
      {"addmm", product(2, 2)},
      {"addmv", product(2, 1)},
      {"baddbmm", product(3, 3)},
      {"conv2d", one(conv2d)},
  };
}

}  // namespace strain::fuzz::mlx

// The matrix products and the convolutions.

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

/// An attribute of a window, in the type that MLX has for that many dims.
template <int Dims>
auto per_dim(const Step& s, std::string_view key) {
  std::vector<int> values = saturated(s.args.ints(key));
  if (values.size() == 1) values.resize(Dims, values[0]);
  need(values.size() == Dims, "MLX takes one value for each dim of a window");
  need(key != "padding" || std::ranges::min(values) >= 0,
       "MLX crops the image by a negative padding");
  if constexpr (Dims == 1) {
    return values[0];
  } else if constexpr (Dims == 2) {
    return std::pair(values[0], values[1]);
  } else {
    return std::tuple(values[0], values[1], values[2]);
  }
}

// MLX's images and weights have their channels last. The bias is added as mlx.nn.Conv2d adds it.
template <int Dims, bool IsTransposed>
Mapping convolution(const auto& function) {
  return one([function](const Step& s) {
    const bool has_bias = s.operands().size() == 3;
    // The transposed ones are built on a general convolution, which checks less than a program
    // does.
    if (IsTransposed) s.meant();
    need(IsTransposed || !has_bias || s[1].ndim() != Dims + 2 ||
             s[2].shape() == mx::Shape{s[1].shape(0)},
         "MLX's convolution takes no bias to check");
    // An array of another rank is left for MLX to refuse.
    const auto channels_last = [](const Array& x, int channels) {
      return x.ndim() == Dims + 2 ? MX(moveaxis, x, channels, Dims + 1) : x;
    };
    const bool is_one_image = s.rank() == Dims + 1;
    const Array images =
        is_one_image ? MX(moveaxis, MX(expand_dims, s[0], 0), 1, Dims + 1) : channels_last(s[0], 1);
    const auto convolve = [&](const auto&... last) {
      return function(images, channels_last(s[1], IsTransposed ? 0 : 1), per_dim<Dims>(s, "stride"),
                      per_dim<Dims>(s, "padding"), per_dim<Dims>(s, "dilation"), last...);
    };
    Array y = [&] {
      if constexpr (IsTransposed) {
        need(s.integer("groups") == 1, "MLX's transposed convolutions have one group");
        return convolve(per_dim<Dims>(s, "output_padding"));
      } else {
        need(Dims < 3 || s.integer("groups") == 1, "MLX's conv3d has one group");
        return convolve(s.integer("groups"));
      }
    }();
    if (has_bias) y = MX(add, y, s[2]);
    y = MX(moveaxis, y, Dims + 1, 1);
    return is_one_image ? MX(squeeze, y, 0) : y;
  });
}

#define CONVOLUTION(name, dims, is_transposed) \
  {#name, convolution<dims, is_transposed>([](const auto&... given) { return MX(name, given...); })}

// As mlx.nn.Linear does it.
Array linear(const Step& s) {
  s.meant();
  const Array columns = MX(swapaxes, s[1], 0, 1);
  return s.operands().size() == 3 ? MX(addmm, s[2], s[0], columns) : MX(matmul, s[0], columns);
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
      {"linear", one(linear)},
      CONVOLUTION(conv1d, 1, false),
      CONVOLUTION(conv2d, 2, false),
      CONVOLUTION(conv3d, 3, false),
      CONVOLUTION(conv_transpose1d, 1, true),
      CONVOLUTION(conv_transpose2d, 2, true),
      CONVOLUTION(conv_transpose3d, 3, true),
  };
}

}  // namespace strain::fuzz::mlx

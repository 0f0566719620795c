// The elementwise ops, the reductions, the products and the nn ops.

#include <mlx/fast.h>

#include <cmath>
#include <numeric>

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {
namespace {

using Unary = mx::array (*)(const mx::array&, mx::StreamOrDevice);
using Binary = mx::array (*)(const mx::array&, const mx::array&, mx::StreamOrDevice);
using Reduction = mx::array (*)(const mx::array&, const std::vector<int>&, bool,
                                mx::StreamOrDevice);

Mapping unary(Unary op) {
  return one([op](const Step& s) { return op(s.promoted(0), {}); });
}

mx::array apply_binary(const Step& s, Binary op, std::string_view scalar_key = "other") {
  need(!s.args.has("alpha") || s.args.real("alpha") == 1, "MLX has no alpha");
  return op(s.promoted(0), s.operands().size() == 2 ? s.promoted(1) : s.scalar(scalar_key), {});
}

Mapping binary(Binary op, std::string_view scalar_key = "other") {
  return one([=](const Step& s) { return apply_binary(s, op, scalar_key); });
}

mx::array divide(const Step& s) {
  const std::string& mode = s.args.word("rounding_mode");
  need(mode != "trunc", "MLX has no division that truncates");
  return apply_binary(s, mode == "floor" ? mx::floor_divide : mx::divide);
}

mx::array clamp(const Step& s) {
  const auto bound = [&](std::string_view key) {
    return s.args.has(key) ? std::optional(s.scalar(key)) : std::nullopt;
  };
  return mx::clip(s.promoted(0), bound("min"), bound("max"));
}

/// An empty list means every dim to PyTorch, and none to MLX.
std::vector<int> reduced_axes(const Step& s) {
  std::vector<int> axes = narrowed(s.args.ints("dim"));
  if (!axes.empty() && (s.rank() > 0 || !s.is_valid())) return axes;
  axes.resize(s.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Mapping reduction(Reduction op) {
  return one([op](const Step& s) {
    return op(s.promoted(0), reduced_axes(s), s.args.flag("keepdim"), {});
  });
}

// MLX adds bool and u8 in 32 bits, which no tensor of a program can overflow.
mx::array sum(const Step& s) {
  const bool widens_itself = s[0].itemsize() == 1 && s.compute() == mx::int64;
  const mx::array total =
      mx::sum(widens_itself ? s[0] : s.promoted(0), reduced_axes(s), s.args.flag("keepdim"));
  return widens_itself ? mx::astype(total, mx::int64) : total;
}

mx::array var(const Step& s) {
  const int ddof = s.args.has("correction") ? s.integer("correction") : s.args.flag("unbiased");
  return mx::var(s[0], reduced_axes(s), s.args.flag("keepdim"), ddof);
}

/// An attribute that MLX takes as a `float`, even beside f64 arrays.
float single(const Step& s, std::string_view key) {
  const double value = s.args.real(key);
  const auto rounded = static_cast<float>(value);
  need(s.compute() != mx::float64 || rounded == value || std::isnan(value),
       "MLX takes this attribute as a float");
  return rounded;
}

// MLX has one product for all ranks, so it need not refuse the ranks that `mm` does.
mx::array fixed_rank_product(const Step& s) {
  s.meant();
  return mx::matmul(s[0], s[1]);
}

// MLX documents `beta * C + alpha * (A @ B)`, in which zero times an infinity is NaN. A program's
// `beta=0` leaves the input out, so it is masked.
mx::array added_product(const Step& s) {
  s.meant();
  const mx::array input = s.args.real("beta") == 0
                              ? mx::where(mx::array(false, mx::bool_), s[0], s.scalar("beta"))
                              : s[0];
  return mx::addmm(input, s[1], s[2], single(s, "alpha"), single(s, "beta"));
}

mx::array layer_norm(const Step& s) {
  const Ints normalized = s.args.ints("normalized_shape");
  need(s.rank() > 0 && normalized == Ints{s[0].shape(-1)}, "MLX normalizes the last dim alone");
  const auto optional = [&](std::size_t k) {
    return k < s.operands().size() ? std::optional(s[k]) : std::nullopt;
  };
  return mx::fast::layer_norm(s[0], optional(1), optional(2), single(s, "eps"));
}

// MLX's images and weights have their channels last. The bias is added as mlx.nn.Conv2d adds it.
mx::array conv2d(const Step& s) {
  s.meant();
  const auto pair = [&](std::string_view key) {
    const std::vector<int> values = narrowed(s.args.pair(key));
    return std::pair(values[0], values[1]);
  };
  const bool is_batch = s.rank() == 4;
  mx::array y = mx::conv2d(mx::moveaxis(is_batch ? s[0] : mx::expand_dims(s[0], 0), 1, 3),
                           mx::moveaxis(s[1], 1, 3), pair("stride"), pair("padding"),
                           pair("dilation"), s.integer("groups"));
  if (s.operands().size() == 3) y = mx::add(y, s[2]);
  y = mx::moveaxis(y, 3, 1);
  return is_batch ? y : mx::squeeze(y, 0);
}

}  // namespace

Mappings arithmetic_mappings() {
  return {
      {"neg", unary(mx::negative)},
      {"abs", unary(mx::abs)},
      {"sign", unary(mx::sign)},
      {"exp", unary(mx::exp)},
      {"expm1", unary(mx::expm1)},
      {"log", unary(mx::log)},
      {"log1p", unary(mx::log1p)},
      {"sqrt", unary(mx::sqrt)},
      {"rsqrt", unary(mx::rsqrt)},
      {"reciprocal", unary(mx::reciprocal)},
      {"sin", unary(mx::sin)},
      {"cos", unary(mx::cos)},
      {"tanh", unary(mx::tanh)},
      {"sigmoid", unary(mx::sigmoid)},
      {"relu", one([](const Step& s) { return mx::maximum(s[0], mx::array(0, s[0].dtype())); })},
      {"erf", unary(mx::erf)},
      {"floor", unary(mx::floor)},
      {"ceil", unary(mx::ceil)},
      {"round", unary(mx::round)},

      {"add", binary(mx::add)},
      {"sub", binary(mx::subtract)},
      {"mul", binary(mx::multiply)},
      {"div", one(divide)},
      {"floor_divide", binary(mx::floor_divide)},
      {"remainder", binary(mx::remainder)},
      {"pow", binary(mx::power, "exponent")},
      {"minimum", binary(mx::minimum)},
      {"maximum", binary(mx::maximum)},
      {"eq", binary(mx::equal)},
      {"ne", binary(mx::not_equal)},
      {"lt", binary(mx::less)},
      {"le", binary(mx::less_equal)},
      {"gt", binary(mx::greater)},
      {"ge", binary(mx::greater_equal)},
      {"where", one([](const Step& s) { return mx::where(s[0], s.promoted(1), s.promoted(2)); })},
      {"clamp", one(clamp)},
      {"masked_fill", one([](const Step& s) { return mx::where(s[1], s.scalar("value"), s[0]); })},

      {"sum", one(sum)},
      {"mean", reduction(mx::mean)},
      {"prod", reduction(mx::prod)},
      {"amax", reduction(mx::max)},
      {"amin", reduction(mx::min)},
      {"var", one(var)},
      {"logsumexp", reduction(mx::logsumexp)},
      {"cumsum", one([](const Step& s) { return mx::cumsum(s.promoted(0), s.axis()); })},
      {"softmax",
       one([](const Step& s) { return mx::softmax(s.promoted(0), s.axis(), /*precise=*/true); })},

      {"matmul", one([](const Step& s) { return mx::matmul(s[0], s[1]); })},
      {"mm", one(fixed_rank_product)},
      {"bmm", one(fixed_rank_product)},
      {"addmm", one(added_product)},
      {"addmv", one(added_product)},
      {"baddbmm", one(added_product)},
      {"layer_norm", one(layer_norm)},
      {"conv2d", one(conv2d)},
  };
}

}  // namespace strain::fuzz::mlx

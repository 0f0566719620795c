// The elementwise ops, the reductions, the products and the nn ops.

#include <cmath>
#include <numeric>

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {
namespace {

#define UNARY(function) one([](const Step& s) { return MX(function, s.promoted(0)); })
#define BINARY(function) one([](const Step& s) { return MX(function, s.promoted(0), other(s)); })
#define REDUCTION(function)                                                      \
  one([](const Step& s) {                                                        \
    return MX(function, s.promoted(0), reduced_axes(s), s.args.flag("keepdim")); \
  })

/// The second operand, or the number that stands in for it.
Array other(const Step& s) {
  need(!s.args.has("alpha") || s.args.real("alpha") == 1, "MLX has no alpha");
  if (s.operands().size() == 2) return s.promoted(1);
  return s.scalar(s.args.has("exponent") ? "exponent" : "other");
}

Array divide(const Step& s) {
  const std::string& mode = s.args.word("rounding_mode");
  need(mode != "trunc", "MLX has no division that truncates");
  return mode == "floor" ? MX(floor_divide, s.promoted(0), other(s))
                         : MX(divide, s.promoted(0), other(s));
}

Array clamp(const Step& s) {
  const auto bound = [&](std::string_view key) {
    return s.args.has(key) ? std::optional(s.scalar(key)) : std::nullopt;
  };
  return MX(clip, s.promoted(0), bound("min"), bound("max"));
}

/// An empty list means every dim to PyTorch, and none to MLX.
std::vector<int> reduced_axes(const Step& s) {
  std::vector<int> axes = narrowed(s.args.ints("dim"));
  if (!axes.empty() && (s.rank() > 0 || !s.is_valid())) return axes;
  axes.resize(s.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// MLX adds bool and u8 in 32 bits, which no tensor of a program can overflow.
Array sum(const Step& s) {
  const bool widens_itself = s[0].dtype().size() == 1 && s.compute() == mx::int64;
  const Array total =
      MX(sum, widens_itself ? s[0] : s.promoted(0), reduced_axes(s), s.args.flag("keepdim"));
  return widens_itself ? as_type(total, mx::int64) : total;
}

Array var(const Step& s) {
  const int ddof = s.args.has("correction") ? s.integer("correction") : s.args.flag("unbiased");
  return MX(var, s[0], reduced_axes(s), s.args.flag("keepdim"), ddof);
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
Array fixed_rank_product(const Step& s) {
  s.meant();
  return MX(matmul, s[0], s[1]);
}

// MLX documents `beta * C + alpha * (A @ B)`, in which zero times an infinity is NaN. A program's
// `beta=0` leaves the input out, so it is masked.
Array added_product(const Step& s) {
  s.meant();
  const Array input = s.args.real("beta") == 0
                          ? MX(where, s.number(false, mx::bool_), s[0], s.scalar("beta"))
                          : s[0];
  return MX(addmm, input, s[1], s[2], single(s, "alpha"), single(s, "beta"));
}

Array layer_norm(const Step& s) {
  const Ints normalized = s.args.ints("normalized_shape");
  need(s.rank() > 0 && normalized == Ints{s[0].shape(-1)}, "MLX normalizes the last dim alone");
  const auto optional = [&](std::size_t k) {
    return k < s.operands().size() ? std::optional(s[k]) : std::nullopt;
  };
  return MX(fast::layer_norm, s[0], optional(1), optional(2), single(s, "eps"));
}

// MLX's images and weights have their channels last. The bias is added as mlx.nn.Conv2d adds it.
Array conv2d(const Step& s) {
  s.meant();
  const auto pair = [&](std::string_view key) {
    const std::vector<int> values = narrowed(s.args.pair(key));
    return std::pair(values[0], values[1]);
  };
  const bool is_batch = s.rank() == 4;
  Array y = MX(conv2d, MX(moveaxis, is_batch ? s[0] : MX(expand_dims, s[0], 0), 1, 3),
               MX(moveaxis, s[1], 1, 3), pair("stride"), pair("padding"), pair("dilation"),
               s.integer("groups"));
  if (s.operands().size() == 3) y = MX(add, y, s[2]);
  y = MX(moveaxis, y, 3, 1);
  return is_batch ? y : MX(squeeze, y, 0);
}

}  // namespace

Mappings arithmetic_mappings() {
  return {
      {"neg", UNARY(negative)},
      {"abs", UNARY(abs)},
      {"sign", UNARY(sign)},
      {"exp", UNARY(exp)},
      {"expm1", UNARY(expm1)},
      {"log", UNARY(log)},
      {"log1p", UNARY(log1p)},
      {"sqrt", UNARY(sqrt)},
      {"rsqrt", UNARY(rsqrt)},
      {"reciprocal", UNARY(reciprocal)},
      {"sin", UNARY(sin)},
      {"cos", UNARY(cos)},
      {"atan", UNARY(arctan)},
      {"tanh", UNARY(tanh)},
      {"sigmoid", UNARY(sigmoid)},
      {"relu", one([](const Step& s) {
         return MX(maximum, s[0], s.number(std::int64_t{0}, s[0].dtype()));
       })},
      {"erf", UNARY(erf)},
      {"floor", UNARY(floor)},
      {"ceil", UNARY(ceil)},
      {"round", UNARY(round)},

      {"add", BINARY(add)},
      {"sub", BINARY(subtract)},
      {"mul", BINARY(multiply)},
      {"div", one(divide)},
      {"floor_divide", BINARY(floor_divide)},
      {"remainder", BINARY(remainder)},
      {"pow", BINARY(power)},
      {"minimum", BINARY(minimum)},
      {"maximum", BINARY(maximum)},
      {"eq", BINARY(equal)},
      {"ne", BINARY(not_equal)},
      {"lt", BINARY(less)},
      {"le", BINARY(less_equal)},
      {"gt", BINARY(greater)},
      {"ge", BINARY(greater_equal)},
      {"where", one([](const Step& s) { return MX(where, s[0], s.promoted(1), s.promoted(2)); })},
      {"clamp", one(clamp)},
      {"masked_fill", one([](const Step& s) { return MX(where, s[1], s.scalar("value"), s[0]); })},

      {"sum", one(sum)},
      {"mean", REDUCTION(mean)},
      {"prod", REDUCTION(prod)},
      {"amax", REDUCTION(max)},
      {"amin", REDUCTION(min)},
      {"var", one(var)},
      {"logsumexp", REDUCTION(logsumexp)},
      {"cumsum", one([](const Step& s) { return MX(cumsum, s.promoted(0), s.axis()); })},
      {"softmax",
       one([](const Step& s) { return MX(softmax, s.promoted(0), s.axis(), /*precise=*/true); })},

      {"matmul", one([](const Step& s) { return MX(matmul, s[0], s[1]); })},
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

// The reductions, the scans and the normalisations.

#include <cmath>
#include <numeric>

#include "fuzz/engines/mlx/step.h"
#include "fuzz/model/format.h"

namespace strain::fuzz::mlx {
namespace {

#define REDUCTION(function, operand) \
  one([](const Step& s) { return MX(function, operand, reduced_axes(s), s.args.flag("keepdim")); })

/// An empty list means every dim to PyTorch, and none to MLX.
std::vector<int> reduced_axes(const Step& s) {
  std::vector<int> axes = saturated(s.args.ints("dim"));
  if (!axes.empty()) return axes;
  axes.resize(s.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// The operand of an op that gives floats. MLX makes f32 of integers itself.
Array floating(const Step& s) {
  const bool promotes_itself = !is_floating(from_mlx(s[0].dtype())) && s.compute() == mx::float32;
  return promotes_itself ? s[0] : as_type(s[0], s.compute());
}

enum class Fold : std::uint8_t { sum, product, running_sum };

/// The dtype in which MLX folds an integer operand, if no data can overflow it on this line.
std::optional<mx::Dtype> safe_accumulator(const Step& s, Fold fold) {
  const mx::Dtype dtype = s[0].dtype();
  if (dtype == mx::bool_) return mx::int32;
  if (dtype != mx::uint8 && dtype != mx::int32) return std::nullopt;
  double terms = 1;
  for (const int axis : reduced_axes(s)) terms *= s.rank() == 0 ? 1 : s[0].shape(axis);
  if (dtype == mx::int32 || fold == Fold::running_sum)
    return terms <= 1 ? std::optional(dtype) : std::nullopt;
  const double largest = fold == Fold::product ? std::pow(UINT8_MAX, terms) : UINT8_MAX * terms;
  return largest <= UINT32_MAX ? std::optional(mx::uint32) : std::nullopt;
}

/// A program folds integers in i64, and MLX in at most 32 bits. Where the two must agree, it is the
/// result that is cast, and not the operand.
Array folded(const Step& s, Fold fold, const auto& function) {
  const auto own = s.compute() == mx::int64 ? safe_accumulator(s, fold) : std::nullopt;
  if (own) return int64_if(function(s[0]), *own);
  const Array result = function(as_type(s[0], s.compute()));
  // MLX has no way to ask for a result of one byte.
  return s.args.has("dtype") && s.compute().size() == 1 ? as_type(result, s.compute()) : result;
}

Array sum(const Step& s) {
  return folded(s, Fold::sum, [&](const Array& x) {
    return MX(sum, x, reduced_axes(s), s.args.flag("keepdim"));
  });
}

Array prod(const Step& s) {
  return folded(s, Fold::product, [&](const Array& x) {
    return MX(prod, x, reduced_axes(s), s.args.flag("keepdim"));
  });
}

Array cumsum(const Step& s) {
  return folded(s, Fold::running_sum, [&](const Array& x) { return MX(cumsum, x, s.axis()); });
}

int ddof_of(const Step& s) {
  return narrowed(s.args.maybe_integer("correction").value_or(s.args.flag("unbiased")));
}

Array var(const Step& s) {
  return MX(var, s[0], reduced_axes(s), s.args.flag("keepdim"), ddof_of(s));
}
Array deviation(const Step& s) {
  return MX(std, s[0], reduced_axes(s), s.args.flag("keepdim"), ddof_of(s));
}

Array truths(const Step& s) {
  need(s[0].dtype() != mx::uint8, "only PyTorch gives u8 for u8");
  return s[0];
}

Array vector_norm(const Step& s) {
  const std::vector<int> axes = reduced_axes(s);
  need(axes.size() == 1, "MLX takes two dims for a matrix");
  return MX(linalg::norm, s[0], s.args.real("ord"), axes[0], s.args.flag("keepdim"));
}

Array softmax(const Step& s) { return MX(softmax, floating(s), s.axis(), /*precise=*/true); }

Array norm(const Step& s, bool centers) {
  need(s.rank() == 0 || s.args.ints("normalized_shape") == Ints{s[0].shape(-1)},
       "MLX normalizes the last dim alone");
  const auto optional = [&](std::size_t k) {
    return k < s.operands().size() ? std::optional(s[k]) : std::nullopt;
  };
  if (!centers) return MX(fast::rms_norm, s[0], optional(1), s.single("eps"));
  return MX(fast::layer_norm, s[0], optional(1), optional(2), s.single("eps"));
}

}  // namespace

Mappings reduction_mappings() {
  return {
      {"sum", one(sum)},
      {"mean", REDUCTION(mean, floating(s))},
      {"prod", one(prod)},
      {"amax", REDUCTION(max, s[0])},
      {"amin", REDUCTION(min, s[0])},
      {"var", one(var)},
      {"logsumexp", REDUCTION(logsumexp, s[0])},
      {"cumsum", one(cumsum)},
      {"softmax", one(softmax)},
      {"std", one(deviation)},
      {"any", REDUCTION(any, truths(s))},
      {"all", REDUCTION(all, truths(s))},
      {"vector_norm", one(vector_norm)},
      {"cumprod",
       one([](const Step& s) { return MX(cumprod, as_type(s[0], s.compute()), s.axis()); })},
      {"logcumsumexp", one([](const Step& s) { return MX(logcumsumexp, s[0], s.axis()); })},
      {"layer_norm", one([](const Step& s) { return norm(s, true); })},
      {"rms_norm", one([](const Step& s) { return norm(s, false); })},
  };
}

}  // namespace strain::fuzz::mlx

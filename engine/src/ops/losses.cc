#include <fmt/core.h>

#include "autograd/call.h"
#include "kernels/along.h"
#include "kernels/copy.h"
#include "kernels/map.h"
#include "strain/ops/binary.h"
#include "strain/ops/create.h"
#include "strain/ops/indexing.h"
#include "strain/ops/network.h"
#include "strain/ops/reductions.h"
#include "strain/ops/unary.h"

namespace strain {

using namespace detail;

Tensor cross_entropy(const Tensor& input, const Tensor& target, Reduction reduction,
                     std::int64_t ignore_index, double label_smoothing, Site site) {
  Call call("cross_entropy", site, {&input, &target});
  require_float(input);
  if (target.dtype() != DType::kI64) {
    refuse<DTypeError>("the target must hold i64 classes", {{"target", describe(target)}});
  }
  const std::size_t rank = input.shape().size();
  if (rank < 1 || rank > 2 || target.shape() != input.shape().erased(rank - 1)) {
    refuse<ShapeError>("the shapes must be [N,C] and [N], or [C] and []",
                       {about("input", input), about("target", target)});
  }
  if (!(label_smoothing >= 0 && label_smoothing <= 1)) {
    refuse<ValueError>("label_smoothing must lie between 0 and 1",
                       {{"label_smoothing", fmt::format("{}", label_smoothing)}});
  }

  const Tensor log_p =
      reshaped(log_softmax_along(input, only(rank - 1), compute_dtype(input.dtype())),
               {target.numel(), input.shape().back()});
  const Tensor column = reshaped(target, {target.numel(), 1});
  const Tensor counts = ne(column, ignore_index);
  const Tensor classes = where(counts, column, 0);
  Tensor losses = -gather(log_p, 1, classes);
  if (label_smoothing > 0) {
    losses = losses * (1 - label_smoothing) - mean(log_p, 1, true) * label_smoothing;
  }
  losses = where(counts, losses, 0);

  if (call.records()) {
    call.record([=, shape = input.shape(), y = call.save(log_p), labels = call.save(classes),
                 mask = call.save(counts)](const Tensor& g, std::size_t) {
      const std::int64_t class_count = shape.back();
      const Tensor is_label = eq(labels.get(), arange(class_count, DType::kI64, g.device()));
      const Tensor excess = exp(y.get()) - label_smoothing / static_cast<double>(class_count);
      const Tensor weight = reduction == Reduction::kNone  ? reshaped(g, mask.get().shape())
                            : reduction == Reduction::kSum ? g
                                                           : g / sum(mask.get());
      const Tensor slope = where(is_label, excess - (1 - label_smoothing), excess);
      return reshaped(where(mask.get(), slope * weight, 0), shape);
    });
  }
  if (reduction == Reduction::kNone) {
    return call.finish(reshaped(losses, target.shape()), input.dtype());
  }
  const Tensor total = sum(cast(losses, DType::kF64));
  return call.finish(reduction == Reduction::kSum ? total : total / sum(counts), input.dtype());
}

Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction, Site site) {
  Call call("mse_loss", site, {&input, &target});
  require_float(input);
  require_same_dtype(input, target);
  if (input.shape() != target.shape()) {
    refuse<ShapeError>("the input and the target must have the same shape",
                       {about("input", input), about("target", target)});
  }
  const Tensor error = map(input, on_floats([](auto a, auto b) { return a - b; }),
                           compute_dtype(input.dtype()), {input, target});
  if (call.records()) {
    const double scale =
        2.0 / static_cast<double>(reduction == Reduction::kMean ? input.numel() : 1);
    call.record([scale, e = call.save(error)](const Tensor& g, std::size_t i) {
      return e.get() * (g * (i == 0 ? scale : -scale));
    });
  }
  const Tensor losses = call.records() ? error * error : mul_(error, error);
  return call.finish(reduction == Reduction::kNone  ? losses
                     : reduction == Reduction::kSum ? sum(losses)
                                                    : mean(losses),
                     input.dtype());
}

}  // namespace strain

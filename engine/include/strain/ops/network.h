#pragma once

// The ops of neural networks. They take floats, all of one dtype. An image is [N,C,H,W] or [C,H,W],
// and a kernel size, stride, padding or dilation is {height, width} or one number for both.

#include <optional>

#include "strain/base/random.h"
#include "strain/tensor/tensor.h"

namespace strain {

/// Normalises over the last dims, which are `normalized_shape`, as `weight` and `bias` are.
Tensor layer_norm(const Tensor& input, const Dims& normalized_shape,
                  const std::optional<Tensor>& weight = std::nullopt,
                  const std::optional<Tensor>& bias = std::nullopt, double eps = 1e-5,
                  Site site = Site::current());

/// Divides by the root of the mean square over the same dims.
Tensor rms_norm(const Tensor& input, const Dims& normalized_shape,
                const std::optional<Tensor>& weight = std::nullopt, double eps = 1e-6,
                Site site = Site::current());

/// Normalises each channel of [N,C,...], by `mean` and `variance` if both are given and else by the
/// batch's own. The other operands are [C]. The two statistics must not require grad.
Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const std::optional<Tensor>& mean = std::nullopt,
                  const std::optional<Tensor>& variance = std::nullopt, double eps = 1e-5,
                  Site site = Site::current());

/// Makes each element zero with probability `p`, and divides the others by 1 - p. To evaluate a
/// model, leave the call out or pass 0, which draws nothing from `random`.
Tensor dropout(const Tensor& input, double p, Random& random, Site site = Site::current());

enum class Reduction { kNone, kMean, kSum };

/// Takes logits [N,C] with i64 classes [N], or logits [C] with one 0-dim class.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     Reduction reduction = Reduction::kMean, std::int64_t ignore_index = -100,
                     double label_smoothing = 0, Site site = Site::current());

/// The shapes must be equal: [B,1] against [B] is refused, where broadcasting would give [B,B].
Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction = Reduction::kMean,
                Site site = Site::current());

/// `weight` is [out channels, C / groups, height, width], and `bias` is [out channels].
Tensor conv2d(const Tensor& input, const Tensor& weight,
              const std::optional<Tensor>& bias = std::nullopt, const Dims& stride = 1,
              const Dims& padding = 0, const Dims& dilation = 1, std::int64_t groups = 1,
              Site site = Site::current());

/// An empty `stride` means the kernel size. `padding` is at most half the kernel size.
Tensor max_pool2d(const Tensor& input, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, const Dims& dilation = 1, bool ceil_mode = false,
                  Site site = Site::current());
Tensor avg_pool2d(const Tensor& input, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  Site site = Site::current());

}  // namespace strain

#pragma once

// Convolution and its gradients. Images and gradients are contiguous tensors of f32 or f64, in any
// shape that has one image in each entry of the first dim, and results have their dtype. The weight
// and the bias may have any strides and float dtype.

#include <cstdint>
#include <optional>

#include "kernels/windows.h"
#include "strain/tensor/tensor.h"

namespace strain::detail {

struct Convolution {
  Window window;
  std::int64_t groups;
  /// These two count what is in one group.
  std::int64_t channels;
  std::int64_t filters;
};

/// [images, all filters, positions].
Tensor convolve(const Convolution& conv, const Tensor& images, const Tensor& weight,
                const std::optional<Tensor>& bias);

/// [images, all channels, height, width].
Tensor gradient_of_images(const Convolution& conv, const Tensor& grad, const Tensor& weight);

/// The weight's elements in order, as a view that need not be contiguous.
Tensor gradient_of_weight(const Convolution& conv, const Tensor& grad, const Tensor& images);

}  // namespace strain::detail

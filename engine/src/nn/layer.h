#pragma once

// What the layers share. The checks throw in the name of the running op.

#include <cstdint>
#include <limits>
#include <optional>

#include "strain/base/random.h"
#include "strain/tensor/tensor.h"

namespace strain::detail {

/// Gives `value`, or throws ValueError if it is less than `least`.
std::int64_t require_at_least(const char* name, std::int64_t value, std::int64_t least);

/// Gives `value`, or throws ValueError unless it lies in [0, end).
double require_option(const char* name, double value,
                      double end = std::numeric_limits<double>::infinity());

/// A leaf that requires grad, and holds `values`.
Tensor new_parameter(const Tensor& values, DType dtype, Device device);

/// A leaf that requires grad, uniform within ±bound. A bound of 0 draws nothing from `random`.
Tensor new_parameter(const Dims& shape, double bound, Random& random, DType dtype, Device device);

/// Throws unless the operand called `name` has the dtype and the device of the layer's `weight`.
void require_like_weight(const char* name, const Tensor& operand, const Tensor& weight);

/// As `require_like_weight`, for a batch of sequences: three dims, the last of size `features`.
void require_sequences(const char* name, const Tensor& operand, std::int64_t features,
                       bool batch_first, const Tensor& weight);

/// input × weightᵀ + bias, over the last dim of `input`, rounded once.
Tensor affine(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              Site site);

/// Makes a layer's new `result` name `origin` as the source of its rank, and not an inner op.
Tensor with_rank_from(const Origin& origin, Tensor result);

}  // namespace strain::detail

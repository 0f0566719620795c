#pragma once

// The layers that normalise, as those of torch.nn. A "weight" starts as ones, and a "bias" as
// zeros.

#include <cstdint>
#include <optional>

#include "strain/nn/parameters.h"

namespace strain::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  bool bias = true;
  DType dtype = DType::kF32;
  Device device = Device();
};

class LayerNorm {
 public:
  explicit LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options = {},
                     Site site = Site::current());

  Tensor operator()(const Tensor& input, Site site = Site::current()) const;

  Parameters parameters() const { return {{"weight", weight_}, {"bias", bias_}}; }

 private:
  double eps_;
  Tensor weight_;
  std::optional<Tensor> bias_;
};

struct RMSNormOptions {
  /// By default, the gap between 1 and the next number of f64 for that dtype, and of f32 for
  /// others.
  std::optional<double> eps = std::nullopt;
  DType dtype = DType::kF32;
  Device device = Device();
};

class RMSNorm {
 public:
  explicit RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options = {},
                   Site site = Site::current());

  Tensor operator()(const Tensor& input, Site site = Site::current()) const;

  Parameters parameters() const { return {{"weight", weight_}}; }

 private:
  double eps_;
  Tensor weight_;
};

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  DType dtype = DType::kF32;
  Device device = Device();
};

enum class Phase { kTraining, kEvaluation };

/// Stands for BatchNorm1d, BatchNorm2d and BatchNorm3d.
class BatchNorm {
 public:
  explicit BatchNorm(std::int64_t num_features, const BatchNormOptions& options = {},
                     Site site = Site::current());

  /// Takes [N,C,...]. In training it normalises by the batch's statistics, and writes the running
  /// ones. In evaluation it reads those.
  Tensor operator()(const Tensor& input, Phase phase, Site site = Site::current()) const;

  /// The last three need no gradient, so an optimizer leaves them alone.
  Parameters parameters() const {
    return {{"weight", weight_},
            {"bias", bias_},
            {"running_mean", mean_},
            {"running_var", variance_},
            {"num_batches_tracked", batches_}};
  }

 private:
  BatchNormOptions options_;
  Tensor weight_;
  Tensor bias_;
  Tensor mean_;
  Tensor variance_;
  Tensor batches_;
};

}  // namespace strain::nn

#pragma once

#include <cstdint>
#include <optional>

#include "strain/base/random.h"
#include "strain/nn/parameters.h"

namespace strain::nn {

struct Conv2dOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  DType dtype = DType::kF32;
  Device device = Device();
};

/// As torch.nn.Conv2d. Its "weight" [out, in / groups, height, width] and "bias" [out] start
/// uniform within ±1/√n, where n is the number of elements in one filter.
class Conv2d {
 public:
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
         Random& random, const Conv2dOptions& options = {}, Site site = Site::current());

  /// Takes [N,C,H,W] or [C,H,W].
  Tensor operator()(const Tensor& input, Site site = Site::current()) const;

  const Tensor& weight() const { return weight_; }
  const std::optional<Tensor>& bias() const { return bias_; }
  Parameters parameters() const { return {{"weight", weight_}, {"bias", bias_}}; }

 private:
  Conv2dOptions options_;
  Tensor weight_;
  std::optional<Tensor> bias_;
};

}  // namespace strain::nn

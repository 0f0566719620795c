#include "strain/nn/norms.h"

#include <limits>

#include "autograd/call.h"
#include "kernels/copy.h"
#include "nn/assignment.h"
#include "nn/layer.h"
#include "strain/ops/binary.h"
#include "strain/ops/create.h"
#include "strain/ops/network.h"
#include "strain/ops/reductions.h"

namespace strain::nn {

using namespace detail;

namespace {

template <class Options>
Tensor new_filled(const char* layer, const Dims& shape, double value, double eps,
                  const Options& options, Site site) {
  const Call call(layer, site, {});
  require_option("eps", eps);
  require_at_least("the number of dims", std::ssize(shape), 1);
  return new_parameter(full(shape, value, DType::kF64), options.dtype, options.device);
}

}  // namespace

LayerNorm::LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options, Site site)
    : eps_(options.eps),
      weight_(new_filled("LayerNorm", normalized_shape, 1, eps_, options, site)) {
  if (options.bias) bias_ = new_filled("LayerNorm", normalized_shape, 0, eps_, options, site);
}

Tensor LayerNorm::operator()(const Tensor& input, Site site) const {
  return layer_norm(input, weight_.shape(), weight_, bias_, eps_, site);
}

RMSNorm::RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options, Site site)
    : eps_(options.eps.value_or(options.dtype == DType::kF64
                                    ? std::numeric_limits<double>::epsilon()
                                    : std::numeric_limits<float>::epsilon())),
      weight_(new_filled("RMSNorm", normalized_shape, 1, eps_, options, site)) {}

Tensor RMSNorm::operator()(const Tensor& input, Site site) const {
  return rms_norm(input, weight_.shape(), weight_, eps_, site);
}

BatchNorm::BatchNorm(std::int64_t num_features, const BatchNormOptions& options, Site site)
    : options_(options),
      weight_(new_filled("BatchNorm", num_features, 1, options.eps, options, site)),
      bias_(new_filled("BatchNorm", num_features, 0, options.eps, options, site)),
      mean_(zeros_like(weight_, site)),
      variance_(ones_like(weight_, site)),
      batches_(zeros({}, DType::kI64, Device(), site)) {
  const Call call("BatchNorm", site, {});
  if (options.momentum != 1) require_option("momentum", options.momentum, 1);
}

Tensor BatchNorm::operator()(const Tensor& input, Phase phase, Site site) const {
  if (phase == Phase::kEvaluation)
    return batch_norm(input, weight_, bias_, mean_, variance_, options_.eps, site);
  Tensor result = batch_norm(input, weight_, bias_, std::nullopt, std::nullopt, options_.eps, site);
  const Call call("BatchNorm", site, {});
  if (input.numel() < 2 * weight_.numel()) {
    refuse<ShapeError>("training needs more than one element in each channel",
                       {about("input", input)});
  }
  Dims others = 0;
  for (std::int64_t dim = 2; dim < input.dim(); ++dim) others.push_back(dim);
  const auto moved_toward = [&](const Tensor& running, const Tensor& of_batch) {
    return add(widened(running) * (1 - options_.momentum), of_batch, options_.momentum);
  };
  const Tensor wide = widened(input);
  Writes writes;
  writes.add(mean_, moved_toward(mean_, mean(wide, others)));
  writes.add(variance_, moved_toward(variance_, var(wide, others, 1)));
  writes.add(batches_, batches_ + 1);
  writes.commit();
  return result;
}

}  // namespace strain::nn

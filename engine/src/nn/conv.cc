#include "strain/nn/conv.h"

#include <cmath>

#include "autograd/call.h"
#include "nn/layer.h"
#include "strain/ops/network.h"
#include "tensor/layout.h"

namespace strain::nn {

using namespace detail;

namespace {

double bound_for(const Dims& filters) {
  return 1 / std::sqrt(static_cast<double>(checked_numel(filters.erased(0))));
}

Tensor new_filters(std::int64_t in, std::int64_t out, const Dims& kernel, Random& random,
                   const Conv2dOptions& options, Site site) {
  const Call call("Conv2d", site, {});
  const std::int64_t groups = require_at_least("groups", options.groups, 1);
  if (require_at_least("in_channels", in, 1) % groups != 0 ||
      require_at_least("out_channels", out, 1) % groups != 0) {
    refuse<ValueError>(
        "the groups must divide both numbers of channels",
        {{"channels", to_string(Dims{in, out})}, {"groups", std::to_string(groups)}});
  }
  if (kernel.empty() || kernel.size() > 2) {
    refuse<ValueError>("a window's argument takes 1 or 2 numbers",
                       {{"kernel_size", to_string(kernel)}});
  }
  const Dims shape = {out, in / groups, require_at_least("kernel_size", kernel[0], 1),
                      require_at_least("kernel_size", kernel.back(), 1)};
  return new_parameter(shape, bound_for(shape), random, options.dtype, options.device);
}

}  // namespace

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
               Random& random, const Conv2dOptions& options, Site site)
    : options_(options),
      weight_(new_filters(in_channels, out_channels, kernel_size, random, options, site)) {
  const Call call("Conv2d", site, {});
  if (options.bias)
    bias_ = new_parameter(out_channels, bound_for(weight_.shape()), random, options.dtype,
                          options.device);
}

Tensor Conv2d::operator()(const Tensor& input, Site site) const {
  return conv2d(input, weight_, bias_, options_.stride, options_.padding, options_.dilation,
                options_.groups, site);
}

}  // namespace strain::nn

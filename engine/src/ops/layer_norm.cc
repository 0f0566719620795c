#include <algorithm>

#include "autograd/call.h"
#include "kernels/bands.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/rows.h"
#include "strain/ops/binary.h"
#include "strain/ops/network.h"

namespace strain {

using namespace detail;

Tensor layer_norm(const Tensor& input, const Dims& normalized_shape,
                  const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                  double eps, Site site) {
  Call call("layer_norm", site, {&input, weight ? &*weight : nullptr, bias ? &*bias : nullptr});
  require_float(input);
  const Dims& shape = input.shape();
  const std::size_t lead = shape.size() - std::min(normalized_shape.size(), shape.size());
  if (normalized_shape.empty() || shape.slice(lead, shape.size()) != normalized_shape) {
    refuse<ShapeError>("normalized_shape must be the input's last dims",
                       {about("input", input), {"normalized_shape", to_string(normalized_shape)}});
  }
  for (const std::optional<Tensor>& parameter : {weight, bias}) {
    if (!parameter) continue;
    require_same_dtype(input, *parameter);
    if (parameter->shape() != normalized_shape) {
      refuse<ShapeError>(
          "the weight and the bias must have the normalized shape",
          {about("parameter", *parameter), {"normalized_shape", to_string(normalized_shape)}});
    }
  }

  const DimSet dims = ~DimSet{0} << lead;
  const auto normalize = [=](const Tensor& x) {
    return by_rows(x, dims, x.shape(), compute_dtype(x.dtype()),
                   [=](const Tensor& rows) { return row_normalized(rows, eps); });
  };
  if (call.records()) {
    call.record([=, x = call.save(input), has_weight = weight.has_value(),
                 w = weight ? call.save_for(0, *weight) : Saved()](const Tensor& g, std::size_t i) {
      if (i > 0) return i == 1 ? g * normalize(x.get()) : g;
      const Tensor rows = to_rows(has_weight ? g * w.get() : g, dims);
      return reshaped(row_normalized_gradient(to_rows(x.get(), dims), rows, eps), g.shape());
    });
  }
  return call.finish(by_rows(input, dims, shape, input.dtype(), [&](const Tensor& rows) {
    Tensor result = row_normalized(rows, eps);
    if (weight) mul_(result, reshaped(*weight, rows.size(1)));
    if (bias) add_(result, reshaped(*bias, rows.size(1)));
    return result;
  }));
}

}  // namespace strain

#include <algorithm>

#include "autograd/call.h"
#include "kernels/bands.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/reduce.h"
#include "kernels/rows.h"
#include "strain/ops/binary.h"
#include "strain/ops/network.h"
#include "strain/ops/unary.h"
#include "strain/ops/views.h"

namespace strain {

using namespace detail;

namespace {

Tensor over_last_dims(const char* name, bool centers, const Tensor& input,
                      const Dims& normalized_shape, const std::optional<Tensor>& weight,
                      const std::optional<Tensor>& bias, double eps, Site site) {
  Call call(name, site, {&input, weight ? &*weight : nullptr, bias ? &*bias : nullptr});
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
                   [=](const Tensor& rows) { return row_normalized(rows, eps, centers); });
  };
  if (call.records()) {
    call.record([=, x = call.save(input), has_weight = weight.has_value(),
                 w = weight ? call.save_for(0, *weight) : Saved()](const Tensor& g, std::size_t i) {
      if (i > 0) return i == 1 ? g * normalize(x.get()) : g;
      const Tensor rows = to_rows(has_weight ? g * w.get() : g, dims);
      return reshaped(row_normalized_gradient(to_rows(x.get(), dims), rows, eps, centers),
                      g.shape());
    });
  }
  return call.finish(by_rows(input, dims, shape, input.dtype(), [&](const Tensor& rows) {
    Tensor result = row_normalized(rows, eps, centers);
    if (weight) mul_(result, reshaped(*weight, rows.size(1)));
    if (bias) add_(result, reshaped(*bias, rows.size(1)));
    return result;
  }));
}

constexpr DimSet kWithinChannel = ~only(1);

/// One number for each channel, in the compute dtype and shaped to broadcast against `like`.
Tensor by_channel(const Tensor& vector, const Tensor& like) {
  return reshaped(widened(vector),
                  Dims::filled(like.shape().size(), 1).replaced(1, vector.numel()));
}

/// `statistics` is empty, or holds the mean and the variance.
Tensor standardized(const Tensor& x, const std::vector<Tensor>& statistics, double eps) {
  if (statistics.empty()) {
    return by_rows(x, kWithinChannel, x.shape(), compute_dtype(x.dtype()),
                   [=](const Tensor& rows) { return row_normalized(rows, eps, true); });
  }
  return div_(widened(x) - by_channel(statistics[0], x), sqrt(by_channel(statistics[1], x) + eps));
}

Tensor standardized_gradient(const Tensor& grad, const Tensor& x,
                             const std::vector<Tensor>& statistics, double eps) {
  if (!statistics.empty()) return grad / sqrt(by_channel(statistics[1], x) + eps);
  const Tensor rows =
      row_normalized_gradient(to_rows(x, kWithinChannel), to_rows(grad, kWithinChannel), eps, true);
  return transpose(reshaped(rows, transpose(x, 0, 1).shape()), 0, 1);
}

}  // namespace

Tensor layer_norm(const Tensor& input, const Dims& normalized_shape,
                  const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                  double eps, Site site) {
  return over_last_dims("layer_norm", true, input, normalized_shape, weight, bias, eps, site);
}

Tensor rms_norm(const Tensor& input, const Dims& normalized_shape,
                const std::optional<Tensor>& weight, double eps, Site site) {
  return over_last_dims("rms_norm", false, input, normalized_shape, weight, std::nullopt, eps,
                        site);
}

Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const std::optional<Tensor>& mean, const std::optional<Tensor>& variance,
                  double eps, Site site) {
  std::vector<Tensor> inputs = {input, weight, bias};
  if (mean) inputs.push_back(*mean);
  if (variance) inputs.push_back(*variance);
  Call call("batch_norm", site, inputs);
  require_float(input);
  if (input.dim() < 2) refuse<ShapeError>("the input must be [N,C,...]", {about("input", input)});
  if (inputs.size() == 4) refuse<ValueError>("it takes both a mean and a variance, or neither");
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    require_same_dtype(input, inputs[i]);
    if (inputs[i].shape() != Dims(input.size(1))) {
      refuse<ShapeError>("an operand must have one entry for each channel",
                         {about("input", input), about("operand", inputs[i])});
    }
    if (i > 2 && call.needs(i)) {
      refuse<AutogradError>("the statistics have no gradient",
                            {{"fix", "detach the mean and the variance"}});
    }
  }
  const std::vector<Tensor> statistics(inputs.begin() + 3, inputs.end());
  if (call.records()) {
    // A layer goes on to write its running statistics.
    std::vector<Tensor> kept = statistics;
    for (Tensor& each : kept) each = copy_of(each, each.dtype());
    call.record(
        [=, x = call.save(input), w = call.save_for(0, weight)](const Tensor& g, std::size_t i) {
          if (i == 0) return standardized_gradient(g * by_channel(w.get(), g), x.get(), kept, eps);
          const Tensor terms = i == 1 ? g * standardized(x.get(), kept, eps) : g;
          return reduce(terms, Reducer::kSum, kWithinChannel, g.size(1), g.dtype());
        });
  }
  const Tensor scaled = mul_(standardized(input, statistics, eps), by_channel(weight, input));
  return call.finish(add_(scaled, by_channel(bias, input)), input.dtype());
}

}  // namespace strain

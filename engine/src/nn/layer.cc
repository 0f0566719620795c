#include "nn/layer.h"

#include <fmt/core.h>

#include "autograd/call.h"
#include "strain/autograd/autograd.h"
#include "strain/ops/binary.h"
#include "strain/ops/copies.h"
#include "strain/ops/create.h"
#include "strain/ops/linear.h"
#include "strain/ops/views.h"
#include "tensor/refuse.h"

namespace strain::detail {

std::int64_t require_at_least(const char* name, std::int64_t value, std::int64_t least) {
  if (value >= least) return value;
  refuse<ValueError>("a size is too small",
                     {{name, fmt::format("{}, expected at least {}", value, least)}});
}

double require_option(const char* name, double value, double end) {
  if (value >= 0 && value < end) return value;
  refuse<ValueError>("an option is out of range",
                     {{name, fmt::format("{}, expected at least 0 and below {}", value, end)}});
}

Tensor new_parameter(const Tensor& values, DType dtype, Device device) {
  require_float_dtype(dtype);
  return set_requires_grad(to(to(values, dtype), device), true, current_op().site);
}

Tensor new_parameter(const Dims& shape, double bound, Random& random, DType dtype, Device device) {
  require_float_dtype(dtype);
  // Drawing in f64 gives every dtype the same values, apart from rounding.
  const Tensor values =
      bound == 0 ? zeros(shape, dtype) : (rand(shape, random, DType::kF64) * 2 - 1) * bound;
  return new_parameter(values, dtype, device);
}

void require_like_weight(const char* name, const Tensor& operand, const Tensor& weight) {
  if (operand.dtype() != weight.dtype()) {
    refuse<DTypeError>("an operand does not have the layer's dtype",
                       {{name, describe(operand)},
                        {"layer", std::string(to_string(weight.dtype()))},
                        {"fix", "convert it with to(tensor, dtype)"}});
  }
  if (operand.device() != weight.device()) {
    refuse<DeviceError>("an operand is not on the layer's device",
                        {{name, describe(operand)},
                         {"layer", to_string(weight.device())},
                         {"fix", "move it with to(tensor, device)"}});
  }
}

void require_sequences(const char* name, const Tensor& operand, std::int64_t features,
                       bool batch_first, const Tensor& weight) {
  const auto expected = [&] {
    return Detail{"expected",
                  fmt::format("[{},{}]", batch_first ? "batch,length" : "length,batch", features)};
  };
  if (operand.dim() != 3) {
    refuse<ShapeError>("an operand has the wrong number of dims",
                       {about(name, operand),
                        expected(),
                        {"fix", "keep the batch and length dims, even where their size is 1"}});
  }
  if (operand.shape().back() != features) {
    refuse<ShapeError>("an operand has the wrong number of features",
                       {about(name, operand), expected()});
  }
  require_like_weight(name, operand, weight);
}

Tensor affine(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias,
              Site site) {
  const Tensor columns = transpose(weight, 0, 1, site);
  if (!bias) return matmul(input, columns, site);
  if (input.dim() == 2) return addmm(*bias, input, columns, 1, 1, site);
  const Tensor rows = input.dim() == 1 ? unsqueeze(input, 0, site) : flatten(input, 0, -2, site);
  return view(addmm(*bias, rows, columns, 1, 1, site),
              input.shape().replaced(input.shape().size() - 1, weight.shape()[0]), site);
}

Tensor with_rank_from(const Origin& origin, Tensor result) {
  result.impl().rank_origin = origin;
  return result;
}

}  // namespace strain::detail

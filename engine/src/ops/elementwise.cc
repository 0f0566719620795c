#include "ops/elementwise.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <variant>

#include "tensor/layout.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

/// The operands, and then the result.
constexpr std::size_t kValues = 4;

class ElementwiseRule final : public Rule {
 public:
  ElementwiseRule(Call& call, const Elementwise& op, std::span<const Source> operands,
                  const Tensor& result)
      : op_(op) {
    unsigned reads = 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].tensor != nullptr && call.needs(i)) reads |= op.slopes[i].reads;
    }
    for (std::size_t v = 0; v < kValues; ++v) {
      if (!contains(reads, v)) continue;
      const Source source = only(v) == kResult ? Source(result) : operands[v];
      values_[v] = source.tensor != nullptr ? Value(call.save(*source.tensor)) : source.value;
      rounded_to_[v] = source.as;
    }
  }

  void apply(const Tensor& grad, std::span<const NodePtr> inputs,
             std::span<Gradient> results) const override {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) results[i] = follow(op_.slopes[i], grad);
    }
  }

 private:
  using Value = std::variant<Saved, Scalar>;

  Gradient follow(const Slope& slope, const Tensor& grad) const {
    if (slope.passes) return grad;
    if (slope.formula.f32 == nullptr) return std::nullopt;
    std::array<Source, kValues> sources = {grad};
    std::size_t count = 1;
    for (std::size_t v = 0; v < kValues; ++v) {
      if (!contains(slope.reads, v)) continue;
      const Saved* const saved = std::get_if<Saved>(&values_[v]);
      sources[count++] = saved != nullptr ? Source(&saved->get(), 0, rounded_to_[v])
                                          : Source(std::get<Scalar>(values_[v]), rounded_to_[v]);
    }
    Tensor out = allocate(grad.shape(), grad.dtype(), grad.device());
    map_into(out, slope.formula, grad.dtype(), std::span(sources).first(count));
    return out;
  }

  const Elementwise& op_;
  std::array<Value, kValues> values_;
  std::array<DType, kValues> rounded_to_{};
};

Dims broadcast_shape(std::span<const Source> operands) {
  Dims shape;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Tensor* next = operands[i].tensor;
    if (next == nullptr || shape == next->shape() || broadcast(shape, next->shape())) continue;
    for (const Source& earlier : operands.first(i)) {
      Dims pair = next->shape();
      if (earlier.tensor != nullptr && !broadcast(pair, earlier.tensor->shape())) {
        refuse<ShapeError>("the shapes do not broadcast",
                           {about("input", *earlier.tensor), about("other", *next)});
      }
    }
  }
  return shape;
}

/// Bool, integer or float.
int category(DType dtype) { return is_floating(dtype) ? 2 : dtype == DType::kBool ? 0 : 1; }

}  // namespace

Tensor run_elementwise(Call& call, const Elementwise& op, std::initializer_list<Source> operands,
                       DType common, DType result) {
  return call.finish_elementwise(broadcast_shape(operands), result, [&](const Tensor& out) {
    map_into(out, op.formula, common, operands);
    if (call.records() && is_floating(result)) {
      call.record_rule(std::make_shared<ElementwiseRule>(call, op, operands, out));
    }
  });
}

DType common_dtype(std::initializer_list<const Operand*> operands) {
  // A later of these counts only if its category is higher.
  DType with_dims = DType::kBool;
  DType without_dims = DType::kBool;
  DType of_numbers = DType::kBool;
  for (const Operand* operand : operands) {
    if (operand == nullptr) continue;
    if (const Tensor* tensor = operand->tensor(); tensor == nullptr) {
      of_numbers = std::max(of_numbers, std::min(operand->value().dtype(), DType::kF32));
    } else if (tensor->dim() == 0) {
      without_dims = promote_types(without_dims, tensor->dtype());
    } else {
      with_dims = promote_types(with_dims, tensor->dtype());
    }
  }
  if (is_floating(with_dims)) return with_dims;
  const DType of_tensors = category(without_dims) > category(with_dims) ? without_dims : with_dims;
  return category(of_numbers) > category(of_tensors) ? of_numbers : of_tensors;
}

void require_number(DType dtype) {
  if (dtype != DType::kBool) return;
  refuse<DTypeError>("bool is not a number here", {{"fix", "convert it with to(tensor, dtype)"}});
}

void require_factor_fits(const char* name, Scalar factor, DType dtype) {
  const double value = factor.to_double();
  if (is_floating(dtype) || (std::isfinite(value) && value == std::trunc(value))) return;
  refuse<DTypeError>("a factor for integers must be a whole number",
                     {{name, fmt::format("{}", value)}, {"dtype", std::string(to_string(dtype))}});
}

}  // namespace strain::detail

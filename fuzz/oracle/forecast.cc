#include "fuzz/oracle/forecast.h"

#include <algorithm>

#include "fuzz/oracle/compare.h"
#include "fuzz/oracle/evaluate.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/oracle/transcript.h"

namespace strain::fuzz {
namespace {

/// What a later line may read of `x`, a result of dtype `result` that is stored as `held`.
Number carried(const Number& x, DType result, DType held, bool sign_is_known) {
  const std::optional<Interval> stored = allowed(x, result, held);
  if (!stored) return Number::unknown();
  if (!is_floating(held)) return Number::between(stored->low, stored->high);
  if (!std::isfinite(x.value)) return {x.value};
  const Real low = std::min(stored->low, x.low());
  const Real high = std::max(stored->high, x.high());
  if (!std::isfinite(low) || !std::isfinite(high)) return Number::unknown();
  // The least radius is enough to keep a division by this zero from being judged.
  if (low == 0 && high == 0 && !sign_is_known) return Number::around(0, 0x1p-1074L);
  return Number::between(low, high);
}

void write(const Tensor& tensor, const Numbers& results, DType result, bool sign_is_known) {
  Storage& storage = *tensor.storage;
  if (storage.bounds.empty()) {
    storage.bounds.resize(storage.elements);
    for (std::int64_t at = 0; at < storage.elements && !storage.shadow.empty(); ++at) {
      storage.bounds[at] = {load(storage.shadow.data(), at, tensor.dtype)};
    }
  }
  for (std::size_t at = 0; at < results.size(); ++at) {
    storage.bounds[tensor.positions[at]] =
        carried(results[at], result, tensor.dtype, sign_is_known);
  }
}

/// What may lie on either side of zero is rounded to a zero of either sign.
void blur_zeros(const Numbers& operands, Numbers& rounded) {
  for (std::size_t at = 0; at < rounded.size(); ++at) {
    const Number& x = operands[at];
    if (rounded[at].is_zero() && !x.is_exact() && x.low() <= 0 && x.high() >= 0)
      rounded[at].radius = 0x1p-1074;
  }
}

}  // namespace

std::vector<Numbers> Forecast::inputs_of(const Line& line) {
  std::vector<Numbers> inputs;
  if (!line.op.formula) return inputs;
  inputs.reserve(line.operands.size());
  for (const Tensor* operand : line.operands) inputs.push_back(read_shadow(*operand));
  return inputs;
}

std::vector<Numbers> Forecast::values_of(const Line& line, Plan& plan,
                                         std::vector<Numbers> inputs) {
  if (line.op.role == Role::grad) return {gradients_.of(line[0])};
  if (line.op.role != Role::compute || plan.aliasing == Aliasing::view) return {};
  std::vector<Numbers> values = evaluate(line, plan, contract_for(line, plan), gradients_, inputs);
  if (line.op.rounds && inputs.size() == 1 && is_floating(plan.results[0].dtype))
    blur_zeros(inputs[0], values[0]);
  if (!plan.order_is_free) return values;
  // The engine's order is not at hand.
  for (Numbers& result : values) std::ranges::fill(result, Number::unknown());
  if (is_differentiable(line, plan)) gradients_.mark_singular();
  return values;
}

void Forecast::commit(const Line& line, const Plan& plan, const std::vector<Numbers>& values) {
  std::vector<Tensor> results;
  if (line.op.role == Role::create) {
    const Tensor& tensor = results.emplace_back(declare(line, plan, arena_));
    if (tensor.is_leaf) gradients_.add_leaf(tensor);
  }
  if (line.op.role == Role::backward)
    gradients_.backward(line[0], line.operands.size() > 1 ? line.operands[1] : nullptr,
                        line.instruction.thread != 0);
  while (plan.aliasing == Aliasing::view && results.size() < plan.results.size())
    results.push_back(Scope::view_result(line, plan, results.size()));
  for (std::size_t k = 0; k < values.size(); ++k) {
    const Result& result = plan.results[k];
    const Layout layout{result.dtype, result.shape, contiguous_strides(result.shape)};
    const Tensor& tensor = line.destination != nullptr
                               ? *line.destination
                               : results.emplace_back(Scope::fresh_result(line, plan, layout));
    write(tensor, values[k], result.dtype,
          line.op.signed_zero && contract_for(line, plan).keeps_sign_of_zero);
    if (k == 0 && is_differentiable(line, plan)) gradients_.assign(tensor, values[k]);
  }
  if (leaves_choice_of_view(line, plan)) {
    line[0].storage->may_be_shared = true;
    for (const Tensor& result : results) result.storage->may_be_shared = true;
  }
  scope_.commit(line, plan, std::move(results));
}

std::optional<Scope> forecast(std::span<const Instruction* const> lines, const EngineInfo& info,
                              Arena& arena) {
  Forecast run(info, arena);
  for (const Instruction* instruction : lines) {
    const std::optional<Line> line = run.scope().resolve(*instruction);
    if (!line) return std::nullopt;
    Plan plan = run.scope().judge(*line);
    if (!plan.has_result()) return std::nullopt;
    const std::vector<Numbers> values = run.values_of(*line, plan, Forecast::inputs_of(*line));
    if (!plan.has_result()) return std::nullopt;
    run.commit(*line, plan, values);
  }
  return std::move(run.scope());
}

}  // namespace strain::fuzz

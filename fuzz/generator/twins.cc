#include "fuzz/generator/twins.h"

#include <algorithm>

#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// A new tensor like the one that a `tensor` line gave `name`, but for its data; or `name` itself.
std::string sibling_of(Builder& builder, const std::string& name) {
  const Tensor& tensor = *builder.scope().find(name);
  if (!tensor.is_declared || builder.is_pinned(tensor)) return name;
  Instruction declaration =
      *std::ranges::find(builder.program(), std::vector{name}, &Instruction::results);
  builder.theme().draw_data(builder.random(), tensor.dtype, tensor.count(), declaration);
  const Instruction* added = builder.add(std::move(declaration));
  return added != nullptr ? added->results[0] : name;
}

/// 2 for 2.0 and back, and one zero for the other.
void respell(Value& value, Random& random) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    value = static_cast<double>(*integer);
  } else if (const auto* real = std::get_if<double>(&value);
             real != nullptr && *real == 0 && random.percent(70)) {
    value = -*real;
  } else if (real != nullptr && std::fabs(*real) < 1e9 && *real == std::trunc(*real)) {
    value = static_cast<std::int64_t>(*real);
  }
}

Instruction twin_of(Builder& builder, Instruction line) {
  Random& random = builder.random();
  for (std::string& name : line.operands) {
    if (random.percent(50)) name = sibling_of(builder, name);
  }
  for (const Parameter& parameter : find_op(line.op)->parameters) {
    const auto given = std::ranges::find(line.attributes, parameter.key, &Attribute::key);
    if (parameter.type == Parameter::Type::number && given != line.attributes.end() &&
        random.percent(60))
      respell(given->value, random);
  }
  return line;
}

}  // namespace

void add_twins(Builder& builder) {
  const Instruction original = builder.program().back();
  if (role_of(original) != Role::compute || original.results.empty() || !is_meant_valid(original))
    return;
  const Op* adds = builder.vocabulary().draw(
      builder.random(), [](const Op& op) { return op.sums && op.elementwise; });
  std::string total = original.results[0];
  for (int more = builder.random().pick({1, 1, 1, 2, 3, 7}); more > 0; --more) {
    const Instruction* twin = builder.add(twin_of(builder, original));
    if (twin == nullptr || adds == nullptr || builder.random().percent(20)) continue;
    if (const Instruction* sum =
            builder.add({.op = std::string(adds->name), .operands = {total, twin->results[0]}}))
      total = sum->results[0];
  }
}

}  // namespace strain::fuzz

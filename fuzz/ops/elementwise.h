#pragma once

// What the rows of elementwise ops are made of.

#include "fuzz/ops/rules.h"

namespace strain::fuzz {

using UnaryStep = std::function<Number(const Math&, const Number&)>;
using BinaryStep = std::function<Number(const Math&, const Number&, const Number&)>;

/// Calls `step(item)` for each element of the result. `item(k)` is the element of operand `k` that
/// broadcasts to it.
void each_broadcast(Evaluation& e, const auto& step) {
  std::vector<Positions> sources;
  sources.reserve(e.in.size());
  for (const Tensor* operand : e.line.operands) {
    sources.push_back(broadcast_sources(operand->shape, e.plan.results[0].shape));
  }
  // The integers and masks of which the model does not know every element.
  std::vector<std::size_t> open;
  for (std::size_t k = 0; k < e.in.size(); ++k) {
    if (!is_floating(e.line[k].dtype) && !std::ranges::all_of(e.in[k], &Number::is_known))
      open.push_back(k);
  }
  for (std::size_t at = 0; at < e.out[0].size(); ++at) {
    const auto item = [&](std::size_t k) -> const Number& { return e.in[k][sources[k][at]]; };
    const auto is_open = [&](std::size_t k) { return !item(k).is_known(); };
    e.out[0][at] = std::ranges::any_of(open, is_open) ? Number::unknown() : step(item);
  }
}

void each(Evaluation& e, const UnaryStep& step);
/// The second of a pair is an operand, or the number that stands in for it.
void each_pair(Evaluation& e, const BinaryStep& step);

Shape broadcast_all(const Line& line);
/// Those of the attributes that the line has.
std::vector<Scalar> scalars_of(const Line& line, std::initializer_list<std::string_view> keys);
/// Adds the result to which the operands and `scalars` broadcast and promote.
void add_promoted(const Line& line, Plan& plan, const std::vector<Scalar>& scalars, bool to_float);
void binary_rule(const Line& line, Plan& plan);
/// Gives the first operand's dtype.
DType propose_pair(Draft& d, std::string_view scalar_key, bool divides);

/// An op that keeps its operand's dtype.
Op unary(std::string_view name, Set<DType> dtypes, bool signed_zero, const UnaryStep& step);
/// With an empty `scalar_key`, no number may stand in for the second operand.
Op binary(std::string_view name, Set<DType> dtypes, const BinaryStep& step,
          std::string_view scalar_key = "other");
/// `op` with a result of bool, whatever it computes in.
Op predicate(Op op);

}  // namespace strain::fuzz

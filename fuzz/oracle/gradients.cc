#include "fuzz/oracle/gradients.h"

#include <array>

#include "fuzz/model/math.h"
#include "fuzz/oracle/memory.h"

namespace strain::fuzz {

void Gradients::add_leaf(const Tensor& leaf) {
  tape_.begin_line(std::array{leaf.dtype}, {});
  Leaf& added = leaves_[tape_.last_line()] = {leaf.dtype, leaf.lineage, Numbers(leaf.count())};
  assign(leaf, added.gradient);
}

Tape& Gradients::begin_line(const Line& line, const Plan& plan,
                            const std::vector<Numbers>& inputs) {
  std::vector<DType> dtypes = {plan.compute};
  std::vector<std::int32_t> sources;
  for (const Tensor* operand : line.operands) {
    dtypes.push_back(operand->dtype);
    sources.push_back(operand->lineage->last_line);
  }
  if (line.form == Form::out) sources.push_back(line.destination->lineage->last_line);
  tape_.begin_line(dtypes, std::move(sources));
  if (line.op.is_linear) tape_.note_linear();
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (line[k].requires_grad() && line[k].lineage->irregular) tape_.mark_singular();
    for (const Number& x : inputs[k]) {
      if (x.is_tracked()) tape_.read(x.node);
      if (!x.is_finite()) tape_.note_value_out_of_range();
    }
  }
  return tape_;
}

void Gradients::assign(const Tensor& tensor, const Numbers& results) {
  std::vector<std::int32_t>& nodes = tensor.lineage->nodes;
  nodes.resize(tensor.storage->elements, kNoNode);
  tensor.lineage->last_line = tape_.last_line();
  // Each element gets a node of its own, since an engine stores and rounds a gradient for each.
  for (std::size_t at = 0; at < results.size(); ++at) {
    const std::int32_t node = nodes[tensor.positions[at]] = tape_.new_node();
    if (results[at].is_tracked()) tape_.connect(results[at].node, node, passing_);
    if (!results[at].is_known()) tape_.note_value_out_of_range();
  }
}

// In any order, each term and each partial sum is rounded once, and none is greater than `sizes`.
void Gradients::Leaf::allow_any_order(const Numbers& more) {
  ++unordered;
  sizes.resize(gradient.size());
  const Real roundoff = format_of(dtype).roundoff;
  for (std::size_t at = 0; at < more.size(); ++at) {
    Number& total = gradient[at];
    sizes[at] = std::max(sizes[at], total.size()) + more[at].size();
    total = 2 * sizes[at] < format_of(dtype).max
                ? widened(total, 2 * unordered * roundoff * sizes[at])
                : Number::unknown();
  }
}

void Gradients::backward(const Tensor& root, const Tensor* cotangent, bool is_concurrent) {
  Numbers seeds = read_shadow(root);
  const Numbers weights = cotangent == nullptr ? Numbers{{1}} : read_shadow(*cotangent);
  for (std::size_t at = 0; at < seeds.size(); ++at) {
    const bool may_vanish = may_flush(root.dtype, contract_) && !weights[at].is_zero() &&
                            weights[at].size() < format_of(root.dtype).min_normal;
    const bool is_known = weights[at].is_exact() && !root.lineage->irregular;
    const double radius = may_vanish ? static_cast<double>(weights[at].size()) : 0;
    seeds[at] = {weights[at].value, is_known ? radius : HUGE_VAL, seeds[at].node};
  }
  tape_.sweep(seeds, root.lineage->last_line, [&](std::int32_t line, const Numbers& gradients) {
    Leaf& leaf = leaves_.at(line);
    if (is_concurrent) leaf.allow_any_order(gradients);
    const Math math(leaf.dtype, kAnyContract, nullptr);
    for (std::size_t at = 0; at < gradients.size(); ++at) {
      const Number& more = gradients[at];
      Number& total = leaf.gradient[at];
      if (leaf.lineage->irregular) {
        total = Number::unknown();
      } else if (!tape_.is_in_f32()) {
        total = math.add(total, more);
      } else {
        // The comparison rounds a first gradient, so no bound has to.
        total = total.is_zero() ? more : math.add(math.round(total), math.round(more));
      }
    }
  });
}

}  // namespace strain::fuzz

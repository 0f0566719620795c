#include "fuzz/oracle/gradients.h"

#include <array>

#include "fuzz/model/math.h"
#include "fuzz/oracle/memory.h"

namespace strain::fuzz {

void Gradients::add_leaf(const Tensor& leaf) {
  tape_.begin_line(std::array{leaf.dtype});
  assign(leaf, Numbers(leaf.positions.size()));
  leaves_[leaf.lineage] = {leaf.dtype, leaf.positions, Numbers(leaf.positions.size())};
}

Tape& Gradients::begin_line(const Line& line, const Plan& plan,
                            const std::vector<Numbers>& inputs) {
  std::vector<DType> dtypes = {plan.compute};
  for (const Tensor* operand : line.operands) dtypes.push_back(operand->dtype);
  tape_.begin_line(dtypes);
  if (plan.backward_is_partial) tape_.mark_singular();
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (line[k].requires_grad() && line[k].lineage->irregular) tape_.mark_singular();
    for (const Number& x : inputs[k]) {
      if (x.is_tracked()) tape_.read(x.node);
      if (!x.is_finite()) tape_.mark_singular();
    }
  }
  return tape_;
}

void Gradients::assign(const Tensor& tensor, const Numbers& results) {
  std::vector<std::int32_t>& nodes = tensor.lineage->nodes;
  nodes.resize(tensor.storage->elements, kNoNode);
  // Each element gets a node of its own, since an engine stores and rounds a gradient for each.
  for (std::size_t at = 0; at < results.size(); ++at) {
    const std::int32_t node = nodes[tensor.positions[at]] = tape_.new_node();
    if (results[at].is_tracked()) tape_.connect(results[at].node, node, {1});
    if (!results[at].is_known()) tape_.mark_singular();
  }
}

void Gradients::backward(const Tensor& root, const Tensor* cotangent) {
  Numbers seeds = read_shadow(root);
  const Numbers weights = cotangent == nullptr ? Numbers{{1}} : read_shadow(*cotangent);
  for (std::size_t at = 0; at < seeds.size(); ++at) {
    const bool is_known = weights[at].is_exact() && !root.lineage->irregular;
    seeds[at] = {weights[at].value, is_known ? 0 : HUGE_VAL, seeds[at].node};
  }
  const Numbers gradients = tape_.sweep(seeds);
  for (auto& [lineage, leaf] : leaves_) {
    const Math math(leaf.dtype, kAnyContract, nullptr);
    for (std::size_t at = 0; at < leaf.positions.size(); ++at) {
      const Number& more = gradients[lineage->nodes[leaf.positions[at]]];
      Number& total = leaf.gradient[at];
      if (lineage->irregular) {
        total = Number::unknown();
      } else if (!tape_.is_in_f32()) {
        total = math.add(total, more);
      } else {
        // The comparison rounds a first gradient, so no bound has to.
        total = total.size() == 0 ? more : math.add(math.round(total), math.round(more));
      }
    }
  }
}

}  // namespace strain::fuzz

#include "autograd/history.h"

#include "kernels/copy.h"
#include "kernels/map.h"
#include "kernels/scatter.h"
#include "strain/autograd/autograd.h"
#include "strain/sync/modes.h"
#include "tensor/refuse.h"
#include "tensor/storage.h"

namespace strain {
namespace detail {
namespace {

const std::shared_ptr<TensorImpl>& base_of(const Tensor& tensor) {
  const std::shared_ptr<TensorImpl>& base = tensor.impl().history.base;
  return base ? base : tensor.handle();
}

/// Whether a gradient of the base, laid out in row-major order, is also one of its whole storage.
bool is_laid_out_as_memory(const Tensor& base) {
  return base.is_contiguous() && base.numel() == capacity_of(base);
}

/// The node for the whole storage, or null if the family needs no gradient.
NodePtr memory_of(const Tensor& tensor) {
  const TensorImpl& base = *base_of(tensor);
  if (base.history.memory || !base.history.node) return base.history.memory;
  const auto rule = [layout = base.layout](const Tensor& grad, std::size_t) {
    Tensor memory = packed(grad, grad.dtype());
    if (overlaps_itself(layout)) {
      // Positions of the base that share an element share its gradient evenly.
      const Tensor one = filled({}, 1, grad.dtype(), grad.device());
      const Tensor readers = spread_gradient(one, grad.shape(), layout);
      memory = map(memory, on_floats([](auto g, auto n) { return g / n; }), grad.dtype(),
                   {memory, readers});
    }
    return alias(memory, layout);
  };
  return Node::make(capacity_of(tensor), base.dtype, base.device, {base.history.node},
                    rule_for_each_input(rule));
}

class ViewRule final : public PartRule {
 public:
  ViewRule(const Dims& shape, const Layout& part) : shape_(shape), part_(part) {}

  void apply(const Tensor& grad, std::span<const NodePtr> /*inputs*/,
             std::span<Gradient> results) const override {
    results[0] = spread_gradient(grad, shape_, part_);
  }

  void add_to(const Tensor& total, const Tensor& grad) const override {
    const Tensor part = alias(total, part_);
    if (overlaps_itself(part_)) return accumulate(part, grad);
    map_into(part, on_floats(kPlus), part.dtype(), std::array<Source, 2>{part, grad});
  }

 private:
  Dims shape_;
  Layout part_;
};

/// For a write to a part of a storage. Its inputs are the storage before, and what was written.
class OverwriteRule final : public Rule {
 public:
  explicit OverwriteRule(const Layout& part) : part_(part) {}

  void apply(const Tensor& grad, std::span<const NodePtr> inputs,
             std::span<Gradient> results) const override {
    // Passing one gradient down a run of writes makes each cost only its part. A search for new
    // NaNs still has to read `grad` as it was.
    const bool reuses = is_writable(grad) && !modes().detecting &&
                        count_of(part_.shape, ~DimSet{0}) <= grad.numel();
    if (inputs[1]) {
      const Tensor written = alias(packed(grad, grad.dtype()), part_);
      results[1] = reuses ? copy_of(written, grad.dtype()) : written;
    }
    if (!inputs[0]) return;
    const Tensor rest = reuses ? grad : copy_of(grad, grad.dtype());
    fill(alias(rest, part_), 0);
    results[0] = rest;
  }

 private:
  Layout part_;
};

NodePtr leaf_node(const Tensor& tensor) {
  if (!is_leaf(tensor)) {
    refuse<AutogradError>(
        "only a leaf collects a gradient",
        {{"input", describe(tensor)}, {"made by", to_string(node_of(tensor)->origin)}});
  }
  return node_of(tensor);
}

}  // namespace

NodePtr node_of(const Tensor& tensor) {
  if (!needs_gradient(tensor)) return nullptr;
  const History& history = tensor.impl().history;
  const bool is_current = history.node && history.epoch == base_of(tensor)->history.epoch;
  return is_current ? history.node : read_from_memory(tensor, tensor.impl().layout);
}

NodePtr read_from_memory(const Tensor& tensor, const Layout& layout) {
  const Tensor base(base_of(tensor));
  const History& family = base.impl().history;
  NodePtr memory = !family.memory && is_laid_out_as_memory(base) ? family.node : memory_of(base);
  auto rule = rule_for_part(memory->shape, layout);
  return Node::make(layout.shape, tensor.dtype(), tensor.device(), {std::move(memory)},
                    std::move(rule));
}

bool has_shared_memory_node(const Tensor& tensor) {
  const Tensor base(base_of(tensor));
  return base.impl().history.memory || is_laid_out_as_memory(base);
}

void link_view(const Tensor& view, const Tensor& input, NodePtr node, bool tracked) {
  History& history = view.impl().history;
  history.node = std::move(node);
  history.base = base_of(input);
  history.epoch = history.base->history.epoch;
  history.untracked = !tracked || input.impl().history.untracked;
}

Tensor spread_gradient(const Tensor& grad, const Dims& shape, const Layout& part) {
  Tensor whole = filled(shape, 0, grad.dtype(), grad.device());
  overlaps_itself(part) ? accumulate(alias(whole, part), grad)
                        : copy_into(alias(whole, part), grad);
  return whole;
}

std::shared_ptr<const Rule> rule_for_part(const Dims& shape, const Layout& part) {
  return std::make_shared<ViewRule>(shape, part);
}

Overwrite::Overwrite(const Tensor& destination, NodePtr value) : base_(*base_of(destination)) {
  const History& history = base_.history;
  if (history.node && history.node->is_leaf()) {
    refuse<AutogradError>("a leaf that requires grad, or a view of one, cannot be written in place",
                          {{"destination", describe(destination)},
                           {"leaf", "since " + to_string(history.node->origin)},
                           {"fix", "write inside a NoGrad scope, or to a clone"}});
  }
  if (destination.impl().history.untracked) {
    refuse<AutogradError>("a view made inside a NoGrad scope cannot be written outside it",
                          {{"destination", describe(destination)},
                           {"fix", "make the view and the write on the same side of the scope"}});
  }
  const bool replaces_all = &base_ == &destination.impl() &&
                            (!history.memory || destination.numel() == capacity_of(destination));
  if (replaces_all && !overlaps_itself(base_.layout)) {
    node_ = std::move(value);
    return;
  }
  memory_ = Node::make(capacity_of(destination), base_.dtype, base_.device,
                       {memory_of(destination), std::move(value)},
                       std::make_shared<OverwriteRule>(destination.impl().layout));
}

void Overwrite::commit() noexcept {
  base_.history.node = std::move(node_);
  base_.history.memory = std::move(memory_);
  ++base_.history.epoch;
}

}  // namespace detail

using namespace detail;

bool requires_grad(const Tensor& tensor) { return needs_gradient(tensor); }

bool is_leaf(const Tensor& tensor) {
  const NodePtr& node = tensor.impl().history.node;
  return !requires_grad(tensor) || (node && node->is_leaf());
}

Tensor set_requires_grad(const Tensor& tensor, bool required, Site site) {
  const Origin origin{"set_requires_grad", site};
  const OpScope scope(&origin);
  if (requires_grad(tensor) == required) return tensor;
  if (!is_floating(tensor.dtype())) {
    refuse<DTypeError>("only a float tensor can require grad", {{"input", describe(tensor)}});
  }
  if (!is_leaf(tensor)) {
    refuse<AutogradError>("only a leaf can stop requiring grad",
                          {{"input", describe(tensor)}, {"fix", "call detach"}});
  }
  History& history = tensor.impl().history;
  history = {
      required ? Node::make(tensor.shape(), tensor.dtype(), tensor.device(), {}, {}) : nullptr,
      nullptr, nullptr, history.epoch + 1, false};
  return tensor;
}

const std::optional<Tensor> grad(const Tensor& leaf, Site site) {
  const Origin origin{"grad", site};
  const OpScope scope(&origin);
  const NodePtr node = leaf_node(leaf);
  const Gradient collected = [&] {
    const GraphLock lock;
    return node ? node->collected(lock) : std::nullopt;
  }();
  // A handle of the caller's own: history given to the leaf's would make the graph own itself.
  return collected ? Gradient(alias(*collected, collected->impl().layout)) : std::nullopt;
}

void zero_grad(const Tensor& leaf, Site site) {
  const Origin origin{"zero_grad", site};
  const OpScope scope(&origin);
  const NodePtr node = leaf_node(leaf);
  Gradient dropped;  // Its memory is freed after the lock is released.
  const GraphLock lock;
  if (node) dropped.swap(node->collected(lock));
}

}  // namespace strain

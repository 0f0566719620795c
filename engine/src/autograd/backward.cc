// A backward pass runs in waves. The nodes whose gradients are complete run side by side, each
// writing only to slots of its own. After the join, one thread adds the slots to their targets in
// an order that the graph alone decides, so no sum is shared between threads or depends on timing.

#include <algorithm>
#include <unordered_map>

#include "autograd/history.h"
#include "base/arithmetic.h"
#include "kernels/copy.h"
#include "kernels/launch.h"
#include "kernels/map.h"
#include "kernels/reduce.h"
#include "strain/autograd/autograd.h"
#include "strain/sync/modes.h"
#include "tensor/refuse.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

constexpr Formula kSum = on_floats(kPlus);

/// `grad` in the shape, dtype and device that the rule of `node` expects.
Tensor conform(const Tensor& grad, const Node& node) {
  const DType dtype = compute_dtype(node.dtype);
  if (grad.dtype() == dtype && grad.device() == node.device && grad.shape() == node.shape)
    return grad;
  const Tensor summed = sum_to(moved(grad, node.device), node.shape, dtype);
  return summed.dtype() == dtype ? summed : copy_of(summed, dtype);
}

/// Whether nothing else can see the gradient's memory, so that it need not be copied to be kept.
bool is_unshared(const Tensor& grad) {
  const Buffer& buffer = buffer_of(grad);
  return grad.device().is_cpu() && grad.handle().use_count() == 1 &&
         grad.impl().storage.use_count() == 1 && buffer.use_count() == 1 && !buffer.is_borrowed();
}

class Pass {
 public:
  explicit Pass(Node& root) {
    std::unordered_map<const Node*, std::size_t> known;
    steps_.emplace_back(root);
    for (std::size_t s = 0; s < steps_.size(); ++s) {
      steps_[s].first_edge = edges_.size();
      for (const NodePtr& input : steps_[s].node->inputs) {
        std::size_t target = 0;
        if (input) {
          const auto [found, is_new] = known.try_emplace(input.get(), steps_.size());
          if (is_new) steps_.emplace_back(*input);
          target = found->second;
          ++steps_[target].awaited;
        }
        edges_.push_back(target);
      }
    }
    slots_.resize(edges_.size());
  }

  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  /// A pass that fails hands back the rules that it claimed.
  ~Pass() {
    if (!must_hand_back_) return;
    const GraphLock lock;
    for (Step& step : steps_) {
      if (step.node->holds_tensors) step.node->rule(lock) = std::move(step.rule);
    }
  }

  void run(const Tensor& cotangent, bool retain_graph) {
    claim(retain_graph);
    steps_[0].grad = conform(cotangent, *steps_[0].node);
    std::vector<std::size_t> wave = {0};
    std::vector<std::size_t> next;
    while (!wave.empty()) {
      std::int64_t work = 0;
      for (const std::size_t s : wave) {
        work = saturating_add(work, steps_[s].grad ? steps_[s].grad->numel() : 0);
      }
      const auto count = static_cast<std::int64_t>(wave.size());
      split_work(count, ceil_div(work, count), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) differentiate(steps_[wave[i]]);
      });
      for (const std::size_t s : wave) deliver(steps_[s], next);
      wave.swap(next);
      next.clear();
    }
    publish();
    must_hand_back_ = false;
  }

 private:
  struct Step {
    explicit Step(Node& of) : node(&of) {}

    Node* node;
    std::shared_ptr<const Rule> rule;
    Gradient grad;
    std::size_t first_edge = 0;
    std::size_t awaited = 0;
  };

  /// Takes all of the graph's rules or none, so of two racing passes exactly one gets them.
  void claim(bool retain_graph) {
    const GraphLock lock;
    for (Step& step : steps_) {
      step.rule = step.node->rule(lock);
      if (!step.rule && !step.node->is_leaf()) {
        refuse<AutogradError>("an earlier backward pass released the tensors that the graph saved",
                              {{"saved by", to_string(step.node->origin)},
                               {"fix", "set retain_graph in the earlier pass"}});
      }
    }
    if (retain_graph) return;
    must_hand_back_ = true;
    for (const Step& step : steps_) {
      if (step.node->holds_tensors) step.node->rule(lock) = nullptr;
    }
  }

  void differentiate(Step& step) {
    const Node& node = *step.node;
    if (node.is_leaf() || !step.grad) return;
    const OpScope scope(&node.origin);
    const NoGrad no_grad;
    const std::span results(&slots_[step.first_edge], node.inputs.size());
    step.rule->apply(*step.grad, node.inputs, results);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i]) continue;
      results[i] = conform(*results[i], *node.inputs[i]);
      if (detects_anomalies_ && has_nan(*results[i]) && !has_nan(*step.grad)) {
        throw AutogradError(
            "backward", "a gradient became NaN",
            {{"forward op", to_string(node.origin)},
             {"gradient", "of operand " + std::to_string(i) + ", " + describe(*results[i])}});
      }
    }
    step.grad.reset();
  }

  void deliver(const Step& step, std::vector<std::size_t>& ready) {
    for (std::size_t i = 0; i < step.node->inputs.size(); ++i) {
      if (!step.node->inputs[i]) continue;
      const std::size_t edge = step.first_edge + i;
      Step& target = steps_[edges_[edge]];
      if (const Gradient part = std::exchange(slots_[edge], std::nullopt)) {
        target.grad = target.grad ? sum_for(*target.node, *target.grad, *part) : *part;
      }
      if (--target.awaited == 0) ready.push_back(edges_[edge]);
    }
  }

  Tensor sum_for(const Node& node, const Tensor& a, const Tensor& b) const {
    Tensor sum = map(a, kSum, a.dtype(), {a, b});
    if (detects_anomalies_ && has_nan(sum) && !has_nan(a) && !has_nan(b)) {
      throw AutogradError("backward", "a gradient became NaN",
                          {{"forward op", to_string(node.origin)},
                           {"gradient", "of its result, whose uses gave opposite infinities"}});
    }
    return sum;
  }

  /// Gives every leaf its new total at once, or throws and gives none. The sums are made outside
  /// the lock, and made again if another thread changed one of the leaves meanwhile.
  void publish() {
    struct Update {
      const Step* leaf;
      Gradient before;
      Gradient after;
    };
    std::vector<Update> updates;
    for (const Step& step : steps_) {
      if (step.node->is_leaf()) updates.push_back({&step, {}, {}});
    }
    for (;;) {
      std::vector<Gradient> seen;
      {
        const GraphLock lock;
        bool is_settled = true;
        for (const Update& update : updates) {
          const Gradient& now = seen.emplace_back(update.leaf->node->collected(lock));
          const bool same =
              now && update.before ? now->is_same(*update.before) : !now && !update.before;
          is_settled = is_settled && update.after && same;
        }
        if (is_settled) {
          for (Update& update : updates) update.leaf->node->collected(lock).swap(update.after);
          return;
        }
      }
      for (std::size_t u = 0; u < updates.size(); ++u) {
        updates[u].before = seen[u];
        updates[u].after = total(*updates[u].leaf, seen[u]);
      }
    }
  }

  static Tensor total(const Step& leaf, const Gradient& before) {
    const Node& node = *leaf.node;
    if (before && leaf.grad) return map(*before, kSum, node.dtype, {*before, *leaf.grad});
    if (leaf.grad && is_unshared(*leaf.grad)) {
      return packed(alias(*leaf.grad, leaf.grad->impl().layout), node.dtype);
    }
    if (leaf.grad) return copy_of(*leaf.grad, node.dtype);
    return before ? *before : filled(node.shape, 0, node.dtype, node.device);
  }

  std::vector<Step> steps_;
  std::vector<std::size_t> edges_;  // For each input of each step, the step that it leads to.
  std::vector<Gradient> slots_;     // One for each edge.
  bool must_hand_back_ = false;
  const bool detects_anomalies_ = modes().detecting;
};

}  // namespace

void backward(const Tensor& output, const std::optional<Tensor>& cotangent, bool retain_graph,
              Site site) {
  const Origin origin{"backward", site};
  const OpScope scope(&origin);
  const NodePtr root = node_of(output);
  if (!root) {
    refuse<AutogradError>("the output does not require grad",
                          {{"output", describe(output)},
                           {"fix", "call set_requires_grad on an input, before it is used"}});
  }
  if (!cotangent && output.numel() != 1) {
    refuse<AutogradError>("an output that is not one element needs a cotangent",
                          {about("output", output), {"fix", "pass one, or sum the output first"}});
  }
  if (cotangent && cotangent->shape() != output.shape()) {
    refuse<ShapeError>("the cotangent does not have the output's shape",
                       {about("output", output), about("cotangent", *cotangent)});
  }
  Pass(*root).run(cotangent
                      ? *cotangent
                      : filled(output.shape(), 1, compute_dtype(output.dtype()), output.device()),
                  retain_graph);
}

}  // namespace strain

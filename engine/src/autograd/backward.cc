// A backward pass runs in waves. The nodes whose gradients are complete run side by side, each
// writing only to slots of its own. After the join, one thread adds the slots to their targets in
// an order that the graph alone decides, so no sum is shared between threads or depends on timing.
//
// A wave does not take every node that is ready, or a wide graph would hold the gradients of all of
// its branches at once. It takes the first in `backward_order`, and as many of the next as fit a
// budget of bytes. The budget too depends on the graph alone, and never on the number of threads.

#include <algorithm>
#include <unordered_map>

#include "autograd/history.h"
#include "autograd/order.h"
#include "base/arithmetic.h"
#include "kernels/copy.h"
#include "kernels/launch.h"
#include "kernels/map.h"
#include "kernels/reduce.h"
#include "strain/autograd/autograd.h"
#include "strain/memory/stream.h"
#include "tensor/refuse.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

constexpr Formula kSum = on_floats(kPlus);

/// Nodes that run ahead of their turn may hold gradients of this many bytes, or as many as the node
/// in its turn makes. Larger gradients keep the threads busy within each kernel.
constexpr std::int64_t kLeastLead = 1 << 20;

/// Queued work holds its gradients, so a pass waits for a device after queueing this many bytes.
constexpr std::int64_t kMostQueued = 8 << 20;

/// An expanded tensor can have any size, and the limit keeps sums of these from overflowing.
std::int64_t gradient_bytes(const Node& node) {
  const std::int64_t count = std::min(count_of(node.shape, ~DimSet{0}), std::int64_t{1} << 32);
  return count * size_of(compute_dtype(node.dtype));
}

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
  if (grad.impl().memory_kind != Memory::kOwn) return false;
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
          steps_[s].made += gradient_bytes(*input);
        }
        edges_.push_back(target);
      }
    }
    slots_.resize(edges_.size());
    assign_turns();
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
    while (!wave.empty()) {
      std::int64_t work = 0;
      for (const std::size_t s : wave) {
        work = saturating_add(work, steps_[s].grad ? steps_[s].grad->numel() : 0);
      }
      const auto count = static_cast<std::int64_t>(wave.size());
      split_work(count, ceil_div(work, count), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
          if (!steps_[wave[i]].part_rule()) differentiate(steps_[wave[i]]);
        }
      });
      for (const std::size_t s : wave) deliver(steps_[s]);
      choose_next(wave);
    }
    publish();
    must_hand_back_ = false;
  }

 private:
  struct Step {
    explicit Step(Node& of) : node(&of) {}

    /// A step that has one runs after the join, since it writes to its target's gradient.
    const PartRule* part_rule() const { return rule ? rule->as_part() : nullptr; }

    std::size_t turn = 0;     // Its place in `backward_order`.
    std::size_t arrival = 0;  // How many steps were ready before it.
    std::int64_t made = 0;    // The bytes of its inputs' gradients.
    std::int64_t lead = 0;    // The bytes of its gradient, while only early steps have added to it.
    bool is_early = false;    // Whether it runs ahead of its turn.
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

  void assign_turns() {
    std::int64_t made = 0;
    for (const Step& step : steps_) made += step.made;
    if (made <= kLeastLead) return;  // Every wave will take all that is ready.
    std::vector<std::size_t> starts;
    starts.reserve(steps_.size() + 1);
    for (const Step& step : steps_) starts.push_back(step.first_edge);
    starts.push_back(edges_.size());
    std::size_t turn = 0;
    for (const std::size_t s : backward_order({starts, edges_})) steps_[s].turn = turn++;
  }

  struct ComesLater {
    bool operator()(std::size_t a, std::size_t b) const { return steps[a].turn > steps[b].turn; }
    const std::vector<Step>& steps;
  };

  /// Whether the step's gradient goes into a total that is there already.
  bool adds_in_place(const Step& step) const {
    return step.part_rule() && step.grad && steps_[edges_[step.first_edge]].grad;
  }

  std::int64_t new_bytes(const Step& step) const { return adds_in_place(step) ? 0 : step.made; }

  void choose_next(std::vector<std::size_t>& wave) {
    wave.clear();
    if (ready_.empty()) return;
    std::int64_t room = std::max(kLeastLead, new_bytes(steps_[ready_.front()])) - lead_;
    while (!ready_.empty()) {
      Step& step = steps_[ready_.front()];
      step.is_early = !wave.empty();
      if (step.is_early && new_bytes(step) > room) break;
      if (step.is_early) room -= new_bytes(step);
      lead_ -= std::exchange(step.lead, 0);
      wave.push_back(ready_.front());
      std::pop_heap(ready_.begin(), ready_.end(), ComesLater{steps_});
      ready_.pop_back();
    }
    std::sort(wave.begin(), wave.end(),
              [&](std::size_t a, std::size_t b) { return steps_[a].arrival < steps_[b].arrival; });
  }

  void deliver(Step& step) {
    if (!step.node->device.is_cpu()) pace(step.node->device, new_bytes(step));
    if (adds_in_place(step)) add_part(step, steps_[edges_[step.first_edge]]);
    if (step.part_rule()) differentiate(step);
    for (std::size_t i = 0; i < step.node->inputs.size(); ++i) {
      if (!step.node->inputs[i]) continue;
      const std::size_t edge = step.first_edge + i;
      Step& target = steps_[edges_[edge]];
      if (Gradient part = std::exchange(slots_[edge], std::nullopt)) {
        // A leaf holds its gradient to the end in any order.
        if (step.is_early && !target.grad && !target.node->is_leaf()) {
          lead_ += target.lead = gradient_bytes(*target.node);
        }
        target.grad = target.grad ? sum_for(*target.node, *target.grad, *part) : std::move(*part);
      }
      if (!step.is_early) lead_ -= std::exchange(target.lead, 0);
      if (--target.awaited > 0) continue;
      target.arrival = arrivals_++;
      ready_.push_back(edges_[edge]);
      std::push_heap(ready_.begin(), ready_.end(), ComesLater{steps_});
    }
  }

  void pace(Device device, std::int64_t bytes) {
    queued_ += bytes;
    if (queued_ <= kMostQueued) return;
    queued_ = 0;
    current_stream(device).synchronize();
  }

  /// It may write over `a`.
  Tensor sum_for(const Node& node, const Tensor& a, const Tensor& b) const {
    const bool must_be_clean = detects_anomalies_ && !has_nan(a) && !has_nan(b);
    const bool reuses = a.device().is_cpu() && is_writable(a);
    Tensor sum = reuses ? a : allocate(a.shape(), a.dtype(), a.device());
    map_into(sum, kSum, sum.dtype(), std::array<Source, 2>{a, b});
    if (must_be_clean) refuse_nan(node, sum);
    return sum;
  }

  void add_part(Step& step, Step& target) const {
    const OpScope scope(&step.node->origin);
    const NoGrad no_grad;
    const Tensor grad = *std::exchange(step.grad, std::nullopt);
    Tensor& total = *target.grad;
    const bool must_be_clean = detects_anomalies_ && !has_nan(total) && !has_nan(grad);
    if (!is_writable(total)) total = copy_of(total, total.dtype());
    step.part_rule()->add_to(total,
                             grad.dtype() == total.dtype() ? grad : cast(grad, total.dtype()));
    if (must_be_clean) refuse_nan(*target.node, total);
  }

  static void refuse_nan(const Node& node, const Tensor& sum) {
    if (!has_nan(sum)) return;
    throw AutogradError("backward", "a gradient became NaN",
                        {{"forward op", to_string(node.origin)},
                         {"gradient", "of its result, whose uses gave opposite infinities"}});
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
  std::vector<std::size_t> ready_;  // A heap, with the earliest turn on top.
  std::size_t arrivals_ = 0;
  std::int64_t lead_ = 0;    // The sum over all steps.
  std::int64_t queued_ = 0;  // The bytes made on devices since the last wait.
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

#pragma once

// The graph that backward walks. A node stands for one value, and points at those it was made from.

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "strain/tensor/tensor.h"
#include "sync/fork.h"

namespace strain::detail {

/// Absent means zero. The gradient of an f16 or bf16 value is kept in f32 until it reaches a leaf.
using Gradient = std::optional<Tensor>;

/// Null for a value that needs no gradient.
using NodePtr = std::shared_ptr<Node>;

/// Whether the one holder of `grad` may write to it: it fills memory that the engine allocated and
/// that nothing else can see.
bool is_writable(const Tensor& grad);

class PartRule;

/// The derivative of one call of an op.
class Rule {
 public:
  virtual ~Rule() = default;

  /// Sets `results[i]` wherever `inputs[i]` is not null. A result may still be broadcast, and of
  /// any float dtype and device. Only a tensor that `is_writable` is ever written to, so `grad` and
  /// the results may be shared.
  virtual void apply(const Tensor& grad, std::span<const NodePtr> inputs,
                     std::span<Gradient> results) const = 0;

  virtual const PartRule* as_part() const { return nullptr; }
};

/// The rule of an op that reads a part of its first input, and whose other inputs have no gradient.
/// A pass adds such a gradient straight to the input's total, at the cost of the part alone.
class PartRule : public Rule {
 public:
  /// `total` is contiguous, with the input's shape, and the dtype and device of `grad`.
  virtual void add_to(const Tensor& total, const Tensor& grad) const = 0;

  const PartRule* as_part() const final { return this; }
};

/// A Rule from a function `(grad, i)` that gives the gradient of input i.
template <class F>
std::shared_ptr<const Rule> rule_for_each_input(F function) {
  struct EachInput final : Rule {
    explicit EachInput(F&& f) : gradient_of(std::move(f)) {}
    void apply(const Tensor& grad, std::span<const NodePtr> inputs,
               std::span<Gradient> results) const override {
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i]) results[i] = gradient_of(grad, i);
      }
    }
    F gradient_of;
  };
  return std::make_shared<EachInput>(std::move(function));
}

/// Holds the one lock over what changes in any node. One lock lets a backward pass claim a graph,
/// and later publish all of its gradients, in a single step. No kernel runs under it, and a
/// forked child sees each step whole or not at all.
class GraphLock {
 public:
  GraphLock();

 private:
  ProcessLock lock_;
  NoFork no_fork_;
};

class Node {
 public:
  /// A value made by the running op. With no inputs it is a leaf. Destroying a chain of any length
  /// uses constant stack.
  static NodePtr make(const Dims& shape, DType dtype, Device device, std::vector<NodePtr> inputs,
                      std::shared_ptr<const Rule> rule, bool holds_tensors = false);

  bool is_leaf() const { return inputs.empty(); }

  /// Null once a backward pass has claimed the tensors that it holds.
  std::shared_ptr<const Rule>& rule(const GraphLock& /*held*/) { return rule_; }

  /// What a leaf has collected.
  Gradient& collected(const GraphLock& /*held*/) { return collected_; }

  const Origin origin;
  const Dims shape;
  const DType dtype;
  const Device device;
  const std::vector<NodePtr> inputs;
  const bool holds_tensors;

 private:
  template <class T>
  struct Housing;

  Node(const Dims& sizes, DType type, Device where, std::vector<NodePtr> from, bool holds);
  static void dispose(Node* node) noexcept;

  std::shared_ptr<const Rule> rule_;
  Gradient collected_;
  Node* next_to_dispose_ = nullptr;
  alignas(void*) std::array<std::byte, 6 * sizeof(void*)> room_for_counts_;
};

/// A tensor kept for backward, without its history.
class Saved {
 public:
  /// Holds nothing, for a gradient that will not be asked for.
  Saved() = default;
  explicit Saved(const Tensor& tensor);

  /// Throws AutogradError, naming the write, if the storage has been written since.
  const Tensor& get() const;

 private:
  Tensor tensor_{nullptr};  // Smaller than an optional, and a long graph holds many.
  std::uint64_t version_ = 0;
};

}  // namespace strain::detail

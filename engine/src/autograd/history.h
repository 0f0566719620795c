#pragma once

// Which node stands for a tensor's present value, through views and in-place writes.
//
// A view's own node holds until any tensor of its family, which is a base and its views, is written
// in place. From then on the family is differentiated through its memory: one node stands for the
// whole storage as a flat vector, a write replaces a part of it, and each tensor reads its part.

#include "autograd/node.h"

namespace strain::detail {

/// `requires_grad`, which every op asks of every input.
inline bool needs_gradient(const Tensor& tensor) {
  const History& own = tensor.impl().history;
  const History& family = own.base ? own.base->history : own;
  return (family.node || family.memory) && !own.untracked;
}

NodePtr node_of(const Tensor& tensor);

/// The node for reading `layout` from the storage of `tensor`, which must require grad.
NodePtr read_from_memory(const Tensor& tensor, const Layout& layout);

/// Whether `read_from_memory` leads to a node that the whole family shares, and so costs no
/// gradient of the family's size for each call.
bool has_shared_memory_node(const Tensor& tensor);

/// Makes the new tensor `view` one of the family of `input`.
void link_view(const Tensor& view, const Tensor& input, NodePtr node, bool tracked);

/// The gradient of a contiguous tensor of `shape`, given that of the part that `part` addresses.
Tensor spread_gradient(const Tensor& grad, const Dims& shape, const Layout& part);

/// The rule of a view of that part.
std::shared_ptr<const Rule> rule_for_part(const Dims& shape, const Layout& part);

/// The change of history that an in-place write brings, made ready before the write so that
/// nothing can fail after it.
class Overwrite {
 public:
  /// `value` stands for what is written. Throws AutogradError if `destination` must not be written.
  Overwrite(const Tensor& destination, NodePtr value);

  void commit() noexcept;

 private:
  TensorImpl& base_;
  NodePtr node_;
  NodePtr memory_;
};

}  // namespace strain::detail

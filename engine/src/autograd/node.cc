#include "autograd/node.h"

#include "strain/sync/state.h"
#include "tensor/refuse.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

struct GraphMutex {
  ProcessMutex mutex{Site::current()};
};

struct Disposal {
  Node* waiting = nullptr;
  bool is_draining = false;
};

}  // namespace

GraphLock::GraphLock() : lock_(process_state<GraphMutex>().mutex) {}

bool is_writable(const Tensor& grad) {
  const TensorImpl& impl = grad.impl();
  // On a device, queued work holds the buffer too, and the streams put a write after it.
  return impl.is_allocated && grad.handle().use_count() == 1 && impl.storage.use_count() == 1 &&
         (!grad.device().is_cpu() || buffer_of(grad).use_count() == 1);
}

Node::Node(const Dims& sizes, DType type, Device where, std::vector<NodePtr> from, bool holds)
    : origin(current_op()),
      shape(sizes),
      dtype(type),
      device(where),
      inputs(std::move(from)),
      holds_tensors(holds) {}

/// An allocator that keeps a NodePtr's counts inside its node, which goes when they do. make_shared
/// would save the same allocation, but could not put the destructor off.
template <class T>
struct Node::Housing {
  using value_type = T;

  explicit Housing(Node* owner) : node(owner) {}
  template <class U>
  Housing(const Housing<U>& other) : node(other.node) {}
  bool operator==(const Housing&) const = default;

  T* allocate(std::size_t /*one*/) {
    static_assert(sizeof(T) <= sizeof node->room_for_counts_ && alignof(T) <= alignof(void*));
    return reinterpret_cast<T*>(node->room_for_counts_.data());
  }
  void deallocate(T* /*counts*/, std::size_t /*one*/) noexcept { dispose(node); }

  Node* node;
};

NodePtr Node::make(const Dims& shape, DType dtype, Device device, std::vector<NodePtr> inputs,
                   std::shared_ptr<const Rule> rule, bool holds_tensors) {
  Node* const node = new Node(shape, dtype, device, std::move(inputs), holds_tensors);
  node->rule_ = std::move(rule);
  return {node, [](Node* /*left_to_its_housing*/) {}, Housing<Node>(node)};
}

void Node::dispose(Node* node) noexcept {
  // Deleting a node lets go of its inputs, which come back here. They queue up for the outermost
  // call, so that the depth of the graph never becomes depth of the stack.
  auto& [waiting, is_draining] = thread_state<Disposal>();
  node->next_to_dispose_ = std::exchange(waiting, node);
  if (std::exchange(is_draining, true)) return;
  while (waiting != nullptr) {
    const Node* const next = waiting;
    waiting = next->next_to_dispose_;
    delete next;
  }
  is_draining = false;
}

Saved::Saved(const Tensor& tensor)
    : tensor_(alias(tensor, tensor.impl().layout)), version_(tensor.impl().storage->version()) {}

const Tensor& Saved::get() const {
  if (tensor_.version() != version_) {
    throw AutogradError(
        "backward", "a tensor that a gradient needs was overwritten",
        {{"tensor", describe(tensor_)},
         {"saved by", to_string(tensor_.layout_origin())},
         {"written by", to_string(tensor_.impl().storage->last_write())},
         {"fix", "write to a clone, or use the form of that op that gives a new tensor"}});
  }
  return tensor_;
}

}  // namespace strain::detail

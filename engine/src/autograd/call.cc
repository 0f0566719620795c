#include "autograd/call.h"

#include "autograd/history.h"
#include "kernels/copy.h"
#include "kernels/map.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

bool is_same_memory(const Tensor& a, const Tensor& b) {
  return bytes_of(a) == bytes_of(b) && a.dtype() == b.dtype() && a.shape() == b.shape() &&
         a.strides() == b.strides();
}

[[noreturn]] void refuse_devices(const Tensor& a, const Tensor& b) {
  refuse<DeviceError>("the operands are on different devices",
                      {{"devices", to_string(a.device()) + " and " + to_string(b.device())},
                       {"fix", "move one with to(tensor, device)"}});
}

}  // namespace

Call::Call(const char* op, const Output& output, std::initializer_list<const Tensor*> inputs,
           AnyDevices /*tag*/)
    : origin_{op, output.site(), output.is_in_place()}, destination_(output.destination()) {
  for (const Tensor* tensor : inputs) fixed_.at(fixed_count_++) = tensor;
  begin(false);
}

Call::Call(const char* op, const Output& output, std::initializer_list<const Tensor*> inputs)
    : origin_{op, output.site(), output.is_in_place()}, destination_(output.destination()) {
  for (const Tensor* tensor : inputs) fixed_.at(fixed_count_++) = tensor;
  begin(true);
}

Call::Call(const char* op, const Output& output, const std::vector<Tensor>& inputs)
    : origin_{op, output.site(), output.is_in_place()},
      destination_(output.destination()),
      list_(&inputs) {
  begin(true);
}

void Call::begin(bool on_one_device) {
  if (destination_ != nullptr) require_writable(*destination_);
  const Tensor* first = destination_;
  for (std::size_t i = 0, count = input_count(); i < count; ++i) {
    const Tensor* const tensor = input(i);
    if (tensor == nullptr) continue;
    if (first == nullptr) first = tensor;
    if (on_one_device && tensor->device() != first->device()) refuse_devices(*first, *tensor);
    records_ = records_ || (tracks_ && needs_gradient(*tensor));
  }
  // Last, since a constructor that throws is not followed by the destructor.
  modes_.grad_enabled = false;
}

Device Call::device() const {
  for (std::size_t i = 0; i < input_count(); ++i) {
    if (input(i) != nullptr) return input(i)->device();
  }
  refuse<ValueError>("at least one operand must be a tensor");
}

bool Call::needs(std::size_t i) const {
  return tracks_ && input(i) != nullptr && needs_gradient(*input(i));
}

Saved Call::save(const Tensor& tensor) {
  holds_tensors_ = true;
  const bool will_be_written = destination_ != nullptr && (tensor.shares_storage(*destination_) ||
                                                           may_overlap(tensor, *destination_));
  return Saved(will_be_written ? copy_of(tensor, tensor.dtype()) : tensor);
}

Saved Call::save_for(std::size_t i, const Tensor& tensor) {
  return needs(i) ? save(tensor) : Saved();
}

NodePtr Call::make_node(const Dims& shape, DType dtype, Device device) {
  if (!rule_ || !is_floating(dtype)) return nullptr;
  std::vector<NodePtr> inputs(input_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (input(i) != nullptr) inputs[i] = node_of(*input(i));
  }
  return Node::make(shape, dtype, device, std::move(inputs), std::move(rule_), holds_tensors_);
}

void Call::inherit_rank_origin(const Tensor& result) const {
  // Of several inputs with the result's rank, a squeezed one is the likeliest cause of a surprise.
  const Tensor* source = nullptr;
  for (std::size_t i = 0; i < input_count(); ++i) {
    if (input(i) == nullptr || input(i)->dim() != result.dim()) continue;
    if (source == nullptr || was_squeezed(*input(i))) source = input(i);
  }
  if (source != nullptr) result.impl().rank_origin = source->rank_origin();
}

void Call::check_for_new_nan(const Tensor& result) const {
  if (!is_outermost_ || !has_nan(result)) return;
  for (std::size_t i = 0; i < input_count(); ++i) {
    if (input(i) != nullptr && has_nan(*input(i))) return;
  }
  refuse<AutogradError>("the result holds a NaN, and no input did", {{"result", describe(result)}});
}

void Call::check_destination(const Dims& shape, DType dtype) const {
  const Tensor& to = *destination_;
  if (to.shape() != shape) {
    refuse<ShapeError>("the destination does not have the result's shape",
                       {about("destination", to), {"result", to_string(shape)}});
  }
  if (!can_cast(dtype, to.dtype())) {
    refuse<DTypeError>("the destination's dtype cannot hold the result",
                       {{"destination", describe(to)}, {"result", std::string(to_string(dtype))}});
  }
  if (!to.is_contiguous() && overlaps_itself(to.impl().layout)) {
    refuse<LayoutError>("several elements of the destination share one address",
                        {{"destination", describe(to)},
                         {"layout", "from " + to_string(to.layout_origin())},
                         {"fix", "write to a clone"}});
  }
}

Tensor Call::finish(const Tensor& value, DType dtype) {
  if (destination_ != nullptr) check_destination(value.shape(), dtype);
  bool is_an_input = false;
  for (std::size_t i = 0; i < input_count(); ++i) {
    is_an_input = is_an_input || (input(i) != nullptr && value.shares_storage(*input(i)));
  }
  return deliver(is_an_input ? copy_of(value, dtype) : packed(value, dtype));
}

Tensor Call::deliver(Tensor result) {
  const DType dtype = result.dtype();
  if (modes_.detecting) check_for_new_nan(result);
  if (destination_ != nullptr) {
    return finish_write(dtype, [&] { copy_into(*destination_, result); });
  }
  result.impl().rank_origin = current_op();
  inherit_rank_origin(result);
  if (rule_) result.impl().history.node = make_node(result.shape(), dtype, result.device());
  return result;
}

Tensor Call::finish_elementwise(const Dims& shape, DType dtype,
                                FunctionRef<void(const Tensor&)> kernel) {
  bool is_direct =
      destination_ != nullptr && destination_->dtype() == dtype && !records_ && !modes_.detecting;
  for (std::size_t i = 0; is_direct && i < input_count(); ++i) {
    is_direct = input(i) == nullptr || is_same_memory(*input(i), *destination_) ||
                !may_overlap(*input(i), *destination_);
  }
  if (is_direct) {
    check_destination(shape, dtype);
    return finish_write(dtype, [&] { kernel(*destination_); });
  }
  Tensor result = allocate(shape, dtype, device());
  kernel(result);
  if (destination_ != nullptr) check_destination(shape, dtype);
  return deliver(std::move(result));
}

Tensor Call::finish_write(DType dtype, FunctionRef<void()> kernel) {
  const Tensor& to = *destination_;
  NodePtr value = make_node(to.shape(), dtype, to.device());
  const std::shared_ptr<TensorImpl>& base = to.impl().history.base;
  std::optional<Overwrite> overwrite;
  if (value || (tracks_ && requires_grad(base ? Tensor(base) : to))) {
    if (!origin_.in_place) {
      refuse<AutogradError>("out= cannot be used with a tensor that requires grad",
                            {{"fix", "use the result or the in-place form, or a NoGrad scope"}});
    }
    if (!value) {
      // What was there before stays in the graph, and gets a gradient of zero.
      value =
          Node::make(to.shape(), to.dtype(), to.device(), {node_of(to)},
                     rule_for_each_input([](const Tensor&, std::size_t) { return Gradient(); }));
    }
    overwrite.emplace(to, std::move(value));
  }
  kernel();
  if (overwrite) overwrite->commit();
  to.impl().storage->count_write(current_op());
  return to;
}

Tensor Call::finish_view(const Layout& layout) {
  const Tensor& from = *input(0);
  Tensor view = alias(from, layout);
  inherit_rank_origin(view);
  if (!from.is_contiguous() && from.strides() == layout.strides) {
    view.impl().layout_origin = from.layout_origin();
  }
  link_view(view, from,
            records_ && !rule_ ? read_from_memory(from, layout)
                               : make_node(layout.shape, from.dtype(), from.device()),
            tracks_);
  return view;
}

void require_float(const Tensor& tensor) {
  if (is_floating(tensor.dtype())) return;
  refuse<DTypeError>("the input must hold floats",
                     {{"input", describe(tensor)}, {"fix", "convert it with to(tensor, dtype)"}});
}

void require_float_dtype(DType dtype) {
  if (is_floating(dtype)) return;
  refuse<DTypeError>("the dtype must be a float", {{"dtype", std::string(to_string(dtype))}});
}

void require_same_dtype(const Tensor& a, const Tensor& b) {
  if (a.dtype() == b.dtype()) return;
  refuse<DTypeError>("the operands must have the same dtype",
                     {{"operands", describe(a) + " and " + describe(b)},
                      {"fix", "convert one with to(tensor, dtype)"}});
}

void require_rank(const char* name, const Tensor& tensor, std::int64_t rank) {
  if (tensor.dim() == rank) return;
  refuse<ShapeError>("an operand has the wrong number of dims",
                     {about(name, tensor), {"expected", std::to_string(rank)}});
}

}  // namespace strain::detail

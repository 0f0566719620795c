#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "autograd/node.h"
#include "strain/autograd/autograd.h"
#include "strain/sync/function_ref.h"
#include "strain/sync/modes.h"
#include "strain/tensor/arguments.h"
#include "tensor/refuse.h"

namespace strain::detail {

/// One call of an op, and everything that all ops do alike. An op checks its arguments, computes a
/// new tensor, records its gradient and hands the tensor to `finish`:
///
///     Call call("flip", site, {&input});
///     if (call.records()) call.record([=](const Tensor& g, size_t) { return flipped(g, dims); });
///     return call.finish(flipped(input, dims));
///
/// `finish` is all there is to the in-place and out= forms. As it alone writes to the caller's
/// memory, after everything that can fail, an op that throws has changed nothing. While a Call
/// lives, other ops can be used freely: they are not recorded, and their errors carry this op's
/// name.
class Call {
 public:
  /// A null input is a number or an absent operand. It keeps its position for the gradient.
  Call(const char* op, const Output& output, std::initializer_list<const Tensor*> inputs);
  Call(const char* op, const Output& output, const std::vector<Tensor>& inputs);

  /// As above, for an op that moves data between devices.
  struct AnyDevices {};
  Call(const char* op, const Output& output, std::initializer_list<const Tensor*> inputs,
       AnyDevices /*tag*/);

  ~Call() { modes_.grad_enabled = tracks_; }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// Whether the op should record its gradient, and whether that of one input will be asked for.
  bool records() const { return records_; }
  bool needs(std::size_t input) const;

  /// A rule holds every tensor through one of these. It is safe from the op's own write.
  Saved save(const Tensor& tensor);
  Saved save_for(std::size_t input, const Tensor& tensor);

  /// `gradient_of(grad, i)` gives the gradient of input i, on the terms of Rule::apply.
  template <class F>
  void record(F gradient_of) {
    rule_ = rule_for_each_input(std::move(gradient_of));
  }
  void record_rule(std::shared_ptr<const Rule> rule) { rule_ = std::move(rule); }

  /// Rounds `value` to `dtype` and delivers it: as a contiguous tensor that shares nothing with
  /// the inputs, or into the destination.
  Tensor finish(const Tensor& value, DType dtype);
  Tensor finish(const Tensor& value) { return finish(value, value.dtype()); }

  /// The same for a kernel that cannot fail halfway, and reads an element of the inputs only to
  /// write the same element of its argument. Where that is safe, it gets the destination itself.
  Tensor finish_elementwise(const Dims& shape, DType dtype,
                            FunctionRef<void(const Tensor&)> kernel);

  /// Lets `kernel` write a value of `dtype` to the destination, which the op has checked.
  Tensor finish_write(DType dtype, FunctionRef<void()> kernel);

  /// Delivers a view of the first input. If no rule was recorded, its gradient goes by memory.
  Tensor finish_view(const Layout& layout);

  /// Throws unless the destination can take a result of this shape and dtype.
  void check_destination(const Dims& shape, DType dtype) const;

  /// Where the inputs are. There must be a tensor among them.
  Device device() const;

 private:
  std::size_t input_count() const { return list_ != nullptr ? list_->size() : fixed_count_; }
  const Tensor* input(std::size_t i) const { return list_ != nullptr ? &(*list_)[i] : fixed_[i]; }

  void begin(bool on_one_device);
  Tensor deliver(Tensor result);
  void check_for_new_nan(const Tensor& result) const;
  void inherit_rank_origin(const Tensor& result) const;
  NodePtr make_node(const Dims& shape, DType dtype, Device device);

  const Origin origin_;
  const Tensor* const destination_;
  std::array<const Tensor*, 3> fixed_{};
  std::size_t fixed_count_ = 0;
  const std::vector<Tensor>* list_ = nullptr;
  const bool is_outermost_ = running_op() == nullptr;
  Modes& modes_ = modes();
  const bool tracks_ = modes_.grad_enabled;
  bool records_ = false;
  bool holds_tensors_ = false;
  std::shared_ptr<const Rule> rule_;
  const OpScope scope_{is_outermost_ ? &origin_ : running_op()};
};

/// Throws DTypeError unless the tensor holds floats.
void require_float(const Tensor& tensor);
/// The same for the dtype of a tensor that is yet to be made.
void require_float_dtype(DType dtype);

/// Throws DTypeError unless the two have one dtype.
void require_same_dtype(const Tensor& a, const Tensor& b);

/// Throws ShapeError unless the operand called `name` has that many dims.
void require_rank(const char* name, const Tensor& tensor, std::int64_t rank);

}  // namespace strain::detail

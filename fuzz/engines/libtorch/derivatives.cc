#include "fuzz/engines/libtorch/derivatives.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/_make_dual.h>
#include <ATen/ops/_unpack_dual.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>

#include "fuzz/engines/libtorch/overloads.h"
#include "fuzz/program/derivative.h"

namespace strain::fuzz::libtorch {
namespace {

using torch::autograd::ForwardADLevel;

at::Tensor primal(const Call& derived, const Tensors& operands) {
  const std::vector<Handle> handles(operands.begin(), operands.end());
  Call call = primal_call(derived);
  for (std::size_t k = 0; k < call.operands.size(); ++k) call.operands[k] = &handles[k];
  return dispatch(call, [](const Handle& handle) -> const at::Tensor& {
    return std::any_cast<const at::Tensor&>(handle);
  })[0];
}

at::Tensor gradient(const at::Tensor& y, const at::Tensor& x, const at::Tensor& cotangent,
                    bool create_graph) {
  if (!y.requires_grad()) return at::zeros_like(x);
  const at::Tensor found =
      torch::autograd::grad({y}, {x}, {cotangent}, true, create_graph, true)[0];
  return found.defined() ? found : at::zeros_like(x);
}

}  // namespace

// Either result may be a view of the direction, or a tensor of zeros that has no memory.
at::Tensor derivative(const Call& call, Tensors operands) {
  const at::Tensor direction = operands.back();
  at::Tensor& varied = operands.at(call.arguments.integer("along"));
  if (order_of(call.op) == 2) {
    at::Tensor& wanted = operands.at(call.arguments.integer("wrt"));
    for (at::Tensor* leaf : {&varied, &wanted}) *leaf = leaf->detach().requires_grad_();
    const at::Tensor first = gradient(primal(call, operands), varied, operands.rbegin()[1], true);
    return gradient(first, wanted, direction, false).detach().clone();
  }
  const std::uint64_t level = ForwardADLevel::get_next_idx();
  const std::shared_ptr<void> release(nullptr, [=](void*) { ForwardADLevel::release_idx(level); });
  varied = at::_make_dual(varied, direction, static_cast<std::int64_t>(level));
  const auto [y, tangent] =
      at::_unpack_dual(primal(call, operands), static_cast<std::int64_t>(level));
  return tangent.defined() ? tangent.clone() : at::zeros_like(y);
}

}  // namespace strain::fuzz::libtorch

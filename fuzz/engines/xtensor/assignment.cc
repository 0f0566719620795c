// Conversions, and the ops that only write.

#include "fuzz/engines/xtensor/expressions.h"

namespace strain::fuzz::xtensor {
namespace {

/// A container assigns otherwise than a view does. Tensors of i32 take that path.
bool is_held_by_container(const Tensor& x) { return x.dtype() == DType::i32 && is_adaptable(x); }

Tensors to(const Call& call) { return {input(call)}; }

Tensors copy(const Call& call) {
  const Tensor& destination = call.operand<Tensor>(0);
  const Tensor source = input(call, 1);
  // A container would take the shape of its source, where a view broadcasts it.
  if (is_held_by_container(destination) && source.shape() == destination.shape()) {
    auto target = strided_container<std::int32_t>(destination);
    target = view<std::int32_t>(source);
  } else {
    assign(destination, source);
  }
  return {};
}

constexpr auto kFill = []<typename T>(const Call& call, T) {
  const Tensor& x = call.operand<Tensor>(0);
  const Scalar value = call.arguments.scalar("value");
  if (is_held_by_container(x)) {
    strided_container<std::int32_t>(x).fill(number<std::int32_t>(value));
  } else {
    view<T>(x).fill(number<T>(value));
  }
  return Tensors();
};

constexpr auto kMaskedFill = []<typename T>(const Call& call, T) {
  auto x = view<T>(call.operand<Tensor>(0));
  const auto mask = view<bool>(call.operand<Tensor>(1));
  xt::filter(x, xt::broadcast(mask, x.shape())) = number<T>(call.arguments.scalar("value"));
  return Tensors();
};

}  // namespace

void assign(const Tensor& destination, const Tensor& source) {
  const Tensor value = converted(source, destination.dtype());
  AllTypes::visit(destination.dtype(), [&]<typename T>(T) {
    auto target = view<T>(destination);
    target = view<T>(value);
  });
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result = allocate(dtype, tensor.shape());
  AllTypes::visit(dtype, [&]<typename To>(To) {
    AllTypes::visit(tensor.dtype(), [&]<typename From>(From) {
      if constexpr (!std::is_same_v<To, From>) {
        auto target = view<To>(result);
        xt::noalias(target) = xt::cast<To>(view<From>(tensor));
      }
    });
  });
  return result;
}

Ops assignment_ops() {
  return {{"to", AllTypes::has, to},
          {"copy", AllTypes::has, copy},
          op<AllTypes>("fill", kFill),
          op<Types<float, std::int64_t>>("masked_fill", kMaskedFill)};
}

}  // namespace strain::fuzz::xtensor

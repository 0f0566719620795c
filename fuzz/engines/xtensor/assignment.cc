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

// The same ops as source text.

void write_to(const LineWriter& w) {
  const Variable& x = w.step[0];
  if (x.dtype == w.step.compute) return w.operands.alias(w.result(), x, w.operands.view(x));
  w.evaluate(fmt::format("xt::cast<{}>({})", type_of(w.step.compute), w.operands.view(x)));
}

bool is_held_by_container(const LineWriter& w) {
  return w.step[0].dtype == DType::i32 && w.operands.is_adaptable(w.step[0]);
}

void write_copy(const LineWriter& w) {
  const Variable source = w.input(1);
  if (!is_held_by_container(w) || source.shape != w.step[0].shape)
    return w.assign(w.step[0], source);
  const std::string target = w.operands.adaptor(w.step[0]);
  w.statement(target + " = " + w.operands.view(source));
}

void write_fill(const LineWriter& w) {
  const std::string target = is_held_by_container(w) ? w.operands.adaptor(w.step[0]) : w.view();
  w.statement(fmt::format("{}.fill({})", target, w.number("value")));
}

void write_masked_fill(const LineWriter& w) {
  const std::string x = w.view();
  w.statement(fmt::format("xt::filter({0}, xt::broadcast({1}, {0}.shape())) = {2}", x,
                          w.operands.view(w.step[1]), w.number("value")));
}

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
  return {{"to", AllTypes::has, to, {write_to}},
          {"copy", AllTypes::has, copy, {write_copy}},
          op<AllTypes>("fill", kFill, {write_fill}),
          op<Types<float, std::int64_t>>("masked_fill", kMaskedFill,
                                         {write_masked_fill, "views/xindex_view.hpp"})};
}

}  // namespace strain::fuzz::xtensor

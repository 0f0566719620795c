// The elementwise kernels of one tensor.

#include "fuzz/engines/eigen/maps.h"

namespace strain::fuzz::eigen {
namespace {

template <typename... Types, typename Expression>
Kernels unary(Expression /*expression*/) {
  return compile<Types...>([]<typename T>(const Device& device, const Job& job) {
    flat<T>(job.out).device(device) = Expression()(flat<T>(job.in[0]));
  });
}

template <typename Expression>
Kernels floating(Expression expression) {
  return unary<f16, bf16, f32, f64>(expression);
}

template <typename Expression>
Kernels with_sign(Expression expression) {
  return unary<f16, bf16, f32, f64, i32, i64>(expression);
}

/// Tensors have no method for the sine or cosine, and take the functor behind that of arrays.
template <template <typename> class Functor>
Kernels by_functor() {
  return floating(
      []<typename X>(const X& x) { return x.unaryExpr(Functor<typename X::Scalar>()); });
}

template <typename To>
Kernels cast() {
  return compile<f16, bf16, f32, f64, i32, i64, u8, bool>(
      []<typename T>(const Device& device, const Job& job) {
        flat<To>(job.out).device(device) = flat<T>(job.in[0]).template cast<To>();
      });
}

}  // namespace

KernelTable unary_kernels() {
  return {
      {"neg", with_sign([](const auto& x) { return -x; })},
      {"abs", with_sign([](const auto& x) { return x.abs(); })},
      {"sign", with_sign([](const auto& x) { return x.sign(); })},
      {"exp", floating([](const auto& x) { return x.exp(); })},
      {"expm1", floating([](const auto& x) { return x.expm1(); })},
      {"log", floating([](const auto& x) { return x.log(); })},
      {"log1p", floating([](const auto& x) { return x.log1p(); })},
      {"sqrt", floating([](const auto& x) { return x.sqrt(); })},
      {"rsqrt", floating([](const auto& x) { return x.rsqrt(); })},
      {"reciprocal", floating([](const auto& x) { return x.inverse(); })},
      {"sin", by_functor<Eigen::internal::scalar_sin_op>()},
      {"cos", by_functor<Eigen::internal::scalar_cos_op>()},
      {"tanh", floating([](const auto& x) { return x.tanh(); })},
      // For halves, each step of its formula is rounded to a half, which no contract can describe.
      {"sigmoid", unary<f32, f64>([](const auto& x) { return x.sigmoid(); })},
      {"erf", floating([](const auto& x) { return x.erf(); })},
      {"floor", floating([](const auto& x) { return x.floor(); })},
      {"ceil", floating([](const auto& x) { return x.ceil(); })},
      {"round", floating([](const auto& x) { return x.round(); })},
      {"to f16", cast<f16>()},
      {"to bf16", cast<bf16>()},
      {"to f32", cast<f32>()},
      {"to f64", cast<f64>()},
      {"to i32", cast<i32>()},
      {"to i64", cast<i64>()},
      {"to u8", cast<u8>()},
      {"to bool", cast<bool>()},
  };
}

}  // namespace strain::fuzz::eigen

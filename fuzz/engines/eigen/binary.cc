// The elementwise kernels of several tensors, or of a tensor and numbers.

#include "fuzz/engines/eigen/maps.h"

namespace strain::fuzz::eigen {
namespace {

template <typename... Types, typename Expression>
Kernels binary(Expression /*expression*/) {
  return compile<Types...>([]<typename T>(const Device& device, const Job& job) {
    flat<T>(job.out).device(device) = Expression()(flat<T>(job.in[0]), flat<T>(job.in[1]));
  });
}

template <typename Expression>
Kernels numeric(Expression expression) {
  return binary<f16, bf16, f32, f64, i32, i64>(expression);
}

template <typename Expression>
Kernels arithmetic(Expression expression) {
  return binary<f16, bf16, f32, f64, i32, i64, u8, bool>(expression);
}

/// A comparison of numbers has no packet path, so more dtypes would run no more of Eigen.
template <typename Expression>
Kernels comparison(Expression /*expression*/) {
  return compile<f16, f32, i64, bool>([]<typename T>(const Device& device, const Job& job) {
    flat<bool>(job.out).device(device) = Expression()(flat<T>(job.in[0]), flat<T>(job.in[1]));
  });
}

template <typename... Types, typename Expression>
Kernels with_scalar(Expression /*expression*/) {
  return compile<Types...>([]<typename T>(const Device& device, const Job& job) {
    flat<T>(job.out).device(device) =
        Expression()(flat<T>(job.in[0]), scalar_as<T>(job.scalars[0]));
  });
}

constexpr auto kPower = []<typename X>(const X& x, const X& y) {
  using T = typename X::Scalar;
  return x.binaryExpr(y, Eigen::internal::scalar_pow_op<T, T>());
};

constexpr auto kClip = []<typename T>(const Device& device, const Job& job) {
  flat<T>(job.out).device(device) =
      flat<T>(job.in[0]).clip(scalar_as<T>(job.scalars[0]), scalar_as<T>(job.scalars[1]));
};

constexpr auto kConstant = []<typename T>(const Device& device, const Job& job) {
  auto out = flat<T>(job.out);
  out.device(device) = out.constant(scalar_as<T>(job.scalars[0]));
};

constexpr auto kSelect = []<typename T>(const Device& device, const Job& job) {
  flat<T>(job.out).device(device) =
      flat<bool>(job.in[0]).select(flat<T>(job.in[1]), flat<T>(job.in[2]));
};

}  // namespace

KernelTable binary_kernels() {
  using Eigen::PropagateNaN;
  return {
      {"add", arithmetic([](const auto& x, const auto& y) { return x + y; })},
      {"sub", numeric([](const auto& x, const auto& y) { return x - y; })},
      {"mul", arithmetic([](const auto& x, const auto& y) { return x * y; })},
      {"div", binary<f16, bf16, f32, f64>([](const auto& x, const auto& y) { return x / y; })},
      {"minimum",
       numeric([](const auto& x, const auto& y) { return x.template cwiseMin<PropagateNaN>(y); })},
      {"maximum",
       numeric([](const auto& x, const auto& y) { return x.template cwiseMax<PropagateNaN>(y); })},
      {"eq", comparison([](const auto& x, const auto& y) { return x == y; })},
      {"ne", comparison([](const auto& x, const auto& y) { return x != y; })},
      {"lt", comparison([](const auto& x, const auto& y) { return x < y; })},
      {"le", comparison([](const auto& x, const auto& y) { return x <= y; })},
      {"gt", comparison([](const auto& x, const auto& y) { return x > y; })},
      {"ge", comparison([](const auto& x, const auto& y) { return x >= y; })},
      {"pow", binary<f16, bf16, f32, f64>(kPower)},
      {"pow by scalar",
       with_scalar<f16, bf16, f32, f64, i32, i64>([](const auto& x, auto y) { return x.pow(y); })},
      {"fmod", with_scalar<i32, i64>([](const auto& x, auto y) { return x % y; })},
      {"clip", compile<f16, bf16, f32, f64, i32, i64>(kClip)},
      {"constant", compile<f16, bf16, f32, f64, i32, i64, u8, bool>(kConstant)},
      {"select", compile_by_size(kSelect)},
  };
}

}  // namespace strain::fuzz::eigen

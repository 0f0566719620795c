// The elementwise kernels of several tensors, or of a tensor and numbers.

#include "fuzz/engines/eigen/maps.h"

#define BINARY(types, ...) ELEMENTWISE(Row::binary, types, T, __VA_ARGS__)
#define COMPARISON(...) ELEMENTWISE(Row::binary, Compared, bool, __VA_ARGS__)
#define WITH_SCALARS(types, ...) ELEMENTWISE(Row::flat, types, T, __VA_ARGS__)

namespace strain::fuzz::eigen {
namespace {

/// A comparison of numbers has no packet path, so more dtypes would run no more of Eigen.
using Compared = Types<f16, f32, i64, bool>;
using Integers = Types<i32, i64>;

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
  return {
      {"add", BINARY(Every, x + y)},
      {"sub", BINARY(Signed, x - y)},
      {"mul", BINARY(Every, x * y)},
      {"div", BINARY(Floats, x / y)},
      {"minimum", BINARY(Signed, x.template cwiseMin<Eigen::PropagateNaN>(y))},
      {"maximum", BINARY(Signed, x.template cwiseMax<Eigen::PropagateNaN>(y))},
      {"eq", COMPARISON(x == y)},
      {"ne", COMPARISON(x != y)},
      {"lt", COMPARISON(x < y)},
      {"le", COMPARISON(x <= y)},
      {"gt", COMPARISON(x > y)},
      {"ge", COMPARISON(x >= y)},
      {"pow", BINARY(Floats, x.binaryExpr(y, Eigen::internal::scalar_pow_op<T, T>()))},
      {"pow by scalar", WITH_SCALARS(Signed, x.pow(a))},
      {"fmod", WITH_SCALARS(Integers, x % a)},
      {"clip", WITH_SCALARS(Signed, x.clip(a, b))},
      {"constant", {compile(Every(), kConstant), "out.constant(a)"}},
      {"select", {compile_by_size(kSelect), "x.select(y, z)", Row::flat | Row::by_size}},
  };
}

}  // namespace strain::fuzz::eigen

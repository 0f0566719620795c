// The elementwise kernels of one tensor.

#include "fuzz/engines/eigen/maps.h"

#define UNARY(types, ...) ELEMENTWISE(Row::unary, types, T, __VA_ARGS__)
// Tensors have no method for some functions, and take the functor behind that of arrays.
#define BY_FUNCTOR(functor) UNARY(Floats, x.unaryExpr(Eigen::internal::functor<T>()))
#define CAST(type) ELEMENTWISE(Row::flat, Every, type, x.template cast<type>())

namespace strain::fuzz::eigen {

KernelTable unary_kernels() {
  using Wide = Types<f32, f64>;
  return {
      {"neg", UNARY(Signed, -x)},
      {"abs", UNARY(Signed, x.abs())},
      {"sign", UNARY(Signed, x.sign())},
      {"exp", UNARY(Floats, x.exp())},
      {"expm1", UNARY(Floats, x.expm1())},
      {"log", UNARY(Floats, x.log())},
      {"log1p", UNARY(Floats, x.log1p())},
      {"sqrt", UNARY(Floats, x.sqrt())},
      {"rsqrt", UNARY(Floats, x.rsqrt())},
      {"reciprocal", UNARY(Floats, x.inverse())},
      {"sin", BY_FUNCTOR(scalar_sin_op)},
      {"cos", BY_FUNCTOR(scalar_cos_op)},
      {"atan", BY_FUNCTOR(scalar_atan_op)},
      {"tan", BY_FUNCTOR(scalar_tan_op)},
      {"asin", BY_FUNCTOR(scalar_asin_op)},
      {"acos", BY_FUNCTOR(scalar_acos_op)},
      {"sinh", BY_FUNCTOR(scalar_sinh_op)},
      {"cosh", BY_FUNCTOR(scalar_cosh_op)},
      {"log2", UNARY(Wide, x.log2())},
      {"erfc", UNARY(Floats, x.erfc())},
      {"square", UNARY(Signed, x.square())},
      {"tanh", UNARY(Floats, x.tanh())},
      // For halves, each step of its formula is rounded to a half, which no contract can describe.
      {"sigmoid", UNARY(Wide, x.sigmoid())},
      {"erf", UNARY(Floats, x.erf())},
      {"floor", UNARY(Floats, x.floor())},
      {"ceil", UNARY(Floats, x.ceil())},
      {"round", UNARY(Floats, x.round())},
      {"to f16", CAST(Eigen::half)},
      {"to bf16", CAST(Eigen::bfloat16)},
      {"to f32", CAST(float)},
      {"to f64", CAST(double)},
      {"to i32", CAST(int32_t)},
      {"to i64", CAST(int64_t)},
      {"to u8", CAST(uint8_t)},
      {"to bool", CAST(bool)},
  };
}

}  // namespace strain::fuzz::eigen

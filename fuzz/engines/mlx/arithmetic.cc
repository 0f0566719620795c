// The elementwise ops.

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {
namespace {

#define UNARY(function) one([](const Step& s) { return MX(function, s[0]); })
#define BINARY(function) one([](const Step& s) { return MX(function, s.promotable(0), other(s)); })

/// The second operand, or the number that stands in for it.
Array other(const Step& s) {
  need(!s.args.has("alpha") || s.args.real("alpha") == 1, "MLX has no alpha");
  if (s.operands().size() == 2) return s.promotable(1);
  return s.scalar(s.args.has("exponent") ? "exponent" : "other");
}

Array divide(const Step& s) {
  const std::string& mode = s.args.word("rounding_mode");
  need(mode != "trunc", "MLX has no division that truncates");
  return mode == "floor" ? MX(floor_divide, s.promotable(0), other(s))
                         : MX(divide, s.promotable(0), other(s));
}

Array clamp(const Step& s) {
  const auto bound = [&](std::string_view key) {
    return s.args.has(key) ? std::optional(s.scalar(key)) : std::nullopt;
  };
  return MX(clip, s[0], bound("min"), bound("max"));
}

}  // namespace

Mappings arithmetic_mappings() {
  return {
      {"neg", UNARY(negative)},
      {"abs", UNARY(abs)},
      {"sign", UNARY(sign)},
      {"exp", UNARY(exp)},
      {"expm1", UNARY(expm1)},
      {"log", UNARY(log)},
      {"log1p", UNARY(log1p)},
      {"sqrt", UNARY(sqrt)},
      {"rsqrt", UNARY(rsqrt)},
      {"reciprocal", UNARY(reciprocal)},
      {"sin", UNARY(sin)},
      {"cos", UNARY(cos)},
      {"atan", UNARY(arctan)},
      {"tan", UNARY(tan)},
      {"asin", UNARY(arcsin)},
      {"acos", UNARY(arccos)},
      {"sinh", UNARY(sinh)},
      {"cosh", UNARY(cosh)},
      {"asinh", UNARY(arcsinh)},
      {"acosh", UNARY(arccosh)},
      {"atanh", UNARY(arctanh)},
      {"log2", UNARY(log2)},
      {"log10", UNARY(log10)},
      {"square", UNARY(square)},
      {"isnan", UNARY(isnan)},
      {"isinf", UNARY(isinf)},
      {"isfinite", UNARY(isfinite)},
      {"logical_not", UNARY(logical_not)},
      {"bitwise_not", UNARY(bitwise_invert)},
      {"silu", one([](const Step& s) { return MX(multiply, s[0], MX(sigmoid, s[0])); })},
      {"tanh", UNARY(tanh)},
      {"sigmoid", UNARY(sigmoid)},
      {"relu", one([](const Step& s) {
         return MX(maximum, s[0], s.number(std::int64_t{0}, s[0].dtype()));
       })},
      {"erf", UNARY(erf)},
      {"floor", UNARY(floor)},
      {"ceil", UNARY(ceil)},
      {"round", UNARY(round)},

      {"add", BINARY(add)},
      {"sub", BINARY(subtract)},
      {"mul", BINARY(multiply)},
      {"div", one(divide)},
      {"floor_divide", BINARY(floor_divide)},
      {"remainder", BINARY(remainder)},
      {"pow", BINARY(power)},
      {"minimum", BINARY(minimum)},
      {"maximum", BINARY(maximum)},
      {"atan2", BINARY(arctan2)},
      {"logaddexp", BINARY(logaddexp)},
      {"logical_and", BINARY(logical_and)},
      {"logical_or", BINARY(logical_or)},
      {"bitwise_and", BINARY(bitwise_and)},
      {"bitwise_or", BINARY(bitwise_or)},
      {"bitwise_xor", BINARY(bitwise_xor)},
      {"bitwise_left_shift", BINARY(left_shift)},
      {"bitwise_right_shift", BINARY(right_shift)},
      {"eq", BINARY(equal)},
      {"ne", BINARY(not_equal)},
      {"lt", BINARY(less)},
      {"le", BINARY(less_equal)},
      {"gt", BINARY(greater)},
      {"ge", BINARY(greater_equal)},
      {"where",
       one([](const Step& s) { return MX(where, s[0], s.promotable(1), s.promotable(2)); })},
      {"clamp", one(clamp)},
      {"masked_fill", one([](const Step& s) { return MX(where, s[1], s.scalar("value"), s[0]); })},
  };
}

}  // namespace strain::fuzz::mlx

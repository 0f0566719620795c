#include "strain/ops/binary.h"

#include <cmath>
#include <limits>

#include "kernels/functions.h"
#include "ops/elementwise.h"
#include "strain/ops/unary.h"

namespace strain {

using namespace detail;

namespace {

enum class Gives { kCommon, kFloat, kBool, kQuotient };

bool is_empty(const Operand& operand) {
  return operand.tensor() != nullptr && operand.tensor()->numel() == 0;
}

/// A number keeps the compute dtype's range, so that `half / 70000` is not a division by infinity
/// and `lt(bytes, 300)` does not compare with 44.
Source widely(const Operand& operand, DType common) {
  return source_of(operand, operand.tensor() != nullptr ? common : compute_dtype(common));
}

Tensor binary(const char* name, Gives gives, const Elementwise& op, const Operand& a,
              const Operand& b, const Output& output) {
  Call call(name, output, {a.tensor(), b.tensor()});
  DType common = common_dtype({&a, &b});
  if (gives == Gives::kFloat) common = as_float(common);
  if (gives == Gives::kQuotient && !is_floating(common) && !is_empty(a) &&
      any_of(widely(b, common), on_numbers([](auto x) { return x == 0; }))) {
    refuse<ValueError>("integer division by zero");
  }
  // A float is compared as it would be stored, so that a half filled with 0.1 equals 0.1.
  const auto source = gives == Gives::kBool && is_floating(common) ? source_of : widely;
  return run_elementwise(call, op, {source(a, common), source(b, common)}, common,
                         gives == Gives::kBool ? DType::kBool : common);
}

Tensor scaled(const char* name, const Elementwise& op, const Operand& a, const Operand& b,
              Scalar alpha, const Output& output) {
  Call call(name, output, {a.tensor(), b.tensor()});
  const DType common = common_dtype({&a, &b});
  require_factor_fits("alpha", alpha, common);
  const Source factor(alpha, is_floating(common) ? compute_dtype(common) : common);
  return run_elementwise(call, op, {widely(a, common), widely(b, common), factor}, common, common);
}

void refuse_bool_difference(const Operand& a, const Operand& b, const Output& output) {
  const Call call("sub", output, {});
  require_number(common_dtype({&a}));
  require_number(common_dtype({&b}));
}

void require_bool(const char* name, const Tensor& tensor) {
  if (tensor.dtype() == DType::kBool) return;
  refuse<DTypeError>("a mask or condition must be bool", {{name, describe(tensor)}});
}

// The op refuses a zero divisor before any of these runs. The smallest integer over -1 would trap.
constexpr auto kTruncatedQuotient = [](std::int64_t a, std::int64_t b) {
  return b == -1 ? static_cast<std::int64_t>(-static_cast<std::uint64_t>(a)) : a / b;
};
constexpr auto kTruncatedRest = [](std::int64_t a, std::int64_t b) { return b == -1 ? 0 : a % b; };

/// Whether truncating left a rest whose sign is not the divisor's, so that flooring goes one lower.
template <class T>
bool overshoots(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0);
}

/// From the exact rest, since a / b can round up to an integer that the true quotient is below.
template <class T>
T floored_quotient(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  const T quotient = std::nearbyint((a - rest) / b) - (overshoots(rest, b) ? 1 : 0);
  return quotient == 0 ? std::copysign(T{0}, a / b) : quotient;
}

constexpr Elementwise kFloorDivide(
    on_numbers(one_by_one([](auto a, auto b) { return floored_quotient(a, b); }),
               [](std::int64_t a, std::int64_t b) {
                 return kTruncatedQuotient(a, b) - (overshoots(kTruncatedRest(a, b), b) ? 1 : 0);
               }));

constexpr auto kIntegerPower = [](std::int64_t base, std::int64_t exponent) -> std::uint64_t {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
};

// The gradient of the smaller operand and of the larger one. A tie splits it.
constexpr auto kIfSmaller = [](auto g, auto a, auto b) { return a == b ? g / 2 : a > b ? 0 : g; };
constexpr auto kIfLarger = [](auto g, auto a, auto b) { return a == b ? g / 2 : a < b ? 0 : g; };

constexpr auto kIfSet = [](auto g, auto condition) { return condition != 0 ? g : 0; };
constexpr auto kIfClear = [](auto g, auto condition) { return condition != 0 ? 0 : g; };

constexpr unsigned kBoth = kFirst | kSecond;

}  // namespace

Tensor add(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(wrapping(kPlus), kPasses, kPasses);
  return binary("add", Gives::kCommon, kOp, input, other, output);
}

Tensor add(Operand input, Operand other, Scalar alpha, Output output) {
  static constexpr Elementwise kOp(wrapping([](auto a, auto b, auto k) { return a + k * b; }),
                                   kPasses, slope<kThird>(kTimes));
  return scaled("add", kOp, input, other, alpha, output);
}

Tensor sub(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(wrapping([](auto a, auto b) { return a - b; }), kPasses,
                                   slope<0>([](auto g) { return -g; }));
  refuse_bool_difference(input, other, output);
  return binary("sub", Gives::kCommon, kOp, input, other, output);
}

Tensor sub(Operand input, Operand other, Scalar alpha, Output output) {
  static constexpr Elementwise kOp(wrapping([](auto a, auto b, auto k) { return a - k * b; }),
                                   kPasses, slope<kThird>([](auto g, auto k) { return -g * k; }));
  refuse_bool_difference(input, other, output);
  return scaled("sub", kOp, input, other, alpha, output);
}

Tensor mul(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(wrapping(kTimes), slope<kSecond>(kTimes), slope<kFirst>(kTimes));
  return binary("mul", Gives::kCommon, kOp, input, other, output);
}

Tensor div(Operand input, Operand other, Output output) {
  constexpr auto kOver = [](auto a, auto b) { return a / b; };
  static constexpr Elementwise kOp(
      on_floats(kOver), slope<kSecond>(kOver),
      slope<kBoth>([](auto g, auto a, auto b) { return -g * (a / b / b); }));
  return binary("div", Gives::kFloat, kOp, input, other, output);
}

Tensor div(Operand input, Operand other, RoundingMode rounding_mode, Output output) {
  static constexpr Elementwise kTrunc(
      on_numbers([](auto a, auto b) { return std::trunc(a / b); }, kTruncatedQuotient));
  if (rounding_mode == RoundingMode::kNone) return div(input, other, output);
  return binary("div", Gives::kQuotient,
                rounding_mode == RoundingMode::kTrunc ? kTrunc : kFloorDivide, input, other,
                output);
}

Tensor floor_divide(Operand input, Operand other, Output output) {
  return binary("floor_divide", Gives::kQuotient, kFloorDivide, input, other, output);
}

Tensor remainder(Operand input, Operand other, Output output) {
  static constexpr auto kToDivisorsSign = [](auto rest, auto b) {
    return overshoots(rest, b) ? rest + b : rest;
  };
  static constexpr Elementwise kOp(
      on_numbers(one_by_one([](auto a, auto b) { return kToDivisorsSign(std::fmod(a, b), b); }),
                 [](auto a, auto b) { return kToDivisorsSign(kTruncatedRest(a, b), b); }),
      kPasses,
      slope<kBoth>(one_by_one([](auto g, auto a, auto b) { return -g * floored_quotient(a, b); })));
  return binary("remainder", Gives::kQuotient, kOp, input, other, output);
}

Tensor fmod(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(
      on_numbers(one_by_one([](auto a, auto b) { return std::fmod(a, b); }), kTruncatedRest),
      kPasses, slope<kBoth>(one_by_one([](auto g, auto a, auto b) {
        return -g * std::nearbyint((a - std::fmod(a, b)) / b);
      })));
  return binary("fmod", Gives::kQuotient, kOp, input, other, output);
}

Tensor pow(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(on_numbers(
                                       [](auto a, auto b) STRAIN_INLINE {
                                         const auto power = math::pow(a, b);
                                         return b == 2 ? a * a : power;
                                       },
                                       kIntegerPower),
                                   slope<kBoth>([](auto g, auto a, auto b) STRAIN_INLINE {
                                     const auto slope = b * math::pow(a, b - 1);
                                     return b == 0 ? 0 : g * slope;
                                   }),
                                   slope<kBoth>([](auto g, auto a, auto b) STRAIN_INLINE {
                                     const auto slope = math::pow(a, b) * math::log(a);
                                     return a == 0 && b >= 0 ? 0 : g * slope;
                                   }));
  static constexpr Elementwise kSquare(wrapping([](auto a, auto /*two*/) { return a * a; }),
                                       slope<kFirst>([](auto g, auto a) { return g * (2 * a); }));
  const bool squares = other.tensor() == nullptr && other.value().to_double() == 2;
  return binary("pow", Gives::kCommon, squares ? kSquare : kOp, input, other, output);
}

Tensor minimum(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(on_numbers(kSmaller), slope<kBoth>(kIfSmaller),
                                   slope<kBoth>(kIfLarger));
  return binary("minimum", Gives::kCommon, kOp, input, other, output);
}

Tensor maximum(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(on_numbers(kLarger), slope<kBoth>(kIfLarger),
                                   slope<kBoth>(kIfSmaller));
  return binary("maximum", Gives::kCommon, kOp, input, other, output);
}

Tensor eq(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(on_numbers([](auto a, auto b) { return a == b; }));
  return binary("eq", Gives::kBool, kOp, input, other, output);
}

Tensor ne(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(on_numbers([](auto a, auto b) { return a != b; }));
  return binary("ne", Gives::kBool, kOp, input, other, output);
}

Tensor lt(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(on_numbers([](auto a, auto b) { return a < b; }));
  return binary("lt", Gives::kBool, kOp, input, other, output);
}

Tensor le(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(on_numbers([](auto a, auto b) { return a <= b; }));
  return binary("le", Gives::kBool, kOp, input, other, output);
}

Tensor gt(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(on_numbers([](auto a, auto b) { return a > b; }));
  return binary("gt", Gives::kBool, kOp, input, other, output);
}

Tensor ge(Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(on_numbers([](auto a, auto b) { return a >= b; }));
  return binary("ge", Gives::kBool, kOp, input, other, output);
}

Tensor where(const Tensor& condition, Operand input, Operand other, Output output) {
  static constexpr Elementwise kOp(
      on_numbers([](auto c, auto a, auto b) { return c != 0 ? a : b; }), kFlat,
      slope<kFirst>(kIfSet), slope<kFirst>(kIfClear));
  Call call("where", output, {&condition, input.tensor(), other.tensor()});
  require_bool("condition", condition);
  const DType common = common_dtype({&input, &other});
  return run_elementwise(call, kOp, {condition, source_of(input, common), source_of(other, common)},
                         common, common);
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, Operand value, Output output) {
  static constexpr Elementwise kOp(
      on_numbers([](auto x, auto m, auto v) { return m != 0 ? v : x; }), slope<kSecond>(kIfClear),
      kFlat, slope<kSecond>(kIfSet));
  Call call("masked_fill", output, {&input, &mask, value.tensor()});
  require_bool("mask", mask);
  if (value.tensor() != nullptr) require_rank("value", *value.tensor(), 0);
  const DType dtype = input.dtype();
  return run_elementwise(call, kOp, {input, mask, source_of(value, dtype)}, dtype, dtype);
}

Tensor clamp(const Tensor& input, std::optional<Operand> min, std::optional<Operand> max,
             Output output) {
  constexpr unsigned kAll = kBoth | kThird;
  static constexpr Elementwise kOp(
      on_numbers([](auto x, auto low, auto high) { return kSmaller(kLarger(x, low), high); }),
      slope<kAll>(
          [](auto g, auto x, auto low, auto high) { return x >= low && x <= high ? g : 0; }),
      slope<kAll>(
          [](auto g, auto x, auto low, auto high) { return x < low && low <= high ? g : 0; }),
      slope<kAll>(
          [](auto g, auto x, auto low, auto high) { return x > high || low > high ? g : 0; }));
  Call call("clamp", output,
            {&input, min ? min->tensor() : nullptr, max ? max->tensor() : nullptr});
  if (!min && !max) refuse<ValueError>("at least one bound must be given");
  const Operand self = input;
  const DType common = common_dtype({&self, min ? &*min : nullptr, max ? &*max : nullptr});
  const auto bound = [&](const std::optional<Operand>& given, double none) {
    if (!given) return Source(none, compute_dtype(common));
    return is_floating(common) ? source_of(*given, common) : widely(*given, common);
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return run_elementwise(call, kOp,
                         {source_of(self, common), bound(min, -kInfinity), bound(max, kInfinity)},
                         common, common);
}

Tensor operator-(Operand a) {
  return a.tensor() != nullptr ? neg(*a.tensor(), a.site()) : sub(0, a, a.site());
}

}  // namespace strain

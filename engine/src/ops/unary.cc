#include "strain/ops/unary.h"

#include <cmath>
#include <numbers>

#include "kernels/functions.h"
#include "ops/elementwise.h"

namespace strain {

using namespace detail;

namespace {

enum class Takes { kAnything, kNumbers, kFloats, kAnythingAsFloat };

Tensor unary(const char* name, Takes takes, const Elementwise& op, const Tensor& input,
             const Output& output) {
  Call call(name, output, {&input});
  if (takes == Takes::kNumbers) require_number(input.dtype());
  if (takes == Takes::kFloats) require_float(input);
  const DType dtype = takes == Takes::kAnythingAsFloat ? as_float(input.dtype()) : input.dtype();
  return run_elementwise(call, op, {input}, dtype, dtype);
}

constexpr auto kUnchanged = [](std::int64_t x) { return x; };
constexpr auto kSign = []<class T>(T x) { return static_cast<T>((x > 0) - (x < 0)); };

template <int QuarterTurns>
constexpr auto kWave = [](auto x) { return QuarterTurns == 0 ? std::sin(x) : std::cos(x); };

/// A sine or a cosine. The first pass leaves as it is an element that is too large for it, and no
/// result is that large.
template <int QuarterTurns>
constexpr Formula wave() {
  constexpr auto kFirstPass = [](float x) STRAIN_INLINE {
    const float y = math::sin_of_moderate<QuarterTurns>(x);
    return std::abs(x) > math::kLargestModerate ? x : y;
  };
  Formula formula = on_floats(one_by_one(kWave<QuarterTurns>));
  formula.f32 = [](void* out, const void* const* in, std::int64_t count) {
    row_of<float, decltype(kFirstPass)>(std::index_sequence<0>())(out, in, count);
    const std::span results(static_cast<float*>(out), count);
    const auto is_left = [](float y) { return std::abs(y) > math::kLargestModerate; };
    int left = 0;
#pragma omp simd reduction(| : left)
    for (std::int64_t i = 0; i < count; ++i) left |= is_left(results[i]) ? 1 : 0;
    if (left == 0) return;
    for (float& y : results) y = is_left(y) ? kWave<QuarterTurns>(y) : y;
  };
  return formula;
}

// The tanh form of gelu is x * logistic(kGeluScale * (x + kGeluCubic * x^3)), which does not
// cancel.
template <class T>
constexpr T kGeluScale = 2 * std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
template <class T>
constexpr T kGeluCubic = static_cast<T>(0.044715);

template <class T>
T gelu_argument(T x) {
  return kGeluScale<T> * (x + kGeluCubic<T> * x * x * x);
}

}  // namespace

Tensor neg(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(wrapping([](auto x) { return -x; }),
                                   slope<0>([](auto g) { return -g; }));
  return unary("neg", Takes::kNumbers, kOp, input, output);
}

Tensor abs(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(
      on_numbers<std::uint64_t>([](auto x) { return std::abs(x); },
                                [](std::uint64_t x) { return x >> 63 != 0 ? -x : x; }),
      slope<kFirst>([](auto g, auto x) { return g * kSign(x); }));
  return unary("abs", Takes::kNumbers, kOp, input, output);
}

Tensor sign(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_numbers(kSign));
  return unary("sign", Takes::kAnything, kOp, input, output);
}

Tensor relu(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_numbers([](auto x) { return x < 0 ? 0 : x; }),
                                   slope<kResult>([](auto g, auto y) { return y <= 0 ? 0 : g; }));
  return unary("relu", Takes::kAnything, kOp, input, output);
}

Tensor floor(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_numbers([](auto x) { return std::floor(x); }, kUnchanged));
  return unary("floor", Takes::kAnything, kOp, input, output);
}

Tensor ceil(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_numbers([](auto x) { return std::ceil(x); }, kUnchanged));
  return unary("ceil", Takes::kAnything, kOp, input, output);
}

Tensor round(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(
      on_numbers([](auto x) { return std::nearbyint(x); }, kUnchanged));
  return unary("round", Takes::kAnything, kOp, input, output);
}

Tensor exp(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_floats([](auto x) { return math::exp(x); }),
                                   slope<kResult>(kTimes));
  return unary("exp", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor expm1(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_floats([](auto x) { return math::expm1(x); }),
                                   slope<kResult>([](auto g, auto y) { return g * (y + 1); }));
  return unary("expm1", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor log(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_floats([](auto x) { return math::log(x); }),
                                   slope<kFirst>([](auto g, auto x) { return g / x; }));
  return unary("log", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor log1p(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_floats([](auto x) { return math::log1p(x); }),
                                   slope<kFirst>([](auto g, auto x) { return g / (x + 1); }));
  return unary("log1p", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor sqrt(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_floats([](auto x) { return std::sqrt(x); }),
                                   slope<kResult>([](auto g, auto y) { return g / (2 * y); }));
  return unary("sqrt", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor rsqrt(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(
      on_floats([](auto x) { return 1 / std::sqrt(x); }),
      slope<kResult>([](auto g, auto y) { return -g * y * y * (y / 2); }));
  return unary("rsqrt", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor reciprocal(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_floats([](auto x) { return 1 / x; }),
                                   slope<kResult>([](auto g, auto y) { return -g * y * y; }));
  return unary("reciprocal", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor sin(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(
      wave<0>(), slope<kFirst>(one_by_one([](auto g, auto x) { return g * std::cos(x); })));
  return unary("sin", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor cos(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(
      wave<1>(), slope<kFirst>(one_by_one([](auto g, auto x) { return -g * std::sin(x); })));
  return unary("cos", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor tanh(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_floats([](auto x) { return math::tanh(x); }),
                                   slope<kResult>([](auto g, auto y) { return g * (1 - y * y); }));
  return unary("tanh", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor sigmoid(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_floats([](auto x) { return math::logistic(x); }),
                                   slope<kResult>([](auto g, auto y) { return g * (1 - y) * y; }));
  return unary("sigmoid", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor erf(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(
      on_floats([](auto x) { return math::erf(x); }), slope<kFirst>([]<class T>(T g, T x) {
        return g * (2 * std::numbers::inv_sqrtpi_v<T> * math::exp(-x * x));
      }));
  return unary("erf", Takes::kAnythingAsFloat, kOp, input, output);
}

Tensor silu(const Tensor& input, Output output) {
  static constexpr Elementwise kOp(on_floats([](auto x) { return x * math::logistic(x); }),
                                   slope<kFirst>([](auto g, auto x) {
                                     return g * (math::logistic(x) * (1 + x * math::logistic(-x)));
                                   }));
  return unary("silu", Takes::kFloats, kOp, input, output);
}

Tensor gelu(const Tensor& input, Approximate approximate, Output output) {
  static constexpr Elementwise kExact(
      on_floats([](auto x) { return math::normal_cdf(x, x); }),
      slope<kFirst>([]<class T>(T g, T x) {
        constexpr T kPeak = std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>;
        return g * (math::normal_cdf(x) + x * kPeak * math::decay(-x * x / 2));
      }));
  static constexpr Elementwise kTanh(
      on_floats([](auto x) { return x * math::logistic(gelu_argument(x)); }),
      slope<kFirst>([]<class T>(T g, T x) {
        const T gate = math::logistic(gelu_argument(x));
        const T bend = gate * math::logistic(-gelu_argument(x));
        const T more = x * bend * kGeluScale<T> * (1 + 3 * kGeluCubic<T> * x * x);
        return g * (bend == 0 ? gate : gate + more);
      }));
  return unary("gelu", Takes::kFloats, approximate == Approximate::kTanh ? kTanh : kExact, input,
               output);
}

}  // namespace strain

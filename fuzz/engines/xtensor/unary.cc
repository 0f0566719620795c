#include "fuzz/engines/xtensor/expressions.h"

namespace strain::fuzz::xtensor {
namespace {

template <typename Set, typename Function>
Op unary(std::string_view name, Function /*function*/) {
  return op<Set>(name, []<typename T>(const Call& call, T) {
    const Tensor x = input(call);
    return deliver(call, Function()(view<T>(x)));
  });
}

}  // namespace

Ops unary_ops() {
  using Floats = Types<float, double>;
  using Signed = Types<float, std::int64_t>;
  return {
      unary<Signed>("neg", [](const auto& x) { return -x; }),
      unary<Signed>("abs", [](const auto& x) { return xt::abs(x); }),
      unary<Signed>("sign", [](const auto& x) { return xt::sign(x); }),
      unary<Floats>("exp", [](const auto& x) { return xt::exp(x); }),
      unary<Floats>("expm1", [](const auto& x) { return xt::expm1(x); }),
      unary<Floats>("log", [](const auto& x) { return xt::log(x); }),
      unary<Floats>("log1p", [](const auto& x) { return xt::log1p(x); }),
      unary<Floats>("sqrt", [](const auto& x) { return xt::sqrt(x); }),
      unary<Floats>("sin", [](const auto& x) { return xt::sin(x); }),
      unary<Floats>("cos", [](const auto& x) { return xt::cos(x); }),
      unary<Floats>("tanh", [](const auto& x) { return xt::tanh(x); }),
      unary<Floats>("erf", [](const auto& x) { return xt::erf(x); }),
      unary<Floats>("floor", [](const auto& x) { return xt::floor(x); }),
      unary<Floats>("ceil", [](const auto& x) { return xt::ceil(x); }),
      unary<Floats>("round", [](const auto& x) { return xt::round(x); }),
  };
}

}  // namespace strain::fuzz::xtensor

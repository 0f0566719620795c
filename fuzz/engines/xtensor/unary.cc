#include "fuzz/engines/xtensor/expressions.h"

// A row whose text is the very function or operator that is compiled.
#define UNARY(name, types, function)                   \
  op<types>(name,                                      \
            []<typename T>(const Call& call, T) {      \
              const Tensor x = input(call);            \
              const auto operand = view<T>(x);         \
              return deliver(call, function(operand)); \
            },                                         \
            {write_unary, "", #function})

namespace strain::fuzz::xtensor {
namespace {

void write_unary(const LineWriter& w) { w.deliver(fmt::format("{}({})", w.text, w.view())); }

}  // namespace

Ops unary_ops() {
  using Floats = Types<float, double>;
  using Signed = Types<float, std::int64_t>;
  return {
      UNARY("neg", Signed, -),
      UNARY("abs", Signed, xt::abs),
      UNARY("sign", Signed, xt::sign),
      UNARY("exp", Floats, xt::exp),
      UNARY("expm1", Floats, xt::expm1),
      UNARY("log", Floats, xt::log),
      UNARY("log1p", Floats, xt::log1p),
      UNARY("sqrt", Floats, xt::sqrt),
      UNARY("sin", Floats, xt::sin),
      UNARY("cos", Floats, xt::cos),
      UNARY("atan", Floats, xt::atan),
      UNARY("tanh", Floats, xt::tanh),
      UNARY("erf", Floats, xt::erf),
      UNARY("floor", Floats, xt::floor),
      UNARY("ceil", Floats, xt::ceil),
      UNARY("round", Floats, xt::round),
      UNARY("tan", Types<float>, xt::tan),
      UNARY("asin", Types<float>, xt::asin),
      UNARY("sinh", Types<float>, xt::sinh),
      UNARY("asinh", Types<float>, xt::asinh),
      UNARY("log2", Types<float>, xt::log2),
      UNARY("exp2", Types<float>, xt::exp2),
      UNARY("trunc", Types<float>, xt::trunc),
  };
}

}  // namespace strain::fuzz::xtensor

// The functions that several formulas are built from.

#include <numbers>

#include "fuzz/model/math.h"

namespace strain::fuzz {

constinit const Function kExp = {[](auto x) { return std::exp(x); }, Spread::monotonic,
                                 [](auto&, auto&, auto& y) { return y; }};

constinit const Function kExp2 = {
    [](auto x) { return std::exp2(x); }, Spread::monotonic,
    [](auto& m, auto&, auto& y) { return m.mul(y, m.constant(std::numbers::ln2_v<Real>)); }};

constinit const Function kLog = {[](auto x) { return std::log(x); }, Spread::monotonic,
                                 [](auto& m, auto& x, auto&) { return m.div({1}, x); }};

constinit const Function kSqrt = {[](auto x) { return std::sqrt(x); }, Spread::monotonic,
                                  [](auto& m, auto&, auto& y) { return m.div({0.5}, y); }};

constinit const Function kSin = {[](auto x) { return std::sin(x); }, Spread::slope_within_one,
                                 [](auto& m, auto& x, auto&) { return m.apply(kCos, x); }};
constinit const Function kCos = {[](auto x) { return std::cos(x); }, Spread::slope_within_one,
                                 [](auto& m, auto& x, auto&) { return m.neg(m.apply(kSin, x)); }};
constinit const Function kErf = {[](auto x) { return std::erf(x); }, Spread::monotonic,
                                 [](auto& m, auto& x, auto&) {
                                   return m.mul(m.constant(2 * std::numbers::inv_sqrtpi_v<Real>),
                                                m.apply(kExp, m.neg(m.mul(x, x))));
                                 }};

constinit const Function kTanh = {[](auto x) { return std::tanh(x); }, Spread::monotonic,
                                  [](auto& m, auto&, auto& y) { return m.sub({1}, m.mul(y, y)); }};

constinit const Function kSigmoid = {
    .value = [](auto x) { return 1 / (1 + std::exp(-x)); },
    .spread = Spread::monotonic,
    .slope = [](auto& m, auto&, auto& y) { return m.mul(y, m.sub({1}, y)); },
    .is_reciprocal = true};

constinit const Function kIdentity = {[](auto x) { return x; }, Spread::slope_within_one,
                                      [](auto&, auto&, auto&) { return Number{1}; }};

}  // namespace strain::fuzz

// The functions that several formulas are built from.

#include "fuzz/model/math.h"

namespace strain::fuzz {

constinit const Function kExp = {[](auto x) { return std::exp(x); }, Spread::monotonic,
                                 [](auto&, auto&, auto& y) { return y; }};

constinit const Function kLog = {[](auto x) { return std::log(x); }, Spread::monotonic,
                                 [](auto& m, auto& x, auto&) { return m.div({1}, x); }};

constinit const Function kSqrt = {[](auto x) { return std::sqrt(x); }, Spread::monotonic,
                                  [](auto& m, auto&, auto& y) { return m.div({0.5}, y); }};

constinit const Function kTanh = {[](auto x) { return std::tanh(x); }, Spread::monotonic,
                                  [](auto& m, auto&, auto& y) { return m.sub({1}, m.mul(y, y)); }};

constinit const Function kSigmoid = {
    .value = [](auto x) { return 1 / (1 + std::exp(-x)); },
    .spread = Spread::monotonic,
    .slope = [](auto& m, auto&, auto& y) { return m.mul(y, m.sub({1}, y)); },
    .is_reciprocal = true};

}  // namespace strain::fuzz

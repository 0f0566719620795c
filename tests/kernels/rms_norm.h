#pragma once

// A small kernel and its reference, for the tests and the benchmark of the check in C++.

#include <strain/check.h>

#include <algorithm>
#include <cmath>

namespace strain::check::testing {

inline constexpr const char* kRmsNorm = R"(strain 1
x = tensor shape=[b,n]
w = tensor shape=[n]
squares = mul x x
mean = mean squares dim=-1 keepdim=true
shifted = add mean other=1e-6
scale = rsqrt shifted
normal = mul x scale
y = mul normal w
)";

inline float& at(const View& view, std::int64_t i, std::int64_t j = 0) {
  return view.data<float>()[i * view.strides.front() + j * view.strides.back()];
}

/// The sum takes the first `summed` elements of each row, and it writes `written` of them.
inline void rms_norm_of(const Call& call, std::int64_t summed, std::int64_t written) {
  const View &x = call["x"], &w = call["w"], &y = call["y"];
  for (std::int64_t i = 0; i < x.shape[0]; ++i) {
    float sum = 0;
    for (std::int64_t j = 0; j < summed; ++j) sum += at(x, i, j) * at(x, i, j);
    const float root = std::sqrt(sum / static_cast<float>(x.shape[1]) + 1e-6F);
    for (std::int64_t j = 0; j < written; ++j) {
      const std::int64_t read = std::min(j, x.shape[1] - 1);
      at(y, i, j) = at(x, i, read) / root * at(w, read);
    }
  }
}

inline void rms_norm(const Call& call) { rms_norm_of(call, call.size("n"), call.size("n")); }

}  // namespace strain::check::testing

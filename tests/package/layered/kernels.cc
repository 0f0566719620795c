#include <barrier>
#include <numeric>
#include <thread>

#include "layered.h"

namespace layered {

void negate_kernel(std::span<const float> x, float* y) {
  std::vector<float> scratch(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) scratch[i] = -x[i];
  for (std::size_t i = 0; i < x.size(); ++i) y[i] = scratch[i];
}

float sum_kernel(std::span<const float> x, int threads) {
  // TSan keeps only a few accesses to each eight bytes.
  std::vector<double> parts(threads);
  std::barrier all_have_added(threads);
  const auto add_part = [&](int k) {
    for (std::size_t i = k; i < x.size(); i += threads) parts[k] += x[i];
    all_have_added.arrive_and_wait();
  };
  std::vector<std::jthread> others;
  for (int k = 1; k < threads; ++k) others.emplace_back(add_part, k);
  add_part(0);
  return static_cast<float>(std::accumulate(parts.begin(), parts.end(), 0.0));
}

}  // namespace layered

#include "layered.h"

namespace layered {

std::vector<float> negated(std::span<const float> x) {
  std::vector<float> y(x.size());
  negate_kernel(x, y.data());
  return y;
}

std::vector<float> total(std::span<const float> x, int threads) { return {sum_kernel(x, threads)}; }

}  // namespace layered

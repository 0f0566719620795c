#pragma once

#include <span>
#include <vector>

namespace layered {

std::vector<float> negated(std::span<const float> x);
std::vector<float> total(std::span<const float> x, int threads);

void negate_kernel(std::span<const float> x, float* y);
float sum_kernel(std::span<const float> x, int threads);

}  // namespace layered

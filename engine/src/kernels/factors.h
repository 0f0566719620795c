#pragma once

// The factorisations, which Eigen computes. Each takes contiguous f64 tensors on the CPU, with a
// batch of matrices in their last two dims, and gives new ones in the same form.

#include <vector>

#include "strain/tensor/tensor.h"

namespace strain::detail {

enum class Triangle : std::uint8_t { kLower, kUpper };

/// These throw ValueError for a pivot of zero. The transposed system has the same pivots.
Tensor solved(const Tensor& a, const Tensor& b, bool is_transposed);
Tensor substituted(const Tensor& a, const Tensor& b, Triangle triangle);

Tensor determinants(const Tensor& a);
/// The gradient of each determinant, which a singular matrix has too.
Tensor cofactors(const Tensor& a);

/// Throws ValueError unless each matrix is positive definite.
Tensor cholesky_factors(const Tensor& a);

// In the order of their structs in "strain/ops/linalg.h".
std::vector<Tensor> qr_factors(const Tensor& a);
std::vector<Tensor> singular_triples(const Tensor& a);
std::vector<Tensor> eigenpairs(const Tensor& a);

}  // namespace strain::detail

#include "kernels/factors.h"

// The engine's Eigen has a namespace of its own, so that a program can link any other beside it.
#define Eigen StrainEigen  // NOLINT(readability-identifier-naming)
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MPL2_ONLY

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/copy.h"
#include "strain/sync/function_ref.h"
#include "tensor/refuse.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

using Matrix = Eigen::MatrixXd;
using Matrices = std::vector<Matrix>;
using Stored = Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;
using Svd = Eigen::JacobiSVD<Matrix, Eigen::HouseholderQRPreconditioner>;

// Eigen keeps the sizes of the caches in a function's static, whose guard a forked child could
// inherit held. So this file is compiled without guards, and sets that static while the program
// loads.
[[maybe_unused]] const std::ptrdiff_t kCacheSize = Eigen::l1CacheSize();

std::int64_t shorter_side(const Tensor& a) { return std::min(a.size(-2), a.size(-1)); }

/// Runs `body` on each matrix of `a`, and on its place in the batch. The results have the batch's
/// dims, followed by those in `shapes`.
std::vector<Tensor> for_each_matrix(const Tensor& a, const std::vector<Dims>& shapes,
                                    FunctionRef<Matrices(const Matrix&, std::int64_t)> body) {
  std::vector<Tensor> results;
  for (const Dims& own : shapes) {
    Dims shape = a.shape().slice(0, a.shape().size() - 2);
    for (const std::int64_t size : own) shape.push_back(size);
    // Where `a` is empty, only a determinant has any elements.
    results.push_back(filled(shape, 1, DType::kF64, Device()));
  }
  const std::int64_t size = a.size(-2) * a.size(-1);
  for (std::int64_t at = 0; at * size < a.numel(); ++at) {
    const Matrices made = body(Stored(elements<double>(a) + at * size, a.size(-2), a.size(-1)), at);
    for (std::size_t k = 0; k < made.size(); ++k)
      Stored(elements<double>(results[k]) + at * made[k].size(), made[k].rows(), made[k].cols()) =
          made[k];
  }
  return results;
}

void require_of_matrix(bool holds, std::string_view reason, std::int64_t at) {
  if (!holds)
    refuse<ValueError>(reason,
                       {{"matrix", std::to_string(at) + " of the batch, in row-major order"}});
}

void require_pivots(const Matrix& factor, std::int64_t at) {
  require_of_matrix((factor.diagonal().array() != 0).all(), "a matrix is singular", at);
}

/// `solve(matrix, sides, at)` overwrites the right sides.
Tensor for_each_system(const Tensor& a, const Tensor& b,
                       FunctionRef<void(const Matrix&, Matrix&, std::int64_t)> solve) {
  const Dims shape = {b.size(-2), b.size(-1)};
  if (b.numel() == 0) return copy_of(b, b.dtype());
  return for_each_matrix(a, {shape}, [&](const Matrix& matrix, std::int64_t at) {
    Matrix sides = Stored(elements<double>(b) + at * shape[0] * shape[1], shape[0], shape[1]);
    solve(matrix, sides, at);
    return Matrices{sides};
  })[0];
}

Matrix cofactors_of(const Matrix& matrix) {
  if (!matrix.allFinite())
    return Matrix::Constant(matrix.rows(), matrix.cols(), std::numeric_limits<double>::quiet_NaN());
  const Eigen::PartialPivLU<Matrix> lu(matrix);
  if (std::isnormal(lu.determinant())) {
    const Matrix identity = Matrix::Identity(matrix.rows(), matrix.cols());
    const Matrix inverse = lu.solve(identity);
    return lu.determinant() * inverse.transpose();
  }
  // Each singular value gives way to the product of the others.
  const Svd svd(matrix, Eigen::ComputeThinU | Eigen::ComputeThinV);
  Matrix left = svd.matrixU();
  const Matrix right = svd.matrixV().transpose();
  for (Eigen::Index k = 0; k < matrix.rows(); ++k)
    left.col(k) *= svd.singularValues().head(k).prod() *
                   svd.singularValues().tail(matrix.rows() - 1 - k).prod();
  const Matrix unsigned_cofactors = left * right;
  return Eigen::PartialPivLU<Matrix>(svd.matrixU()).determinant() *
         Eigen::PartialPivLU<Matrix>(right).determinant() * unsigned_cofactors;
}

}  // namespace

Tensor solved(const Tensor& a, const Tensor& b, bool is_transposed) {
  return for_each_system(a, b, [=](const Matrix& matrix, Matrix& sides, std::int64_t at) {
    const Eigen::PartialPivLU<Matrix> lu(matrix);
    require_pivots(lu.matrixLU(), at);
    const Matrix given = sides;
    is_transposed ? sides = lu.transpose().solve(given) : sides = lu.solve(given);
  });
}

Tensor substituted(const Tensor& a, const Tensor& b, Triangle triangle) {
  return for_each_system(a, b, [=](const Matrix& matrix, Matrix& sides, std::int64_t at) {
    require_pivots(matrix, at);
    triangle == Triangle::kUpper ? matrix.triangularView<Eigen::Upper>().solveInPlace(sides)
                                 : matrix.triangularView<Eigen::Lower>().solveInPlace(sides);
  });
}

Tensor determinants(const Tensor& a) {
  return for_each_matrix(a, {Dims()}, [](const Matrix& matrix, std::int64_t) {
    return Matrices{Matrix::Constant(1, 1, Eigen::PartialPivLU<Matrix>(matrix).determinant())};
  })[0];
}

Tensor cofactors(const Tensor& a) {
  return for_each_matrix(a, {Dims{a.size(-1), a.size(-1)}}, [](const Matrix& matrix, std::int64_t) {
    return Matrices{cofactors_of(matrix)};
  })[0];
}

Tensor cholesky_factors(const Tensor& a) {
  return for_each_matrix(a, {Dims{a.size(-1), a.size(-1)}},
                         [](const Matrix& matrix, std::int64_t at) {
                           const Eigen::LLT<Matrix> llt(matrix);
                           const Matrix lower = llt.matrixL();
                           require_of_matrix(llt.info() == Eigen::Success && lower.allFinite(),
                                             "a matrix is not positive definite", at);
                           return Matrices{lower};
                         })[0];
}

std::vector<Tensor> qr_factors(const Tensor& a) {
  const std::int64_t rank = shorter_side(a);
  return for_each_matrix(
      a, {Dims{a.size(-2), rank}, Dims{rank, a.size(-1)}}, [=](const Matrix& matrix, std::int64_t) {
        // A reflection squares its column, so the elements are first brought near 1.
        const double largest = matrix.cwiseAbs().maxCoeff();
        const double scale = std::isnormal(largest) ? std::ldexp(1.0, std::ilogb(largest)) : 1;
        const Matrix scaled = matrix / scale;
        const Eigen::HouseholderQR<Matrix> qr(scaled);
        Matrix q = Matrix::Identity(matrix.rows(), rank);
        q.applyOnTheLeft(qr.householderQ());
        const Matrix r = qr.matrixQR().topRows(rank).triangularView<Eigen::Upper>();
        return Matrices{q, r * scale};
      });
}

std::vector<Tensor> singular_triples(const Tensor& a) {
  const std::int64_t rank = shorter_side(a);
  return for_each_matrix(a, {Dims{a.size(-2), rank}, Dims(rank), Dims{rank, a.size(-1)}},
                         [](const Matrix& matrix, std::int64_t at) {
                           require_of_matrix(matrix.allFinite(), "an element is not finite", at);
                           const Svd svd(matrix, Eigen::ComputeThinU | Eigen::ComputeThinV);
                           return Matrices{svd.matrixU(), svd.singularValues(),
                                           svd.matrixV().transpose()};
                         });
}

std::vector<Tensor> eigenpairs(const Tensor& a) {
  const std::int64_t size = a.size(-1);
  return for_each_matrix(
      a, {Dims(size), Dims{size, size}}, [](const Matrix& matrix, std::int64_t at) {
        const Matrix lower = matrix.triangularView<Eigen::Lower>();
        require_of_matrix(lower.allFinite(), "an element is not finite", at);
        const Eigen::SelfAdjointEigenSolver<Matrix> solver(lower);
        require_of_matrix(solver.info() == Eigen::Success, "the iteration did not converge", at);
        return Matrices{solver.eigenvalues(), solver.eigenvectors()};
      });
}

}  // namespace strain::detail

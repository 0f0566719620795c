#pragma once

// Small dense matrices in the model's own precision, by the plainest stable methods.

#include <optional>
#include <vector>

#include "fuzz/model/packed_real.h"

namespace strain::fuzz {

struct Matrix {
  Matrix(std::int64_t height, std::int64_t width)
      : rows(height), columns(width), items(height * width) {}
  static Matrix diagonal(const std::vector<Real>& values);
  static Matrix identity(std::int64_t size) { return diagonal(std::vector<Real>(size, 1)); }

  Real& operator()(std::int64_t row, std::int64_t column) { return items[row * columns + column]; }
  Real operator()(std::int64_t row, std::int64_t column) const {
    return items[row * columns + column];
  }

  Matrix transposed() const;
  /// The root of the sum of the squares.
  Real norm() const;

  std::int64_t rows;
  std::int64_t columns;
  std::vector<Real> items;
};

Matrix operator*(const Matrix& a, const Matrix& b);
Matrix operator-(Matrix a, const Matrix& b);

/// What elimination with partial pivoting finds of a square matrix.
struct Eliminated {
  /// Nothing if a pivot is zero.
  std::optional<Matrix> inverse;
  Real determinant;
  /// The norm of |L||U|, to which the backward error of elimination is proportional.
  Real growth;
};
Eliminated eliminate(const Matrix& a);

/// The lower factor of a symmetric matrix, if that is positive definite.
std::optional<Matrix> cholesky_of(const Matrix& a);

/// Q with orthonormal columns, as many as the shorter side has. Q^T a is upper triangular.
Matrix orthonormal_factor(const Matrix& a);

/// a = left * diagonal(values) * right^T.
struct Spectrum {
  Matrix left;
  std::vector<Real> values;
  Matrix right;
};
/// Of a symmetric matrix, in ascending order.
Spectrum eigenvalues_of(Matrix a);
/// In descending order. A vector of a singular value that is zero may be zeros.
Spectrum singular_values_of(const Matrix& a);

}  // namespace strain::fuzz

#include "fuzz/model/matrix.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace strain::fuzz {
namespace {

/// Jacobi's methods converge quadratically, and need about ten.
constexpr int kMostSweeps = 60;
constexpr Real kEpsilon = std::numeric_limits<Real>::epsilon();

/// The plane rotation that makes [[a, b], [b, c]] diagonal.
struct Rotation {
  Rotation(Real a, Real b, Real c) {
    const Real ratio = (c - a) / (2 * b);
    const Real tangent =
        std::copysign(1.0L, ratio) / (std::fabs(ratio) + std::sqrt(ratio * ratio + 1));
    cosine = 1 / std::sqrt(tangent * tangent + 1);
    sine = tangent * cosine;
  }

  void turn(Real& x, Real& y) const {
    const Real turned = cosine * x - sine * y;
    y = sine * x + cosine * y;
    x = turned;
  }
  void turn_columns(Matrix& m, std::int64_t p, std::int64_t q) const {
    for (std::int64_t row = 0; row < m.rows; ++row) turn(m(row, p), m(row, q));
  }

  Real cosine;
  Real sine;
};

/// Calls `rotates(p, q)` on each pair of indices, until it has been false for all.
void sweep(std::int64_t size, const auto& rotates) {
  bool has_moved = true;
  for (int round = 0; has_moved && round < kMostSweeps; ++round) {
    has_moved = false;
    for (std::int64_t p = 0; p < size; ++p) {
      for (std::int64_t q = p + 1; q < size; ++q) has_moved = rotates(p, q) || has_moved;
    }
  }
}

Real dot_of_columns(const Matrix& m, std::int64_t p, std::int64_t q) {
  Real total = 0;
  for (std::int64_t row = 0; row < m.rows; ++row) total += m(row, p) * m(row, q);
  return total;
}

Spectrum in_order(const Spectrum& given, bool descending) {
  std::vector<std::int64_t> order(given.values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](std::int64_t k) { return descending ? -given.values[k] : given.values[k]; });
  Spectrum sorted = given;
  for (std::int64_t k = 0; k < std::ssize(order); ++k) {
    sorted.values[k] = given.values[order[k]];
    for (const auto side : {&Spectrum::left, &Spectrum::right}) {
      for (std::int64_t row = 0; row < (given.*side).rows; ++row)
        (sorted.*side)(row, k) = (given.*side)(row, order[k]);
    }
  }
  return sorted;
}

}  // namespace

Matrix Matrix::diagonal(const std::vector<Real>& values) {
  Matrix result(std::ssize(values), std::ssize(values));
  for (std::int64_t k = 0; k < result.rows; ++k) result(k, k) = values[k];
  return result;
}

Matrix Matrix::transposed() const {
  Matrix result(columns, rows);
  for (std::int64_t at = 0; at < std::ssize(items); ++at)
    result(at % columns, at / columns) = items[at];
  return result;
}

Real Matrix::norm() const {
  return std::sqrt(std::inner_product(items.begin(), items.end(), items.begin(), 0.0L));
}

Matrix operator*(const Matrix& a, const Matrix& b) {
  Matrix product(a.rows, b.columns);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t column = 0; column < b.columns; ++column) {
      Real total = 0;
      for (std::int64_t k = 0; k < a.columns; ++k) total += a(row, k) * b(k, column);
      product(row, column) = total;
    }
  }
  return product;
}

Matrix operator-(Matrix a, const Matrix& b) {
  std::ranges::transform(a.items, b.items, a.items.begin(), std::minus());
  return a;
}

Eliminated eliminate(const Matrix& a) {
  const std::int64_t size = a.rows;
  Matrix upper = a;
  Matrix lower = Matrix::identity(size);
  Matrix inverse = lower;
  const auto subtract = [&](Matrix& m, std::int64_t row, std::int64_t pivot, Real factor) {
    for (std::int64_t column = 0; column < size; ++column)
      m(row, column) -= factor * m(pivot, column);
  };
  Real determinant = 1;
  for (std::int64_t k = 0; k < size; ++k) {
    std::int64_t best = k;
    for (std::int64_t row = k; row < size; ++row)
      best = std::fabs(upper(row, k)) > std::fabs(upper(best, k)) ? row : best;
    for (std::int64_t column = 0; column < size; ++column) {
      std::swap(upper(k, column), upper(best, column));
      std::swap(inverse(k, column), inverse(best, column));
      if (column < k) std::swap(lower(k, column), lower(best, column));
    }
    determinant *= best == k ? upper(k, k) : -upper(k, k);
    for (std::int64_t row = k + 1; row < size && upper(k, k) != 0; ++row) {
      const Real factor = upper(row, k) / upper(k, k);
      lower(row, k) = std::fabs(factor);
      subtract(upper, row, k, factor);
      subtract(inverse, row, k, factor);
    }
  }
  for (std::int64_t k = size; determinant != 0 && k-- > 0;) {
    for (std::int64_t column = 0; column < size; ++column) inverse(k, column) /= upper(k, k);
    for (std::int64_t row = 0; row < k; ++row) subtract(inverse, row, k, upper(row, k));
  }
  for (Real& item : upper.items) item = std::fabs(item);
  return {determinant != 0 ? std::optional(inverse) : std::nullopt, determinant,
          (lower * upper).norm()};
}

std::optional<Matrix> cholesky_of(const Matrix& a) {
  Matrix lower(a.rows, a.rows);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t column = 0; column <= row; ++column) {
      Real rest = a(row, column);
      for (std::int64_t k = 0; k < column; ++k) rest -= lower(row, k) * lower(column, k);
      if (column == row && rest <= 0) return std::nullopt;
      lower(row, column) = column == row ? std::sqrt(rest) : rest / lower(column, column);
    }
  }
  return lower;
}

Matrix orthonormal_factor(const Matrix& a) {
  const std::int64_t rank = std::min(a.rows, a.columns);
  Matrix q(a.rows, rank);
  for (std::int64_t k = 0; k < rank; ++k) {
    for (std::int64_t row = 0; row < a.rows; ++row) q(row, k) = a(row, k);
    // Gram and Schmidt's method keeps the columns orthogonal if each is taken through it twice.
    for (std::int64_t step = 0; step < 2 * k; ++step) {
      const Real along = dot_of_columns(q, step % k, k);
      for (std::int64_t row = 0; row < a.rows; ++row) q(row, k) -= along * q(row, step % k);
    }
    const Real length = std::sqrt(dot_of_columns(q, k, k));
    for (std::int64_t row = 0; row < a.rows && length > 0; ++row) q(row, k) /= length;
  }
  return q;
}

Spectrum eigenvalues_of(Matrix a) {
  Matrix vectors = Matrix::identity(a.rows);
  const Real negligible = kEpsilon * a.norm();
  sweep(a.rows, [&](std::int64_t p, std::int64_t q) {
    if (std::fabs(a(p, q)) <= negligible) return false;
    const Rotation rotation(a(p, p), a(p, q), a(q, q));
    rotation.turn_columns(a, p, q);
    rotation.turn_columns(vectors, p, q);
    for (std::int64_t column = 0; column < a.columns; ++column)
      rotation.turn(a(p, column), a(q, column));
    return true;
  });
  std::vector<Real> values(a.rows);
  for (std::int64_t k = 0; k < a.rows; ++k) values[k] = a(k, k);
  return in_order({vectors, values, vectors}, false);
}

Spectrum singular_values_of(const Matrix& a) {
  if (a.rows < a.columns) {
    Spectrum turned = singular_values_of(a.transposed());
    std::swap(turned.left, turned.right);
    return turned;
  }
  Spectrum result = {a, std::vector<Real>(a.columns), Matrix::identity(a.columns)};
  Matrix& left = result.left;
  const Real negligible = kEpsilon * kEpsilon * a.norm() * a.norm();
  sweep(a.columns, [&](std::int64_t p, std::int64_t q) {
    const Real first = dot_of_columns(left, p, p);
    const Real second = dot_of_columns(left, q, q);
    const Real mixed = dot_of_columns(left, p, q);
    if (std::fabs(mixed) <= negligible + 8 * kEpsilon * std::sqrt(first * second)) return false;
    const Rotation rotation(first, mixed, second);
    rotation.turn_columns(left, p, q);
    rotation.turn_columns(result.right, p, q);
    return true;
  });
  for (std::int64_t k = 0; k < a.columns; ++k) {
    const Real length = result.values[k] = std::sqrt(dot_of_columns(left, k, k));
    for (std::int64_t row = 0; row < a.rows && length > 0; ++row) left(row, k) /= length;
  }
  return in_order(result, true);
}

}  // namespace strain::fuzz

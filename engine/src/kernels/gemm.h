#pragma once

// The product of two matrices of f32, f64 or i64, with any strides.

#include <algorithm>
#include <cstdint>

namespace strain::detail {

/// How many multiply-adds of a product take as long as one element does in other kernels.
inline constexpr std::int64_t kProductsPerElement = 16;

template <class T>
struct Matrix {
  T* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_step;
  std::int64_t column_step;

  T& at(std::int64_t r, std::int64_t c) const { return data[r * row_step + c * column_step]; }

  /// From row `r` and column `c`, and cut short at the edges.
  Matrix block(std::int64_t r, std::int64_t c, std::int64_t height, std::int64_t width) const {
    return {&at(r, c), std::min(height, rows - r), std::min(width, columns - c), row_step,
            column_step};
  }

  Matrix transposed() const { return {data, columns, rows, column_step, row_step}; }
};

/// Writes the product to `out`, or with `adds` adds it, on the pool if it is large. No size is
/// zero. The order of each sum does not depend on the number of threads.
template <class T>
void multiply(const Matrix<T>& out, const Matrix<T>& left, const Matrix<T>& right,
              bool adds = false);

}  // namespace strain::detail

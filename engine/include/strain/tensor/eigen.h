#pragma once

// Shares memory with Eigen's matrices, both ways. Only a program that includes this header needs
// Eigen's, and it may have any version from 3.4 on.

#include <Eigen/Core>
#include <span>

#include "strain/tensor/external.h"
#include "strain/tensor/tensor.h"

namespace strain {

template <Element T>
using EigenMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
template <class Matrix>
using EigenMap =
    Eigen::Map<Matrix, Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// Borrows a CPU matrix of T's dtype and of any strides, on the terms of `Tensor::data`.
template <Element T>
EigenMap<const EigenMatrix<T>> as_eigen(const Tensor& matrix, Site site = Site::current()) {
  const Tensor extent = detail::extent_of(matrix, Access::kReadOnly, {"as_eigen", site});
  return {extent.data<T>(site).data(),
          matrix.shape()[0],
          matrix.shape()[1],
          {matrix.strides()[0], matrix.strides()[1]}};
}
template <Element T>
void as_eigen(const Tensor&& matrix, Site site = Site::current()) = delete;

/// The same for writing, on the terms of `Tensor::mutable_data`. The matrix must not overlap
/// itself.
template <Element T>
EigenMap<EigenMatrix<T>> as_mutable_eigen(const Tensor& matrix, Site site = Site::current()) {
  const Tensor extent = detail::extent_of(matrix, Access::kWritable, {"as_mutable_eigen", site});
  return {extent.mutable_data<T>(site).data(),
          matrix.shape()[0],
          matrix.shape()[1],
          {matrix.strides()[0], matrix.strides()[1]}};
}
template <Element T>
void as_mutable_eigen(const Tensor&& matrix, Site site = Site::current()) = delete;

/// A [rows, columns] tensor over a matrix, a map or a named block, on the terms of `borrow`.
template <class Derived>
  requires Element<typename Derived::Scalar>
Tensor from_eigen(Eigen::DenseBase<Derived>& dense, Site site = Site::current()) {
  Derived& matrix = dense.derived();
  const Eigen::Index last =
      (matrix.rows() - 1) * matrix.rowStride() + (matrix.cols() - 1) * matrix.colStride();
  const std::span elements(matrix.data(), matrix.size() == 0 || last < 0 ? 0 : last + 1);
  return borrow(std::as_writable_bytes(elements), kDTypeOf<typename Derived::Scalar>,
                {matrix.rows(), matrix.cols()}, {matrix.rowStride(), matrix.colStride()}, 0, site);
}

}  // namespace strain

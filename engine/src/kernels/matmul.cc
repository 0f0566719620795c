#include "kernels/matmul.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/gemm.h"
#include "kernels/launch.h"
#include "kernels/loop.h"
#include "kernels/map.h"
#include "tensor/layout.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

/// The first matrix of a tensor with some elements. A dim of size 1 counts as dense.
template <class T>
Matrix<T> first_matrix(const Tensor& tensor) {
  const auto& [shape, strides, offset] = tensor.impl().layout;
  const std::size_t d = shape.size() - 2;
  return {elements<T>(tensor), shape[d], shape[d + 1], shape[d] == 1 ? 1 : strides[d],
          shape[d + 1] == 1 ? 1 : strides[d + 1]};
}

Layout batch_layout(const Tensor& matrices) {
  const std::size_t rank = matrices.shape().size() - 2;
  return {matrices.shape().slice(0, rank), matrices.strides().slice(0, rank), 0};
}

/// `c`, `a` and `b` are the tensors' first matrices.
template <class T>
void multiply_each(const Tensor& out, const Tensor& left, const Tensor& right, const Matrix<T>& c,
                   const Matrix<T>& a, const Matrix<T>& b) {
  const std::array layouts = {batch_layout(out), batch_layout(left), batch_layout(right)};
  std::array<Loop::Array, 4> arrays = {{{},
                                        {bytes_of(out), out.dtype(), layouts[0]},
                                        {bytes_of(left), out.dtype(), layouts[1]},
                                        {bytes_of(right), out.dtype(), layouts[2]}}};
  // The batches go in the order in which the largest of the three lies in memory.
  const std::array counts = {out.numel(), left.numel(), right.numel()};
  arrays[0] = arrays[1 + (std::max_element(counts.begin(), counts.end()) - counts.begin())];
  const std::int64_t cost =
      std::max(saturating_mul(c.rows * c.columns, a.columns) / kProductsPerElement,
               std::max({a.rows * a.columns, b.rows * b.columns, c.rows * c.columns}));
  launch(out, {&left, &right}, [=, loop = Loop(layouts[0].shape, arrays)] {
    loop.parallel(cost, [&](const Loop::Row& row) {
      for (std::int64_t i = 0; i < row.count; ++i) {
        const auto placed = [&](Matrix<T> matrix, std::size_t array) {
          matrix.data = reinterpret_cast<T*>(row.data[array] + i * row.step[array]);
          return matrix;
        };
        multiply(placed(c, 1), placed(a, 2), placed(b, 3));
      }
    });
  });
}

template <class T>
void multiply_batches(const Tensor& out, const Tensor& left, const Tensor& right) {
  const Matrix<T> c = first_matrix<T>(out);
  const Matrix<T> a = first_matrix<T>(left);
  const Matrix<T> b = first_matrix<T>(right);
  if (out.numel() == c.rows * c.columns) {
    return launch(out, {&left, &right}, [=] { multiply(c, a, b); });
  }
  multiply_each(out, left, right, c, a, b);
}

/// The most elements of a factor that are converted to the compute dtype at a time.
constexpr std::int64_t kMostConverted = 1 << 20;

/// Adds the product to `out`, halving the work until its factors are small enough to convert. The
/// batch dims go first, so the order of a matrix's sums depends on its own sizes alone.
void add_product_in_parts(const Tensor& out, const Tensor& left, const Tensor& right) {
  const DType dtype = out.dtype();
  if (std::max({out.numel(), left.numel(), right.numel()}) <= kMostConverted) {
    const Tensor product = multiply_matrices(cast(left, dtype), cast(right, dtype));
    return map_into(out, wrapping(kPlus), dtype, std::array<Source, 2>{out, product});
  }
  /// A dim in each of `out`, `left` and `right`, counted from the end, where 0 stands for none.
  struct Cut {
    std::array<std::int64_t, 3> dims;
    std::int64_t size;
  };
  Cut cut = {{1, 0, 1}, out.size(-1)};
  if (out.size(-2) > cut.size) cut = {{2, 2, 0}, out.size(-2)};
  if (left.size(-1) > cut.size) cut = {{0, 1, 2}, left.size(-1)};
  for (std::int64_t back = 3; back <= out.dim(); ++back) {
    if (out.size(-back) > 1) cut = {{back, back, back}, out.size(-back)};
  }
  const std::int64_t half = cut.size / 2;
  for (const auto& range : {std::pair(std::int64_t{0}, half), std::pair(half, cut.size - half)}) {
    const auto part = [&](const Tensor& tensor, std::int64_t back) {
      if (back == 0 || back > tensor.dim() || tensor.size(-back) == 1) return tensor;
      return alias(tensor,
                   narrowed(tensor.impl().layout, tensor.dim() - back, range.first, range.second));
    };
    add_product_in_parts(part(out, cut.dims[0]), part(left, cut.dims[1]), part(right, cut.dims[2]));
  }
}

}  // namespace

Tensor multiply_matrices(const Tensor& left, const Tensor& right) {
  const DType dtype = compute_dtype(left.dtype());
  const std::int64_t to_convert = std::max(left.dtype() == dtype ? 0 : left.numel(),
                                           right.dtype() == dtype ? 0 : right.numel());
  if ((left.dtype() != dtype || right.dtype() != dtype) && to_convert <= kMostConverted) {
    return multiply_matrices(cast(left, dtype), cast(right, dtype));
  }
  Dims shape;
  for (std::size_t d = 0; d + 2 < left.shape().size(); ++d) shape.push_back(left.shape()[d]);
  if (right.dim() > 2) broadcast(shape, right.shape().slice(0, right.shape().size() - 2));
  shape.push_back(left.shape()[left.shape().size() - 2]);
  shape.push_back(right.shape().back());
  Tensor out = allocate(shape, dtype, left.device());
  if (out.numel() == 0 || left.shape().back() == 0) {
    fill(out, 0);
  } else if (to_convert > 0) {
    fill(out, 0);
    add_product_in_parts(out, left, right);
  } else {
    with_compute_type(dtype, [&]<class T>(T) { multiply_batches<T>(out, left, right); });
  }
  return out;
}

Tensor transposed(const Tensor& matrices) {
  Layout layout = matrices.impl().layout;
  const std::size_t d = layout.shape.size() - 2;
  std::swap(layout.shape[d], layout.shape[d + 1]);
  std::swap(layout.strides[d], layout.strides[d + 1]);
  return alias(matrices, layout);
}

}  // namespace strain::detail

#include "fuzz/engines/xtensor/tensor.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "fuzz/engines/xtensor/types.h"

namespace strain::fuzz::xtensor {
namespace {

/// A size of 0 counts as `least`: 1 in programs, and 0 in xtensor.
Ints dense_strides(const Ints& shape, Order order, std::int64_t least) {
  Ints strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t step = 0; step < shape.size(); ++step) {
    const std::size_t dim = order == Order::row_major ? shape.size() - 1 - step : step;
    strides[dim] = stride;
    stride *= std::max(shape[dim], least);
  }
  return strides;
}

bool is_dense(const Layout& layout, Order order) {
  const Ints dense = dense_strides(layout.shape, order, 1);
  for (std::size_t dim = 0; dim < dense.size(); ++dim) {
    if (layout.shape[dim] != 1 && layout.strides[dim] != dense[dim]) return false;
  }
  return true;
}

}  // namespace

std::int64_t Tensor::count() const {
  return std::accumulate(shape().begin(), shape().end(), std::int64_t{1}, std::multiplies());
}

Tensor laid_out(Tensor tensor, Layout layout) {
  tensor.order = is_dense(layout, Order::row_major)      ? Order::row_major
                 : is_dense(layout, Order::column_major) ? Order::column_major
                                                         : Order::dynamic;
  tensor.layout = std::move(layout);
  if (tensor.order != Order::dynamic && tensor.count() == 0) {
    tensor.layout.strides = dense_strides(tensor.shape(), tensor.order, 0);
  }
  return tensor;
}

Tensor allocate(DType dtype, Ints shape) {
  Tensor tensor;
  tensor.layout.dtype = dtype;
  tensor.layout.strides = dense_strides(shape, Order::row_major, 0);
  tensor.layout.shape = std::move(shape);
  tensor.order = Order::row_major;
  tensor.elements = tensor.count();
  AllTypes::visit(
      dtype, [&]<typename T>(T) { tensor.owner = std::shared_ptr<T[]>(new T[tensor.elements]); });
  tensor.storage = tensor.owner.get();
  return tensor;
}

Tensor constant(DType dtype, const Scalar& value) {
  Tensor tensor = allocate(dtype, {});
  AllTypes::visit(dtype,
                  [&]<typename T>(T) { *static_cast<T*>(tensor.storage) = number<T>(value); });
  return tensor;
}

std::size_t axis_of(std::int64_t dim, std::int64_t rank) {
  if (rank == 0) throw Unsupported("a 0-dim expression has no axis");
  return dim < 0 ? dim + rank : dim;
}

Tensors with_kept_dims(const Call& call, Tensors results) {
  if (results.empty() || !call.arguments.flag("keepdim")) return results;
  const std::int64_t rank = call.operand<Tensor>(0).rank();
  const Ints dims = call.arguments.ints("dim");
  std::vector<bool> reduced(rank, dims.empty());
  for (const std::int64_t dim : dims) reduced[axis_of(dim, rank)] = true;
  Layout& layout = results[0].layout;
  for (std::int64_t dim = 0; dim < rank && dim <= std::ssize(layout.shape); ++dim) {
    if (!reduced[dim]) continue;
    layout.shape.insert(layout.shape.begin() + dim, 1);
    layout.strides.insert(layout.strides.begin() + dim, 0);
  }
  return results;
}

}  // namespace strain::fuzz::xtensor

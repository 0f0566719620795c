#pragma once

// What a handle holds. It names no type of xtensor: each op puts a view or an adaptor over it.

#include <cstdint>
#include <memory>
#include <vector>

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::xtensor {

/// xtensor's run-time `layout_type`, which selects its fast paths.
enum class Order : std::uint8_t { dynamic, row_major, column_major };

struct Tensor {
  /// Null over the harness's memory.
  std::shared_ptr<void> owner;
  void* storage = nullptr;
  std::int64_t elements = 0;
  Layout layout;
  Order order = Order::dynamic;

  DType dtype() const { return layout.dtype; }
  const Ints& shape() const { return layout.shape; }
  std::int64_t rank() const { return std::ssize(layout.shape); }
  std::int64_t count() const;
};

using Tensors = std::vector<Tensor>;

/// With the order that the strides have, as xtensor's own slicing would give it.
Tensor laid_out(Tensor tensor, Layout layout);
/// New row-major storage.
Tensor allocate(DType dtype, Ints shape);
/// A 0-dim tensor.
Tensor constant(DType dtype, const Scalar& value);

/// Counts `dim` from the front. As in NumPy, a 0-dim tensor has no dim: that throws Unsupported.
std::size_t axis_of(std::int64_t dim, std::int64_t rank);

/// Gives a reduction's result the dims of size 1 that `keepdim` asks for.
Tensors with_kept_dims(const Call& call, Tensors results);

}  // namespace strain::fuzz::xtensor

#pragma once

// Kernels that reduce or scan take dense arrays of a compute dtype. A large tensor in any other
// form reaches them a band at a time, so that no op holds a converted copy of all of it. The size
// of a band follows the number of threads, so no result may depend on where bands are cut.

#include <array>
#include <cstdint>

#include "strain/sync/function_ref.h"
#include "strain/tensor/tensor.h"
#include "tensor/layout.h"

namespace strain::detail {

struct Range {
  std::int64_t first;
  std::int64_t count;
};

/// A part of a Grid, with one range for each of its axes.
using Band = std::array<Range, 3>;

/// A tensor of any strides, seen as an [outer, length, inner] array. Each axis runs over a set of
/// the tensor's dims, in row-major order.
class Grid {
 public:
  /// The dims in neither set make up the outer axis.
  Grid(Tensor tensor, DimSet length_dims, DimSet inner_dims = 0);

  std::int64_t size(std::size_t axis) const { return count_of(tensor_.shape(), dims_[axis]); }

  /// Whether `whole` is cheap, because the tensor is small or needs no copy.
  bool is_best_taken_whole() const;

  /// All the elements in the grid's order, contiguous and of the compute dtype, in any shape.
  Tensor whole() const;

  /// Calls `body(band, elements)` for bands that cover a grid with some elements. `elements` is
  /// contiguous, of the compute dtype and of the band's shape, and is overwritten by the next band.
  /// The length is cut only at multiples of `unit`, and is walked from its start to its end before
  /// the other axes move on.
  void for_each_band(std::int64_t unit, FunctionRef<void(const Band&, const Tensor&)> body) const;

  /// Converts `values`, which are the band's elements in order, and writes them to the tensor.
  void write(const Band& band, const Tensor& values) const;

 private:
  bool is_in_order() const;

  /// Calls `body(strided, dense)` with pairs of views that cover the band: one of the tensor, and
  /// one of the same elements in `elements`.
  void for_each_box(const Band& band, const Tensor& elements,
                    FunctionRef<void(const Tensor&, const Tensor&)> body) const;

  Tensor tensor_;
  std::array<DimSet, 3> dims_;
};

/// All of `input` as a contiguous [rows, length] tensor of its compute dtype, with one row for each
/// position in the dims other than `dims`. It copies only if it has to.
Tensor to_rows(const Tensor& input, DimSet dims);

/// Takes some rows in the form of `to_rows`, and gives a new tensor with equally many results for
/// each.
using RowKernel = FunctionRef<Tensor(const Tensor& rows)>;

/// The kernel's results for all rows, as a contiguous tensor of `dtype`. `shape` is the input's
/// outside `dims`, and each row's results run along `dims`.
Tensor by_rows(const Tensor& input, DimSet dims, const Dims& shape, DType dtype, RowKernel kernel);

/// The same for a kernel that needs working space in proportion to its rows. It gets a band at a
/// time even if the input needs no copy.
Tensor by_bands(const Tensor& input, DimSet dims, const Dims& shape, DType dtype, RowKernel kernel);

}  // namespace strain::detail

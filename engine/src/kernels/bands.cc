#include "kernels/bands.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "strain/kernels/grain.h"
#include "strain/pool/thread_pool.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

constexpr std::int64_t kSmallestBand = 256;
constexpr std::int64_t kLargestBand = 1 << 21;

/// Enough elements to give each thread a few pieces of work.
std::int64_t band_size() {
  return std::clamp(saturating_mul(grain_size(), std::int64_t{4} * num_threads()), kSmallestBand,
                    kLargestBand);
}

bool fits_one_band(const Tensor& tensor) {
  return tensor.numel() <= kSmallestBand || tensor.numel() <= band_size();
}

/// The dims of each set in turn.
Dims in_turn(std::size_t rank, const std::array<DimSet, 3>& sets) {
  Dims order;
  for (const DimSet set : sets) {
    for (std::size_t d = 0; d < rank; ++d) {
      if (contains(set, d)) order.push_back(static_cast<std::int64_t>(d));
    }
  }
  return order;
}

/// Calls `body(box, position)` for parts of `layout` that together hold the row-major positions
/// [begin, end) of `dims`. Each holds consecutive ones, from `position` on.
void split(const Layout& layout, DimSet dims, std::int64_t begin, std::int64_t end,
           FunctionRef<void(const Layout&, std::int64_t)> body) {
  if (end - begin == count_of(layout.shape, dims)) return body(layout, begin);
  const auto dim = static_cast<std::size_t>(std::countr_zero(dims));
  const DimSet later = dims & ~only(dim);
  const std::int64_t step = count_of(layout.shape, later);
  while (begin < end) {
    const std::int64_t index = begin / step;
    const std::int64_t start = index * step;
    if (const std::int64_t whole = (end - start) / step; begin == start && whole > 0) {
      body(narrowed(layout, dim, index, whole), begin);
      begin += whole * step;
    } else {
      const std::int64_t stop = std::min(end - start, step);
      split(narrowed(layout, dim, index, 1), later, begin - start, stop,
            [&](const Layout& box, std::int64_t position) { body(box, start + position); });
      begin = start + stop;
    }
  }
}

/// Whether `dims` are the last ones, so that a contiguous tensor is its own rows.
bool come_last(DimSet dims, std::size_t rank) {
  for (std::size_t d = 1; d < rank; ++d) {
    if (contains(dims, d - 1) && !contains(dims, d)) return false;
  }
  return true;
}

/// The inverse of `to_rows`, as a view: a tensor of `shape`, whose `dims` run along the rows.
Tensor from_rows(const Tensor& rows, const Dims& shape, DimSet dims) {
  if (come_last(dims, shape.size()) || count_of(shape, dims) == 1) return reshaped(rows, shape);
  const Dims order = in_turn(shape.size(), {~dims, dims});
  const Tensor moved = reshaped(rows, permuted(contiguous_layout(shape), order).shape);
  return alias(moved, permuted(moved.impl().layout, inverse_of(order)));
}

Tensor all_rows_at_once(const Tensor& input, DimSet dims, const Dims& shape, DType dtype,
                        RowKernel kernel) {
  return cast(from_rows(kernel(to_rows(input, dims)), shape, dims), dtype);
}

}  // namespace

Grid::Grid(Tensor tensor, DimSet length_dims, DimSet inner_dims)
    : tensor_(std::move(tensor)),
      dims_{~(length_dims | inner_dims), length_dims & ~inner_dims, inner_dims} {}

bool Grid::is_in_order() const {
  std::size_t axis = 0;
  for (std::size_t d = 0; d < tensor_.shape().size(); ++d) {
    if (tensor_.shape()[d] == 1) continue;
    while (axis < dims_.size() && !contains(dims_[axis], d)) ++axis;
  }
  return axis < dims_.size();
}

bool Grid::is_best_taken_whole() const {
  const bool is_dense =
      tensor_.dtype() == compute_dtype(tensor_.dtype()) && tensor_.is_contiguous();
  return (is_dense && is_in_order()) || fits_one_band(tensor_);
}

Tensor Grid::whole() const {
  if (is_in_order()) return widened(tensor_);
  const Layout& layout = tensor_.impl().layout;
  return widened(alias(tensor_, permuted(layout, in_turn(layout.shape.size(), dims_))));
}

void Grid::for_each_band(std::int64_t unit,
                         FunctionRef<void(const Band&, const Tensor&)> body) const {
  // Many rows come before long ones: where rows lie across memory, they share its cache lines.
  unit = std::min(unit, size(1));
  const std::int64_t units = std::max<std::int64_t>(band_size() / unit, 1);
  const std::int64_t inner = std::min(size(2), units);
  const std::int64_t outer = std::min(size(0), units / inner);
  const std::int64_t length = std::min(size(1), units / inner / outer * unit);
  const Tensor room =
      allocate({outer, length, inner}, compute_dtype(tensor_.dtype()), tensor_.device());

  const auto range = [&](std::size_t axis, std::int64_t first) {
    return Range{first, std::min(room.shape()[axis], size(axis) - first)};
  };
  for (Range a = range(0, 0); a.count > 0; a = range(0, a.first + a.count)) {
    for (Range c = range(2, 0); c.count > 0; c = range(2, c.first + c.count)) {
      for (Range b = range(1, 0); b.count > 0; b = range(1, b.first + b.count)) {
        const Tensor elements = alias(room, contiguous_layout({a.count, b.count, c.count}));
        for_each_box({a, b, c}, elements,
                     [](const Tensor& strided, const Tensor& dense) { copy_into(dense, strided); });
        body({a, b, c}, elements);
      }
    }
  }
}

void Grid::write(const Band& band, const Tensor& values) const {
  for_each_box(band, cast(values, values.dtype()), copy_into);
}

void Grid::for_each_box(const Band& band, const Tensor& elements,
                        FunctionRef<void(const Tensor&, const Tensor&)> body) const {
  const std::array<std::int64_t, 3> pitches = {band[1].count * band[2].count, band[2].count, 1};
  Dims strides = tensor_.shape();
  for (std::size_t axis = 0; axis < dims_.size(); ++axis) {
    std::int64_t stride = pitches[axis];
    for (std::size_t d = strides.size(); d-- > 0;) {
      if (contains(dims_[axis], d)) strides[d] = std::exchange(stride, stride * strides[d]);
    }
  }
  const auto cut = [&](const auto& next, std::size_t axis, const Layout& layout,
                       std::int64_t offset) -> void {
    if (axis == band.size()) {
      return body(alias(tensor_, layout), alias(elements, {layout.shape, strides, offset}));
    }
    const std::int64_t first = band[axis].first;
    split(layout, dims_[axis], first, first + band[axis].count,
          [&](const Layout& box, std::int64_t position) {
            next(next, axis + 1, box, offset + (position - first) * pitches[axis]);
          });
  };
  cut(cut, 0, tensor_.impl().layout, elements.storage_offset());
}

Tensor to_rows(const Tensor& input, DimSet dims) {
  const Grid grid(input, dims);
  return reshaped(grid.whole(), {grid.size(0), grid.size(1)});
}

Tensor by_rows(const Tensor& input, DimSet dims, const Dims& shape, DType dtype, RowKernel kernel) {
  return Grid(input, dims).is_best_taken_whole()
             ? all_rows_at_once(input, dims, shape, dtype, kernel)
             : by_bands(input, dims, shape, dtype, kernel);
}

Tensor by_bands(const Tensor& input, DimSet dims, const Dims& shape, DType dtype,
                RowKernel kernel) {
  if (fits_one_band(input)) return all_rows_at_once(input, dims, shape, dtype, kernel);
  Tensor out = allocate(shape, dtype, input.device());
  if (out.numel() == 0) return out;
  const Grid from(input, dims);
  const Grid to(out, dims);
  from.for_each_band(from.size(1), [&](const Band& band, const Tensor& elements) {
    to.write({band[0], {0, to.size(1)}, band[2]},
             kernel(reshaped(elements, {band[0].count, band[1].count})));
  });
  return out;
}

}  // namespace strain::detail

#pragma once

// Arithmetic on shapes and strides.
//
// Every tensor's sizes, leaving out zeros, have a product that fits in 64 bits, so any partial
// product is safe. The stride of a dim of size 1, and the strides and offset of an empty tensor,
// address nothing and can be as large as kSaturated: arithmetic on them has to saturate.

#include <cstdint>

#include "strain/tensor/tensor.h"

namespace strain::detail {

/// A set of dims, one bit for each.
using DimSet = std::uint64_t;
constexpr DimSet only(std::size_t dim) { return DimSet{1} << dim; }
constexpr bool contains(DimSet dims, std::size_t dim) { return (dims & only(dim)) != 0; }

/// The dims that `dims` lists. Throws ShapeError for one out of range or listed twice.
DimSet dim_set(const Tensor& tensor, const Dims& dims);

/// The number of elements. Throws ShapeError for a shape that no tensor can have.
std::int64_t checked_numel(const Dims& shape);

/// The product of the sizes in `dims`.
std::int64_t count_of(const Dims& shape, DimSet dims);

/// Row-major strides and no offset, for a shape that has passed `checked_numel`.
Layout contiguous_layout(const Dims& shape);

/// Whether the elements lie in row-major order with no gaps, for a layout that has some.
bool is_row_major(const Layout& layout);

/// One past the last element that a layout with some elements addresses. It saturates.
std::int64_t end_of(const Layout& layout);

/// Throws LayoutError unless `layout` is well formed and inside a storage of `capacity` elements.
void check_layout(const Layout& layout, std::int64_t capacity);

/// Whether two positions address the same element. It is exact.
bool overlaps_itself(const Layout& layout);

/// Widens `shape` so that `other` broadcasts to it, or gives false if there is no such shape.
bool broadcast(Dims& shape, const Dims& other);

bool broadcasts_to(const Dims& from, const Dims& to);

/// `layout` repeated to `shape`, to which it must broadcast.
Layout expanded(const Layout& layout, const Dims& shape);

/// Dim i of the result is dim order[i] of `layout`.
Layout permuted(const Layout& layout, const Dims& order);

/// The order that undoes `order`.
Dims inverse_of(const Dims& order);

/// `length` entries of `dim` from `start`, all of which must exist.
Layout narrowed(Layout layout, std::size_t dim, std::int64_t start, std::int64_t length);

}  // namespace strain::detail

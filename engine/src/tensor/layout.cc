#include "tensor/layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "tensor/refuse.h"

namespace strain::detail {
namespace {

/// Marks each element that `dims`, from position `level` on, reach from `at`.
bool visits_twice(const Layout& layout, const Dims& dims, std::size_t level, std::int64_t at,
                  std::vector<bool>& seen) {
  if (level == dims.size()) {
    if (seen[at]) return true;
    seen[at] = true;
    return false;
  }
  for (std::int64_t i = 0; i < layout.shape[dims[level]]; ++i) {
    const std::int64_t next = at + i * layout.strides[dims[level]];
    if (visits_twice(layout, dims, level + 1, next, seen)) return true;
  }
  return false;
}

}  // namespace

DimSet dim_set(const Tensor& tensor, const Dims& dims) {
  DimSet set = 0;
  for (const std::int64_t dim : dims) {
    const std::size_t d = wrap_dim(tensor, dim);
    if (contains(set, d)) {
      refuse<ShapeError>("a dim is listed twice",
                         {about("input", tensor), {"dims", to_string(dims)}});
    }
    set |= only(d);
  }
  return set;
}

std::int64_t checked_numel(const Dims& shape) {
  if (shape.size() > kMaxRank) {
    refuse<ShapeError>("a tensor has at most 64 dims", {{"shape", to_string(shape)}});
  }
  std::int64_t product = 1;
  bool is_empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) refuse<ShapeError>("a size is negative", {{"shape", to_string(shape)}});
    is_empty = is_empty || size == 0;
    if (size > 0 && __builtin_mul_overflow(product, size, &product)) {
      refuse<ShapeError>("the product of the sizes overflows", {{"shape", to_string(shape)}});
    }
  }
  return is_empty ? 0 : product;
}

std::int64_t count_of(const Dims& shape, DimSet dims) {
  std::int64_t count = 1;
  for (std::size_t d = 0; d < shape.size(); ++d) count *= contains(dims, d) ? shape[d] : 1;
  return count;
}

Layout contiguous_layout(const Dims& shape) {
  Layout layout{shape, shape, 0};
  std::int64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    layout.strides[d] = stride;
    stride = saturating_mul(stride, std::max<std::int64_t>(shape[d], 1));
  }
  return layout;
}

bool is_row_major(const Layout& layout) {
  std::int64_t expected = 1;
  for (std::size_t d = layout.shape.size(); d-- > 0; expected *= layout.shape[d]) {
    if (layout.shape[d] != 1 && layout.strides[d] != expected) return false;
  }
  return true;
}

std::int64_t end_of(const Layout& layout) {
  std::int64_t end = saturating_add(layout.offset, 1);
  for (std::size_t d = 0; d < layout.shape.size(); ++d) {
    end = saturating_add(end, saturating_mul(layout.shape[d] - 1, layout.strides[d]));
  }
  return end;
}

void check_layout(const Layout& layout, std::int64_t capacity) {
  const std::int64_t numel = checked_numel(layout.shape);
  const auto text = [&] {
    return fmt::format("{}, strides {}, offset {}", to_string(layout.shape),
                       strides_text(layout.strides), layout.offset);
  };
  if (layout.strides.size() != layout.shape.size()) {
    refuse<LayoutError>("there must be one stride for each dim", {{"layout", text()}});
  }
  bool is_negative = layout.offset < 0;
  for (const std::int64_t stride : layout.strides) is_negative = is_negative || stride < 0;
  if (is_negative) refuse<LayoutError>("a stride or the offset is negative", {{"layout", text()}});
  if (numel > 0 && end_of(layout) > capacity) {
    refuse<LayoutError>("the layout reaches past the end of the storage",
                        {{"layout", text()}, {"storage", fmt::format("{} elements", capacity)}});
  }
}

bool overlaps_itself(const Layout& layout) {
  Dims dims;
  for (std::size_t d = 0; d < layout.shape.size(); ++d) {
    if (layout.shape[d] == 0) return false;
    if (layout.shape[d] > 1) dims.push_back(static_cast<std::int64_t>(d));
  }
  std::sort(dims.begin(), dims.end(),
            [&](std::int64_t a, std::int64_t b) { return layout.strides[a] < layout.strides[b]; });

  // A dim whose stride clears everything below it cannot collide with those dims. Only the dims up
  // to the last one that fails this test need their elements listed.
  std::int64_t span = 1;
  std::int64_t tangled_span = 0;
  std::size_t tangled = 0;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const std::int64_t stride = layout.strides[dims[i]];
    if (stride == 0) return true;
    const bool clears = stride >= span;
    span += (layout.shape[dims[i]] - 1) * stride;
    if (!clears) {
      tangled = i + 1;
      tangled_span = span;
    }
  }
  if (tangled == 0) return false;
  std::vector<bool> seen(tangled_span);
  return visits_twice(layout, dims.slice(0, tangled), 0, 0, seen);
}

bool broadcast(Dims& shape, const Dims& other) {
  if (shape.empty()) shape = other;
  while (shape.size() < other.size()) shape = shape.inserted(0, 1);
  const std::size_t lead = shape.size() - other.size();
  for (std::size_t d = 0; d < other.size(); ++d) {
    std::int64_t& size = shape[lead + d];
    if (size == 1) size = other[d];
    if (size != other[d] && other[d] != 1) return false;
  }
  return true;
}

bool broadcasts_to(const Dims& from, const Dims& to) {
  Dims shape = to;
  return broadcast(shape, from) && shape == to;
}

Layout expanded(const Layout& layout, const Dims& shape) {
  Layout result{shape, Dims::filled(shape.size(), 0), layout.offset};
  const std::size_t lead = shape.size() - layout.shape.size();
  for (std::size_t d = 0; d < layout.shape.size(); ++d) {
    if (layout.shape[d] == shape[lead + d]) result.strides[lead + d] = layout.strides[d];
  }
  return result;
}

Layout permuted(const Layout& layout, const Dims& order) {
  Layout result = layout;
  for (std::size_t d = 0; d < order.size(); ++d) {
    result.shape[d] = layout.shape[order[d]];
    result.strides[d] = layout.strides[order[d]];
  }
  return result;
}

Dims inverse_of(const Dims& order) {
  Dims inverse = order;
  for (std::size_t d = 0; d < order.size(); ++d) inverse[order[d]] = static_cast<std::int64_t>(d);
  return inverse;
}

Layout narrowed(Layout layout, std::size_t dim, std::int64_t start, std::int64_t length) {
  layout.offset = saturating_add(layout.offset, saturating_mul(start, layout.strides[dim]));
  layout.shape[dim] = length;
  return layout;
}

}  // namespace strain::detail

#include "fuzz/engines/ggml/nodes.h"

#include <algorithm>
#include <utility>

namespace strain::fuzz::ggml {
namespace {

/// In the order of DType, up to i16. ggml has neither u8 nor bool.
constexpr std::array kTypes = {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_F32,   GGML_TYPE_F64,
                               GGML_TYPE_I32, GGML_TYPE_I64,  GGML_TYPE_COUNT, GGML_TYPE_COUNT,
                               GGML_TYPE_I8,  GGML_TYPE_I16};
constexpr Axes kInOrder = {0, 1, 2, 3};

}  // namespace

void need(bool holds, const char* what) {
  if (!holds) throw Unsupported(std::string("ggml needs ") + what);
}

void need_contiguous(Node a) { need(ggml_is_contiguous(a), "a contiguous tensor"); }

bool has_packed_rows(Node a) { return a->nb[0] == ggml_element_size(a); }

void need_packed_rows(Node a) { need(has_packed_rows(a), "a stride of 1 along rows"); }

int as_int(std::int64_t value) {
  need(std::in_range<int>(value), "an argument that fits an int");
  return static_cast<int>(value);
}

ggml_type type_of(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  need(index < kTypes.size() && kTypes[index] != GGML_TYPE_COUNT, "another dtype");
  return kTypes[index];
}

DType dtype_of(ggml_type type) {
  if (ggml_is_quantized(type)) return DType::i8;
  return static_cast<DType>(std::find(kTypes.begin(), kTypes.end(), type) - kTypes.begin());
}

Extents extents_of(const Ints& shape) {
  need(shape.size() <= GGML_MAX_DIMS, "at most four dims");
  Extents extents = {1, 1, 1, 1};
  std::reverse_copy(shape.begin(), shape.end(), extents.begin());
  return extents;
}

Extents extents_of(Node a) { return std::to_array(a->ne); }

std::int64_t stored_elements(Node a) {
  return ggml_is_quantized(a->type) ? static_cast<std::int64_t>(ggml_nbytes(a)) : ggml_nelements(a);
}

Node storage_of(Node a) { return a->view_src != nullptr ? a->view_src : a; }

Layout layout_of(Node a, std::size_t rank) {
  const std::size_t size = ggml_element_size(a);
  Layout layout;
  layout.dtype = dtype_of(a->type);
  layout.offset = static_cast<std::int64_t>(a->view_offs / size);
  for (std::size_t axis = GGML_MAX_DIMS; axis-- > 0;) {
    if (axis >= rank && a->ne[axis] == 1 && layout.shape.empty()) continue;
    layout.shape.push_back(a->ne[axis]);
    layout.strides.push_back(static_cast<std::int64_t>(a->nb[axis] / size));
  }
  return layout;
}

Node strided(Context ctx, Node a, const Layout& layout) {
  const std::size_t size = ggml_element_size(a);
  const std::size_t rank = layout.shape.size();
  const Extents ne = extents_of(layout.shape);
  std::array<std::size_t, GGML_MAX_DIMS> nb{};
  for (std::size_t axis = 0; axis < GGML_MAX_DIMS; ++axis) {
    nb[axis] = axis < rank ? layout.strides[rank - 1 - axis] * size
               : axis == 0 ? size
                           : nb[axis - 1] * ne[axis - 1];
  }
  const std::size_t offset = layout.offset * size;
  const std::size_t bytes = size * ne[0] * ne[1] * ne[2] * ne[3];
  need(bytes == 0 || a->view_offs + offset + bytes <= ggml_nbytes(storage_of(a)),
       "a view with no more elements than its storage has");

  // ggml_view_4d takes no stride for axis 0, so an axis that can have a stride of 1 stands there.
  int first = 0;
  while (first < GGML_MAX_DIMS && nb[first] != size && ne[first] > 1) ++first;
  need(first < GGML_MAX_DIMS, "a stride of 1 along some axis");
  Axes order = kInOrder;
  std::swap(order[0], order[first]);
  const auto [w, x, y, z] = order;
  return arranged(
      ctx, GGML(view_4d)(ctx, a, ne[w], ne[x], ne[y], ne[z], nb[x], nb[y], nb[z], offset), order);
}

Node arranged(Context ctx, Node a, const Axes& order) {
  if (order == kInOrder) return a;
  if (order == Axes{1, 0, 2, 3}) return GGML(transpose)(ctx, a);
  // ggml_permute takes the inverse: where each axis goes.
  Axes target{};
  for (int axis = 0; axis < GGML_MAX_DIMS; ++axis) target[order[axis]] = axis;
  return GGML(permute)(ctx, a, target[0], target[1], target[2], target[3]);
}

Node moved(Context ctx, Node a, int from, int to) {
  Axes order = kInOrder;
  for (; from < to; ++from) std::swap(order[from], order[from + 1]);
  for (; from > to; --from) std::swap(order[from], order[from - 1]);
  return arranged(ctx, a, order);
}

Node reshaped(Context ctx, Node a, const Extents& extents) {
  if (extents_of(a) == extents) return a;
  need_contiguous(a);
  return GGML(reshape_4d)(ctx, a, extents[0], extents[1], extents[2], extents[3]);
}

Node repeated(Context ctx, Node a, const Extents& extents) {
  if (extents_of(a) == extents) return a;
  need(ggml_element_size(a) == 2 || ggml_element_size(a) == 4,
       "a dtype of 16 or 32 bits to repeat");
  need_packed_rows(a);
  return GGML(repeat_4d)(ctx, a, extents[0], extents[1], extents[2], extents[3]);
}

Node converted(Context ctx, Node a, ggml_type type) {
  need_conversion(a->type, type);
  return a->type == type ? a : GGML(cast)(ctx, a, type);
}

Node converted_from_f32(Context ctx, Node result, ggml_type type) {
  return result->type == GGML_TYPE_F32 ? converted(ctx, result, type) : result;
}

void need_conversion(ggml_type from, ggml_type to) {
  const auto is_half = [](ggml_type type) {
    return type == GGML_TYPE_F16 || type == GGML_TYPE_BF16;
  };
  const auto pairs = [&](ggml_type a, ggml_type b) {
    return is_half(a) ? is_half(b) : a == GGML_TYPE_F32 && (is_half(b) || b == GGML_TYPE_I32);
  };
  need(from == to || pairs(from, to) || pairs(to, from), "other dtypes to convert between");
}

}  // namespace strain::fuzz::ggml

#include "fuzz/engines/ggml/export/tensor.h"

#include <fmt/core.h>

#include <cmath>
#include <span>

#include "fuzz/engines/ggml/export/stand_in/ggml.h"

namespace strain::fuzz::ggml {
namespace {

Node as_view(Node result, Node a, std::size_t offset) {
  result->view_src = a->view_src != nullptr ? a->view_src : a;
  result->view_offs = a->view_offs + offset;
  result->data = a->data != nullptr ? static_cast<std::byte*>(a->data) + offset : nullptr;
  return result;
}

/// The axes up to the last one that is not of size 1.
int dims_of(const Sizes& ne) {
  int dims = GGML_MAX_DIMS;
  while (dims > 1 && ne[dims - 1] == 1) --dims;
  return dims;
}

/// A call of the member of a family, such as ggml_view_2d, that takes `dims` sizes.
Node sized(Context ctx, const char* family, int dims, ggml_type type, const Sizes& ne,
           const Argument& first) {
  Node result = record(ctx, fmt::format("{}_{}d", family, dims), type, ne, {first});
  for (const Size size : std::span(ne).first(dims)) result->arguments.push_back(argument(size));
  return result;
}

Node permuted(Node result, Node a, const std::array<int, GGML_MAX_DIMS>& to) {
  for (int axis = 0; axis < GGML_MAX_DIMS; ++axis) {
    result->ne[to[axis]] = a->ne[axis];
    result->nb[to[axis]] = a->nb[axis];
  }
  return as_view(result, a, 0);
}

}  // namespace

std::size_t ggml_element_size(Node a) { return std::array{2, 2, 4, 8, 4, 8}[a->type]; }

Size ggml_nelements(Node a) { return a->ne[0] * a->ne[1] * a->ne[2] * a->ne[3]; }

std::size_t ggml_nbytes(Node a) {
  std::size_t bytes = ggml_element_size(a);
  for (int axis = 0; axis < GGML_MAX_DIMS; ++axis) bytes += (a->ne[axis] - 1) * a->nb[axis];
  return ggml_is_empty(a) ? 0 : bytes;
}

bool ggml_is_empty(Node a) { return std::ranges::count(a->ne, 0) > 0; }

bool ggml_is_matrix(Node a) { return a->ne[2] == 1 && a->ne[3] == 1; }

bool ggml_is_transposed(Node a) { return a->nb[0] > a->nb[1]; }

bool ggml_is_contiguous(Node a) {
  std::size_t dense = ggml_element_size(a);
  for (int axis = 0; axis < GGML_MAX_DIMS; dense *= a->ne[axis++]) {
    if (a->ne[axis] != 1 && a->nb[axis] != dense) return false;
  }
  return true;
}

bool ggml_is_contiguous_channels(Node a) {
  return a->nb[2] == ggml_element_size(a) && a->nb[0] > a->nb[2] && a->nb[1] > a->nb[0];
}

bool ggml_are_same_shape(Node a, Node b) { return sizes_of(a) == sizes_of(b); }

bool ggml_can_repeat(Node a, Node b) {
  if (ggml_is_empty(a)) return ggml_is_empty(b);
  return std::ranges::equal(a->ne, b->ne, [](Size part, Size all) { return all % part == 0; });
}

void ggml_unravel_index(Node a, Size at, Size* i0, Size* i1, Size* i2, Size* i3) {
  const Size* size = a->ne;
  for (Size* index : {i0, i1, i2, i3}) {
    *index = at % *size;
    at /= *size++;
  }
}

Sizes resized(Node a, int axis, Size size) {
  Sizes ne = sizes_of(a);
  ne[axis] = size;
  return ne;
}

Argument argument(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  if (value == 0 && std::signbit(value)) return "-0.0f";
  const std::string text = fmt::format("{}", value);
  if (text.find_first_of(".e") != std::string::npos) return text + "f";
  return std::abs(value) < 0x1p24F ? text : text + ".0f";
}

Argument argument(ggml_type type) {
  return std::string("GGML_TYPE_") + std::array{"F16", "BF16", "F32", "F64", "I32", "I64"}[type];
}

Argument argument(ggml_op_pool op) {
  return std::array{"GGML_OP_POOL_MAX", "GGML_OP_POOL_AVG"}[op];
}

Argument argument(ggml_sort_order order) {
  return std::array{"GGML_SORT_ORDER_ASC", "GGML_SORT_ORDER_DESC"}[order];
}

Argument argument(ggml_tri_type type) {
  return std::string("GGML_TRI_TYPE_") +
         std::array{"UPPER_DIAG", "UPPER", "LOWER_DIAG", "LOWER"}[type];
}

Node record(Context ctx, std::string function, ggml_type type, const Sizes& ne,
            std::vector<Argument> arguments) {
  Node result = &ctx->tensors.emplace_back();
  result->type = type;
  result->function = std::move(function);
  result->arguments = std::move(arguments);
  std::size_t dense = ggml_element_size(result);
  for (int axis = 0; axis < GGML_MAX_DIMS; dense *= ne[axis++]) {
    result->ne[axis] = ne[axis];
    result->nb[axis] = dense;
  }
  return result;
}

Node as_alias(Node result, Node destination) {
  std::ranges::copy(destination->nb, result->nb);
  return as_view(result, destination, 0);
}

Node ggml_new_tensor(Context ctx, ggml_type type, int dims, const Size* ne) {
  Sizes sizes = {1, 1, 1, 1};
  std::copy_n(ne, dims, sizes.begin());
  return sized(ctx, "ggml_new_tensor", dims_of(sizes), type, sizes, argument(type));
}

Node ggml_view_4d(Context ctx, Node a, Size ne0, Size ne1, Size ne2, Size ne3, std::size_t nb1,
                  std::size_t nb2, std::size_t nb3, std::size_t offset) {
  const Sizes ne = {ne0, ne1, ne2, ne3};
  const std::array nb = {ggml_element_size(a), nb1, nb2, nb3};
  // A view of fewer dims is the same tensor, if the strides that it leaves out are the dense ones.
  int dims = GGML_MAX_DIMS;
  while (dims > dims_of(ne) && nb[dims - 1] == nb[dims - 2] * ne[dims - 2]) --dims;
  Node view = sized(ctx, "ggml_view", dims, a->type, ne, a);
  std::ranges::copy(nb, view->nb);
  for (int axis = 1; axis < dims; ++axis) view->arguments.push_back(argument(nb[axis]));
  view->arguments.push_back(argument(offset));
  return as_view(view, a, offset);
}

Node ggml_reshape_4d(Context ctx, Node a, Size ne0, Size ne1, Size ne2, Size ne3) {
  const Sizes ne = {ne0, ne1, ne2, ne3};
  return as_view(sized(ctx, "ggml_reshape", dims_of(ne), a->type, ne, a), a, 0);
}

Node ggml_permute(Context ctx, Node a, int to0, int to1, int to2, int to3) {
  return permuted(made(ctx, __func__, a->type, {}, a, to0, to1, to2, to3), a, {to0, to1, to2, to3});
}

Node ggml_transpose(Context ctx, Node a) {
  return permuted(made(ctx, __func__, a->type, {}, a), a, {1, 0, 2, 3});
}

Node ggml_custom_4d(Context ctx, ggml_type type, Size ne0, Size ne1, Size ne2, Size ne3,
                    Node* sources, int count, ggml_custom_op_t kernel, int /*tasks*/,
                    void* /*user*/) {
  Node result = record(ctx, __func__, type, {ne0, ne1, ne2, ne3}, {sources, sources + count});
  std::copy_n(sources, count, result->src);
  result->kernel = kernel;
  return result;
}

}  // namespace strain::fuzz::ggml

#pragma once

// The tensor of stand_in/ggml.h: ggml's sizes and strides, and the call that made it.

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <variant>
#include <vector>

namespace strain::fuzz::ggml {

inline constexpr int GGML_MAX_DIMS = 4;

enum ggml_type {
  GGML_TYPE_F16,
  GGML_TYPE_BF16,
  GGML_TYPE_F32,
  GGML_TYPE_F64,
  GGML_TYPE_I32,
  GGML_TYPE_I64
};
enum ggml_op_pool { GGML_OP_POOL_MAX, GGML_OP_POOL_AVG };
enum ggml_sort_order { GGML_SORT_ORDER_ASC, GGML_SORT_ORDER_DESC };
enum ggml_tri_type {
  GGML_TRI_TYPE_UPPER_DIAG,
  GGML_TRI_TYPE_UPPER,
  GGML_TRI_TYPE_LOWER_DIAG,
  GGML_TRI_TYPE_LOWER
};

struct ggml_tensor;
using Node = ggml_tensor*;
using Size = std::int64_t;
using Sizes = std::array<Size, GGML_MAX_DIMS>;
using ggml_custom_op_t = void (*)(Node result, int thread, int threads, void* user);
/// A tensor, or the source text of anything else.
using Argument = std::variant<Node, std::string>;

struct ggml_tensor {
  ggml_type type;
  Size ne[GGML_MAX_DIMS];
  std::size_t nb[GGML_MAX_DIMS];
  /// Only a custom node has these.
  Node src[2];
  ggml_custom_op_t kernel;
  Node view_src;
  std::size_t view_offs;
  /// Null but for a tensor whose data is known beforehand, and its views.
  void* data;

  std::string function;
  /// Those after the context.
  std::vector<Argument> arguments;
};

/// Holds its tensors in the order of their making.
struct ggml_context {
  std::deque<ggml_tensor> tensors;
};
using Context = ggml_context*;

std::size_t ggml_element_size(Node a);
Size ggml_nelements(Node a);
std::size_t ggml_nbytes(Node a);
bool ggml_is_empty(Node a);
bool ggml_is_matrix(Node a);
bool ggml_is_transposed(Node a);
bool ggml_is_contiguous(Node a);
bool ggml_is_contiguous_channels(Node a);
bool ggml_are_same_shape(Node a, Node b);
bool ggml_can_repeat(Node a, Node b);
void ggml_unravel_index(Node a, Size at, Size* i0, Size* i1, Size* i2, Size* i3);

inline Sizes sizes_of(Node a) { return std::to_array(a->ne); }
Sizes resized(Node a, int axis, Size size);

inline Argument argument(Node a) { return a; }
Argument argument(std::integral auto value) { return std::to_string(value); }
Argument argument(float value);
Argument argument(ggml_type type);
Argument argument(ggml_op_pool op);
Argument argument(ggml_sort_order order);
Argument argument(ggml_tri_type type);

/// A contiguous tensor, as the result of a call.
Node record(Context ctx, std::string function, ggml_type type, const Sizes& ne,
            std::vector<Argument> arguments);
Node made(Context ctx, const char* function, ggml_type type, const Sizes& ne, auto... arguments) {
  return record(ctx, function, type, ne, {argument(arguments)...});
}
/// Turns `result` into the view of `destination` that an op returns when it writes there.
Node as_alias(Node result, Node destination);

template <std::size_t size>
struct FunctionName {
  constexpr FunctionName(const char (&name)[size]) { std::copy_n(name, size, text); }
  char text[size];
};

template <FunctionName name, typename... Rest>
Node alike(Context ctx, Node a, Rest... rest) {
  return made(ctx, name.text, a->type, sizes_of(a), a, rest...);
}

template <FunctionName name, typename... Rest>
Node aliased(Context ctx, Node a, Rest... rest) {
  return as_alias(alike<name>(ctx, a, rest...), a);
}

}  // namespace strain::fuzz::ggml

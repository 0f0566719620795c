#pragma once

// A program's shapes, layouts and dtypes in ggml's terms. Every node has four axes, and axis 0 is
// the program's last dim. A function here throws Unsupported where ggml would abort.

#include <array>

#include "fuzz/engines/ggml/calls.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz::ggml {

/// One number for each axis.
using Axes = std::array<int, GGML_MAX_DIMS>;
using Extents = std::array<std::int64_t, GGML_MAX_DIMS>;

/// Declares a precondition: something that ggml.h demands, or a GGML_ASSERT or GGML_ABORT enforces.
/// A plain `assert` is none, since a release build goes on to a wrong result.
void need(bool holds, const char* what);
void need_contiguous(Node a);
/// The assert `nb[0] == ggml_type_size(type)`, which also applies to rows of one element.
void need_packed_rows(Node a);
bool has_packed_rows(Node a);
/// For an argument that ggml takes as an `int`.
int as_int(std::int64_t value);

ggml_type type_of(DType dtype);
/// Quantised blocks count as bytes.
DType dtype_of(ggml_type type);
Extents extents_of(const Ints& shape);
Extents extents_of(Node a);
/// In elements of `dtype_of` its type.
std::int64_t stored_elements(Node a);
/// The node that owns the memory of `a`.
Node storage_of(Node a);
/// Has `rank` dims, unless the node has more. The offset is from `storage_of(a)`.
Layout layout_of(Node a, std::size_t rank);

/// A view with `layout`, whose offset is from the first element of `a`.
Node strided(Context ctx, Node a, const Layout& layout);
/// A view whose axis `i` is axis `order[i]` of `a`.
Node arranged(Context ctx, Node a, const Axes& order);
/// A view in which axis `from` has moved to `to`, and the others keep their order.
Node moved(Context ctx, Node a, int from, int to);

// These give `a` itself if there is nothing to do.
Node reshaped(Context ctx, Node a, const Extents& extents);
Node repeated(Context ctx, Node a, const Extents& extents);
Node converted(Context ctx, Node a, ggml_type type);
/// For the result of an op that gives f32 whatever it takes. One of another type is left as it is,
/// for the oracle to see.
Node converted_from_f32(Context ctx, Node result, ggml_type type);

/// Demands that ggml_cpy and ggml_cast have a kernel for the two types.
void need_conversion(ggml_type from, ggml_type to);

}  // namespace strain::fuzz::ggml

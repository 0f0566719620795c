// The ops that ggml has along one fixed axis: reductions, orderings and indexing. The line's dim is
// moved there in a view, and moved back in the result.

#include <cmath>
#include <set>
#include <utility>

#include "fuzz/engines/ggml/ops.h"

namespace strain::fuzz::ggml {
namespace {

/// The element of `a` at `index`, where an axis of size 1 broadcasts.
template <typename T>
T& element(Node a, const Extents& index) {
  std::size_t offset = 0;
  for (int axis = 0; axis < GGML_MAX_DIMS; ++axis) {
    offset += index[axis] % a->ne[axis] * a->nb[axis];
  }
  return *reinterpret_cast<T*>(static_cast<std::byte*>(a->data) + offset);
}

Node custom(Context ctx, ggml_type type, const Extents& ne, Nodes sources,
            ggml_custom_op_t kernel) {
  const auto make = [&] {
    return ggml_custom_4d(ctx.own, type, ne[0], ne[1], ne[2], ne[3], sources.data(),
                          static_cast<int>(sources.size()), kernel, 1, nullptr);
  };
  if (ctx.log == nullptr) return make();
  return ctx.log->add(ctx.own, {"ggml_custom_4d", {sources.begin(), sources.end()}, kernel}, make);
}

/// A custom node, each of whose elements is what `value` gives for the node and the index.
template <auto value>
Node tabulated(Context ctx, ggml_type type, const Extents& ne, Nodes sources) {
  const auto kernel = [](Node result, int thread, int /*threads*/, void* /*user*/) {
    for (std::int64_t at = 0; thread == 0 && at < ggml_nelements(result); ++at) {
      Extents index{};
      ggml_unravel_index(result, at, &index[0], &index[1], &index[2], &index[3]);
      element<decltype(value(result, index))>(result, index) = value(result, index);
    }
  };
  return custom(ctx, type, ne, std::move(sources), kernel);
}

// A program's indices are i64 and ggml's are i32, and it has no conversion between them.
template <typename To, typename From>
To same_index(Node result, const Extents& index) {
  return static_cast<To>(element<From>(result->src[0], index));
}

Node widened(Context ctx, Node indices) {
  return tabulated<same_index<std::int64_t, std::int32_t>>(ctx, GGML_TYPE_I64, extents_of(indices),
                                                           {indices});
}

Node narrowed(Context ctx, Node indices, const Extents& extents) {
  return tabulated<same_index<std::int32_t, std::int64_t>>(ctx, GGML_TYPE_I32, extents, {indices});
}

float picked_value(Node result, const Extents& index) {
  Extents source = index;
  source[0] = element<std::int32_t>(result->src[1], index);
  const bool exists = source[0] >= 0 && source[0] < result->src[0]->ne[0];
  return exists ? element<float>(result->src[0], source) : NAN;
}

int line_axis(const Line& line) { return line.axis(line.args.integer("dim")); }

/// The operand with one row for each element of a reduction's result.
Node reduced_rows(const Line& line) {
  const Ints dims = line.args.ints("dim");
  if (dims.size() == 1) return moved(line.ctx, line.input(), line.axis(dims[0]), 0);
  need(dims.empty() || dims.size() == line.rank(), "one dim to reduce, or all");
  return reshaped(line.ctx, line.input(), {ggml_nelements(line[0]), 1, 1, 1});
}

Nodes as_result(const Line& line, Node a) {
  return {reshaped(line.ctx, a, extents_of(line.result_shape()))};
}

Nodes sum(const Line& line) {
  const Ints dims = line.args.ints("dim");
  Node a = line.input();
  const bool is_last = dims.size() == 1 && line.axis(dims[0]) == 0;
  const bool by_rows = is_last && a->type == GGML_TYPE_F32;
  if (!by_rows && (dims.empty() || dims.size() >= line.rank())) return {GGML(sum)(line.ctx, a)};
  need(a->type == GGML_TYPE_F32, "f32 to sum along some dims");
  need_packed_rows(a);
  if (by_rows) return as_result(line, GGML(sum_rows)(line.ctx, a));
  Extents kept = extents_of(a);
  for (const std::int64_t dim : dims) kept[line.axis(dim)] = 1;
  Node shape = GGML(new_tensor_4d)(line.ctx, a->type, kept[0], kept[1], kept[2], kept[3]);
  return as_result(line, GGML(repeat_back)(line.ctx, a, shape));
}

Nodes mean(const Line& line) { return as_result(line, GGML(mean)(line.ctx, reduced_rows(line))); }

Nodes argmax(const Line& line) {
  Node rows = reduced_rows(line);
  need(ggml_is_matrix(rows), "a matrix");
  return as_result(line, widened(line.ctx, GGML(argmax)(line.ctx, rows)));
}

Nodes cumsum(const Line& line) {
  Node rows = moved(line.ctx, line.input(), line_axis(line), 0);
  need_packed_rows(rows);
  return {moved(line.ctx, GGML(cumsum)(line.ctx, rows), 0, line_axis(line))};
}

Nodes softmax(const Line& line) {
  Node rows = moved(line.ctx, line.input(), line_axis(line), 0);
  need_contiguous(rows);
  return {moved(line.ctx, GGML(soft_max)(line.ctx, rows), 0, line_axis(line))};
}

Nodes normalized(const Line& line, Function<Node, float> norm) {
  const std::size_t dims = line.args.ints("normalized_shape").size();
  Extents extents = extents_of(line[0]);
  for (std::size_t axis = 1; axis < dims; ++axis) extents[0] *= std::exchange(extents[axis], 1);
  Node rows = reshaped(line.ctx, line[0], extents);
  need_packed_rows(rows);
  Node y = norm(line.ctx, rows, static_cast<float>(line.args.real("eps")));
  y = reshaped(line.ctx, y, extents_of(line[0]));
  if (line.operands() > 1) y = times(line.ctx, y, line[1]);
  return {line.operands() > 2 ? plus(line.ctx, y, line[2]) : y};
}

/// ggml gives only the indices. The values are read through them.
Nodes ordered(const Line& line, const std::function<Node(Node rows)>& order) {
  Node rows = moved(line.ctx, line[0], line_axis(line), 0);
  Node indices = order(rows);
  Node values =
      tabulated<picked_value>(line.ctx, GGML_TYPE_F32, extents_of(indices), {rows, indices});
  return {moved(line.ctx, values, 0, line_axis(line)),
          moved(line.ctx, widened(line.ctx, indices), 0, line_axis(line))};
}

Nodes sort(const Line& line) {
  need(!line.args.flag("stable"), "a sort that need not be stable");
  const auto order = line.args.flag("descending") ? GGML_SORT_ORDER_DESC : GGML_SORT_ORDER_ASC;
  return ordered(line, [&](Node rows) { return GGML(argsort)(line.ctx, rows, order); });
}

Nodes topk(const Line& line) {
  need(line.args.flag("largest"), "largest=true");
  const auto top = line.args.flag("sorted") ? GGML(argsort_top_k) : GGML(top_k);
  return ordered(line,
                 [&](Node rows) { return top(line.ctx, rows, as_int(line.args.integer("k"))); });
}

Node picked_rows(const Line& line, Node table, Node indices) {
  return converted_from_f32(line.ctx, rows_at(line.ctx, table, indices), table->type);
}

Nodes embedding(const Line& line) {
  Node indices = reshaped(line.ctx, line[1], {ggml_nelements(line[1]), 1, 1, 1});
  return as_result(line, picked_rows(line, line[0], indices));
}

Nodes index_select(const Line& line) {
  Node rows = picked_rows(line, moved(line.ctx, line[0], line_axis(line), 1), line[1]);
  return {moved(line.ctx, rows, 1, line_axis(line))};
}

/// For the ops that index single elements: a view whose rows have one element, and along whose axis
/// 1 runs the line's dim.
Node single_rows(const Line& line, Node a) {
  need(line.rank() < GGML_MAX_DIMS, "a spare axis");
  return moved(line.ctx, moved(line.ctx, a, line_axis(line), 0), GGML_MAX_DIMS - 1, 0);
}

Node from_single_rows(const Line& line, Node rows) {
  return moved(line.ctx, moved(line.ctx, rows, 0, GGML_MAX_DIMS - 1), 0, line_axis(line));
}

Node element_indices(const Line& line, Node table) {
  Node indices = moved(line.ctx, line[1], line_axis(line), 0);
  need(indices->ne[1] == table->ne[2] && indices->ne[2] == table->ne[3],
       "an index that covers the other dims");
  return indices;
}

Nodes gather(const Line& line) {
  Node table = single_rows(line, line[0]);
  return {from_single_rows(line, picked_rows(line, table, element_indices(line, table)))};
}

/// A whole run has only lines that have passed this with their data.
bool repeats_a_row(Node indices) {
  for (std::int64_t lane = 0; indices->data != nullptr && lane < indices->ne[1] * indices->ne[2];
       ++lane) {
    const char* const start = static_cast<const char*>(indices->data) +
                              lane % indices->ne[1] * indices->nb[1] +
                              lane / indices->ne[1] * indices->nb[2];
    std::set<std::string_view> rows;
    for (std::int64_t k = 0; k < indices->ne[0]; ++k) {
      if (!rows.emplace(start + k * indices->nb[0], ggml_type_size(indices->type)).second)
        return true;
    }
  }
  return false;
}

Nodes scatter(const Line& line) {
  need(line.operands() == 3 && ggml_are_same_shape(line[1], line[2]),
       "a source of the index's shape");
  Node table = single_rows(line, line[0]);
  Node source = single_rows(line, converted(line.ctx, line[2], GGML_TYPE_F32));
  Node indices = element_indices(line, table);
  // "Undefined behavior if destination rows overlap": ggml.h.
  need(!repeats_a_row(indices), "distinct rows to write");
  return {from_single_rows(line, GGML(set_rows)(line.ctx, table, source, indices))};
}

}  // namespace

Node rows_at(Context ctx, Node table, Node indices) {
  const Extents extents = {indices->ne[0], table->ne[2], table->ne[3], 1};
  return GGML(get_rows)(ctx, table, narrowed(ctx, indices, extents));
}

Node as_blocks(Context ctx, Node bytes, ggml_type type) {
  const auto kernel = [](Node blocks, int thread, int /*threads*/, void* /*user*/) {
    Node from = blocks->src[0];
    for (std::int64_t at = 0; thread == 0 && at < ggml_nelements(from); ++at)
      static_cast<std::int8_t*>(blocks->data)[at] =
          element<std::int8_t>(from, {at % from->ne[0], at / from->ne[0], 0, 0});
  };
  const std::int64_t weights =
      bytes->ne[0] / static_cast<std::int64_t>(ggml_type_size(type)) * ggml_blck_size(type);
  return custom(ctx, type, {weights, bytes->ne[1], 1, 1}, {bytes}, kernel);
}

std::vector<Op> row_ops() {
  const std::vector<DType> readable = {DType::f32, DType::f16, DType::bf16, DType::i32};
  return {
      {"sum", Forms::plain, kFloats, sum},
      {"mean", Forms::plain, kF32, mean},
      {"argmax", Forms::plain, kF32, argmax},
      {"cumsum", Forms::plain, kF32, cumsum},
      {"softmax", Forms::plain, kF32, softmax},
      {"layer_norm", Forms::plain, kF32,
       [](const Line& line) { return normalized(line, GGML(norm)); }},
      {"rms_norm", Forms::plain, kF32,
       [](const Line& line) { return normalized(line, GGML(rms_norm)); }},
      {"embedding", Forms::plain, kFloats, embedding},
      {"sort", Forms::plain, kF32, sort},
      {"topk", Forms::plain, kF32, topk},
      {"index_select", Forms::plain, readable, index_select},
      {"gather", Forms::plain, readable, gather},
      {"scatter", Forms::in_place, kFloats, scatter},
  };
}

}  // namespace strain::fuzz::ggml

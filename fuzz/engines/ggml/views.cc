// The views, and the ops that move elements. ggml has one general view, to which the caller gives
// the sizes, the strides and the offset.

#include <algorithm>

#include "fuzz/engines/ggml/ops.h"

namespace strain::fuzz::ggml {
namespace {

/// The position of a dim, which may count from the end.
std::int64_t wrapped(std::int64_t dim, std::size_t size) {
  return dim < 0 ? dim + static_cast<std::int64_t>(std::max<std::size_t>(size, 1)) : dim;
}

/// Wraps around. That happens only to strides that address nothing.
std::int64_t product(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

/// The operand's layout, from its own first element.
Layout own_layout(const Line& line) {
  Layout layout = layout_of(line[0], line.rank());
  layout.offset = 0;
  return layout;
}

/// `restride` turns the operand's strides and offset into those of the view.
Op view(std::string_view name, void (*restride)(const Arguments&, const Ints& shape, Layout&)) {
  return {name, Forms::plain, kEveryDType, [restride](const Line& line) -> Nodes {
            Layout layout = own_layout(line);
            restride(line.args, line.result_shape(), layout);
            layout.shape = line.result_shape();
            return {strided(line.ctx, line[0], layout)};
          }};
}

/// Moves the start along `dim=` to the index under `key`, and gives that dim.
std::int64_t advance(const Arguments& args, std::string_view key, Layout& layout) {
  const std::int64_t dim = wrapped(args.integer("dim"), layout.shape.size());
  const std::int64_t size = layout.shape[dim];
  const std::int64_t start = args.maybe_integer(key).value_or(0);
  layout.offset = product(std::clamp<std::int64_t>(start < 0 ? start + size : start, 0, size),
                          layout.strides[dim]);
  return dim;
}

void slice(const Arguments& args, const Ints& shape, Layout& layout) {
  const std::int64_t dim = advance(args, "start", layout);
  if (shape[dim] > 1) layout.strides[dim] = product(layout.strides[dim], args.integer("step"));
}

void narrow(const Arguments& args, const Ints& /*shape*/, Layout& layout) {
  advance(args, "start", layout);
}

void select(const Arguments& args, const Ints& /*shape*/, Layout& layout) {
  layout.strides.erase(layout.strides.begin() + advance(args, "index", layout));
}

void expand(const Arguments& /*args*/, const Ints& shape, Layout& layout) {
  const std::size_t added = shape.size() - layout.shape.size();
  layout.strides.insert(layout.strides.begin(), added, 0);
  for (std::size_t dim = added; dim < shape.size(); ++dim) {
    if (shape[dim] != layout.shape[dim - added]) layout.strides[dim] = 0;
  }
}

/// For a shape that differs only in its dims of size 1. Those get the strides of a dense tensor.
void regroup(const Arguments& /*args*/, const Ints& shape, Layout& layout) {
  Ints strides(shape.size());
  std::size_t source = layout.shape.size();
  std::int64_t dense = 1;
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    if (shape[dim] != 1) {
      while (layout.shape[--source] == 1) {
      }
      dense = layout.strides[source];
    }
    strides[dim] = dense;
    dense = product(dense, shape[dim]);
  }
  layout.strides = strides;
}

void diagonal(const Arguments& args, const Ints& shape, Layout& layout) {
  Ints& strides = layout.strides;
  const std::int64_t rows = wrapped(args.integer("dim1"), strides.size());
  const std::int64_t columns = wrapped(args.integer("dim2"), strides.size());
  const std::int64_t offset = shape.back() == 0 ? 0 : args.integer("offset");
  layout.offset = product(std::abs(offset), strides[offset < 0 ? rows : columns]);
  strides.push_back(strides[rows] + strides[columns]);
  strides.erase(strides.begin() + std::max(rows, columns));
  strides.erase(strides.begin() + std::min(rows, columns));
}

void unfold(const Arguments& args, const Ints& shape, Layout& layout) {
  Ints& strides = layout.strides;
  if (strides.empty()) return strides.push_back(1);
  const std::int64_t dim = wrapped(args.integer("dimension"), strides.size());
  strides.push_back(strides[dim]);
  if (shape[dim] > 1) strides[dim] = product(strides[dim], args.integer("step"));
}

Nodes as_strided(const Line& line) {
  Layout layout = layout_of(line[0], line.rank());
  layout.shape = line.result_shape();
  layout.strides = line.args.ints("stride");
  layout.offset = line.args.maybe_integer("storage_offset").value_or(layout.offset);
  // In a run line by line, a leaf keeps the line that made the storage out of this line's graph.
  Node storage = storage_of(line[0]);
  if (storage->data != nullptr && line.ctx.log == nullptr)
    storage = ggml_view_tensor(line.ctx.own, storage);
  return {strided(line.ctx, storage, layout)};
}

Nodes chunk(const Line& line) {
  Layout layout = own_layout(line);
  const std::int64_t dim = wrapped(line.args.integer("dim"), line.rank());
  Nodes pieces;
  for (const Meant& piece : line.call.results) {
    layout.shape = piece.shape;
    pieces.push_back(strided(line.ctx, line[0], layout));
    layout.offset += product(piece.shape[dim], layout.strides[dim]);
  }
  return pieces;
}

Nodes transpose(const Line& line) {
  Axes order = {0, 1, 2, 3};
  std::swap(order[line.axis(line.args.integer("dim0"))],
            order[line.axis(line.args.integer("dim1"))]);
  return {arranged(line.ctx, line[0], order)};
}

Nodes permute(const Line& line) {
  Axes order = {0, 1, 2, 3};
  const Ints dims = line.args.ints("dims");
  std::transform(dims.rbegin(), dims.rend(), order.begin(),
                 [&](std::int64_t dim) { return line.axis(dim); });
  return {arranged(line.ctx, line[0], order)};
}

Nodes reshape_as_view(const Line& line) {
  return {reshaped(line.ctx, line[0], extents_of(line.result_shape()))};
}

Nodes reshape(const Line& line) {
  if (ggml_is_contiguous(line[0])) return reshape_as_view(line);
  const Extents ne = extents_of(line.result_shape());
  return {GGML(cont_4d)(line.ctx, line[0], ne[0], ne[1], ne[2], ne[3])};
}

Nodes to(const Line& line) {
  const ggml_type type = type_of(line.args.dtype("dtype"));
  need_conversion(line[0]->type, type);
  return {GGML(cast)(line.ctx, line[0], type)};
}

Nodes copy(const Line& line) {
  need_conversion(line[1]->type, line[0]->type);
  return {GGML(cpy)(line.ctx, repeated(line.ctx, line[1], extents_of(line[0])), line[0])};
}

Nodes fill(const Line& line) {
  need_contiguous(line[0]);
  return {GGML(fill_inplace)(line.ctx, line[0], static_cast<float>(line.args.real("value")))};
}

Nodes join(const Line& line, bool stacks) {
  const int axis = Line::axis(line.args.integer("dim"), line.result_shape().size());
  const auto piece = [&](std::size_t operand) {
    return moved(line.ctx, line.input(operand), stacks ? GGML_MAX_DIMS - 1 : axis, axis);
  };
  if (line.operands() == 1) return {GGML(dup)(line.ctx, piece(0))};
  Node joined = piece(0);
  for (std::size_t operand = 1; operand < line.operands(); ++operand) {
    joined = GGML(concat)(line.ctx, joined, piece(operand), axis);
  }
  return {joined};
}

Nodes roll(const Line& line) {
  need(!ggml_is_empty(line[0]), "a shift that is less than its dim");
  const Ints shifts = line.args.ints("shifts");
  const Ints dims = line.args.ints("dims");
  Node a = dims.empty() ? reshaped(line.ctx, line[0], {ggml_nelements(line[0]), 1, 1, 1}) : line[0];
  need_packed_rows(a);
  Axes by{};
  for (std::size_t k = 0; k < shifts.size(); ++k) {
    const int axis = dims.empty() ? 0 : line.axis(dims[k]);
    by[axis] = as_int((by[axis] + shifts[k] % a->ne[axis]) % a->ne[axis]);
  }
  return {
      reshaped(line.ctx, GGML(roll)(line.ctx, a, by[0], by[1], by[2], by[3]), extents_of(line[0]))};
}

Nodes triangle(const Line& line, bool upper) {
  Node a = line[0];
  const std::int64_t diagonal = line.args.integer("diagonal");
  const bool is_strict = diagonal == (upper ? 1 : -1);
  if (!line.in_place()) need_contiguous(a);
  if (!line.in_place() && a->ne[0] == a->ne[1] && (diagonal == 0 || is_strict)) {
    const ggml_tri_type strict = upper ? GGML_TRI_TYPE_UPPER : GGML_TRI_TYPE_LOWER;
    const ggml_tri_type whole = upper ? GGML_TRI_TYPE_UPPER_DIAG : GGML_TRI_TYPE_LOWER_DIAG;
    return {GGML(tri)(line.ctx, a, is_strict ? strict : whole)};
  }
  need(!upper && diagonal >= 0, "a square matrix cut at its diagonal, or a causal mask");
  need_packed_rows(a);
  return {(line.in_place() ? GGML(diag_mask_zero_inplace) : GGML(diag_mask_zero))(
      line.ctx, a, as_int(diagonal))};
}

Op copying(std::string_view name, Function<Node> copy) {
  return {name, Forms::plain, kEveryDType,
          [copy](const Line& line) -> Nodes { return {copy(line.ctx, line[0])}; }};
}

}  // namespace

std::vector<Op> view_ops() {
  return {
      {"view", Forms::plain, kEveryDType, reshape_as_view},
      {"reshape", Forms::plain, kEveryDType, reshape},
      {"transpose", Forms::plain, kEveryDType, transpose},
      {"permute", Forms::plain, kEveryDType, permute},
      view("slice", slice),
      view("narrow", narrow),
      view("select", select),
      view("expand", expand),
      view("squeeze", regroup),
      view("unsqueeze", regroup),
      view("diagonal", diagonal),
      view("unfold", unfold),
      {"chunk", Forms::plain, kEveryDType, chunk},
      {"as_strided", Forms::plain, kEveryDType, as_strided},
      copying("contiguous", GGML(cont)),
      copying("clone", GGML(dup)),
      {"to", Forms::plain, kEveryDType, to},
      {"copy", Forms::in_place, kEveryDType, copy},
      {"fill", Forms::in_place, kF32, fill},
      {"cat", Forms::plain, kEveryDType, [](const Line& line) { return join(line, false); }},
      {"stack", Forms::plain, kEveryDType, [](const Line& line) { return join(line, true); }},
      {"roll", Forms::plain, kF32, roll},
      {"tril", Forms::both, kF32, [](const Line& line) { return triangle(line, false); }},
      {"triu", Forms::plain, kF32, [](const Line& line) { return triangle(line, true); }},
  };
}

}  // namespace strain::fuzz::ggml

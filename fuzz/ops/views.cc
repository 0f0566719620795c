// A view's rule says which element of its source each of its own elements is.

#include <algorithm>
#include <numeric>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/limits.h"

namespace strain::fuzz {
namespace {

/// Adds a view of the first operand. `locate` turns an index of the view into one of the operand.
/// A step along one dim must always move it equally far, as in any view that strides can give.
void add_view(const Line& line, Plan& plan, const Shape& shape,
              const std::function<void(Ints&)>& locate) {
  plan.add(line[0].dtype, shape);
  plan.aliasing = Aliasing::view;
  if (count(shape) == 0) return;
  Ints index;
  const auto source_after_step = [&](std::size_t dim) {
    index.assign(shape.size(), 0);
    if (dim < shape.size() && shape[dim] > 1) index[dim] = 1;
    locate(index);
    return flat_index(index, line[0].shape);
  };
  const std::int64_t first = source_after_step(shape.size());
  Ints steps(shape.size());
  for (std::size_t dim = 0; dim < shape.size(); ++dim) steps[dim] = source_after_step(dim) - first;
  Positions& positions = plan.results.back().positions = strided_positions(shape, steps, first);
  for (std::int32_t& position : positions) position = line[0].positions[position];
}

/// Adds a view that has the first operand's elements in their order.
void add_regrouping(const Line& line, Plan& plan, Shape shape) {
  plan.add(line[0].dtype, std::move(shape));
  plan.aliasing = Aliasing::view;
  plan.results.back().positions = line[0].positions;
}

void add_range(const Line& line, Plan& plan, std::int64_t dim, std::int64_t start,
               std::int64_t length, std::int64_t step = 1) {
  Shape shape = line[0].shape;
  shape[dim] = length;
  add_view(line, plan, shape, [&](Ints& index) { index[dim] = start + index[dim] * step; });
}

std::int64_t existing_dim(const Line& line) {
  always_refuse_unless(line[0].rank() > 0, "a 0-dim tensor has no dim to take from");
  return dim_of(line);
}

Shape target_shape(const Line& line) {
  Shape shape = line.args.ints("shape");
  const auto open = std::find(shape.begin(), shape.end(), -1);
  if (open != shape.end()) *open = 1;
  for (const std::int64_t size : shape) always_refuse_unless(size >= 0, "a size is negative");
  if (open != shape.end()) {
    always_refuse_unless(wide_count(shape) != 0, "the size marked -1 could be anything");
    *open = static_cast<std::int64_t>(line[0].count() / wide_count(shape));
  }
  always_refuse_unless(wide_count(shape) == line[0].count(),
                       "the shape has another number of elements");
  return shape;
}

void propose_shape(Draft& d) {
  std::int64_t rest = d.any().count();
  Shape shape(d.between(rest == 1 ? 0 : 1, 4), 1);
  for (std::int64_t factor = 2; rest > 1; ++factor) {
    if (factor * factor > rest) factor = rest;
    for (; rest % factor == 0; rest /= factor) d.random().among(shape) *= factor;
  }
  if (rest == 0) {
    for (std::int64_t& size : shape) size = d.between(0, 3);
    d.random().among(shape) = 0;
  } else if (!shape.empty() && d.percent(30)) {
    d.random().among(shape) = -1;
  }
  d.set("shape", list_of(shape));
}

void transpose_rule(const Line& line, Plan& plan) {
  const std::int64_t first = wrap_dim(line.args.integer("dim0"), line[0].rank());
  const std::int64_t second = wrap_dim(line.args.integer("dim1"), line[0].rank());
  if (first == second) return add_regrouping(line, plan, line[0].shape);
  Shape shape = line[0].shape;
  std::swap(shape[first], shape[second]);
  add_view(line, plan, shape, [&](Ints& index) { std::swap(index[first], index[second]); });
}

void permute_rule(const Line& line, Plan& plan) {
  Ints dims = line.args.ints("dims");
  refuse_unless(std::ssize(dims) == line[0].rank(), "there must be one entry for each dim");
  dim_set(dims, line[0].rank());
  Shape shape;
  for (std::int64_t& dim : dims)
    shape.push_back(line[0].shape[dim = wrap_dim(dim, line[0].rank())]);
  Ints permuted;
  add_view(line, plan, shape, [&](Ints& index) {
    permuted = index;
    for (std::size_t at = 0; at < dims.size(); ++at) index[dims[at]] = permuted[at];
  });
}

void slice_rule(const Line& line, Plan& plan) {
  const std::int64_t dim = existing_dim(line);
  const std::int64_t size = line[0].shape[dim];
  const std::int64_t step = line.args.integer("step");
  refuse_unless(step > 0, "the step is not positive");
  allow_refusal_if_huge(step, plan);
  const auto bound = [&](std::string_view key, std::int64_t fallback) {
    const std::int64_t given = line.args.maybe_integer(key).value_or(fallback);
    return std::clamp<std::int64_t>(given < 0 ? given + size : given, 0, size);
  };
  const std::int64_t start = bound("start", 0);
  const std::int64_t end = bound("end", size);
  add_range(line, plan, dim, start, end > start ? (end - start - 1) / step + 1 : 0, step);
}

void narrow_rule(const Line& line, Plan& plan) {
  const std::int64_t dim = existing_dim(line);
  const std::int64_t size = line[0].shape[dim];
  std::int64_t start = line.args.integer("start");
  const std::int64_t length = line.args.integer("length");
  if (start < 0) start += size;
  refuse_unless(start >= 0 && length >= 0 && Wide{start} + length <= size,
                "the range is outside the dim");
  add_range(line, plan, dim, start, length);
}

void select_rule(const Line& line, Plan& plan) {
  const std::int64_t dim = existing_dim(line);
  const std::int64_t size = line[0].shape[dim];
  const std::int64_t at = line.args.integer("index");
  always_refuse_unless(at >= -size && at < size, "the index is outside the dim");
  add_range(line, plan, dim, at < 0 ? at + size : at, 1);
  Shape& shape = plan.results[0].shape;
  shape.erase(shape.begin() + dim);
}

void expand_rule(const Line& line, Plan& plan) {
  Shape shape = line.args.ints("shape");
  const std::int64_t added = std::ssize(shape) - line[0].rank();
  refuse_unless(added >= 0, "the shape has fewer dims than the tensor");
  for (std::int64_t dim = 0; dim < line[0].rank(); ++dim) {
    std::int64_t& size = shape[added + dim];
    if (size == -1) size = line[0].shape[dim];
    refuse_unless(size == line[0].shape[dim] || line[0].shape[dim] == 1,
                  "only a size of 1 can expand");
  }
  add_view(line, plan, shape, [&](Ints& index) {
    index.erase(index.begin(), index.begin() + added);
    for (std::size_t dim = 0; dim < index.size(); ++dim) index[dim] %= line[0].shape[dim];
  });
}

void squeeze_rule(const Line& line, Plan& plan) {
  const std::vector<bool> named = dim_set(line.args.ints("dim"), line[0].rank());
  Shape shape;
  for (std::int64_t dim = 0; dim < line[0].rank(); ++dim) {
    const bool goes = line[0].shape[dim] == 1 && (named[dim] || !line.args.has("dim"));
    if (!goes) shape.push_back(line[0].shape[dim]);
  }
  add_regrouping(line, plan, shape);
}

void unsqueeze_rule(const Line& line, Plan& plan) {
  Shape shape = line[0].shape;
  shape.insert(shape.begin() + wrap_dim(line.args.integer("dim"), line[0].rank() + 1), 1);
  add_regrouping(line, plan, shape);
}

void chunk_rule(const Line& line, Plan& plan) {
  const std::int64_t dim = existing_dim(line);
  const std::int64_t size = line[0].shape[dim];
  const std::int64_t chunks = line.args.integer("chunks");
  always_refuse_unless(chunks > 0, "the number of chunks is not positive");
  allow_refusal_if_huge(chunks, plan);
  const std::int64_t length = size == 0 ? 0 : (size - 1) / chunks + 1;
  const std::int64_t pieces = size == 0 ? chunks : (size - 1) / length + 1;
  if (pieces > kMaxInstructions) {
    throw OverLimit{"the line is over the limit of " + std::to_string(kMaxInstructions) +
                    " results"};
  }
  for (std::int64_t piece = 0; piece < pieces; ++piece) {
    add_range(line, plan, dim, piece * length, std::min(length, size - piece * length));
  }
}

void diagonal_rule(const Line& line, Plan& plan) {
  const Tensor& x = line[0];
  const std::int64_t rows = wrap_dim(line.args.integer("dim1"), x.rank());
  const std::int64_t columns = wrap_dim(line.args.integer("dim2"), x.rank());
  always_refuse_unless(rows != columns, "the two dims are the same");
  const Wide offset = line.args.integer("offset");
  const Wide first_row = std::max<Wide>(-offset, 0);
  const Wide first_column = std::max<Wide>(offset, 0);
  const Wide length = std::min(x.shape[rows] - first_row, x.shape[columns] - first_column);
  Shape shape;
  for (std::int64_t dim = 0; dim < x.rank(); ++dim) {
    if (dim != rows && dim != columns) shape.push_back(x.shape[dim]);
  }
  shape.push_back(static_cast<std::int64_t>(std::max<Wide>(length, 0)));
  add_view(line, plan, shape, [&](Ints& index) {
    const std::int64_t step = index.back();
    index.pop_back();
    index.insert(index.begin() + std::min(rows, columns), 0);
    index.insert(index.begin() + std::max(rows, columns), 0);
    index[rows] = static_cast<std::int64_t>(first_row + step);
    index[columns] = static_cast<std::int64_t>(first_column + step);
  });
}

void unfold_rule(const Line& line, Plan& plan) {
  const std::int64_t dim = wrap_dim(line.args.integer("dimension"), line[0].rank());
  const std::int64_t size = line.args.integer("size");
  const std::int64_t step = line.args.integer("step");
  refuse_unless(size >= 0 && size <= line[0].size(dim), "the window does not fit the dim");
  refuse_unless(step > 0, "the step is not positive");
  allow_refusal_if_huge(step, plan);
  Shape shape = line[0].shape;
  if (!shape.empty()) shape[dim] = (shape[dim] - size) / step + 1;
  shape.push_back(size);
  add_view(line, plan, shape, [&](Ints& index) {
    if (index.size() > 1) index[dim] = index[dim] * step + index.back();
    index.pop_back();
  });
}

void as_strided_rule(const Line& line, Plan& plan) {
  const Tensor& x = line[0];
  const Shape shape = line.args.ints("shape");
  const Ints strides = line.args.ints("stride");
  always_refuse_unless(strides.size() == shape.size(), "there must be one stride for each dim");
  plan.add(x.dtype, shape);
  plan.reads_storage = true;
  if (x.count() == 0) throw Illegal{Legality::off_limits, "an empty tensor may have any storage"};
  const std::int64_t offset = line.args.maybe_integer("storage_offset").value_or(x.positions[0]);
  refuse_unless(offset >= 0, "the offset is negative");
  for (const std::int64_t stride : strides) refuse_unless(stride >= 0, "a stride is negative");
  if (extent(shape, strides, offset) > x.storage->elements) {
    undecided_unless(count(shape) > 0, "an empty view lies outside the storage");
    throw Illegal{x.storage->size_is_known ? Legality::must_refuse : Legality::off_limits,
                  "the view reaches outside the storage"};
  }
  plan.aliasing = Aliasing::view;
  const Positions& positions = plan.results[0].positions =
      strided_positions(shape, strides, offset);
  plan.irregular = repeats(x.positions) || count_shared(positions, x.positions) < count(shape);
}

void propose_as_strided(Draft& d) {
  const Tensor& x = d.any();
  std::int64_t room = x.storage->elements - 1;
  if (room < 0) return;
  if (x.count() > 0 && d.percent(30)) {
    room -= x.positions[0];
  } else {
    const std::int64_t offset = d.percent(50) ? 0 : d.between(0, room);
    d.set("storage_offset", offset);
    room -= offset;
  }
  Shape shape(d.between(0, 3));
  Ints strides;
  for (std::int64_t& size : shape) {
    size = d.size();
    strides.push_back(size > 1 ? d.between(0, room / (size - 1)) : d.or_extreme(d.between(0, 9)));
    if (size > 1) room -= strides.back() * (size - 1);
  }
  d.set("shape", list_of(shape));
  d.set("stride", list_of(strides));
}

/// Takes any tensor with dims, picks a dim of it, and gives that dim's size.
std::int64_t propose_dim(Draft& d, std::string_view key = "dim") {
  const Tensor& x = d.any(1);
  return x.shape[d.dim(key, x.rank())];
}

Op view(std::string_view name, std::vector<Parameter> parameters, void (*rule)(const Line&, Plan&),
        void (*propose)(Draft&)) {
  return {.name = name,
          .parameters = std::move(parameters),
          .dtypes = kStorable,
          .rule = rule,
          .propose = propose};
}

}  // namespace

std::vector<Op> view_ops() {
  return {
      view(
          "view", {required("shape", Type::ints)},
          [](const Line& line, Plan& plan) {
            add_regrouping(line, plan, target_shape(line));
            plan.needs_strides = true;
            refuse_unless(is_strided(line[0].positions, plan.results[0].shape),
                          "no strides give this shape without a copy");
          },
          propose_shape),
      {.name = "reshape",
       .parameters = {required("shape", Type::ints)},
       .dtypes = kStorable,
       .rule =
           [](const Line& line, Plan& plan) {
             add_regrouping(line, plan, target_shape(line));
             const bool can_view = is_strided(line[0].positions, plan.results[0].shape);
             plan.aliasing = can_view ? Aliasing::either : Aliasing::fresh;
           },
       .formula = [](Evaluation& e) { e.out[0] = e.in[0]; },
       .propose = propose_shape,
       .signed_zero = true},
      view("transpose", {required("dim0", Type::integer), required("dim1", Type::integer)},
           transpose_rule,
           [](Draft& d) {
             const std::int64_t rank = d.any(d.percent(90) ? 2 : 0).rank();
             d.dim("dim0", rank);
             d.dim("dim1", rank);
           }),
      view("permute", {required("dims", Type::ints)}, permute_rule,
           [](Draft& d) {
             Ints dims(d.any(d.percent(90) ? 2 : 0).rank());
             std::iota(dims.begin(), dims.end(), d.percent(20) ? -std::ssize(dims) : 0);
             d.random().shuffle(dims);
             d.set("dims", list_of(dims));
           }),
      view("slice",
           {with_default("dim", Type::integer, 0), optional("start", Type::integer),
            optional("end", Type::integer), with_default("step", Type::integer, 1)},
           slice_rule,
           [](Draft& d) {
             const std::int64_t size = propose_dim(d);
             const auto anywhere = [&] { return d.or_extreme(d.between(-size - 1, size + 1)); };
             if (d.percent(60)) d.set("start", d.percent(60) ? d.between(0, size / 2) : anywhere());
             if (d.percent(50))
               d.set("end", d.percent(60) ? d.between(size / 2, size) : anywhere());
             if (d.percent(60)) d.set("step", d.or_extreme(d.between(1, 3)));
           }),
      {.name = "narrow",
       .parameters = {required("dim", Type::integer), required("start", Type::integer),
                      required("length", Type::integer)},
       .dtypes = kStorable,
       .rule = narrow_rule,
       .propose =
           [](Draft& d) {
             const std::int64_t size = propose_dim(d);
             const std::int64_t length = d.between(d.percent(90) ? (size + 1) / 2 : 0, size);
             const std::int64_t start = d.between(0, size - length);
             d.set("start", start < size && d.percent(20) ? start - size : start);
             d.set("length", length);
           },
       .to_show_range =
           [](std::int64_t dim, std::int64_t start, std::int64_t length) {
             return Attributes{{"dim", dim}, {"start", start}, {"length", length}};
           }},
      view("select", {required("dim", Type::integer), required("index", Type::integer)},
           select_rule,
           [](Draft& d) {
             const std::int64_t size = std::max<std::int64_t>(propose_dim(d), 1);
             d.set("index", d.between(-size, size - 1));
           }),
      view("expand", {required("shape", Type::ints)}, expand_rule,
           [](Draft& d) {
             Shape shape = d.any(0, 4).shape;
             for (std::int64_t& size : shape)
               size = size == 1 ? d.size() : d.percent(20) ? -1 : size;
             if (d.percent(60)) shape.insert(shape.begin(), d.size());
             d.set("shape", list_of(shape));
           }),
      view("squeeze", {optional("dim", Type::ints)}, squeeze_rule,
           [](Draft& d) {
             const std::int64_t rank = d.any().rank();
             if (d.percent(60)) d.dim("dim", rank);
           }),
      view("unsqueeze", {required("dim", Type::integer)}, unsqueeze_rule,
           [](Draft& d) { d.dim("dim", d.any(0, 4).rank() + 1); }),
      {.name = "chunk",
       .parameters = {required("chunks", Type::integer), with_default("dim", Type::integer, 0)},
       .max_results = kMaxInstructions,
       .dtypes = kStorable,
       .rule = chunk_rule,
       .propose =
           [](Draft& d) {
             const std::int64_t size = propose_dim(d);
             d.set("chunks",
                   size > 0 && size < 8 ? d.or_extreme(d.between(1, 4)) : d.between(1, 4));
           }},
      view("diagonal",
           {with_default("offset", Type::integer, 0), with_default("dim1", Type::integer, 0),
            with_default("dim2", Type::integer, 1)},
           diagonal_rule,
           [](Draft& d) {
             const std::int64_t rank = d.any(2).rank();
             d.set("dim2", (d.dim("dim1", rank) + d.between(1, rank - 1)) % rank);
             if (d.percent(60)) d.set("offset", d.or_extreme(d.between(-2, 2)));
           }),
      view("unfold",
           {required("dimension", Type::integer), required("size", Type::integer),
            required("step", Type::integer)},
           unfold_rule,
           [](Draft& d) {
             const Tensor& x = d.any(d.percent(95) ? 1 : 0, 4);
             const std::int64_t size = x.size(d.dim("dimension", x.rank()));
             d.set("size", std::min(size, d.between(d.percent(95) ? 1 : 0, 5)));
             d.set("step", d.or_extreme(d.between(1, 3)));
           }),
      {.name = "as_strided",
       .parameters = {required("shape", Type::ints), required("stride", Type::ints),
                      optional("storage_offset", Type::integer)},
       .dtypes = kStorable,
       .rule = as_strided_rule,
       .propose = propose_as_strided,
       .to_show_layout =
           [](const Layout& layout) {
             return Attributes{{"shape", list_of(layout.shape)},
                               {"stride", list_of(layout.strides)},
                               {"storage_offset", layout.offset}};
           }},
      view(
          "detach", {},
          [](const Line& line, Plan& plan) {
            add_regrouping(line, plan, line[0].shape);
            plan.detaches = true;
          },
          [](Draft& d) { d.any(); }),
  };
}

}  // namespace strain::fuzz

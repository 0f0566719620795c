// The ops that take or give an index tensor. MLX gives indices as u32, which programs lack.

#include <algorithm>
#include <numeric>
#include <span>

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {
namespace {

#define SCATTER(function) \
  scatter_elements(s, [](const auto&... given) { return MX(function, given...); })

Array widened(const Array& indices) { return int64_if(indices, mx::uint32); }

Array argmax(const Step& s) {
  const bool keep = s.args.flag("keepdim");
  return widened(s.args.has("dim") ? MX(argmax, s[0], s.axis(), keep) : MX(argmax, s[0], keep));
}

Array argmin(const Step& s) {
  const bool keep = s.args.flag("keepdim");
  return widened(s.args.has("dim") ? MX(argmin, s[0], s.axis(), keep) : MX(argmin, s[0], keep));
}

Arrays sort(const Step& s) {
  need(!s.args.flag("descending"), "MLX sorts only in ascending order");
  return {MX(sort, s[0], s.axis()), widened(MX(argsort, s[0], s.axis()))};
}

// mx::topk gives no indices, and need not order its values as mx::argpartition does. So it gives
// the values only where there is at most one, and gets the lines that it must refuse.
Arrays topk(const Step& s) {
  const int k = s.integer("k");
  if (!s.has_axis() || k < 0 || k > s[0].shape(s.axis())) return {MX(topk, s[0], k, s.axis())};
  const int dim = s.position();
  const bool largest = s.args.flag("largest");
  need(s[0].shape(dim) > 0, "an empty dim has no position to partition at");
  need(k <= 1 || !s.args.flag("sorted"), "MLX partitions, and does not sort the parts");
  mx::Shape start(s.rank(), 0);
  mx::Shape stop = s[0].shape();
  if (largest) start[dim] = stop[dim] - k;
  stop[dim] = start[dim] + k;
  const Array indices =
      MX(slice, MX(argpartition, s[0], largest ? -k : k - 1, s.axis()), start, stop);
  return {largest && k <= 1 ? MX(topk, s[0], k, s.axis()) : MX(take_along_axis, s[0], indices, dim),
          widened(indices)};
}

/// MLX's manual says: "Indexing does not perform bounds checking", and it counts a negative index
/// from the end. The model has looked at the indices of a valid line.
void need_indices_in_range(const Step& s) {
  if (s.is_valid() || is_written(s[1]) || !s.has_axis() || s[1].value().size() == 0) return;
  mx::array indices = mx::contiguous(mx::astype(s[1].value(), mx::int64));
  indices.eval();
  const int size = s[0].shape(s.axis());
  need(std::ranges::all_of(std::span(indices.data<std::int64_t>(), indices.size()),
                           [&](std::int64_t index) { return index >= 0 && index < size; }),
       "MLX does not check the bounds of an index");
}

template <typename Function>
Mapping indexed(Function function) {
  return one([function](const Step& s) {
    need_indices_in_range(s);
    return function(s);
  });
}

/// Whether `inner` has the rank of `outer`, and is no larger in any dim other than `except`.
bool is_within(const Array& inner, const Array& outer, int except = -1) {
  if (inner.ndim() != outer.ndim()) return false;
  for (int dim = 0; dim < inner.ndim(); ++dim) {
    if (dim != except && inner.shape(dim) > outer.shape(dim)) return false;
  }
  return true;
}

/// Whether the dim and the shapes are those of a program's `gather` or scatter.
bool has_valid_shapes(const Step& s) {
  return s.has_axis() && is_within(s[1], s[0], s.position()) &&
         (s.operands().size() < 3 || is_within(s[1], s[2]));
}

/// Whether they are valid for MLX's `along_axis` ops, which broadcast all three operands.
bool broadcasts_along_axis(const Step& s) {
  if (!s.has_axis() || s[1].ndim() != s.rank()) return false;
  std::optional<mx::Shape> sent = broadcast(s[1].shape(), s.operands().back().shape());
  if (!sent) return false;
  (*sent)[sent->size() - s.rank() + s.position()] = 1;
  return broadcast(s[0].shape(), *sent).has_value();
}

/// Whether the line is one call of an `along_axis` op: either its index has the first operand's
/// sizes in every other dim, or that op must refuse it.
bool goes_along_axis(const Step& s) {
  if (!has_valid_shapes(s)) {
    need(!broadcasts_along_axis(s), "MLX broadcasts the index, the source and the array");
    return true;
  }
  mx::Shape shape = s[1].shape();
  shape[s.position()] = s[0].shape(s.axis());
  return shape == s[0].shape();
}

/// An index for each dim, as in Python's x[arange(n)[:, None], index].
struct Coordinates {
  explicit Coordinates(const Step& s) : axes(s.rank()) {
    const int dim = s.position();
    std::iota(axes.begin(), axes.end(), 0);
    for (const int axis : axes) {
      mx::Shape shape(s.rank(), 1);
      shape[axis] = s[1].shape(axis);
      indices.push_back(axis == dim ? s[1] : MX(reshape, s.arange(shape[axis]), shape));
    }
  }

  std::vector<int> axes;
  Arrays indices;
};

Array gather(const Step& s) {
  if (goes_along_axis(s)) return MX(take_along_axis, s[0], s[1], s.axis());
  const Coordinates at(s);
  return MX(reshape, MX(gather, s[0], at.indices, at.axes, mx::Shape(s.rank(), 1)), s[1].shape());
}

Array sent_by(const Step& s) {
  if (s.operands().size() == 2) return MX(broadcast_to, s.scalar("value"), s[1].shape());
  need(s[2].shape() == s[1].shape() || !is_within(s[1], s[2]),
       "MLX takes no source that is larger than the index");
  return s[2];
}

Array scatter_elements(const Step& s, const auto& op) {
  const Coordinates at(s);
  // An update is a slice with the destination's rank.
  mx::Shape shape = s[1].shape();
  shape.resize(2 * shape.size(), 1);
  return op(s[0], at.indices, MX(reshape, sent_by(s), shape), at.axes);
}

Array scatter(const Step& s) {
  return goes_along_axis(s) ? MX(put_along_axis, s[0], s[1], sent_by(s), s.axis())
                            : SCATTER(scatter);
}

Array scatter_add(const Step& s) {
  return goes_along_axis(s) ? MX(scatter_add_axis, s[0], s[1], sent_by(s), s.axis())
                            : SCATTER(scatter_add);
}

Array scatter_reduce(const Step& s) {
  const std::string& how = s.args.word("reduce");
  need(how != "mean" && s.args.flag("include_self"), "MLX has no such scatter");
  need(has_valid_shapes(s), "the adapter makes MLX's indices, so MLX has no shapes to check");
  if (how == "sum") return SCATTER(scatter_add);
  if (how == "prod") return SCATTER(scatter_prod);
  if (how == "amax") return SCATTER(scatter_max);
  return SCATTER(scatter_min);
}

Array index_list(const Step& s) { return s[1].ndim() > 0 ? s[1] : MX(atleast_1d, s[1]); }

Array index_select(const Step& s) {
  need(s[1].ndim() <= 1, "MLX takes an index of any rank");
  return MX(take, s[0], index_list(s), s.axis());
}

// mx::scatter_add takes no negative axis, and may update a part of each slice.
Array index_add(const Step& s) {
  need(s.args.real("alpha") == 1, "MLX has no alpha");
  need(s[1].ndim() <= 1, "MLX takes an index of any rank");
  if (!s.has_axis())
    return MX(scatter_add, s[0], index_list(s), MX(expand_dims, s[2], 0), s.axis());
  const int dim = s.position();
  need(!is_within(s[2], s[0], dim) || is_within(s[0], s[2], dim),
       "MLX takes updates that are smaller than the slices");
  const Array slices = MX(expand_dims, MX(moveaxis, s[2], dim, 0), dim + 1);
  return MX(scatter_add, s[0], index_list(s), slices, dim);
}

}  // namespace

Mappings indexing_mappings() {
  return {
      {"argmax", one(argmax)},
      {"argmin", one(argmin)},
      {"sort", sort},
      {"topk", topk},
      {"gather", indexed(gather)},
      {"index_select", indexed(index_select)},
      {"index_add", indexed(index_add)},
      {"scatter", indexed(scatter)},
      {"scatter_add", indexed(scatter_add)},
      {"scatter_reduce", indexed(scatter_reduce)},
  };
}

}  // namespace strain::fuzz::mlx

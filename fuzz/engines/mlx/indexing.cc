// The ops that take or give an index tensor. MLX gives indices as u32, which programs lack.

#include <numeric>

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {
namespace {

#define SCATTER(function) \
  scatter_elements(s, [](const auto&... given) { return MX(function, given...); })

Array widened(const Array& indices) { return as_type(indices, mx::int64); }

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
// the values only where there is one.
Arrays topk(const Step& s) {
  const int dim = s.position();
  const int k = s.integer("k");
  const bool largest = s.args.flag("largest");
  need(k == 1 || (k > 1 && !s.args.flag("sorted")), "MLX partitions, and does not sort the parts");
  mx::Shape start(s.rank(), 0);
  mx::Shape stop = s[0].shape();
  if (largest) start[dim] = stop[dim] - k;
  stop[dim] = start[dim] + k;
  const Array indices =
      MX(slice, MX(argpartition, s[0], largest ? -k : k - 1, s.axis()), start, stop);
  return {largest && k == 1 ? MX(topk, s[0], k, s.axis()) : MX(take_along_axis, s[0], indices, dim),
          widened(indices)};
}

/// Whether the index has the first operand's sizes in every other dim, as MLX's `along_axis` ops
/// ask. They would broadcast a size of 1.
bool spans_other_dims(const Step& s) {
  const int dim = s.position();
  mx::Shape shape = s[1].shape();
  shape[dim] = s[0].shape(dim);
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
  if (spans_other_dims(s)) return MX(take_along_axis, s[0], s[1], s.axis());
  const Coordinates at(s);
  return MX(reshape, MX(gather, s[0], at.indices, at.axes, mx::Shape(s.rank(), 1)), s[1].shape());
}

Array sent_by(const Step& s) {
  if (s.operands().size() == 2) return MX(broadcast_to, s.scalar("value"), s[1].shape());
  need(s[2].shape() == s[1].shape(), "MLX takes no source that is larger than the index");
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
  return spans_other_dims(s) ? MX(put_along_axis, s[0], s[1], sent_by(s), s.axis())
                             : SCATTER(scatter);
}

Array scatter_add(const Step& s) {
  return spans_other_dims(s) ? MX(scatter_add_axis, s[0], s[1], sent_by(s), s.axis())
                             : SCATTER(scatter_add);
}

Array scatter_reduce(const Step& s) {
  const std::string& how = s.args.word("reduce");
  need(how != "mean" && s.args.flag("include_self"), "MLX has no such scatter");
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

Array index_add(const Step& s) {
  const int dim = s.position();
  need(s.args.real("alpha") == 1, "MLX has no alpha");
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
      {"gather", one(gather)},
      {"index_select", one(index_select)},
      {"index_add", one(index_add)},
      {"scatter", one(scatter)},
      {"scatter_add", one(scatter_add)},
      {"scatter_reduce", one(scatter_reduce)},
  };
}

}  // namespace strain::fuzz::mlx

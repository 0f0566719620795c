// The ops that take or give an index tensor. MLX gives indices as u32, which programs lack.

#include <numeric>

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {
namespace {

using Scatter = mx::array (*)(const mx::array&, const Arrays&, const mx::array&,
                              const std::vector<int>&, mx::StreamOrDevice);

mx::array widened(const mx::array& indices) { return mx::astype(indices, mx::int64); }

mx::array argmax(const Step& s) {
  const bool keep = s.args.flag("keepdim");
  return widened(s.args.has("dim") ? mx::argmax(s[0], s.axis(), keep) : mx::argmax(s[0], keep));
}

mx::array argmin(const Step& s) {
  const bool keep = s.args.flag("keepdim");
  return widened(s.args.has("dim") ? mx::argmin(s[0], s.axis(), keep) : mx::argmin(s[0], keep));
}

Arrays sort(const Step& s) {
  need(!s.args.flag("descending"), "MLX sorts only in ascending order");
  return {mx::sort(s[0], s.axis()), widened(mx::argsort(s[0], s.axis()))};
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
  const mx::array indices =
      mx::slice(mx::argpartition(s[0], largest ? -k : k - 1, s.axis()), start, stop);
  return {largest && k == 1 ? mx::topk(s[0], k, s.axis()) : mx::take_along_axis(s[0], indices, dim),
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
      indices.push_back(axis == dim ? s[1] : mx::reshape(mx::arange(shape[axis]), shape));
    }
  }

  std::vector<int> axes;
  Arrays indices;
};

mx::array gather(const Step& s) {
  if (spans_other_dims(s)) return mx::take_along_axis(s[0], s[1], s.axis());
  const Coordinates at(s);
  return mx::reshape(mx::gather(s[0], at.indices, at.axes, mx::Shape(s.rank(), 1)), s[1].shape());
}

mx::array sent_by(const Step& s) {
  if (s.operands().size() == 2) return mx::broadcast_to(s.scalar("value"), s[1].shape());
  need(s[2].shape() == s[1].shape(), "MLX takes no source that is larger than the index");
  return s[2];
}

mx::array scatter_elements(const Step& s, Scatter op) {
  const Coordinates at(s);
  // An update is a slice with the destination's rank.
  mx::Shape shape = s[1].shape();
  shape.resize(2 * shape.size(), 1);
  return op(s[0], at.indices, mx::reshape(sent_by(s), shape), at.axes, {});
}

mx::array scatter(const Step& s) {
  return spans_other_dims(s) ? mx::put_along_axis(s[0], s[1], sent_by(s), s.axis())
                             : scatter_elements(s, mx::scatter);
}

mx::array scatter_add(const Step& s) {
  return spans_other_dims(s) ? mx::scatter_add_axis(s[0], s[1], sent_by(s), s.axis())
                             : scatter_elements(s, mx::scatter_add);
}

mx::array scatter_reduce(const Step& s) {
  const std::string& how = s.args.word("reduce");
  need(how != "mean" && s.args.flag("include_self"), "MLX has no such scatter");
  if (how == "sum") return scatter_elements(s, mx::scatter_add);
  if (how == "prod") return scatter_elements(s, mx::scatter_prod);
  if (how == "amax") return scatter_elements(s, mx::scatter_max);
  return scatter_elements(s, mx::scatter_min);
}

mx::array index_select(const Step& s) {
  need(s[1].ndim() <= 1, "MLX takes an index of any rank");
  return mx::take(s[0], mx::atleast_1d(s[1]), s.axis());
}

mx::array index_add(const Step& s) {
  const int dim = s.position();
  need(s.args.real("alpha") == 1, "MLX has no alpha");
  const mx::array slices = mx::expand_dims(mx::moveaxis(s[2], dim, 0), dim + 1);
  return mx::scatter_add(s[0], mx::atleast_1d(s[1]), slices, dim);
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

// The ops that move elements without arithmetic or an index tensor.

#include <algorithm>

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {
namespace {

/// The arguments of mx::slice, which mean what those of a Python slice do.
struct Ranges {
  explicit Ranges(const Array& x) : start(x.ndim(), 0), stop(x.shape()), step(x.ndim(), 1) {}

  Array of(const Array& x) const { return MX(slice, x, start, stop, step); }

  mx::Shape start;
  mx::Shape stop;
  mx::Shape step;
};

Array slice(const Step& s) {
  const int dim = s.position();
  Ranges ranges(s[0]);
  if (s.args.has("start")) ranges.start[dim] = s.integer("start");
  if (s.args.has("end")) ranges.stop[dim] = s.integer("end");
  ranges.step[dim] = s.integer("step");
  need(ranges.step[dim] >= 0, "MLX takes a negative step, as Python does");
  return ranges.of(s[0]);
}

// As in Python, a range outside the dim is no error.
Array narrow(const Step& s) {
  s.meant();
  const int dim = s.position();
  const int start = s.integer("start");
  Ranges ranges(s[0]);
  ranges.start[dim] = start < 0 ? start + s[0].shape(dim) : start;
  ranges.stop[dim] = ranges.start[dim] + s.integer("length");
  return ranges.of(s[0]);
}

// What Python's x[::-1] calls. The result has negative strides.
Array flip(const Step& s) {
  s.meant();
  if (s.rank() == 0) return s[0];
  Ranges ranges(s[0]);
  for (const int given : saturated(s.args.ints("dims"))) {
    const int dim = (given + s.rank()) % s.rank();
    ranges.start[dim] = s[0].shape(dim) - 1;
    ranges.stop[dim] = -s[0].shape(dim) - 1;
    ranges.step[dim] = -1;
  }
  return ranges.of(s[0]);
}

Array select(const Step& s) {
  need(s.is_valid() || !s.has_axis(), "MLX does not check the bounds of an index");
  return MX(take, s[0], s.integer("index"), s.axis());
}

// MLX refuses to squeeze a size other than 1, as NumPy does. PyTorch leaves that dim alone.
Array squeeze(const Step& s) {
  if (!s.args.has("dim")) return MX(squeeze, s[0]);
  std::vector<int> axes = saturated(s.args.ints("dim"));
  if (s.is_valid() && s.rank() > 0)
    std::erase_if(axes, [&](int axis) { return s[0].shape(axis) != 1; });
  return MX(squeeze, s[0], axes);
}

Arrays chunk(const Step& s) {
  if (!s.is_valid()) return split(s[0], 1, s.integer("chunks"), s.axis());
  const int dim = s.position();
  const std::vector<Meant>& pieces = s.meant();
  const int count = narrowed(std::ssize(pieces));
  if (pieces.front().shape == pieces.back().shape) {
    return split(s[0], count, count, s.axis());
  }
  mx::Shape cuts;
  for (std::int64_t k = 1; k < std::ssize(pieces); ++k) {
    cuts.push_back(narrowed(k * pieces[0].shape[dim]));
  }
  return split(s[0], count, cuts, s.axis());
}

// The strides of mx::as_strided count in the operand's row-major order, whatever its layout.
Array unfold(const Step& s) {
  const mx::Shape shape = shape_of(s.meant()[0].shape);
  const int dim = s.position("dimension");
  mx::Strides strides(s.rank(), 1);
  for (int k = s.rank() - 1; k > 0; --k) strides[k - 1] = strides[k] * s[0].shape(k);
  const std::int64_t within = strides[dim];
  strides.push_back(within);
  strides[dim] *= s.integer("step");
  return MX(as_strided, s[0], shape, strides, 0);
}

// To PyTorch alone, -1 stands for the size that a dim has.
Array expand(const Step& s) {
  // The nearest `int` could make a valid shape of one with too many elements.
  const std::vector<int> sizes = narrowed(s.args.ints("shape"));
  mx::Shape shape(sizes.begin(), sizes.end());
  for (int back = 1; back <= std::min<std::int64_t>(s.rank(), std::ssize(shape)); ++back) {
    int& size = shape[shape.size() - back];
    if (size == -1) size = s[0].shape(-back);
  }
  return MX(broadcast_to, s[0], shape);
}

Array roll(const Step& s) {
  const std::vector<int> given = narrowed(s.args.ints("shifts"));
  const mx::Shape shifts(given.begin(), given.end());
  const std::vector<int> axes = saturated(s.args.ints("dims"));
  need(axes.empty() ? shifts.size() == 1 : shifts.size() <= axes.size(),
       "MLX takes more shifts than axes");
  return axes.empty() ? MX(roll, s[0], shifts) : MX(roll, s[0], shifts, axes);
}

}  // namespace

Mappings shape_mappings() {
  return {
      {"reshape",
       one([](const Step& s) { return MX(reshape, s[0], shape_of(s.args.ints("shape"))); })},
      {"transpose",
       one([](const Step& s) { return MX(swapaxes, s[0], s.axis("dim0"), s.axis("dim1")); })},
      {"permute",
       one([](const Step& s) { return MX(transpose, s[0], saturated(s.args.ints("dims"))); })},
      {"slice", one(slice)},
      {"narrow", one(narrow)},
      {"select", one(select)},
      {"expand", one(expand)},
      {"squeeze", one(squeeze)},
      {"unsqueeze", one([](const Step& s) { return MX(expand_dims, s[0], s.integer("dim")); })},
      {"chunk", chunk},
      {"diagonal", one([](const Step& s) {
         return MX(diagonal, s[0], s.integer("offset"), s.axis("dim1"), s.axis("dim2"));
       })},
      {"unfold", one(unfold)},
      {"detach", one([](const Step& s) { return MX(stop_gradient, s[0]); })},
      {"contiguous", one([](const Step& s) { return MX(contiguous, s[0]); })},
      {"clone", one([](const Step& s) { return MX(copy, s[0]); })},
      {"to", one([](const Step& s) { return as_type(s[0], to_mlx(s.args.dtype("dtype"))); })},
      {"cat", one([](const Step& s) { return MX(concatenate, s.operands(), s.axis()); })},
      {"stack", one([](const Step& s) { return MX(stack, s.operands(), s.integer("dim")); })},
      {"flip", one(flip)},
      {"roll", one(roll)},
      {"tril", one([](const Step& s) { return MX(tril, s[0], s.integer("diagonal")); })},
      {"triu", one([](const Step& s) { return MX(triu, s[0], s.integer("diagonal")); })},
  };
}

}  // namespace strain::fuzz::mlx

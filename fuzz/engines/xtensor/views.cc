// The ops that give a strided view. The result keeps the strides, the offset and the order that
// xtensor has worked out, so that later lines rely on them as a user's would.

#include <numeric>

#include "fuzz/engines/xtensor/expressions.h"

namespace strain::fuzz::xtensor {
namespace {

// None of these touches an element, so one instantiation serves every dtype.
using Unread = bool;
using Source = decltype(view<Unread>(Tensor()));

Tensors transpose(const Call& call) {
  const Tensor& x = call.operand<Tensor>(0);
  const std::size_t first = axis_of(call.arguments.integer("dim0"), x.rank());
  const std::size_t second = axis_of(call.arguments.integer("dim1"), x.rank());
  const Source source = view<Unread>(x);
  if (x.rank() == 2 && first != second) return {seen_as(x, xt::transpose(source))};
  Shape permutation(x.shape().size());
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[first], permutation[second]);
  return {seen_as(x, xt::transpose(source, permutation))};
}

Tensors permute(const Call& call) {
  const Tensor& x = call.operand<Tensor>(0);
  Shape permutation;
  for (const std::int64_t dim : call.arguments.ints("dims")) {
    permutation.push_back(axis_of(dim, x.rank()));
  }
  const Source source = view<Unread>(x);
  return {seen_as(x, xt::transpose(source, permutation))};
}

std::size_t axis(const Call& call) {
  return axis_of(call.arguments.integer("dim"), call.operand<Tensor>(0).rank());
}

/// Applies `slice` to the call's dim.
Tensors sliced(const Call& call, const xt::xstrided_slice_vector::value_type& slice) {
  const Tensor& x = call.operand<Tensor>(0);
  xt::xstrided_slice_vector slices(axis(call), xt::all());
  slices.push_back(slice);
  const Source source = view<Unread>(x);
  return {seen_as(x, xt::strided_view(source, slices))};
}

Tensors slice(const Call& call) {
  const auto start = call.arguments.maybe_integer("start");
  const auto end = call.arguments.maybe_integer("end");
  const std::int64_t step = call.arguments.integer("step");
  const auto range = [&](auto from, auto to) {
    return step == 1 ? sliced(call, xt::range(from, to)) : sliced(call, xt::range(from, to, step));
  };
  const auto open = xt::xnone();
  if (start) return end ? range(*start, *end) : range(*start, open);
  return end ? range(open, *end) : sliced(call, xt::range(open, open, step));
}

/// A strided view takes no negative index.
std::ptrdiff_t position(const Call& call, std::string_view key) {
  const std::int64_t at = call.arguments.integer(key);
  return at < 0 ? at + call.operand<Tensor>(0).shape()[axis(call)] : at;
}

Tensors narrow(const Call& call) {
  const std::ptrdiff_t start = position(call, "start");
  return sliced(call, xt::range(start, start + call.arguments.integer("length")));
}

Tensors select(const Call& call) { return sliced(call, position(call, "index")); }

Tensors squeeze(const Call& call) {
  const Tensor& x = call.operand<Tensor>(0);
  const Source source = view<Unread>(x);
  if (!call.arguments.has("dim")) return {seen_as(x, xt::squeeze(source))};
  // As in NumPy, each axis that is named must have size 1.
  Shape axes;
  for (const std::int64_t dim : call.arguments.ints("dim")) {
    const std::size_t named = axis_of(dim, x.rank());
    if (x.shape()[named] == 1) axes.push_back(named);
  }
  return {seen_as(x, xt::squeeze(source, axes, xt::check_policy::full()))};
}

Tensors unsqueeze(const Call& call) {
  const Tensor& x = call.operand<Tensor>(0);
  const Source source = view<Unread>(x);
  return {
      seen_as(x, xt::expand_dims(source, axis_of(call.arguments.integer("dim"), x.rank() + 1)))};
}

Tensors chunk(const Call& call) {
  const Tensor& x = call.operand<Tensor>(0);
  const std::int64_t chunks = call.arguments.integer("chunks");
  if (x.shape()[axis(call)] % chunks != 0) throw Unsupported("split makes equal parts");
  const Source source = view<Unread>(x);
  Tensors parts;
  for (const auto& part : xt::split(source, chunks, axis(call))) parts.push_back(seen_as(x, part));
  return parts;
}

}  // namespace

Ops view_ops() {
  return {{"transpose", AllTypes::has, transpose}, {"permute", AllTypes::has, permute},
          {"slice", AllTypes::has, slice},         {"narrow", AllTypes::has, narrow},
          {"select", AllTypes::has, select},       {"squeeze", AllTypes::has, squeeze},
          {"unsqueeze", AllTypes::has, unsqueeze}, {"chunk", AllTypes::has, chunk}};
}

}  // namespace strain::fuzz::xtensor

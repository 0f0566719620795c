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
  return {seen_as(x, xt::transpose(source, permutation, xt::check_policy::full()))};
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

/// As in NumPy, each axis that is named must have size 1. One that is missing is left for xtensor
/// to refuse.
Ints squeezed_axes(const Arguments& arguments, const Ints& shape) {
  Ints axes = axes_of(arguments.ints("dim"), std::ssize(shape));
  std::erase_if(axes, [&](std::int64_t axis) {
    return axis >= 0 && axis < std::ssize(shape) && shape[axis] != 1;
  });
  return axes;
}

Tensors squeeze(const Call& call) {
  const Tensor& x = call.operand<Tensor>(0);
  const Source source = view<Unread>(x);
  if (!call.arguments.has("dim")) return {seen_as(x, xt::squeeze(source))};
  const auto axes = sequence<Shape>(squeezed_axes(call.arguments, x.shape()));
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
  const Source source = view<Unread>(x);
  Tensors parts;
  for (const auto& part : xt::split(source, chunks, axis(call))) parts.push_back(seen_as(x, part));
  return parts;
}

// The same ops as source text.

/// The result is `xt::function(x, arguments)`, a view of the operand.
void give_view(const LineWriter& w, std::string_view function, const std::string& arguments = "") {
  w.operands.alias(
      w.result(), w.step[0],
      fmt::format("xt::{}({}{}{})", function, w.view(), arguments.empty() ? "" : ", ", arguments));
}

void write_transpose(const LineWriter& w) {
  if (w.step[0].rank() == 2 && w.axis("dim0") != w.axis("dim1")) return give_view(w, "transpose");
  Ints order(w.step[0].shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[w.axis("dim0")], order[w.axis("dim1")]);
  give_view(w, "transpose", w.operands.shape(order));
}

void write_permute(const LineWriter& w) {
  const Ints axes = axes_of(w.args().ints("dims"), w.step[0].rank());
  give_view(w, "transpose", w.operands.shape(axes) + ", xt::check_policy::full()");
}

void give_slice(const LineWriter& w, const std::string& slice) {
  give_view(w, "strided_view", slices(w.axis(), slice));
}

void write_slice(const LineWriter& w) {
  const Arguments args = w.args();
  const auto end = [&](std::string_view key) {
    return args.has(key) ? w.integer(args.integer(key)) : "xt::xnone()";
  };
  const std::int64_t step = args.integer("step");
  const bool has_step = step != 1 || (!args.has("start") && !args.has("end"));
  give_slice(w, fmt::format("xt::range({}, {}{})", end("start"), end("end"),
                            has_step ? ", " + w.integer(step) : ""));
}

std::int64_t position(const LineWriter& w, std::string_view key) {
  const std::int64_t at = w.args().integer(key);
  return at < 0 ? at + w.step[0].shape[w.axis()] : at;
}

void write_narrow(const LineWriter& w) {
  const std::int64_t start = position(w, "start");
  give_slice(w, fmt::format("xt::range({}, {})", start, start + w.args().integer("length")));
}

void write_select(const LineWriter& w) { give_slice(w, std::to_string(position(w, "index"))); }

void write_squeeze(const LineWriter& w) {
  if (!w.args().has("dim")) return give_view(w, "squeeze");
  const Ints axes = squeezed_axes(w.args(), w.step[0].shape);
  give_view(w, "squeeze", w.operands.shape(axes) + ", xt::check_policy::full()");
}

void write_unsqueeze(const LineWriter& w) {
  give_view(w, "expand_dims", std::to_string(w.result_axis()));
}

void write_chunk(const LineWriter& w) {
  const std::string parts = w.operands.code.fresh(w.step[0].id + "_parts");
  w.statement(fmt::format("auto {} = xt::split({}, {}, {})", parts, w.view(),
                          w.integer(w.args().integer("chunks")), w.integer(w.axis())));
  for (std::size_t k = 0; k < w.step.results.size(); ++k) {
    const Variable& part = w.step.results[k];
    if (part.is_used) w.operands.alias(part, w.step[0], fmt::format("{}.at({})", parts, k));
  }
}

}  // namespace

Ops view_ops() {
  return {
      {"transpose", AllTypes::has, transpose, {write_transpose, kManipulation}},
      {"permute", AllTypes::has, permute, {write_permute, kManipulation}},
      {"slice", AllTypes::has, slice, {write_slice}},
      {"narrow", AllTypes::has, narrow, {write_narrow}},
      {"select", AllTypes::has, select, {write_select}},
      {"squeeze", AllTypes::has, squeeze, {write_squeeze, kManipulation}},
      {"unsqueeze", AllTypes::has, unsqueeze, {write_unsqueeze, kManipulation}},
      {"chunk", AllTypes::has, chunk, {write_chunk, kManipulation}},
  };
}

}  // namespace strain::fuzz::xtensor

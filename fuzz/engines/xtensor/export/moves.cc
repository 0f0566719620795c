// The ops that give a strided view, and those that move elements.

#include <numeric>

#include "fuzz/engines/xtensor/export/calls.h"
#include "fuzz/output/export/literals.h"

namespace strain::fuzz::xtensor {
namespace {

/// The result is `xt::function(x, arguments)`, a view of the operand.
void give_view(const Writer& w, std::string_view function, const std::string& arguments = "") {
  w.operands.alias(
      w.result(), w.step[0],
      fmt::format("xt::{}({}{}{})", function, w.view(), arguments.empty() ? "" : ", ", arguments));
}

Ints axes_of(Ints dims, std::int64_t rank) {
  for (std::int64_t& dim : dims) dim = static_cast<std::int64_t>(axis_of(dim, rank));
  return dims;
}

void transpose(const Writer& w) {
  if (w.step[0].rank() == 2 && w.axis("dim0") != w.axis("dim1")) return give_view(w, "transpose");
  Ints order(w.step[0].shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[w.axis("dim0")], order[w.axis("dim1")]);
  give_view(w, "transpose", w.operands.shape(order));
}

void permute(const Writer& w) {
  give_view(w, "transpose", w.operands.shape(axes_of(w.args().ints("dims"), w.step[0].rank())));
}

void give_slice(const Writer& w, const std::string& slice) {
  give_view(w, "strided_view", slices(w.axis(), slice));
}

void slice(const Writer& w) {
  const Arguments args = w.args();
  const auto end = [&](std::string_view key) {
    return args.has(key) ? w.integer(args.integer(key)) : "xt::xnone()";
  };
  const std::int64_t step = args.integer("step");
  const bool has_step = step != 1 || (!args.has("start") && !args.has("end"));
  give_slice(w, fmt::format("xt::range({}, {}{})", end("start"), end("end"),
                            has_step ? ", " + w.integer(step) : ""));
}

std::int64_t position(const Writer& w, std::string_view key) {
  const std::int64_t at = w.args().integer(key);
  return at < 0 ? at + w.step[0].shape[w.axis()] : at;
}

void narrow(const Writer& w) {
  const std::int64_t start = position(w, "start");
  give_slice(w, fmt::format("xt::range({}, {})", start, start + w.args().integer("length")));
}

void select(const Writer& w) { give_slice(w, std::to_string(position(w, "index"))); }

void squeeze(const Writer& w) {
  if (!w.args().has("dim")) return give_view(w, "squeeze");
  Ints axes = axes_of(w.args().ints("dim"), w.step[0].rank());
  std::erase_if(axes, [&](std::int64_t axis) { return w.step[0].shape[axis] != 1; });
  give_view(w, "squeeze", w.operands.shape(axes) + ", xt::check_policy::full()");
}

/// The dim among those of the result.
std::size_t result_axis(const Writer& w) {
  return axis_of(w.args().integer("dim"), std::ssize(w.step.meant[0].shape));
}

void unsqueeze(const Writer& w) { give_view(w, "expand_dims", std::to_string(result_axis(w))); }

void chunk(const Writer& w) {
  const std::string parts = w.operands.code.fresh(w.step[0].id + "_parts");
  w.statement(fmt::format("auto {} = xt::split({}, {}, {})", parts, w.view(),
                          w.args().integer("chunks"), w.axis()));
  for (std::size_t k = 0; k < w.step.results.size(); ++k) {
    const Variable& part = w.step.results[k];
    if (part.is_used) w.operands.alias(part, w.step[0], fmt::format("{}.at({})", parts, k));
  }
}

void clone(const Writer& w) { w.evaluate(w.view()); }

void reshape(const Writer& w) {
  // 0.24 takes no size of -1.
  const std::string shape =
      w.minor_version > 24
          ? "xt::dynamic_shape<std::ptrdiff_t>" + literal(w.args().ints("shape"), w.operands.code)
          : w.operands.shape(w.step.meant[0].shape);
  w.evaluate(fmt::format("xt::reshape_view({}, {})", w.expression(), shape));
}

void expand(const Writer& w) {
  const std::string x = w.view();
  w.evaluate(fmt::format("xt::broadcast({}, {})", x, w.operands.shape(w.step.meant[0].shape)));
}

void diagonal(const Writer& w) {
  w.evaluate(fmt::format("xt::diagonal({}, {}, {}, {})", w.view(), w.args().integer("offset"),
                         w.axis("dim1"), w.axis("dim2")));
}

void triangle(const Writer& w) {
  w.deliver(fmt::format("xt::{}({}, {})", w.step.op->name, w.view(), w.args().integer("diagonal")));
}

void flip(const Writer& w) {
  std::string x = w.view();
  for (const std::int64_t axis : axes_of(w.args().ints("dims"), w.step[0].rank()))
    x = fmt::format("xt::flip({}, {})", x, axis);
  w.evaluate(x);
}

void roll(const Writer& w) {
  const Ints dims = w.args().ints("dims");
  w.adopt(fmt::format("xt::roll({}, {}{})", w.expression(), w.integer(w.args().ints("shifts")[0]),
                      dims.empty() ? "" : ", " + w.integer(dims[0])));
}

void join(const Writer& w) {
  std::vector<std::string> views(w.step.operands.size());
  for (std::size_t k = 0; k < views.size(); ++k) views[k] = w.view(k);
  w.deliver(
      fmt::format("xt::{}(xt::xtuple({}), {})", w.text, fmt::join(views, ", "), result_axis(w)),
      w.text == "concatenate");
}

void index_select(const Writer& w) {
  const std::string x = w.view();
  const std::string keep = fmt::format(
      "xt::keep(std::vector<std::ptrdiff_t>({0}.begin(), {0}.end()))", w.operands.any(w.step[1]));
  w.deliver(fmt::format("xt::dynamic_view({}, {})", x, slices(w.axis(), keep)));
}

}  // namespace

Rows move_rows() {
  constexpr std::string_view kManipulation = "misc/xmanipulation.hpp";
  constexpr std::string_view kBuilder = "generators/xbuilder.hpp";
  return {
      {"transpose", {transpose, "", kManipulation}},
      {"permute", {permute, "", kManipulation}},
      {"slice", {slice}},
      {"narrow", {narrow}},
      {"select", {select}},
      {"squeeze", {squeeze, "", kManipulation}},
      {"unsqueeze", {unsqueeze, "", kManipulation}},
      {"chunk", {chunk, "", kManipulation}},
      {"clone", {clone}},
      {"contiguous", {clone}},
      {"reshape", {reshape, "", "views/xstrided_view.hpp"}},
      {"view", {reshape, "", "views/xstrided_view.hpp"}},
      {"expand", {expand, "", "views/xbroadcast.hpp"}},
      {"diagonal", {diagonal, "", kBuilder}},
      {"tril", {triangle, "", kBuilder}},
      {"triu", {triangle, "", kBuilder}},
      {"flip", {flip, "", kManipulation}},
      {"roll", {roll, "", kManipulation}},
      {"cat", {join, "concatenate", kBuilder}},
      {"stack", {join, "stack", kBuilder}},
      {"index_select", {index_select, "", "views/xdynamic_view.hpp"}},
  };
}

}  // namespace strain::fuzz::xtensor

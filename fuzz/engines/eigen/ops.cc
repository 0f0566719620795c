#include "fuzz/engines/eigen/ops.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace strain::fuzz::eigen {
namespace {

/// Where `dim` of a tensor is once its shape is padded to kRank.
std::int64_t padded_dim(std::int64_t dim, const Ints& shape) {
  return kRank + (dim < 0 ? dim : dim - std::max<std::int64_t>(std::ssize(shape), 1));
}

std::int64_t dim_of(const Line& line, std::string_view key = "dim") {
  return padded_dim(line.args().integer(key), line.layout(0).shape);
}

/// A list of kRank items that are all `filler`, but for the one at `dim`.
Ints only_at(std::int64_t dim, std::int64_t item, std::int64_t filler) {
  Ints items(kRank, filler);
  items[dim] = item;
  return items;
}

Ints without(Ints items, std::int64_t dim) {
  items.erase(items.begin() + dim);
  return items;
}

std::int64_t count_between(const Ints& shape, std::int64_t first, std::int64_t last) {
  return count(Ints(shape.begin() + first, shape.begin() + last));
}

// Elementwise ops.

Dense broadcast(const Line& line, std::size_t index, std::optional<DType> dtype = std::nullopt) {
  return line.runner.read(line.call.operand<Tensor>(index), line.out().shape,
                          dtype.value_or(line.call.compute));
}

Dense constant(const Line& line, const Scalar& value) {
  Dense out = allocate(line.call.compute, line.out().shape);
  line.runner.run("constant", {.out = out, .scalars = {value}});
  return out;
}

void unary(const Line& line) { line.runner.run(line.call.op, {line.out(), {line.operand(0)}}); }

void binary(const Line& line) {
  const Arguments& args = line.args();
  if (args.has("rounding_mode") && args.word("rounding_mode") != "none")
    throw Unsupported("Eigen has no rounded division");
  Dense right = args.has("other") ? constant(line, args.scalar("other")) : broadcast(line, 1);
  if (args.has("alpha") && args.real("alpha") != 1) {
    const Dense scaled = allocate(right.dtype, right.shape);
    line.runner.run("mul", {scaled, {right, constant(line, args.scalar("alpha"))}});
    right = scaled;
  }
  line.runner.run(line.call.op, {line.out(), {broadcast(line, 0), right}});
}

void pow(const Line& line) {
  if (!line.args().has("exponent")) return binary(line);
  if (!has_kernel("pow", line.call.compute) && line.args().real("exponent") < 0)
    throw Unsupported("Eigen asserts that the exponent of an integer is not negative");
  line.runner.run("pow by scalar",
                  {line.out(), {line.operand(0)}, {}, {line.args().scalar("exponent")}});
}

void fmod(const Line& line) {
  if (!line.args().has("other")) throw Unsupported("the divisor of % is a number");
  line.runner.run("fmod", {line.out(), {line.operand(0)}, {}, {line.args().scalar("other")}});
}

void bound(const Line& line, std::string_view kernel, const Scalar& limit) {
  line.runner.run(kernel, {line.out(), {line.operand(0), constant(line, limit)}});
}

void relu(const Line& line) { bound(line, "maximum", std::int64_t{0}); }

void clamp(const Line& line) {
  const Arguments& args = line.args();
  if (!args.has("max")) return bound(line, "maximum", args.scalar("min"));
  if (!args.has("min")) return bound(line, "minimum", args.scalar("max"));
  line.runner.run("clip",
                  {line.out(), {line.operand(0)}, {}, {args.scalar("min"), args.scalar("max")}});
}

void where(const Line& line) {
  const Dense condition = broadcast(line, 0, DType::boolean);
  line.runner.run("select", {line.out(), {condition, broadcast(line, 1), broadcast(line, 2)}});
}

void masked_fill(const Line& line) {
  const Dense mask = broadcast(line, 1, DType::boolean);
  const Dense value = constant(line, line.args().scalar("value"));
  line.runner.run("select", {line.out(), {mask, value, broadcast(line, 0)}});
}

void fill(const Line& line) {
  line.runner.run("constant", {.out = line.out(), .scalars = {line.args().scalar("value")}});
}

/// Assigns the last operand, with a cast and a broadcast where it needs them.
void assign(const Line& line) {
  const std::size_t last = line.call.operands.size() - 1;
  line.runner.cast(line.out(), broadcast(line, last, line.layout(last).dtype));
}

// Ops that move elements.

void reshape(const Line& line) { line.runner.move("reshape", {line.out(), {line.operand(0)}}); }

void transpose(const Line& line) {
  Ints order = {0, 1, 2, 3};
  std::swap(order[dim_of(line, "dim0")], order[dim_of(line, "dim1")]);
  line.runner.move("shuffle", {line.out(), {line.operand(0)}, {order}});
}

void permute(const Line& line) {
  const Ints dims = line.args().ints("dims");
  Ints order(kRank - dims.size());
  std::iota(order.begin(), order.end(), 0);
  for (const std::int64_t dim : dims) order.push_back(padded_dim(dim, dims));
  line.runner.move("shuffle", {line.out(), {line.operand(0)}, {order}});
}

/// Eigen clamps a position to its dim, but does not count a negative one from the end.
std::int64_t position(const Line& line, std::int64_t given) {
  return given < 0 ? given + padded(line.layout(0).shape)[dim_of(line)] : given;
}

void slice(const Line& line) {
  const Arguments& args = line.args();
  const std::int64_t dim = dim_of(line);
  Ints stops = padded(line.layout(0).shape);
  if (args.has("end")) stops[dim] = position(line, args.integer("end"));
  const Ints starts = only_at(dim, position(line, args.maybe_integer("start").value_or(0)), 0);
  const Ints steps = only_at(dim, args.integer("step"), 1);
  line.runner.move("strided slice", {line.out(), {line.operand(0)}, {starts, stops, steps}});
}

/// Slices the results one after the other: the one of `narrow`, or those of `chunk`.
void pieces(const Line& line) {
  const Dense x = line.operand(0);
  const std::int64_t dim = dim_of(line);
  std::int64_t start = position(line, line.args().maybe_integer("start").value_or(0));
  for (const Dense& piece : line.results) {
    line.runner.move("slice", {piece, {x}, {only_at(dim, start, 0)}});
    start += padded(piece.shape)[dim];
  }
}

void select(const Line& line) {
  const Ints shape = padded(line.layout(0).shape);
  const std::int64_t dim = dim_of(line);
  line.runner.run("chip", {reshaped(line.out(), without(shape, dim)),
                           {reshaped(line.operand(0), shape)},
                           {{dim, position(line, line.args().integer("index"))}}});
}

void unfold(const Line& line) {
  const std::int64_t size = line.args().integer("size");
  const Ints shape = padded(line.layout(0).shape);
  if (size == 0 || count(shape) == 0) throw Unsupported("a patch has some elements");
  const std::int64_t dim = dim_of(line, "dimension");
  const Ints runs = {count_between(shape, 0, dim), shape[dim],
                     count_between(shape, dim + 1, kRank)};
  const Ints windows = {runs[0], runs[1] - size + 1, runs[2], size};
  const Dense patches = allocate(line.call.compute, {count(windows) / size, 1, size, 1});
  line.runner.run("patches", {patches, {reshaped(line.operand(0), runs)}, {{1, size, 1}}});

  const std::int64_t step = line.args().integer("step");
  line.runner.move("strided slice",
                   {reshaped(line.out(), {runs[0], (windows[1] - 1) / step + 1, runs[2], size}),
                    {reshaped(patches, windows)},
                    {Ints(kRank), windows, only_at(1, step, 1)}});
}

void flip(const Line& line) {
  Ints flipped(kRank);
  for (const std::int64_t dim : line.args().ints("dims"))
    flipped[padded_dim(dim, line.out().shape)] = 1;
  line.runner.move("reverse", {line.out(), {line.operand(0)}, {flipped}});
}

void roll(const Line& line) {
  const Ints given = line.args().ints("shifts");
  const Ints dims = line.args().ints("dims");
  const Ints shape = dims.empty() ? Ints{count(line.out().shape)} : line.out().shape;
  Ints shifts(kRank);
  for (std::size_t k = 0; k < given.size(); ++k) {
    const std::int64_t dim = padded_dim(dims.empty() ? 0 : dims[k], shape);
    // Eigen's positive shift is towards lower indices. The remainder keeps the sum from
    // overflowing.
    shifts[dim] -= given[k] % std::max<std::int64_t>(padded(shape)[dim], 1);
  }
  line.runner.move("roll",
                   {reshaped(line.out(), shape), {reshaped(line.operand(0), shape)}, {shifts}});
}

/// `cat` and `stack`.
void join(const Line& line) {
  const std::size_t operands = line.call.operands.size();
  const std::int64_t dim = padded_dim(line.args().integer("dim"), line.out().shape);
  const auto operand = [&](std::size_t index) {
    Ints shape = padded(line.out().shape);
    shape[dim] = line.call.op == "stack" ? 1 : padded(line.layout(index).shape)[dim];
    if (count(shape) == 0) throw Unsupported("Eigen asserts that no operand is empty");
    return reshaped(line.operand(index), shape);
  };
  Dense joined = operand(0);
  if (operands == 1) return line.runner.cast(line.out(), joined);
  for (std::size_t index = 1; index < operands; ++index) {
    const Dense next = operand(index);
    Ints shape = joined.shape;
    shape[dim] += next.shape[dim];
    const Dense out = index + 1 == operands ? line.out() : allocate(next.dtype, shape);
    line.runner.move("concatenate", {out, {joined, next}, {{dim}}});
    joined = out;
  }
}

// Reductions.

void reduce(const Line& line) {
  const Ints dims = line.args().ints("dim");
  const Ints& shape = line.layout(0).shape;
  Ints reduced(kRank, dims.empty() ? 1 : 0);
  for (const std::int64_t dim : dims) reduced[padded_dim(dim, shape)] = 1;

  // Neighbouring dims of one kind are merged. The runs are kept and reduced in turn, from a kept
  // one.
  Ints runs = {1};
  const Ints sizes = padded(shape);
  for (int dim = 0; dim < kRank; ++dim) {
    if (reduced[dim] == std::ssize(runs) % 2) runs.push_back(1);
    runs.back() *= sizes[dim];
  }
  Ints kept;
  for (std::size_t run = 0; run < runs.size(); run += 2) kept.push_back(runs[run]);
  // Only a reduction of the first dim leaves five runs, or two with nothing kept.
  const bool drops_first = runs.size() == 5 || (runs.size() == 2 && runs[0] == 1);
  if (drops_first) {
    runs = without(runs, 0);
    kept = without(kept, 0);
  }
  line.runner.run(line.call.op, {reshaped(line.out(), kept),
                                 {reshaped(line.operand(0), runs)},
                                 {drops_first ? Ints{0, 2} : Ints{1, 3}}});
}

void arg_extreme(const Line& line) {
  const Ints shape = padded(line.layout(0).shape);
  const Dense x = reshaped(line.operand(0), shape);
  if (!line.args().has("dim")) return line.runner.run(line.call.op, {line.out(), {x}});
  const std::int64_t dim = dim_of(line);
  line.runner.run(line.call.op, {reshaped(line.out(), without(shape, dim)), {x}, {{dim}}});
}

void cumsum(const Line& line) {
  line.runner.move("cumsum", {line.out(), {line.operand(0)}, {{dim_of(line)}}});
}

// Products and windows.

struct Factor {
  Dense matrix;
  std::int64_t contracted;
};

/// A matrix that is stored transposed is contracted along its other dim, with no copy.
Factor factor_of(const Line& line, std::size_t index, const Ints& shape, std::int64_t contracted) {
  Tensor flipped = line.call.operand<Tensor>(index);
  Layout& layout = flipped.layout;
  std::reverse(layout.shape.begin(), layout.shape.end());
  std::reverse(layout.strides.begin(), layout.strides.end());
  if (layout.shape.size() != 2 || is_dense(line.layout(index)) || !is_dense(layout))
    return {reshaped(line.operand(index), shape), contracted};
  return {line.runner.read(flipped, layout.shape, layout.dtype), 1 - contracted};
}

void matmul(const Line& line) {
  const Ints& a = line.layout(0).shape;
  const Ints& b = line.layout(1).shape;
  if (b.size() > 2) throw Unsupported("a contraction has no batch dims");
  const std::int64_t rows = count_between(a, 0, std::ssize(a) - 1);
  const std::int64_t columns = b.size() == 2 ? b[1] : 1;
  const Factor left = factor_of(line, 0, {rows, b[0]}, 1);
  const Factor right = factor_of(line, 1, {b[0], columns}, 0);
  line.runner.run("contract", {reshaped(line.out(), {rows, columns}),
                               {left.matrix, right.matrix},
                               {{left.contracted, right.contracted}}});
}

void conv2d(const Line& line) {
  const Arguments& args = line.args();
  if (args.integer("groups") != 1 || count(args.pair("dilation")) != 1 ||
      line.call.operands.size() == 3) {
    throw Unsupported("convolve has no groups, dilation or bias");
  }
  const Dense x = reshaped(line.operand(0), padded(line.layout(0).shape));
  const Dense weight = line.operand(1);
  const Ints filter = without(weight.shape, 0);
  const Ints padding = padded(args.pair("padding"), 0);
  Ints plane = {x.shape[0], 1};
  for (int dim = 2; dim < kRank; ++dim)
    plane.push_back(x.shape[dim] + 2 * padding[dim] - weight.shape[dim] + 1);

  // It takes one filter at a time, so the output channels come before the images.
  const Dense planes = allocate(x.dtype, {weight.shape[0], plane[0], plane[2], plane[3]});
  for (std::int64_t channel = 0; channel < weight.shape[0]; ++channel) {
    line.runner.run("convolve", {part(planes, channel * count(plane), plane),
                                 {x, part(weight, channel * count(filter), filter)},
                                 {padding}});
  }
  if (count(plane) == 0) return;
  const Ints steps = padded(args.pair("stride"));
  line.runner.move("view",
                   {line.out(), {planes}, {planes.shape, steps, {1, 0, 2, 3}, Ints(kRank, 1)}});
}

/// A reduction over image patches, with the channels last.
void pool(const Line& line) {
  const Arguments& args = line.args();
  const bool averages = line.call.op == "avg_pool2d";
  const Ints in = padded(line.layout(0).shape);
  const Ints out = padded(line.out().shape);
  const Ints kernel = args.pair("kernel_size");
  const Ints stride = args.has("stride") ? args.pair("stride") : kernel;
  const Ints dilation = averages ? Ints{1, 1} : args.pair("dilation");
  const Ints before = args.pair("padding");
  Ints after = before;
  for (int k = 0; k < 2; ++k) {
    const std::int64_t reach = (out[2 + k] - 1) * stride[k] + (kernel[k] - 1) * dilation[k] + 1;
    after[k] = std::max(before[k], reach - before[k] - in[2 + k]);
  }
  if (averages && (after != before || (before != Ints{0, 0} && !args.flag("count_include_pad"))))
    throw Unsupported("a mean counts every element of a patch");
  if (count(out) == 0) throw Unsupported("there is no image");

  const DType dtype = line.call.compute;
  const Dense images = allocate(dtype, {in[0], in[2], in[3], in[1]});
  line.runner.move("shuffle", {images, {line.operand(0)}, {{0, 2, 3, 1}}});
  const Dense patches = allocate(dtype, {in[0], out[2] * out[3], kernel[0], kernel[1], in[1]});
  line.runner.run(
      "image patches",
      {patches, {images}, {stride, dilation, before, after}, {averages ? 0.0 : -HUGE_VAL}});
  const Dense pooled = allocate(dtype, {in[0] * out[2] * out[3], in[1]});
  line.runner.run(averages ? "mean" : "amax",
                  {pooled, {reshaped(patches, {pooled.shape[0], count(kernel), in[1]})}});
  line.runner.move(
      "shuffle", {line.out(), {reshaped(pooled, {in[0], out[2], out[3], in[1]})}, {{0, 3, 1, 2}}});
}

std::map<std::string_view, Op> all_ops() {
  std::map<std::string_view, Op> ops = {
      {"pow", {"pow by scalar", pow}},
      {"fmod", {"fmod", fmod}},
      {"relu", {"maximum", relu}},
      {"clamp", {"clip", clamp}},
      {"where", {"select", where}},
      {"masked_fill", {"select", masked_fill}},
      {"fill", {"constant", fill}},
      {"transpose", {"shuffle", transpose}},
      {"permute", {"shuffle", permute}},
      {"slice", {"strided slice", slice}},
      {"narrow", {"slice", pieces}},
      {"chunk", {"slice", pieces}},
      {"select", {"chip", select}},
      {"unfold", {"patches", unfold}},
      {"flip", {"reverse", flip}},
      {"roll", {"roll", roll}},
      {"cat", {"concatenate", join}},
      {"stack", {"concatenate", join}},
      {"argmax", {"argmax", arg_extreme}},
      {"argmin", {"argmin", arg_extreme}},
      {"cumsum", {"cumsum", cumsum}},
      {"matmul", {"contract", matmul}},
      {"mm", {"contract", matmul}},
      {"conv2d", {"convolve", conv2d}},
      {"max_pool2d", {"image patches", pool}},
      {"avg_pool2d", {"image patches", pool}},
  };
  for (const auto& [name, row] : all_kernels()) {
    if (row.kind == Row::unary) ops.try_emplace(name, name, unary);
    if (row.kind == Row::binary) ops.try_emplace(name, name, binary);
  }
  for (const char* name : {"sum", "mean", "prod", "amax", "amin"}) ops[name] = {name, reduce};
  for (const char* name : {"reshape", "squeeze", "unsqueeze"}) ops[name] = {"reshape", reshape};
  for (const char* name : {"contiguous", "clone", "copy", "to", "expand"})
    ops[name] = {"broadcast", assign};
  return ops;
}

}  // namespace

void Op::run_into(const Runner& runner, const Call& call, const Tensor& destination) const {
  const auto& [dtype, shape] = call.results[0];
  if (destination.layout.shape != shape) throw Unsupported("a map cannot be resized");
  if (destination.layout.dtype == dtype && is_dense(destination.layout))
    return run({runner, call, {runner.read(destination, shape, dtype)}});
  const Dense result = allocate(dtype, shape);
  run({runner, call, {result}});
  runner.write(destination, result);
}

const Op* find_op(std::string_view name) {
  static const std::map<std::string_view, Op> ops = all_ops();
  const auto found = ops.find(name);
  return found != ops.end() && all_kernels().contains(found->second.kernel) ? &found->second
                                                                            : nullptr;
}

}  // namespace strain::fuzz::eigen

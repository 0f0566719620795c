// Ways to call an op that a program has no words for.

#include <numeric>

#include "fuzz/selftest/layers/trace.h"

namespace strain::fuzz::layers {
namespace {

/// An elementwise call on three tensors and a number, and its formula.
struct Spelling {
  Tensor (*call)(const Tensor& a, const Tensor& b, const Tensor& c, double k);
  Number (*formula)(const Math& m, const Number& a, const Number& b, const Number& c,
                    const Number& k);
  /// Whether `b` has no dims.
  bool takes_scalar = false;
};

#define SPELLING(name, call, formula, ...)                                                        \
  {                                                                                               \
    name, {                                                                                       \
      []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b,                      \
         [[maybe_unused]] const Tensor& c, [[maybe_unused]] double k) -> Tensor { return call; }, \
          []([[maybe_unused]] const Math& m, [[maybe_unused]] const Number& a,                    \
             [[maybe_unused]] const Number& b, [[maybe_unused]] const Number& c,                  \
             [[maybe_unused]] const Number& k) -> Number { return formula; },                     \
          __VA_ARGS__                                                                             \
    }                                                                                             \
  }

const std::vector<std::pair<std::string_view, Spelling>>& spellings() {
  static const std::vector<std::pair<std::string_view, Spelling>> table = {
      SPELLING("operators", (a + b) * -c - a / k,
               m.sub(m.mul(m.add(a, b), m.neg(c)), m.scale_down(a, k))),
      SPELLING("compound", (((clone(a) += b) *= c) -= b) /= k,
               m.scale_down(m.sub(m.mul(m.add(a, b), c), b), k)),
      SPELLING("number_minus", k - a, m.sub(k, a)),
      SPELLING("number_minus_scaled", sub(k, a, 3), m.sub(k, m.mul({3}, a))),
      SPELLING("number_times", k + (k * a), m.add(k, m.mul(k, a))),
      SPELLING("number_over", k / a, m.scale_down(k, a)),
      SPELLING("number_to_the", pow(k, a), m.pow(k, a)),
      SPELLING("number_maximum", maximum(k, a), m.max(k, a)),
      SPELLING("number_less", to(lt(k, a), a.dtype()), Number{k.value < a.value ? 1.0L : 0.0L}),
      SPELLING("where_numbers", where(gt(b, 0), a, k) + where(gt(c, 0), k, a),
               m.add(b.value > 0 ? a : k, c.value > 0 ? k : a)),
      SPELLING("clamp_tensors", clamp(a, b, c), m.min(m.max(a, b), c)),
      SPELLING("clamp_below", clamp(a, b), m.max(a, b)),
      SPELLING("clamp_above", clamp_(clone(a), -k, c), m.min(m.max(a, m.neg(k)), c)),
      SPELLING("fill_with_tensor", masked_fill(a, gt(c, 0), b), c.value > 0 ? b : a, true),
  };
  return table;
}

/// `shape` with some sizes set to 1, and perhaps without its first dims.
Shape narrowed(Random& random, Shape shape) {
  for (std::int64_t& size : shape) size = random.percent(25) ? 1 : size;
  if (random.percent(30))
    shape.erase(shape.begin(), shape.end() - random.below(std::ssize(shape) + 1));
  return shape;
}

const Number& broadcast_at(const Array& array, const Ints& index) {
  Ints own(index.end() - std::ssize(array.shape), index.end());
  for (std::size_t dim = 0; dim < own.size(); ++dim) own[dim] %= array.shape[dim];
  return array.at(own);
}

void spell(Stage& stage) {
  const auto& [name, spelling] = stage.choice("form", spellings());
  const DType dtype = stage.dtype();
  const Shape shape = stage.draw_shape(stage.integer("rank"));
  Trace trace(stage, dtype);
  std::vector<Tensor> leaves;
  std::vector<Array> arrays;
  for (const Shape& own : {shape, spelling.takes_scalar ? Shape() : narrowed(stage.random, shape),
                           narrowed(stage.random, shape)}) {
    leaves.push_back(
        set_requires_grad(stage.place(stage.draw(dtype, own)), stage.random.percent(80)));
    arrays.push_back(trace.watch("operand " + std::to_string(arrays.size()), leaves.back()));
  }
  const double k = stage.random.pick({0.25, 0.75, 1.0, 2.0, 3.0});
  const Math m = trace.start();
  Array expected{dtype, shape};
  for_each_index(shape, [&](std::int64_t at, const Ints& index) {
    expected.values[at] = spelling.formula(m, arrays[0].values[at], broadcast_at(arrays[1], index),
                                           broadcast_at(arrays[2], index), {k});
  });
  const Tensor got = spelling.call(leaves[0], leaves[1], leaves[2], k);
  stage.expect("the result of " + std::string(name), got, expected);
  trace.backward(std::string(name), got, expected);
}

/// Permutes, flattens a run of dims and sums it, at ranks above a program's too.
void fold(Stage& stage) {
  const DType dtype = stage.dtype();
  const std::int64_t rank = std::max<std::int64_t>(stage.integer("rank"), 1);
  const Tensor leaf = set_requires_grad(stage.place(stage.draw(dtype, stage.draw_shape(rank))));
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  stage.random.shuffle(order);
  const std::int64_t first = stage.random.below(rank);
  const std::int64_t last = stage.random.between(first, rank - 1);

  Trace trace(stage, dtype);
  const Array input = trace.watch("input", leaf);
  const Math m = trace.start();
  const auto kept = [&](const Ints& all) {
    Ints some;
    for (std::int64_t dim = 0; dim < rank; ++dim) {
      if (dim < first || dim > last) some.push_back(all[order[dim]]);
    }
    return some;
  };
  Array expected{dtype, kept(input.shape)};
  std::vector<Numbers> lanes(expected.values.size());
  for_each_index(input.shape, [&](std::int64_t at, const Ints& index) {
    lanes[flat_index(kept(index), expected.shape)].push_back(input.values[at]);
  });
  for (std::size_t at = 0; at < lanes.size(); ++at) expected.values[at] = m.wide().sum(lanes[at]);
  const Tensor got = sum(flatten(permute(leaf, order), first, last - rank), first);
  stage.expect("the sum of flattened dims", got, expected);
  trace.backward("flatten", got, expected);
}

/// A leaf whose rows are all one row of memory. They share that row's gradient evenly.
void overlap(Stage& stage) {
  const DType dtype = stage.dtype();
  const Shape shape = {stage.random.between(2, 3), stage.random.between(1, 3)};
  const Tensor row = contiguous(stage.place(stage.draw(dtype, {shape[1]})));
  const Tensor leaf = set_requires_grad(detach(expand(row, shape)));
  const Array cotangent = stage.draw(dtype, {shape[1]});
  backward(as_strided(leaf, {shape[1]}, {1}), stage.place(cotangent));
  const Math m(dtype, kContract, nullptr);
  Array expected{dtype, shape};
  for_each_index(shape, [&](std::int64_t at, const Ints& index) {
    expected.values[at] = m.scale_down(cotangent.values[index[1]], {static_cast<Real>(shape[0])});
  });
  stage.expect("a gradient of an overlapping leaf", grad(leaf).value_or(leaf), expected, "",
               Kind::wrong_gradient);
}

// Programs judge the ops below with i64 indices, and with `in_place(...)`. Here each other form
// must agree with that one, bit for bit.

struct Square {
  Tensor matrix;
  Tensor other;
  Tensor index;
};
using Call = Tensor (*)(const Square& in);

#define CALL(...) []([[maybe_unused]] const Square& in) -> Tensor { return __VA_ARGS__; }
#define IN_PLACE(op, ...)                                                                      \
  {                                                                                            \
    #op "_", {                                                                                 \
      CALL(op##_(in.matrix __VA_OPT__(, ) __VA_ARGS__)),                                       \
          CALL(op(in.matrix __VA_OPT__(, ) __VA_ARGS__, in_place(in.matrix, Site::current()))) \
    }                                                                                          \
  }

const std::vector<std::pair<std::string_view, std::array<Call, 2>>>& in_place_forms() {
  static const std::vector<std::pair<std::string_view, std::array<Call, 2>>> table = {
      IN_PLACE(tanh),
      IN_PLACE(gelu, Approximate::kTanh),
      IN_PLACE(maximum, in.other),
      IN_PLACE(add, in.other, 3),
      IN_PLACE(sub, in.other, 3),
      IN_PLACE(div, in.other, RoundingMode::kFloor),
      IN_PLACE(masked_fill, gt(in.other, 0), 3),
      IN_PLACE(tril, -1),
      IN_PLACE(triu, 1),
      IN_PLACE(cumsum, 1),
      IN_PLACE(addmm, in.other, in.other + 1, 2, 3),
      IN_PLACE(index_add, 1, select(in.index, 0, 0), in.other, 3),
      IN_PLACE(scatter, 1, in.index, in.other),
      IN_PLACE(scatter_add, 1, in.index, in.other),
      IN_PLACE(scatter_reduce, 1, in.index, in.other, ScatterReduce::kAmax, false),
      {"addmv_",
       {CALL(addmv_(select(in.matrix, 0, 0), in.other, select(in.other, 1, 0), 2, 3)),
        CALL(copy_(select(in.matrix, 0, 0),
                   addmv(select(in.matrix, 0, 0), in.other, select(in.other, 1, 0), 2, 3)))}},
      {"baddbmm_",
       {CALL(baddbmm_(unsqueeze(in.matrix, 0), unsqueeze(in.other, 0), unsqueeze(in.other + 1, 0),
                      2, 3)),
        CALL(copy_(unsqueeze(in.matrix, 0),
                   baddbmm(in.matrix, unsqueeze(in.other, 0), unsqueeze(in.other + 1, 0), 2, 3)))}},
  };
  return table;
}

const std::vector<std::pair<std::string_view, Call>>& indexing_ops() {
  static const std::vector<std::pair<std::string_view, Call>> table = {
      {"gather", CALL(gather(in.matrix, 1, in.index))},
      {"index_select", CALL(index_select(in.matrix, 0, select(in.index, 1, 0)))},
      {"index_add", CALL(index_add(in.matrix, 1, select(in.index, 0, 0), in.other))},
      {"scatter", CALL(scatter(in.matrix, 0, in.index, in.other))},
      {"scatter_add", CALL(scatter_add(in.matrix, 1, in.index, in.other))},
      {"scatter_reduce",
       CALL(scatter_reduce(in.matrix, 0, in.index, in.other, ScatterReduce::kMean))},
  };
  return table;
}

Square draw_square(Stage& stage) {
  const std::int64_t side = stage.random.between(1, 4);
  Array index{DType::i64, {side, side}};
  for (Number& number : index.values) number.value = static_cast<Real>(stage.random.below(side));
  return {stage.place(stage.draw(stage.dtype(), index.shape)),
          stage.place(stage.draw(stage.dtype(), index.shape)), stage.place(index)};
}

void write_in_place(Stage& stage) {
  const auto& [name, calls] = stage.choice("op", in_place_forms());
  const Square drawn = draw_square(stage);
  const Square first = {clone(drawn.matrix), drawn.other, drawn.index};
  const Square second = {clone(drawn.matrix), drawn.other, drawn.index};
  stage.expect("the result of " + std::string(name), calls[0](first), read(calls[1](second)));
  stage.expect("the destination of " + std::string(name), first.matrix, read(second.matrix));
}

void index_narrowly(Stage& stage) {
  const auto& [name, call] = stage.choice("op", indexing_ops());
  const Square wide = draw_square(stage);
  Array index = converted(read(wide.index), DType::i32);
  const Square narrow = {detach(wide.matrix), wide.other, stage.place(index)};
  const Tensor cotangent = stage.place(stage.draw(stage.dtype(), index.shape));
  std::vector<Tensor> results;
  for (const Square* in : {&wide, &narrow}) {
    set_requires_grad(in->matrix);
    backward(results.emplace_back(call(*in)), cotangent);
    results.push_back(grad(in->matrix).value_or(cotangent));
  }
  const std::string what = std::string(name) + " with i32 indices";
  stage.expect("the result of " + what, results[2], read(results[0]));
  stage.expect("a gradient of " + what, results[3], read(results[1]), "", Kind::wrong_gradient);
  index.values[0].value = static_cast<Real>(stage.random.pick<std::int64_t>({-1, index.shape[0]}));
  stage.expect_refusal<IndexError>(what + " out of range", [&, op = call] {
    read(op({wide.matrix, wide.other, stage.place(index)}));
  });
}

}  // namespace

Uses spelling_uses() {
  const Field dtype = float_dtype_field();
  return {
      {{.name = "spell",
        .fields = {choice_field("form", spellings()), dtype, rank_field()},
        .most = 3},
       spell},
      {{.name = "flatten", .fields = {dtype, rank_field()}, .most = 2}, fold},
      {{.name = "overlap", .fields = {dtype}, .most = 1}, overlap},
      {{.name = "in_place", .fields = {choice_field("op", in_place_forms()), dtype}, .most = 3},
       write_in_place},
      {{.name = "index_i32", .fields = {choice_field("op", indexing_ops()), dtype}, .most = 2},
       index_narrowly},
  };
}

}  // namespace strain::fuzz::layers

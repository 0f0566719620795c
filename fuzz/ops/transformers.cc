// Attention, and the other ops that only a transformer's blocks have.

#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/statistics.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// The sizes of [B,H,L,E] queries against [B,G,S,E] keys and [B,G,S,V] values.
struct Heads {
  explicit Heads(const Line& line)
      : batch(line[0].shape[0]),
        heads(line[0].shape[1]),
        groups(line[1].shape[1]),
        queries(line[0].shape[2]),
        keys(line[1].shape[2]),
        depth(line[0].shape[3]),
        width(line[2].shape[3]) {}

  Shape scores() const { return {batch, heads, queries, keys}; }

  std::int64_t batch, heads, groups, queries, keys, depth, width;
};

void attention_rule(const Line& line, Plan& plan) {
  for (std::size_t k = 0; k < 3; ++k) {
    undecided_unless(line[k].rank() == 4 && line[k].count() > 0,
                     "an operand is not [B,H,L,E], or is empty");
    plan.leave_open_unless(line[k].dtype == line[0].dtype, Settled::shape, "the dtypes differ");
  }
  const Heads h(line);
  refuse_unless(line[1].shape[3] == h.depth, "the keys are not as deep as the queries");
  refuse_unless(line[2].shape[2] == h.keys, "there is not one value for each key");
  undecided_unless(
      line[1].shape[0] == h.batch && line[2].shape[0] == h.batch && line[2].shape[1] == h.groups &&
          (line.args.flag("enable_gqa") ? h.heads % h.groups == 0 : h.heads == h.groups),
      "the batches or the heads differ");
  undecided_unless(
      !line.args.has("scale") || (line.args.real("scale") > 0 && line.args.real("scale") < 0x1p14),
      "the scale is not a moderate positive number");
  if (line.operands.size() == 4) {
    undecided_unless(!line.args.flag("is_causal"), "a mask is given beside is_causal");
    undecided_unless(
        line[3].rank() >= 2 && (line[3].dtype == DType::boolean || line[3].dtype == line[0].dtype),
        "the mask is not a matrix of bool or of the queries' dtype");
    undecided_unless(broadcast(line[3].shape, h.scores()) == h.scores(),
                     "the mask is larger than the scores");
    if (line[3].dtype == DType::boolean) plan.unconverted = 1U << 3U;
  }
  plan.add(line[0].dtype, {h.batch, h.heads, h.queries, h.width});
  limit_elements(wide_count(h.scores()));
  plan.work = count(h.scores()) * (h.depth + h.width + 4);
}

class Attention {
 public:
  explicit Attention(Evaluation& e)
      : e_(e),
        h_(e.line),
        scale_(e.line.args.has("scale") ? e.line.args.real("scale")
                                        : 1 / std::sqrt(static_cast<Real>(h_.depth))) {
    if (e.in.size() == 4) mask_ = broadcast_sources(e.line[3].shape, h_.scores());
    e.math.note_late_scale({scale_});
  }

  void run() {
    for (std::int64_t row = 0; row < h_.batch * h_.heads * h_.queries; ++row) {
      const std::int64_t first_key = row / h_.queries / (h_.heads / h_.groups) * h_.keys;
      const auto values = std::span(e_.in[2]).subspan(first_key * h_.width, h_.keys * h_.width);
      const auto out = std::span(e_.out[0]).subspan(row * h_.width, h_.width);
      // An engine may skip what a mask hides, or multiply it by zero.
      if (weigh(row, first_key) && std::ranges::all_of(values, &Number::is_finite)) {
        for (std::int64_t column = 0; column < h_.width; ++column)
          out[column] = blend(values, column);
      } else {
        e_.math.mark_singular();
        std::ranges::fill(out, Number::unknown());
      }
    }
  }

 private:
  // The scale may go with the sum, or its root with each factor.
  Number score(std::int64_t row, std::int64_t key) const {
    const Math& m = e_.math;
    Numbers terms;
    Real sizes = 0;
    for (std::int64_t k = 0; k < h_.depth; ++k) {
      terms.push_back(m.wide().mul(e_.in[0][row * h_.depth + k], e_.in[1][key * h_.depth + k]));
      sizes += terms.back().size();
    }
    if (!(sizes * std::max<Real>(scale_, 1) < format_of(m.dtype()).max)) return Number::unknown();
    const Real growth = 5 * m.roundoff() + static_cast<Real>(h_.depth) * m.wide().roundoff();
    return widened(m.mul(m.round(m.wide().sum(terms)), m.constant(scale_)),
                   growth * scale_ * sizes);
  }

  /// Finds the keys that a query sees, and their weights. False if engines may differ on those.
  bool weigh(std::int64_t row, std::int64_t first_key) {
    const Math& m = e_.math;
    seen_.clear();
    weights_.clear();
    for (std::int64_t key = 0; key < h_.keys; ++key) {
      Number logit = score(row, first_key + key);
      if (!logit.is_finite()) return false;
      if (e_.line.args.flag("is_causal") && key > row % h_.queries) continue;
      if (!mask_.empty()) {
        const Number& mask = e_.in[3][mask_[row * h_.keys + key]];
        const bool is_bool = e_.line[3].dtype == DType::boolean;
        if (is_bool ? mask.is_zero() : mask.value == -HUGE_VALL) continue;
        if (!is_bool) logit = m.add(logit, mask);
        if (!logit.is_finite()) return false;
      }
      seen_.push_back(key);
      weights_.push_back(logit);
    }
    if (seen_.empty()) return false;
    const Real span = std::ranges::max(weights_, {}, &Number::size).size();
    softmax_in_place(m, weights_);
    // A softmax by tiles scales each weight again, and backward takes it from a rounded logsumexp.
    for (Number& weight : weights_)
      weight =
          m.with_gradient_error(m.apply(kIdentity, weight), 4 * span + static_cast<Real>(h_.keys));
    return true;
  }

  Number blend(std::span<const Number> values, std::int64_t column) const {
    const Math wide = e_.math.wide();
    Numbers terms;
    Real sizes = 0;
    for (std::size_t k = 0; k < seen_.size(); ++k) {
      const Number& value = values[seen_[k] * h_.width + column];
      terms.push_back(wide.mul(weights_[k], value));
      sizes += value.size();
    }
    // The sum may be taken before the weights are divided by their total.
    return sizes < format_of(wide.dtype()).max ? wide.sum(terms) : Number::unknown();
  }

  Evaluation& e_;
  Heads h_;
  Real scale_;
  Positions mask_;
  Ints seen_;
  Numbers weights_;
};

void propose_attention(Draft& d) {
  const DType dtype = d.dtype();
  const std::int64_t batch = d.random().pick<std::int64_t>({1, 1, 2});
  const std::int64_t groups = d.between(1, 2);
  const std::int64_t heads = groups * d.random().pick<std::int64_t>({1, 1, 1, 2, 3});
  const std::int64_t queries = d.size_up_to(1 << 12);
  const std::int64_t keys = d.percent(40) ? queries : d.size_up_to(1 << 12);
  const std::int64_t depth = d.size_up_to(130);
  d.shaped({batch, heads, queries, depth}, dtype);
  d.shaped({batch, groups, keys, depth}, dtype);
  d.shaped({batch, groups, keys, d.percent(80) ? depth : d.size_up_to(130)}, dtype);
  if (heads != groups) d.set("enable_gqa", true);
  if (d.percent(35)) d.set("scale", d.random().pick({1.0, 0.25, 0.1}));
  if (d.percent(30)) return d.set("is_causal", true);
  if (d.percent(45)) return;
  Shape mask = {d.percent(50) ? 1 : batch, d.percent(50) ? 1 : heads, d.percent(20) ? 1 : queries,
                keys};
  if (d.percent(40)) mask.erase(mask.begin(), mask.begin() + 2);
  if (d.percent(50) || wide_count(mask) > 128)
    return void(d.shaped(mask, d.percent(50) && keys > 8 ? DType::boolean : dtype));
  // Each query sees at least one key.
  Ints seen(count(mask));
  for (std::int64_t& each : seen) each = d.percent(60) ? 1 : 0;
  for (std::int64_t first = 0; first < std::ssize(seen); first += keys)
    seen[first + d.random().below(keys)] = 1;
  d.listed(mask, DType::boolean, seen);
}

void rope_rule(const Line& line, Plan& plan) {
  undecided_unless(line[0].rank() >= 2 && line[0].shape.back() % 2 == 0 && line[0].count() > 0,
                   "the input is not [...,L,E] with an even E, or is empty");
  const std::int64_t offset = line.args.integer("offset");
  undecided_unless(offset >= 0 && offset <= 1 << 20, "the offset is outside [0, 2^20]");
  undecided_unless(line.args.real("base") >= 1 && line.args.real("base") <= 1e9,
                   "the base is outside [1, 1e9]");
  like_input(line, plan);
  plan.work = 4 * line[0].count();
}

void rope_formula(Evaluation& e) {
  const Math& m = e.math;
  const Math angles = m.in(m.dtype() == DType::f64 ? DType::f64 : DType::f32);
  const Shape& shape = e.line[0].shape;
  const std::int64_t pairs = shape.back() / 2;
  const Real log_base = std::log(Real{e.line.args.real("base")});
  const bool interleaves = e.line.args.flag("interleaved");
  for (std::int64_t at = 0; 2 * at < e.line[0].count(); ++at) {
    const std::int64_t pair = at % pairs;
    const std::int64_t position = e.line.args.integer("offset") + at / pairs % shape.rbegin()[1];
    const Real exponent = log_base * static_cast<Real>(pair) / static_cast<Real>(pairs);
    const Real turn = static_cast<Real>(position) * std::exp(-exponent);
    // A frequency is an exp of a rounded exponent, or one such factor times the frequency before
    // it.
    const Real roundings =
        4 * exponent + 2 * (m.contract().function_ulps + 1) * static_cast<Real>(pair + 1);
    const Number angle = Number::around(turn, turn * roundings * angles.roundoff());
    const Number cosine = m.round(angles.apply(kCos, angle));
    const Number sine = m.round(angles.apply(kSin, angle));
    const std::int64_t first = interleaves ? 2 * at : 2 * at - pair;
    const std::int64_t second = first + (interleaves ? 1 : pairs);
    const Number& x = e.in[0][first];
    const Number& y = e.in[0][second];
    e.out[0][first] = m.sub(m.mul(x, cosine), m.mul(y, sine));
    e.out[0][second] = m.add(m.mul(x, sine), m.mul(y, cosine));
  }
}

/// Adds an operand that has an even size along some dim, and gives that dim.
std::int64_t propose_even(Draft& d, int min_rank, bool is_last) {
  Shape shape(d.between(min_rank, 4));
  for (std::int64_t& size : shape)
    size = &size + 2 < shape.data() + shape.size() ? d.between(1, 2) : d.size_up_to(1 << 12);
  const std::int64_t dim = is_last ? std::ssize(shape) - 1 : d.random().below(std::ssize(shape));
  shape[dim] += shape[dim] % 2;
  d.shaped(shape, d.dtype());
  return dim;
}

void glu_rule(const Line& line, Plan& plan) {
  refuse_unless(line[0].rank() > 0 && line[0].shape[dim_of(line)] % 2 == 0,
                "the dim has no two halves");
  Shape shape = line[0].shape;
  shape[dim_of(line)] /= 2;
  plan.add(line[0].dtype, shape);
}

void glu_formula(Evaluation& e) {
  const Lanes lanes(e.line[0].shape, dim_of(e.line));
  const Lanes results(e.plan.results[0].shape, dim_of(e.line));
  for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
    for (std::int64_t step = 0; step < results.length(); ++step) {
      const Number& gate = e.in[0][lanes.at(lane, step + results.length())];
      e.out[0][results.at(lane, step)] = e.math.with_slope_underflow(
          e.math.mul(e.in[0][lanes.at(lane, step)], e.math.apply(kSigmoid, gate)), gate);
    }
  }
}

}  // namespace

std::vector<Op> transformer_ops() {
  return {
      {.name = "scaled_dot_product_attention",
       .min_operands = 3,
       .max_operands = 4,
       .parameters = {flag("is_causal", false), optional("scale", Type::number),
                      flag("enable_gqa", false)},
       .dtypes = kFloats,
       .note = "The queries, the keys and the values, each [B,H,L,E], and the mask",
       .rule = attention_rule,
       .formula = [](Evaluation& e) { Attention(e).run(); },
       .propose = propose_attention,
       .arithmetic = Arithmetic::transcendental},
      {.name = "rope",
       .parameters = {with_default("offset", Type::integer, 0),
                      with_default("base", Type::number, 10000), flag("interleaved", false)},
       .dtypes = kFloats,
       .note = "Rotary embedding of [...,L,E]. Pair i of row l turns by (offset + l) base^(-2i/E). "
               "It is "
               "elements i and i + E/2, or if interleaved 2i and 2i + 1",
       .rule = rope_rule,
       .formula = rope_formula,
       .propose =
           [](Draft& d) {
             propose_even(d, 2, true);
             if (d.percent(50))
               d.set("offset", d.percent(70) ? d.between(1, 9) : d.between(10, 5000));
             if (d.percent(30)) d.set("base", d.random().pick<std::int64_t>({100, 500'000}));
             d.toss("interleaved");
           },
       .is_linear = true,
       .arithmetic = Arithmetic::transcendental},
      {.name = "glu",
       .parameters = {with_default("dim", Type::integer, -1)},
       .dtypes = kFloats,
       .rule = glu_rule,
       .formula = glu_formula,
       .propose =
           [](Draft& d) {
             const bool is_last = d.percent(50);
             const std::int64_t dim = propose_even(d, 1, is_last);
             if (!is_last) d.set("dim", dim);
           },
       .arithmetic = Arithmetic::transcendental},
  };
}

}  // namespace strain::fuzz

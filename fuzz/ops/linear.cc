// Matrix products. Each is a batch of [n,k] by [k,m], with a vector standing for one row or column.

#include "fuzz/ops/products.h"
#include "fuzz/ops/rules.h"
#include "fuzz/ops/statistics.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// The ranks of the two factors, where they are fixed.
struct Ranks {
  std::int64_t left;
  std::int64_t right;
};

struct Product {
  Shape left_batch;
  Shape right_batch;
  Shape batch;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  Shape shape;
};

// The factors are always the last two operands.
Product product_of(const Line& line) {
  const Tensor& a = line[line.operands.size() - 2];
  const Tensor& b = *line.operands.back();
  refuse_unless(a.rank() > 0 && b.rank() > 0, "a 0-dim tensor is not a matrix");
  const auto batch_of = [](const Tensor& x) {
    return Shape(x.shape.begin(), x.shape.end() - std::min<std::int64_t>(x.rank(), 2));
  };
  Product p;
  p.left_batch = batch_of(a);
  p.right_batch = batch_of(b);
  p.shape = p.batch = broadcast(p.left_batch, p.right_batch);
  p.rows = a.rank() > 1 ? p.shape.emplace_back(a.shape[a.rank() - 2]) : 1;
  p.columns = b.rank() > 1 ? p.shape.emplace_back(b.shape.back()) : 1;
  p.depth = a.shape.back();
  refuse_unless(p.depth == b.shape[std::max<std::int64_t>(b.rank() - 2, 0)],
                "the inner sizes differ");
  return p;
}

/// The dtype of the result.
DType judge_dtypes(const Line& line, Plan& plan) {
  const bool mixes = line.contract.mixes_factors && line.operands.size() == 2 &&
                     kFloats.has(line[0].dtype) && kFloats.has(line[1].dtype);
  if (mixes) return promoted(line[0].dtype, line[1].dtype);
  leave_open_unless_one_dtype(line, plan);
  return line[0].dtype;
}

void narrow_factors(Evaluation& e) {
  if (!e.math.contract().narrows_factors) return;
  for (const Tensor* other : e.line.operands) {
    const Math narrow = e.math.in(other->dtype);
    for (std::size_t k = 0; k < 2 && other->dtype != e.plan.compute; ++k) {
      for (Number& x : e.in[k]) {
        x = narrow.convert(x, e.line[k].dtype);
        if (x.is_finite() && x.size() > format_of(other->dtype).max) x.radius = HUGE_VAL;
      }
    }
  }
}

void product_rule(const Line& line, Plan& plan, std::optional<Ranks> ranks) {
  const DType dtype = judge_dtypes(line, plan);
  const Product p = product_of(line);
  if (ranks) {
    refuse_unless(line[line.operands.size() - 2].rank() == ranks->left &&
                      line.operands.back()->rank() == ranks->right,
                  "a factor has the wrong rank");
    refuse_unless(p.left_batch == p.right_batch, "the batch sizes differ");
  }
  plan.add(dtype, p.shape);
  plan.work = count(p.shape) * p.depth;
}

/// Calls `finish(at, terms)` with the products that add up to each element of the result.
void each_dot(Evaluation& e, std::initializer_list<Number> scales,
              const std::function<Number(std::int64_t, Numbers&)>& finish) {
  const Product p = product_of(e.line);
  const Products products(e, e.in.size() - 2, p.depth, scales);
  const Positions left = broadcast_sources(p.left_batch, p.batch);
  const Positions right = broadcast_sources(p.right_batch, p.batch);
  Numbers terms;
  for (std::int64_t at = 0; at < std::ssize(e.out[0]); ++at) {
    const std::int64_t batch = at / (p.rows * p.columns);
    const std::int64_t row = (left[batch] * p.rows + at / p.columns % p.rows) * p.depth;
    const std::int64_t column = right[batch] * p.depth * p.columns + at % p.columns;
    terms.clear();
    products.append(terms, {row, 1}, {column, p.columns}, p.depth);
    e.out[0][at] = finish(at, terms);
  }
}

// An engine may scale either factor by alpha before it multiplies them.
bool scales_safely(const Evaluation& e, const Number& alpha) {
  if (!e.math.is_floating() || alpha.value == 1) return true;
  const Format& format = format_of(e.math.dtype());
  for (std::size_t k = 1; k < e.in.size(); ++k) {
    for (const Number& x : e.in[k]) {
      // BLAS documents that it does not read the factors when alpha is 0.
      if (!x.is_finite() && alpha.value == 0) return false;
      const Real size = std::fabs(alpha.value * x.value);
      if (x.is_finite() && size != 0 && (size > format.max || size < format.min_normal))
        return false;
    }
  }
  return true;
}

// beta * input + alpha * product. PyTorch documents that the input is ignored when beta is 0.
void scaled_sum(Evaluation& e) {
  const Math& m = e.math;
  const Math wide = m.wide();
  const Number alpha = constant(e, "alpha");
  const Number beta = constant(e, "beta");
  const bool safe = scales_safely(e, alpha);
  if (!safe) m.mark_singular();
  m.note_late_scale(alpha);
  const Positions sources = broadcast_sources(e.line[0].shape, e.plan.results[0].shape);
  each_dot(e, {alpha, beta}, [&](std::int64_t at, Numbers& terms) {
    if (!safe) return Number::unknown();
    // The product may be rounded to the dtype before it is scaled, and again before it is added.
    const Number apart = m.mul(alpha, m.round(wide.sum(terms)));
    const Number input = beta.value == 0 ? Number() : m.mul(beta, e.in[0][sources[at]]);
    Number total = m.add(input, apart);
    // Or every scaled term may go straight into an accumulator that starts from the input.
    for (Number& term : terms) term = wide.mul(alpha.untracked(), term.untracked());
    terms.push_back(input.untracked());
    total.radius = std::max(total.radius, wide.sum(terms).radius);
    return total;
  });
}

void propose_factors(Draft& d, Ranks ranks, bool with_input) {
  const DType dtype = d.dtype();
  const Shape a = d.sizes(ranks.left);
  Shape b = {a.back()};
  Shape result(a.begin(), a.end() - 1);
  if (ranks.right > 1) b.push_back(result.emplace_back(d.size()));
  if (ranks.right > 2) b.insert(b.begin(), a[0]);
  if (with_input) {
    d.shaped(d.narrower(result), dtype);
    if (d.percent(50)) d.set("beta", value_of(d.factor(dtype)));
    if (d.percent(40)) d.set("alpha", value_of(d.factor(dtype)));
  }
  d.shaped(a, dtype);
  d.shaped(b, dtype);
}

void propose_matmul(Draft& d) {
  const Tensor& a = d.any(1);
  Shape b = {a.shape.back()};
  if (d.percent(80)) {
    b.push_back(d.size());
    const Shape batch(a.shape.begin(), a.shape.end() - std::min<std::int64_t>(a.rank(), 2));
    const Shape other = d.percent(35) ? Shape() : d.compatible(batch);
    b.insert(b.begin(), other.begin(), other.end());
  }
  d.shaped(b, d.partner(a.dtype));
}

void linear_rule(const Line& line, Plan& plan) {
  const DType dtype = judge_dtypes(line, plan);
  undecided_unless(line[1].rank() == 2, "the weight is not a matrix");
  Shape shape = line[0].shape;
  refuse_unless(!shape.empty() && shape.back() == line[1].shape[1], "the inner sizes differ");
  shape.back() = line[1].shape[0];
  undecided_unless(line.operands.size() < 3 || line[2].shape == Shape{shape.back()},
                   "there is not one bias for each output");
  plan.add(dtype, shape);
  plan.work = count(shape) * line[1].shape[1];
}

void linear_formula(Evaluation& e) {
  narrow_factors(e);
  const std::int64_t outputs = e.line[1].shape[0];
  const std::int64_t depth = e.line[1].shape[1];
  const Products products(e, 0, depth);
  Numbers terms;
  for (std::int64_t at = 0; at < std::ssize(e.out[0]); ++at) {
    terms.clear();
    products.append(terms, {at / outputs * depth, 1}, {at % outputs * depth, 1}, depth);
    e.out[0][at] =
        sum_with_bias(e.math, terms, e.in.size() == 3 ? &e.in[2][at % outputs] : nullptr);
  }
}

void propose_linear(Draft& d) {
  const Tensor& x = d.any(1);
  const DType dtype = x.dtype;
  const std::int64_t outputs = d.size();
  // Weights are often stored in fewer bits than the activations that they meet.
  const DType stored =
      dtype == DType::f32 && d.percent(30) ? d.random().pick({DType::f16, DType::bf16}) : dtype;
  d.shaped({outputs, x.shape.back()}, stored);
  if (stored == dtype && d.percent(50)) d.shaped({outputs}, dtype);
}

Op product(std::string_view name, std::optional<Ranks> ranks) {
  return {.name = name,
          .min_operands = 2,
          .forms = kWithOut,
          .dtypes = kNumbers,
          .rule = [ranks](const Line& line, Plan& plan) { product_rule(line, plan, ranks); },
          .formula =
              [](Evaluation& e) {
                narrow_factors(e);
                each_dot(e, {},
                         [&](std::int64_t, Numbers& terms) { return e.math.wide().sum(terms); });
              },
          .propose =
              [ranks](Draft& d) { ranks ? propose_factors(d, *ranks, false) : propose_matmul(d); }};
}

Op added_product(std::string_view name, Ranks ranks) {
  return {
      .name = name,
      .min_operands = 3,
      .parameters = {with_default("beta", Type::number, 1), with_default("alpha", Type::number, 1)},
      .forms = kEveryForm,
      .dtypes = kNumbers,
      .rule =
          [ranks](const Line& line, Plan& plan) {
            product_rule(line, plan, ranks);
            const Shape& shape = plan.results[0].shape;
            refuse_unless(broadcast(line[0].shape, shape) == shape,
                          "the input does not broadcast to the product");
            leave_open_unless_factor_fits(line.args.scalar("beta"), plan.compute, plan);
            leave_open_unless_factor_fits(line.args.scalar("alpha"), plan.compute, plan);
            plan.work *= 2;
          },
      .formula = scaled_sum,
      .propose = [ranks](Draft& d) { propose_factors(d, ranks, true); }};
}

}  // namespace

std::vector<Op> linear_ops() {
  return {product("matmul", std::nullopt),
          product("mm", Ranks{2, 2}),
          product("bmm", Ranks{3, 3}),
          added_product("addmm", {2, 2}),
          added_product("addmv", {2, 1}),
          added_product("baddbmm", {3, 3}),
          {.name = "linear",
           .min_operands = 2,
           .max_operands = 3,
           .dtypes = kFloats,
           .note = "The input, the weight, the bias",
           .rule = linear_rule,
           .formula = linear_formula,
           .propose = propose_linear}};
}

}  // namespace strain::fuzz

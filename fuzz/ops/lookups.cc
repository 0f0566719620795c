// The ops that find elements by subscripts, by a mask or by their values.

#include <algorithm>
#include <map>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/limits.h"

namespace strain::fuzz {
namespace {

/// `x[:, ..., i]` or `x[:, ..., i, j]`, with `dim` colons.
struct Subscript {
  Subscript(const Line& line, std::int64_t index_count)
      : dim(line.args.integer("dim")), indices(index_count) {
    const Shape& whole = line[0].shape;
    if (dim < 0 || dim > kMaxRank)
      throw Illegal{Legality::off_limits, "that is no number of colons"};
    refuse_unless(dim + indices <= line[0].rank(), "there are more indices than dims");
    for (std::int64_t k = 1; k <= indices; ++k) {
      undecided_unless(line[k].dtype == DType::i64, "an index is not i64");
      picks = broadcast(picks, line[k].shape);
    }
    shape.assign(whole.begin(), whole.begin() + dim);
    shape.insert(shape.end(), picks.begin(), picks.end());
    shape.insert(shape.end(), whole.begin() + dim + indices, whole.end());
  }

  /// For each element that it selects, the row-major number of that in the first operand.
  Positions sources(const Evaluation& e) const {
    const Shape& whole = e.line[0].shape;
    Positions middles(count(picks));
    for (std::int64_t k = 1; k <= indices; ++k) {
      const std::int64_t size = whole[dim + k - 1];
      for (const Number& entry : e.in[k]) {
        const bool in_range =
            entry.value >= static_cast<Real>(-size) && entry.value < static_cast<Real>(size);
        refuse_unless_index_in_range(in_range, count(shape) > 0);
      }
      const Positions from = broadcast_sources(e.line[k].shape, picks);
      for (std::size_t at = 0; at < middles.size(); ++at)
        middles[at] = static_cast<Positions::value_type>(
            middles[at] * size + (integer_of(e.in[k][from[at]]) + size) % size);
    }
    const std::int64_t inner = count(Shape(whole.begin() + dim + indices, whole.end()));
    const std::int64_t slab = count(Shape(whole.begin() + dim, whole.end()));
    Positions all(count(shape));
    for (std::int64_t at = 0; at < std::ssize(all); ++at) {
      const std::int64_t row = at / inner;
      all[at] = static_cast<Positions::value_type>(row / std::ssize(middles) * slab +
                                                   middles[row % std::ssize(middles)] * inner +
                                                   at % inner);
    }
    return all;
  }

  std::int64_t dim;
  std::int64_t indices;
  /// What the indices broadcast to, and the shape of the selection.
  Shape picks;
  Shape shape;
};

/// Bits 1 to `count`.
std::uint64_t operands_from_second(std::int64_t count) {
  return ((std::uint64_t{1} << count) - 1) << 1U;
}

void index_put_rule(const Line& line, Plan& plan) {
  const Subscript subscript(line, std::ssize(line.operands) - 2);
  const Tensor& values = *line.operands.back();
  plan.unconverted = operands_from_second(subscript.indices);
  undecided_unless(values.rank() <= std::ssize(subscript.shape),
                   "the values have more dims than the selection");
  refuse_unless(broadcast(values.shape, subscript.shape) == subscript.shape,
                "the values do not broadcast to the selection");
  plan.leave_open_unless(values.dtype == line[0].dtype, Settled::shape, "the dtypes differ");
  like_input(line, plan);
  limit_elements(wide_count(subscript.shape));
  plan.work = count(subscript.shape);
}

void index_put_formula(Evaluation& e) {
  const Subscript subscript(e.line, std::ssize(e.in) - 2);
  const Positions targets = subscript.sources(e);
  const Positions from = broadcast_sources(e.line.operands.back()->shape, subscript.shape);
  std::map<std::int64_t, Numbers> sends;
  for (std::size_t at = 0; at < targets.size(); ++at)
    sends[targets[at]].push_back(e.in.back()[from[at]]);
  e.out[0] = e.in[0];
  const bool accumulates = e.line.args.flag("accumulate");
  for (auto& [target, sent] : sends) {
    if (accumulates) sent.push_back(e.in[0][target]);
    e.out[0][target] = accumulates ? e.math.sum(sent) : overwrite(e.math, sent);
  }
}

/// Adds the tensor and its indices, and gives the shape of the selection.
Shape propose_subscript(Draft& d) {
  const Shape whole = d.any(1, 4).shape;
  const std::int64_t dim = d.percent(60) ? 0 : d.random().below(std::ssize(whole));
  const std::int64_t indices = dim + 1 < std::ssize(whole) && d.percent(40) ? 2 : 1;
  if (dim > 0) d.set("dim", dim);
  const Shape picks = d.sizes(d.random().pick({1, 1, 1, 2}));
  if (whole[dim] > 0 && wide_count(picks) <= 32 && d.percent(50)) {
    Ints values(count(picks));
    for (std::int64_t& value : values) value = d.between(-whole[dim], whole[dim] - 1);
    d.listed(picks, DType::i64, values);
  } else {
    d.index(picks, whole[dim]);
  }
  if (indices == 2) d.index(d.narrower(picks), whole[dim + 1]);
  Shape shape = whole;
  shape.insert(shape.erase(shape.begin() + dim, shape.begin() + dim + indices), picks.begin(),
               picks.end());
  return shape;
}

void embedding_rule(const Line& line, Plan& plan) {
  undecided_unless(line[0].rank() == 2, "the table is not a matrix");
  take_unconverted(line, 1, DType::i64, plan);
  const std::int64_t padding = line.args.integer("padding_idx");
  undecided_unless(padding >= -1 && padding < line[0].shape[0], "padding_idx is not a row");
  plan.withholds_gradient = padding >= 0;
  Shape shape = line[1].shape;
  shape.push_back(line[0].shape[1]);
  plan.add(line[0].dtype, shape);
  plan.index_bound = line[0].shape[0];
}

void embedding_formula(Evaluation& e) {
  const std::int64_t width = e.line[0].shape[1];
  auto next = e.out[0].begin();
  for (const Number& entry : e.in[1]) {
    const bool in_range = entry.value >= 0 && entry.value < static_cast<Real>(e.line[0].shape[0]);
    refuse_unless_index_in_range(in_range, width > 0);
    const std::int64_t row = integer_of(entry);
    const bool is_padding = row == e.line.args.integer("padding_idx");
    for (const Number& x : std::span(e.in[0]).subspan(row * width, width))
      *next++ = is_padding ? x.untracked() : x;
  }
}

/// The row-major numbers of the elements that are true. There must be as many as the line says.
Ints selected(const Evaluation& e, const Numbers& truths, DType dtype) {
  Ints numbers;
  bool is_sure = true;
  for (std::int64_t at = 0; at < std::ssize(truths); ++at) {
    const Number truth = truth_of(e.math.in(dtype), truths[at]);
    is_sure = is_sure && truth.is_known();
    if (!truth.is_zero()) numbers.push_back(at);
  }
  if (!is_sure || std::ssize(numbers) != e.line.args.integer("count"))
    throw Illegal{Legality::off_limits, "the data does not give that count"};
  return numbers;
}

std::int64_t count_of(const Line& line) {
  const std::int64_t count = line.args.integer("count");
  if (count < 0 || count > line[0].count())
    throw Illegal{Legality::off_limits, "the data does not give that count"};
  return count;
}

void propose_truths(Draft& d, const Shape& shape, DType dtype) {
  const int chance = d.random().pick({0, 20, 50, 50, 80, 100});
  Ints values(static_cast<std::size_t>(std::min<Wide>(wide_count(shape), 1024)));
  for (std::int64_t& value : values)
    value = !d.percent(chance) ? 0 : dtype == DType::boolean ? 1 : d.between(1, 4);
  d.listed(shape, dtype, values);
  d.set("count", std::int64_t{std::ssize(values) - std::ranges::count(values, 0)});
}

void searchsorted_rule(const Line& line, Plan& plan) {
  const Shape& sequence = line[0].shape;
  const Shape& values = line[1].shape;
  refuse_unless(!sequence.empty(), "the sequence has no dim");
  refuse_unless(
      sequence.size() == 1 || (sequence.size() == values.size() &&
                               std::equal(sequence.begin(), sequence.end() - 1, values.begin())),
      "there is not one sequence, nor one for each row of values");
  leave_open_unless_one_dtype(line, plan);
  plan.add(DType::i64, values);
  plan.compute = line[0].dtype;
}

void searchsorted_formula(Evaluation& e) {
  const std::int64_t length = e.line[0].shape.back();
  const std::int64_t per_row = e.line[0].rank() == 1 ? e.line[1].count() : e.line[1].shape.back();
  const bool is_right = e.line.args.flag("right");
  const auto is_plain = [](const Number& x) { return x.is_exact() && !std::isnan(x.value); };
  const auto value = [](const Number& x) { return Real{x.value}; };
  for (std::int64_t first = 0; first < std::ssize(e.out[0]); first += per_row) {
    const auto row = std::span(e.in[0]).subspan(first / per_row * length, length);
    const bool is_sorted =
        std::ranges::all_of(row, is_plain) && std::ranges::is_sorted(row, {}, value);
    for (std::int64_t at = first; at < first + per_row; ++at) {
      const Number& x = e.in[1][at];
      e.out[0][at] = Number::unknown();
      if (!is_sorted || !is_plain(x)) continue;
      const auto place = is_right ? std::ranges::upper_bound(row, value(x), {}, value)
                                  : std::ranges::lower_bound(row, value(x), {}, value);
      e.out[0][at] = {place - row.begin()};
    }
  }
}

void propose_searchsorted(Draft& d) {
  const DType dtype = d.dtype();
  const Shape values = d.sizes(d.between(1, 3));
  Shape sequence = d.percent(50) ? Shape(1) : values;
  sequence.back() = d.size();
  d.filled(sequence, dtype, "sorted");
  d.percent(60) ? d.filled(values, dtype, d.percent(50) ? "ints" : "arange")
                : d.shaped(values, dtype);
  d.toss("right");
}

}  // namespace

std::vector<Op> lookup_ops() {
  const Parameter dim = with_default("dim", Type::integer, 0);
  const Parameter count = required("count", Type::integer);
  return {
      {.name = "index",
       .min_operands = 2,
       .max_operands = 3,
       .parameters = {dim},
       .dtypes = kAnyDType,
       .note = "`x[i]` or `x[i, j]`, after `dim` colons. An index may count from the end",
       .rule =
           [](const Line& line, Plan& plan) {
             const Subscript subscript(line, std::ssize(line.operands) - 1);
             plan.unconverted = operands_from_second(subscript.indices);
             // PyTorch takes such an index for a number, and gives a view.
             undecided_unless(!subscript.picks.empty(), "every index is 0-dim");
             plan.add(line[0].dtype, subscript.shape);
           },
       .formula =
           [](Evaluation& e) {
             const Positions sources = Subscript(e.line, std::ssize(e.in) - 1).sources(e);
             for (std::size_t at = 0; at < sources.size(); ++at)
               e.out[0][at] = e.in[0][sources[at]];
           },
       .propose = propose_subscript,
       .signed_zero = true,
       .is_linear = true,
       .indexes = true,
       .arithmetic = Arithmetic::none},
      {.name = "index_put",
       .min_operands = 3,
       .max_operands = 4,
       .parameters = {dim, flag("accumulate", false)},
       .forms = kWithInPlace,
       .dtypes = kAnyDType,
       .note = "They select as in `index`, and the values come last",
       .rule = index_put_rule,
       .formula = index_put_formula,
       .propose =
           [](Draft& d) {
             const Shape selection = propose_subscript(d);
             d.shaped(d.narrower(selection), d.operand(0).dtype);
             if (d.percent(65)) d.set("accumulate", true);
           },
       .is_linear = true,
       .indexes = true},
      {.name = "embedding",
       .min_operands = 2,
       .parameters = {with_default("padding_idx", Type::integer, -1)},
       .dtypes = kFloats,
       .note = "As `torch.embedding`, where a `padding_idx` of -1 is none",
       .rule = embedding_rule,
       .formula = embedding_formula,
       .propose =
           [](Draft& d) {
             const std::int64_t rows = d.any(2, 2).shape[0];
             const Shape shape = d.sizes(d.random().pick({0, 1, 1, 1, 2, 2, 3}));
             d.index(shape, rows);
             if (rows > 0 && d.percent(25)) d.set("padding_idx", d.random().below(rows));
           },
       .signed_zero = true,
       .is_linear = true,
       .indexes = true,
       .arithmetic = Arithmetic::none},
      {.name = "masked_select",
       .min_operands = 2,
       .parameters = {count},
       .dtypes = kAnyDType,
       .note = "The mask comes second, in the same shape. The line runs only if `count` elements "
               "are true",
       .rule =
           [](const Line& line, Plan& plan) {
             undecided_unless(line[1].dtype == DType::boolean && line[1].shape == line[0].shape,
                              "the mask is not of bool, in the tensor's shape");
             plan.unconverted = operands_from_second(1);
             plan.add(line[0].dtype, {count_of(line)});
           },
       .formula =
           [](Evaluation& e) {
             std::ranges::transform(selected(e, e.in[1], DType::boolean), e.out[0].begin(),
                                    [&](std::int64_t at) { return e.in[0][at]; });
           },
       .propose = [](Draft& d) { propose_truths(d, d.any().shape, DType::boolean); },
       .signed_zero = true,
       .is_linear = true,
       .counts = true,
       .arithmetic = Arithmetic::none},
      {.name = "nonzero",
       .parameters = {count},
       .dtypes = kAnyDType,
       .note = "The line runs only if `count` elements are not zero",
       .rule =
           [](const Line& line, Plan& plan) {
             plan.add(DType::i64, {count_of(line), line[0].rank()});
             plan.compute = line[0].dtype;
           },
       .formula =
           [](Evaluation& e) {
             auto next = e.out[0].begin();
             for (const std::int64_t at : selected(e, e.in[0], e.plan.compute)) {
               for (const std::int64_t along : index_at(at, e.line[0].shape)) *next++ = {along};
             }
           },
       .propose =
           [](Draft& d) {
             const Shape shape = d.sizes(d.between(1, 3));
             propose_truths(d, shape, d.dtype());
           },
       .counts = true,
       .arithmetic = Arithmetic::none},
      {.name = "searchsorted",
       .min_operands = 2,
       .parameters = {flag("right", false)},
       .dtypes = kNumbers,
       .note = "The sequence, the values",
       .rule = searchsorted_rule,
       .formula = searchsorted_formula,
       .propose = propose_searchsorted,
       .is_flat = true,
       .arithmetic = Arithmetic::none},
  };
}

}  // namespace strain::fuzz

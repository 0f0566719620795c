// The ops that take an index tensor, which is always their second operand.

#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

using Visit = std::function<void(std::int64_t addressed, const Ints& index)>;
/// Combines an element of the first operand with what is sent to it, of which there is at least
/// one.
using Combine = std::function<Number(const Number& held, Numbers& sent)>;

/// Checks what all of them share, and gives the dim.
std::int64_t indexed_dim(const Line& line, Plan& plan) {
  take_unconverted(line, 1, DType::i64, plan);
  plan.leave_open_unless(line.operands.size() < 3 || line[2].dtype == line[0].dtype, Settled::shape,
                         "the dtypes differ");
  plan.index_bound = line[0].size(dim_of(line));
  return dim_of(line);
}

void refuse_unless_same_rank(const Tensor& a, const Tensor& b) {
  undecided_unless(a.rank() == b.rank() || a.rank() + b.rank() > 1,
                   "a 0-dim tensor stands for a vector");
  refuse_unless(a.rank() == b.rank(), "the ranks differ");
}

void refuse_unless_index_within(const Tensor& index, const Tensor& x, std::int64_t except) {
  refuse_unless_same_rank(index, x);
  for (std::int64_t dim = 0; dim < x.rank(); ++dim) {
    refuse_unless(dim == except || index.shape[dim] <= x.shape[dim],
                  "the index is larger than an operand");
  }
}

/// Visits each index of `shape`, with the element of the first operand that it addresses. The index
/// tensor has that shape, or is one list `for_whole_dim`.
void each_addressed(const Evaluation& e, const Shape& shape, bool for_whole_dim,
                    const Visit& visit) {
  const Tensor& x = e.line[0];
  const std::int64_t dim = dim_of(e.line);
  for (const Number& entry : e.in[1]) {
    const bool in_range = entry.value >= 0 && entry.value < static_cast<Real>(x.size(dim));
    refuse_unless_index_in_range(in_range, count(shape) > 0);
  }
  Ints address;
  for_each_index(shape, [&](std::int64_t flat, const Ints& index) {
    address = index;
    if (x.rank() > 0) address[dim] = integer_of(e.in[1][for_whole_dim ? index[dim] : flat]);
    visit(flat_index(address, x.shape), index);
  });
}

void read_addressed(Evaluation& e, bool for_whole_dim) {
  auto next = e.out[0].begin();
  each_addressed(e, e.plan.results[0].shape, for_whole_dim,
                 [&](std::int64_t addressed, const Ints&) { *next++ = e.in[0][addressed]; });
}

void write_addressed(Evaluation& e, bool for_whole_dim, const Combine& combine) {
  const bool has_source = e.in.size() == 3;
  const Number value = has_source ? Number() : constant(e, "value");
  std::vector<std::pair<std::int64_t, Number>> sends;
  sends.reserve(e.line[for_whole_dim ? 2 : 1].count());
  each_addressed(e, e.line[for_whole_dim ? 2 : 1].shape, for_whole_dim,
                 [&](std::int64_t addressed, const Ints& index) {
                   sends.emplace_back(
                       addressed, has_source ? e.in[2][flat_index(index, e.line[2].shape)] : value);
                 });
  std::sort(sends.begin(), sends.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });
  e.out[0] = e.in[0];
  Numbers sent;
  for (auto next = sends.begin(); next != sends.end();) {
    const std::int64_t addressed = next->first;
    for (sent.clear(); next != sends.end() && next->first == addressed; ++next) {
      sent.push_back(next->second);
    }
    e.out[0][addressed] = combine(e.in[0][addressed], sent);
  }
}

/// The first operand's shape, with as many entries along `dim` as the index has.
Shape selected_shape(const Line& line, Plan& plan) {
  const std::int64_t dim = indexed_dim(line, plan);
  refuse_unless(line[1].rank() <= 1, "the index is not a vector");
  Shape shape = line[0].shape;
  if (shape.empty()) {
    undecided_unless(line[1].count() == 1, "a 0-dim tensor takes one index");
  } else {
    shape[dim] = line[1].count();
  }
  return shape;
}

void index_add_rule(const Line& line, Plan& plan) {
  const Shape shape = selected_shape(line, plan);
  refuse_unless_same_rank(line[0], line[2]);
  refuse_unless(line[2].shape == shape, "the source's shape is not that of the indexed slices");
  leave_open_unless_factor_fits(line.args.scalar("alpha"), line[0].dtype, plan);
  like_input(line, plan);
}

void scatter_rule(const Line& line, Plan& plan) {
  refuse_unless_index_within(line[1], line[0], indexed_dim(line, plan));
  if (line.operands.size() == 3) {
    refuse_unless_index_within(line[1], line[2], -1);
    // PyTorch documents backward only for a source of the index's shape, and an empty index as
    // leaving the tensor unchanged.
    plan.backward_is_partial = line[1].count() > 0 && line[1].shape != line[2].shape;
  } else {
    leave_open_unless_fits(line.args.scalar("value"), line[0].dtype, plan);
  }
  like_input(line, plan);
}

// These accumulate in the destination, so every step may round to its dtype.
Number reduce_sent(const Math& m, std::string_view how, const Numbers& items) {
  if (how == "prod") return m.product(items);
  if (how == "amax" || how == "amin") return m.extreme(items, how == "amax", Ties::even);
  const Number total = m.sum(items);
  if (how == "sum") return total;
  const auto items_count = static_cast<Real>(items.size());
  // The count is kept in the dtype too, and an integer mean is floored.
  if (m.is_floating()) {
    return items_count * m.roundoff() <= 1 ? m.scale_down(total, {items_count}) : Number::unknown();
  }
  Wide sum = 0;
  for (const Number& item : items) sum += integer_of(item);
  const Wide n = std::ssize(items);
  // The mean of a sum that overflows depends on how wide the engine keeps it.
  if (!fits(items_count, m.dtype()) || sum != integer_of(total)) return Number::unknown();
  return {wrapped(sum / n - (sum % n < 0 ? 1 : 0), m.dtype())};
}

void accumulate(Evaluation& e, std::string_view how, bool include_self) {
  write_addressed(e, false, [&](const Number& held, Numbers& sent) {
    if (include_self) sent.push_back(held);
    return reduce_sent(e.math, how, sent);
  });
}

struct Target {
  const Tensor& x;
  std::int64_t dim;
  std::int64_t size;
};

Target propose_target(Draft& d) {
  const Tensor& x = d.any(d.percent(95) ? 1 : 0);
  const std::int64_t dim = d.dim("dim", x.rank());
  return {x, dim, x.size(dim)};
}

/// A shape for an index tensor: often shorter than the tensor, and of any length along the dim.
Shape propose_index_shape(Draft& d, const Target& target) {
  Shape shape = target.x.shape;
  if (shape.empty()) return shape;
  for (std::int64_t& size : shape) size = d.percent(80) ? size : d.between(size > 0 ? 1 : 0, size);
  if (target.size > 0 && d.percent(70)) shape[target.dim] = d.size();
  return shape;
}

/// Adds a vector of indices, and gives the shape of the slices that it selects.
Shape propose_selection(Draft& d, const Target& target) {
  Shape shape = target.x.shape;
  const std::int64_t length = shape.empty() ? 1 : target.size == 0 ? 0 : d.size();
  d.index(length == 1 && d.percent(30) ? Shape() : Shape{length}, target.size);
  if (!shape.empty()) shape[target.dim] = length;
  return shape;
}

void propose_scatter(Draft& d, bool overwrites) {
  const Target target = propose_target(d);
  Shape shape = propose_index_shape(d, target);
  if (overwrites && !shape.empty() && d.percent(90)) {
    shape[target.dim] = std::min(shape[target.dim], target.size);
    d.distinct_index(shape, target.size, target.dim);
  } else {
    d.index(shape, target.size);
  }
  if (overwrites && d.percent(25)) return d.set("value", value_of(d.scalar(target.x.dtype)));
  for (std::int64_t& size : shape) size += d.percent(size == 0 ? 50 : 10) ? d.between(1, 2) : 0;
  d.shaped(shape, target.x.dtype);
}

}  // namespace

std::vector<Op> indexing_ops() {
  const Parameter dim = required("dim", Type::integer);
  const std::vector<std::string_view> reductions = {"sum", "prod", "mean", "amax", "amin"};
  return {
      {.name = "gather",
       .min_operands = 2,
       .parameters = {dim},
       .forms = kWithOut,
       .dtypes = kAnyDType,
       .rule =
           [](const Line& line, Plan& plan) {
             refuse_unless_index_within(line[1], line[0], indexed_dim(line, plan));
             plan.add(line[0].dtype, line[1].shape);
           },
       .formula = [](Evaluation& e) { read_addressed(e, false); },
       .propose =
           [](Draft& d) {
             const Target target = propose_target(d);
             d.index(propose_index_shape(d, target), target.size);
           },
       .signed_zero = true,
       .is_linear = true,
       .arithmetic = Arithmetic::none},
      {.name = "index_select",
       .min_operands = 2,
       .parameters = {dim},
       .forms = kWithOut,
       .dtypes = kAnyDType,
       .rule = [](const Line& line,
                  Plan& plan) { plan.add(line[0].dtype, selected_shape(line, plan)); },
       .formula = [](Evaluation& e) { read_addressed(e, true); },
       .propose = [](Draft& d) { propose_selection(d, propose_target(d)); },
       .signed_zero = true,
       .is_linear = true,
       .arithmetic = Arithmetic::none},
      {.name = "index_add",
       .min_operands = 3,
       .parameters = {dim, with_default("alpha", Type::number, 1)},
       .forms = kEveryForm,
       .dtypes = kAnyDType,
       .rule = index_add_rule,
       .formula =
           [](Evaluation& e) {
             const Number alpha = constant(e, "alpha");
             write_addressed(e, true, [&](const Number& held, Numbers& sent) {
               for (Number& x : sent) x = e.math.mul(alpha, x);
               sent.push_back(held);
               return e.math.sum(sent);
             });
           },
       .propose =
           [](Draft& d) {
             const Target target = propose_target(d);
             d.shaped(propose_selection(d, target), target.x.dtype);
             if (d.percent(30)) d.set("alpha", value_of(d.factor(target.x.dtype)));
           },
       .is_linear = true},
      {.name = "scatter",
       .min_operands = 2,
       .max_operands = 3,
       .scalar_operand = "value",
       .parameters = {dim, optional("value", Type::number)},
       .forms = kEveryForm,
       .dtypes = kAnyDType,
       .rule = scatter_rule,
       .formula =
           [](Evaluation& e) {
             write_addressed(e, false,
                             [&](const Number&, Numbers& sent) { return overwrite(e.math, sent); });
           },
       .propose = [](Draft& d) { propose_scatter(d, true); },
       .signed_zero = true,
       .is_linear = true,
       .arithmetic = Arithmetic::none},
      {.name = "scatter_add",
       .min_operands = 3,
       .parameters = {dim},
       .forms = kEveryForm,
       .dtypes = kAnyDType,
       .rule = scatter_rule,
       .formula = [](Evaluation& e) { accumulate(e, "sum", true); },
       .propose = [](Draft& d) { propose_scatter(d, false); },
       .is_linear = true},
      {.name = "scatter_reduce",
       .min_operands = 3,
       .parameters = {dim,
                      {"reduce", Type::word, true, std::nullopt, reductions},
                      flag("include_self", true)},
       .forms = kEveryForm,
       .dtypes = kNumbers,
       .rule = scatter_rule,
       .formula =
           [](Evaluation& e) {
             accumulate(e, e.line.args.word("reduce"), e.line.args.flag("include_self"));
           },
       .propose =
           [reductions](Draft& d) {
             propose_scatter(d, false);
             d.set("reduce", std::string(d.random().among(reductions)));
             d.toss("include_self");
           }},
  };
}

}  // namespace strain::fuzz

// The reductions that give indices. Where a tie leaves a choice, the engine's own is adopted if the
// values that it picks are right.

#include <algorithm>
#include <numeric>
#include <utility>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

bool same_rank(Real a, Real b) { return a == b || (std::isnan(a) && std::isnan(b)); }

/// NaN is greater than everything else.
bool is_less(Real a, Real b) { return a < b || (!std::isnan(a) && std::isnan(b)); }

void sort_stably(Ints& indices, const Numbers& items, bool descending) {
  std::sort(indices.begin(), indices.end(), [&](std::int64_t a, std::int64_t b) {
    if (same_rank(items[a].value, items[b].value)) return a < b;
    return is_less(items[descending ? b : a].value, items[descending ? a : b].value);
  });
}

/// Whether `picked` names distinct items with the same values as `right` does.
bool picks_as_well(const Ints& picked, const Ints& right, const Numbers& items) {
  std::vector<bool> taken(items.size());
  for (std::size_t at = 0; at < right.size(); ++at) {
    if (taken[picked[at]] || !same_rank(items[picked[at]].value, items[right[at]].value))
      return false;
    taken[picked[at]] = true;
  }
  return true;
}

/// The engine's indices for one lane, if it gave any and they are in range.
std::optional<Ints> picked_in(const Evaluation& e, const Lanes& results, std::int64_t lane,
                              std::int64_t bound) {
  if (e.picked.empty()) return std::nullopt;
  Ints picked(results.length());
  for (std::int64_t step = 0; step < results.length(); ++step) {
    picked[step] = integer_of(e.picked[results.at(lane, step)]);
    if (picked[step] < 0 || picked[step] >= bound) return std::nullopt;
  }
  return picked;
}

/// Whether the engine may rank the two otherwise than the model does, because one is not exact.
bool may_swap(const Number& a, const Number& b) {
  if (!a.is_known() || !b.is_known()) return true;
  return !(a.is_exact() && b.is_exact()) && a.low() <= b.high() && b.low() <= a.high();
}

/// Whether any of the first `count` in `order` stands in that relation to one after it.
bool has_pair(const Ints& order, std::int64_t count, const Numbers& items, const auto& relation) {
  for (std::int64_t step = 0; step < count; ++step) {
    // Intervals that are apart from their neighbours are apart from all that come before the last.
    const std::int64_t end = step + 1 < count ? step + 2 : std::ssize(order);
    for (std::int64_t later = step + 1; later < end; ++later) {
      if (relation(items[order[step]], items[order[later]])) return true;
    }
  }
  return false;
}

enum class Freedom : std::uint8_t { none, among_ties, any_order };

void leading_items(Evaluation& e, bool descending, Freedom freedom) {
  const Lanes lanes(e.line[0].shape, dim_of(e.line));
  const Lanes results(e.plan.results[0].shape, dim_of(e.line));
  Numbers items;
  for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
    lanes.read(lane, e.in[0], items);
    Ints order(items.size());
    std::iota(order.begin(), order.end(), 0);
    sort_stably(order, items, descending);
    const auto is_tie = [](const Number& a, const Number& b) {
      return same_rank(a.value, b.value);
    };
    const bool is_unsure = has_pair(order, results.length(), items, may_swap);
    const bool has_tie = e.picked.empty() && has_pair(order, results.length(), items, is_tie);
    const bool has_choice = has_tie && freedom != Freedom::none;
    // Even a stable sort may send the gradient of equal values to either.
    if (is_unsure || has_tie) e.math.mark_singular();
    order.resize(results.length());

    const std::optional<Ints> picked = picked_in(e, results, lane, lanes.length());
    if (picked && freedom != Freedom::none) {
      Ints in_order = *picked;
      if (freedom == Freedom::any_order) sort_stably(in_order, items, descending);
      if (picks_as_well(in_order, order, items)) order = *picked;
    }
    for (std::int64_t step = 0; step < results.length(); ++step) {
      e.out[0][results.at(lane, step)] = is_unsure ? Number::unknown() : items[order[step]];
      e.out[1][results.at(lane, step)] =
          is_unsure || has_choice ? Number::unknown() : Number{static_cast<Real>(order[step])};
    }
  }
}

void add_values_and_indices(const Line& line, Plan& plan, const Shape& shape) {
  plan.add(line[0].dtype, shape);
  plan.add(DType::i64, shape);
  plan.work = 8 * line[0].count();
}

/// For an op that gives a value and an index for each element of a lane.
void whole_lanes_rule(const Line& line, Plan& plan) {
  dim_of(line);
  add_values_and_indices(line, plan, line[0].shape);
}

void topk_rule(const Line& line, Plan& plan) {
  const std::int64_t dim = dim_of(line);
  const std::int64_t k = line.args.integer("k");
  refuse_unless(k >= 0 && k <= line[0].size(dim), "k is outside the dim");
  undecided_unless(k == 1 || line[0].rank() > 0, "a 0-dim tensor has no dim to empty");
  Shape shape = line[0].shape;
  if (!shape.empty()) shape[dim] = k;
  plan.order_is_free = !line.args.flag("sorted");
  add_values_and_indices(line, plan, shape);
}

/// An engine that compares subnormals as zeros may pick any of them.
Number as_picked(const Math& m, const Number& extreme) {
  return may_flush(m.dtype(), m.contract()) ? m.through_underflow(extreme, 1) : extreme;
}

void arg_extreme(Evaluation& e, bool largest) {
  const Lanes lanes(e.line[0].shape, reduced_dims(e.line));
  Numbers items;
  for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
    lanes.read(lane, e.in[0], items);
    const Real best = e.math.extreme(items, largest).value;
    const auto is_best = [&](const Number& item) { return same_rank(item.value, best); };
    const bool may_choose = !e.picked.empty() && !e.math.contract().picks_first_of_ties;
    std::int64_t index = may_choose ? integer_of(e.picked[lane]) : -1;
    if (index < 0 || index >= lanes.length() || !is_best(items[index])) {
      index = std::find_if(items.begin(), items.end(), is_best) - items.begin();
    }
    const bool has_choice = e.picked.empty() && !e.math.contract().picks_first_of_ties;
    const auto may_win = [&](const Number& item) {
      return &item != &items[index] &&
             (may_swap(item, items[index]) || (has_choice && is_best(item)));
    };
    const bool is_open = std::ranges::any_of(items, may_win);
    e.out.back()[lane] = is_open ? Number::unknown() : Number{static_cast<Real>(index)};
    if (e.out.size() > 1)
      e.out[0][lane] = is_open ? as_picked(e.math, e.math.extreme(items, largest)) : items[index];
  }
}

Op arg_extremum(std::string_view name, bool largest) {
  return {.name = name,
          .parameters = {optional("dim", Type::integer), flag("keepdim", false)},
          .forms = kWithOut,
          .dtypes = kNumbers,
          .rule =
              [](const Line& line, Plan& plan) {
                plan.add(DType::i64, reduced_shape(line));
                plan.compute = line[0].dtype;
                refuse_empty_lanes(line);
              },
          .formula = [largest](Evaluation& e) { arg_extreme(e, largest); },
          .propose =
              [](Draft& d) {
                const std::int64_t rank = d.any().rank();
                if (d.percent(75)) d.dim("dim", rank);
                d.toss("keepdim");
              },
          .picks = true};
}

Op extremum_with_index(std::string_view name, bool largest) {
  Op op = arg_extremum(name, largest);
  op.parameters[0].required = true;
  op.max_results = 2;
  op.forms = kPlain;
  op.dtypes = kAnyDType;
  op.rule = [](const Line& line, Plan& plan) {
    plan.add(line[0].dtype, reduced_shape(line));
    plan.add(DType::i64, reduced_shape(line));
    refuse_empty_lanes(line);
  };
  op.propose = [](Draft& d) {
    d.dim("dim", d.any().rank());
    d.toss("keepdim");
  };
  return op;
}

// No engine documents which of several equal extremes it names.
void running_extreme(Evaluation& e, bool largest) {
  const Lanes lanes(e.line[0].shape, dim_of(e.line));
  Numbers items;
  for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
    lanes.read(lane, e.in[0], items);
    Number best;
    std::int64_t leader = 0;
    bool is_tied = false;
    bool is_unsure = false;
    for (std::int64_t step = 0; step < lanes.length(); ++step) {
      const Number& item = items[step];
      if (step > 0) is_unsure = is_unsure || may_swap(item, best);
      const Number before =
          std::exchange(best, step == 0 ? item : e.math.extreme(std::array{best, item}, largest));
      if (step > 0 && same_rank(item.value, best.value)) {
        is_tied = same_rank(before.value, best.value);
        leader = step;
      }
      const std::int64_t at = lanes.at(lane, step);
      const std::int64_t picked = e.picked.empty() ? -1 : integer_of(e.picked[at]);
      const bool is_as_good =
          picked >= 0 && picked <= step && same_rank(items[picked].value, best.value);
      const std::int64_t index = is_as_good ? picked : leader;
      const bool is_open = is_unsure || (is_tied && e.picked.empty());
      e.out[0][at] = is_open ? as_picked(e.math, best) : items[index];
      e.out[1][at] = is_open ? Number::unknown() : Number{index};
    }
  }
}

Op running_extremum(std::string_view name, bool largest) {
  return {.name = name,
          .parameters = {required("dim", Type::integer)},
          .max_results = 2,
          .dtypes = kAnyDType,
          .rule = whole_lanes_rule,
          .formula = [largest](Evaluation& e) { running_extreme(e, largest); },
          .propose = [](Draft& d) { d.dim("dim", d.any().rank()); },
          .picks = true};
}

}  // namespace

std::vector<Op> ordering_ops() {
  return {
      arg_extremum("argmax", true),
      arg_extremum("argmin", false),
      extremum_with_index("max", true),
      extremum_with_index("min", false),
      running_extremum("cummax", true),
      running_extremum("cummin", false),
      {.name = "sort",
       .parameters = {with_default("dim", Type::integer, -1), flag("descending", false),
                      flag("stable", false)},
       .max_results = 2,
       .dtypes = kAnyDType,
       .rule = whole_lanes_rule,
       .formula =
           [](Evaluation& e) {
             leading_items(e, e.line.args.flag("descending"),
                           e.line.args.flag("stable") ? Freedom::none : Freedom::among_ties);
           },
       .propose =
           [](Draft& d) {
             d.dim("dim", d.any().rank());
             d.toss("descending");
             d.toss("stable");
           },
       .picks = true},
      {.name = "topk",
       .parameters = {required("k", Type::integer), with_default("dim", Type::integer, -1),
                      flag("largest", true), flag("sorted", true)},
       .max_results = 2,
       .dtypes = kNumbers,
       .rule = topk_rule,
       .formula =
           [](Evaluation& e) {
             leading_items(e, e.line.args.flag("largest"),
                           e.plan.order_is_free ? Freedom::any_order : Freedom::among_ties);
           },
       .propose =
           [](Draft& d) {
             const Tensor& x = d.any();
             const std::int64_t size = x.size(d.dim("dim", x.rank()));
             d.set("k", std::min(size, d.percent(50) ? d.between(1, 3) : d.between(0, size)));
             d.toss("largest");
             d.toss("sorted");
           },
       .picks = true},
  };
}

}  // namespace strain::fuzz

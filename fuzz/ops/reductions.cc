#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/statistics.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

using Fold = std::function<Number(const Evaluation&, Numbers&)>;
using Scan = void (*)(const Math&, Numbers&);
using DTypeRule = DType (*)(DType);

DType same(DType dtype) { return dtype; }
DType summed(DType dtype) { return is_floating(dtype) ? dtype : DType::i64; }

DType result_dtype(const Line& line, DTypeRule rule) {
  return line.args.has("dtype") ? line.args.dtype("dtype") : rule(line[0].dtype);
}

void propose_dtype(Draft& d, const Tensor& x) {
  if (!d.percent(8)) return;
  const DType wider = is_floating(x.dtype) || d.percent(50) ? DType::f64 : DType::i64;
  d.set("dtype", std::string(name_of(d.percent(50) ? wider : DType::f32)));
}

const Tensor& propose_dims(Draft& d, bool several, int chance = 75) {
  const Tensor& x = d.any();
  if (!d.percent(chance)) return x;
  const auto longest = std::ranges::max_element(x.shape);
  if (longest != x.shape.end() && *longest > 64 && d.percent(50)) {
    // An accumulator gives out, and a kernel turns blocked, along a long dim.
    d.set("dim", longest - x.shape.begin());
  } else if (several) {
    // An empty list stands for every dim, where `dim` may be left out.
    d.set("dim", chance < 100 && d.percent(4) ? List() : list_of(d.dims(x.rank())));
  } else {
    d.dim("dim", x.rank());
  }
  d.toss("keepdim");
  return x;
}

Op reduction(std::string_view name, Set<DType> dtypes, DTypeRule dtype_rule, const Fold& fold) {
  return {.name = name,
          .parameters = {optional("dim", Type::ints), flag("keepdim", false)},
          .forms = kWithOut,
          .dtypes = dtypes,
          .rule =
              [dtype_rule](const Line& line, Plan& plan) {
                plan.add(result_dtype(line, dtype_rule), reduced_shape(line));
              },
          .formula =
              [fold](Evaluation& e) {
                const Lanes lanes(e.line[0].shape, reduced_dims(e.line));
                Numbers items;
                for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
                  lanes.read(lane, e.in[0], items);
                  e.out[0][lane] = fold(e, items);
                }
              },
          .propose = [](Draft& d) { propose_dims(d, true); }};
}

/// Gives `op` the attribute `dtype=`, to which its operand is converted first.
Op with_dtype(Op op) {
  op.parameters.push_back(optional("dtype", Type::dtype));
  op.propose = [propose = op.propose](Draft& d) {
    propose(d);
    propose_dtype(d, d.operand(0));
  };
  return op;
}

Op summation(std::string_view name, Set<DType> dtypes, DTypeRule dtype_rule, const Fold& fold) {
  Op op = with_dtype(reduction(name, dtypes, dtype_rule, fold));
  op.sums = true;
  return op;
}

Op ignoring_zeros(Op op) {
  op.ignores_zeros = true;
  return op;
}

/// See Op::normalizes, and Plan::formula_steps.
Op normalizing(std::int64_t steps, Op op) {
  op.normalizes = true;
  op.rule = [steps, rule = op.rule](const Line& line, Plan& plan) {
    rule(line, plan);
    plan.formula_steps = steps;
  };
  return op;
}

Op prod() {
  Op op = reduction("prod", kAnyDType, summed, [](const Evaluation& e, Numbers& items) {
    return e.math.wide().product(items);
  });
  op.parameters[0] = optional("dim", Type::integer);
  op.propose = [](Draft& d) { propose_dims(d, false); };
  return op;
}

Op extremum(std::string_view name, bool largest) {
  Op op = reduction(name, kAnyDType, same, [largest](const Evaluation& e, Numbers& items) {
    return e.math.extreme(items, largest, Ties::even);
  });
  op.rule = [](const Line& line, Plan& plan) {
    plan.add(line[0].dtype, reduced_shape(line));
    refuse_empty_lanes(line);
  };
  op.arithmetic = Arithmetic::none;
  return op;
}

Op spread(std::string_view name, bool takes_root) {
  Op op = reduction(name, kFloats, same, [takes_root](const Evaluation& e, Numbers& items) {
    const Arguments& args = e.line.args;
    const Real correction =
        args.has("correction") ? args.real("correction") : args.flag("unbiased");
    const Real freedom = static_cast<Real>(items.size()) - correction;
    // Engines give NaN or infinity, with a warning.
    if (freedom <= 0 || items.empty()) {
      e.math.mark_singular();
      return Number::unknown();
    }
    const Math wide = e.math.wide();
    const Number variance = wide.scale_down(center(wide, items), wide.constant(freedom));
    return takes_root ? root_of(e.math, e.math.round(variance)) : variance;
  });
  op.parameters.push_back(optional("correction", Type::integer));
  op.parameters.push_back(flag("unbiased", true));
  op.propose = [](Draft& d) {
    propose_dims(d, true);
    if (d.percent(60)) d.set("correction", d.random().pick<std::int64_t>({0, 0, 0, 1, 2}));
  };
  return op;
}

Op logsumexp() {
  Op op =
      reduction("logsumexp", kAnyDType, floating_dtype, [](const Evaluation& e, Numbers& items) {
        if (items.empty()) return Number{-HUGE_VALL};
        Number result = logsumexp_of(e.math, items);
        if (!result.is_finite()) return result;
        for (const Number& item : items) result = e.math.with_slope_underflow(result, item);
        return result;
      });
  op.parameters[0].required = true;
  op.propose = [](Draft& d) { propose_dims(d, true, 100); };
  return op;
}

/// How many of the items are not zero.
Number count_true(const Math& m, const Numbers& items) {
  std::int64_t count = 0;
  for (const Number& item : items) {
    const Number truth = truth_of(m, item);
    if (!truth.is_known()) return truth;
    count += integer_of(truth);
  }
  return {count};
}

/// An op on the truth of its operand's elements, which are not converted to the result's dtype.
Op counting(std::string_view name, DTypeRule dtype_rule, const Fold& fold) {
  Op op = with(Arithmetic::none, reduction(name, kAnyDType, same, fold));
  op.is_flat = true;
  op.rule = [dtype_rule](const Line& line, Plan& plan) {
    plan.add(dtype_rule(line[0].dtype), reduced_shape(line));
    plan.compute = line[0].dtype;
  };
  return op;
}

Op quantifier(std::string_view name, bool needs_all) {
  // PyTorch documents that u8 gives u8.
  Op op = counting(
      name, [](DType dtype) { return dtype == DType::u8 ? dtype : DType::boolean; },
      [needs_all](const Evaluation& e, Numbers& items) {
        const Number count = count_true(e.math, items);
        if (!count.is_known()) return count;
        return Number{needs_all ? integer_of(count) == std::ssize(items) : !count.is_zero()};
      });
  op.parameters[0] = optional("dim", Type::integer);
  op.propose = [](Draft& d) { propose_dims(d, false); };
  return op;
}

Op count_nonzero() {
  Op op = counting(
      "count_nonzero", [](DType) { return DType::i64; },
      [](const Evaluation& e, Numbers& items) { return count_true(e.math, items); });
  op.parameters.pop_back();
  op.forms = kPlain;
  op.propose = [](Draft& d) {
    const std::int64_t rank = d.any().rank();
    if (d.percent(70)) d.set("dim", list_of(d.dims(rank)));
  };
  return op;
}

Number norm_of(const Evaluation& e, Numbers& items) {
  const Math wide = e.math.wide();
  const Real order = e.line.args.real("ord");
  if (order == 0) return e.math.round(count_true(e.math, items), 2);
  for (Number& item : items) item = order == 2 ? wide.mul(item, item) : wide.abs(item);
  if (std::isinf(order)) return wide.extreme(items, order > 0);
  if (order == 1) return wide.sum(items);
  if (order == 2) {
    // Backward may divide an item by the result first.
    const Number length = root_of(e.math, wide.sum(items));
    wide.note_power(length, 1);
    return length;
  }
  for (Number& item : items) item = wide.pow(item, wide.constant(order));
  // Backward has the rounded result to the power of one less than the order.
  const Number norm = wide.pow(wide.sum(items), wide.div({1}, wide.constant(order)));
  wide.note_power(norm, static_cast<int>(std::ceil(order)));
  return e.math.with_gradient_error(norm, 2 * order);
}

Op vector_norm() {
  Op op = reduction("vector_norm", kFloats, same, norm_of);
  op.parameters.push_back(with_default("ord", Type::number, 2));
  op.note = "As in `torch.linalg`";
  op.rule = [](const Line& line, Plan& plan) {
    const double order = line.args.real("ord");
    undecided_unless(std::isinf(order) || order == 0 || (order >= 1 && order <= 16),
                     "the order is not 0, infinite, or from 1 to 16");
    plan.add(line[0].dtype, reduced_shape(line));
    undecided_unless(!std::isinf(order) || line[0].count() > 0, "nothing has no largest element");
    plan.backward_is_partial = order == 0;
  };
  op.propose = [](Draft& d) {
    propose_dims(d, true);
    if (d.percent(55))
      d.set("ord", d.random().pick<double>({0, 1, 1, 3, 1.5, HUGE_VAL, HUGE_VAL, -HUGE_VAL}));
  };
  return op;
}

/// An op that turns each lane along `dim` into another of the same length.
Op scan(std::string_view name, Set<DType> dtypes, Set<Form> forms, DTypeRule dtype_rule,
        Scan step) {
  return with_dtype({.name = name,
                     .parameters = {required("dim", Type::integer)},
                     .forms = forms,
                     .dtypes = dtypes,
                     .rule =
                         [dtype_rule](const Line& line, Plan& plan) {
                           dim_of(line);
                           plan.add(result_dtype(line, dtype_rule), line[0].shape);
                         },
                     .formula =
                         [step](Evaluation& e) {
                           const Lanes lanes(e.line[0].shape, dim_of(e.line));
                           Numbers items;
                           for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
                             lanes.read(lane, e.in[0], items);
                             if (!items.empty()) step(e.math, items);
                             lanes.write(lane, items, e.out[0]);
                           }
                         },
                     .propose = [](Draft& d) { d.dim("dim", d.any().rank()); }});
}

Op logcumsumexp() {
  Op op = scan("logcumsumexp", kFloats, kWithOut, same, logcumsumexp_in_place);
  op.parameters.pop_back();
  op.rule = [rule = op.rule](const Line& line, Plan& plan) {
    rule(line, plan);
    plan.work = line[0].count() * line[0].size(dim_of(line));
    plan.formula_steps = 3 * line[0].size(dim_of(line));
  };
  op.propose = [](Draft& d) { d.dim("dim", d.any().rank()); };
  return with(Arithmetic::transcendental, op);
}

}  // namespace

std::vector<Op> reduction_ops() {
  return {
      ignoring_zeros(
          summation("sum", kAnyDType, summed,
                    [](const Evaluation& e, Numbers& items) { return e.math.wide().sum(items); })),
      summation("mean", kFloats, same,
                [](const Evaluation& e, Numbers& items) { return mean_of(e.math, items); }),
      with_dtype(prod()),
      extremum("amax", true),
      extremum("amin", false),
      normalizing(5, spread("var", false)),
      normalizing(5, spread("std", true)),
      normalizing(3, vector_norm()),
      ignoring_zeros(quantifier("any", false)),
      quantifier("all", true),
      ignoring_zeros(count_nonzero()),
      scan("cumprod", kNumbers, kEveryForm, summed,
           [](const Math& m, Numbers& items) { items = m.wide().running_products(items); }),
      logcumsumexp(),
      with(Arithmetic::transcendental, normalizing(3, logsumexp())),
      linear(scan("cumsum", kNumbers, kEveryForm, summed,
                  [](const Math& m, Numbers& items) { items = m.wide().running_sums(items); })),
      with(Arithmetic::transcendental,
           normalizing(4, scan("softmax", kFloats, kWithOut, same, softmax_in_place))),
      with(Arithmetic::transcendental,
           normalizing(4, scan("log_softmax", kFloats, kWithOut, same, log_softmax_in_place))),
  };
}

}  // namespace strain::fuzz

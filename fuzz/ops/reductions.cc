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

Op var() {
  Op op = reduction("var", kFloats, same, [](const Evaluation& e, Numbers& items) {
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
    return wide.scale_down(center(wide, items), wide.constant(freedom));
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
        return items.empty() ? Number{-HUGE_VALL} : logsumexp_of(e.math, items);
      });
  op.parameters[0].required = true;
  op.propose = [](Draft& d) { propose_dims(d, true, 100); };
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

}  // namespace

std::vector<Op> reduction_ops() {
  return {
      summation("sum", kAnyDType, summed,
                [](const Evaluation& e, Numbers& items) { return e.math.wide().sum(items); }),
      summation("mean", kFloats, same,
                [](const Evaluation& e, Numbers& items) { return mean_of(e.math, items); }),
      with_dtype(prod()),
      extremum("amax", true),
      extremum("amin", false),
      normalizing(5, var()),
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

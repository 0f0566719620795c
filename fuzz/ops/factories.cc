// The ops that make a tensor from their attributes alone, and that compilers fold.

#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

void add_made(const Line& line, Plan& plan, const Shape& shape) {
  for (const std::int64_t size : shape) {
    always_refuse_unless(size >= 0, "a size is negative");
    limit_elements(size);
  }
  plan.add(line.args.dtype("dtype"), shape);
}

/// `propose` gets the dtype that was drawn.
Op factory(std::string_view name, Set<DType> dtypes, std::vector<Parameter> parameters,
           void (*rule)(const Line&, Plan&), std::function<void(Evaluation&)> formula,
           void (*propose)(Draft&, DType)) {
  parameters.push_back(required("dtype", Type::dtype));
  return {.name = name,
          .min_operands = 0,
          .parameters = std::move(parameters),
          .dtypes = dtypes,
          .rule = rule,
          .formula = std::move(formula),
          .propose =
              [propose](Draft& d) {
                const DType dtype = d.dtype();
                propose(d, dtype);
                d.set("dtype", std::string(name_of(dtype)));
              },
          .arithmetic = Arithmetic::none};
}

void shaped_rule(const Line& line, Plan& plan) {
  add_made(line, plan, line.args.ints("shape"));
  if (line.args.has("fill_value"))
    leave_open_unless_fits(line.args.scalar("fill_value"), plan.compute, plan);
}

void propose_shape(Draft& d, DType /*dtype*/) {
  const Shape shape = d.sizes(d.random().pick({0, 1, 1, 2, 2, 2, 3}));
  d.set("shape", list_of(shape));
}

Op constant_of(std::string_view name, std::int64_t value) {
  return factory(
      name, kAnyDType, {required("shape", Type::ints)}, shaped_rule,
      [value](Evaluation& e) { std::ranges::fill(e.out[0], Number{value}); }, propose_shape);
}

Real exactly(const Line& line, std::string_view key) { return real_of(line.args.scalar(key)); }

void need_ends_that_fit(const Line& line, DType dtype) {
  for (const char* key : {"start", "end"}) {
    // Engines take them through a double.
    undecided_unless(std::fabs(exactly(line, key)) < 0x1p53L && fits(exactly(line, key), dtype),
                     "an end does not fit the dtype, or a double");
  }
}

void arange_rule(const Line& line, Plan& plan) {
  const DType dtype = line.args.dtype("dtype");
  const Real step = exactly(line, "step");
  need_ends_that_fit(line, dtype);
  always_refuse_unless(step != 0, "the step is zero");
  undecided_unless(std::fabs(step) < 0x1p53L && fits(std::fabs(step), dtype),
                   "the step does not fit the dtype");
  const Real steps = (exactly(line, "end") - exactly(line, "start")) / step;
  undecided_unless(steps >= 0, "the step leads away from the end");
  limit_elements(static_cast<Wide>(std::min(steps, 0x1p62L)));
  const Real beside = std::fabs(steps - std::round(steps));
  // With a step such as 0.1, a whole number of steps here may be a little more in a double.
  const bool is_exact = std::ranges::all_of(
      std::array{"start", "end", "step"},
      [&](const char* key) { return std::fmod(exactly(line, key), 0x1p-8L) == 0; });
  undecided_unless((beside == 0 && is_exact) || beside > 0x1p-20L * (steps + 1),
                   "rounding decides the length");
  add_made(line, plan, {static_cast<std::int64_t>(std::ceil(steps))});
}

/// `from + steps * step`. An engine may add any part of the way to a sum that it has rounded.
Number stepped(const Math& m, const Number& from, std::int64_t steps, const Number& step) {
  return m.sum(Numbers{from, m.mul(m.constant(static_cast<Real>(steps)), step)});
}

void arange_formula(Evaluation& e) {
  const Real start = exactly(e.line, "start");
  const Real step = exactly(e.line, "step");
  const Math& m = e.math;
  // NumPy documents that it steps by the distance between its first two elements.
  const Number stride = either(
      m.constant(step), m.sub(m.add(m.constant(start), m.constant(step)), m.constant(start)));
  for (std::int64_t at = 0; at < std::ssize(e.out[0]); ++at) {
    e.out[0][at] = m.is_floating() ? m.round(stepped(m, m.constant(start), at, stride), 2)
                                   : Number{start + static_cast<Real>(at) * step};
  }
}

void propose_arange(Draft& d, DType dtype) {
  const bool is_signed = format_of(dtype).lowest < 0;
  const std::int64_t start = d.percent(50) ? 0 : d.between(is_signed ? -9 : 0, 9);
  const std::int64_t step =
      d.percent(50) ? 1
                    : d.random().pick<std::int64_t>({2, 3, is_signed ? -1 : 1, is_signed ? -2 : 5});
  const std::int64_t end = start + d.size() * step + (step > 1 && d.percent(50) ? 1 : 0);
  const double unit = is_floating(dtype) && d.percent(40) ? d.random().pick({0.25, 0.5, 0.1}) : 1;
  const auto set = [&](std::string_view key, std::int64_t value) {
    d.set(key, unit == 1 ? Value(value) : Value(static_cast<double>(value) * unit));
  };
  if (start != 0) set("start", start);
  set("end", end);
  if (step != 1 || unit != 1) set("step", step);
}

// Engines count from the start, or back from the end, or weigh the two ends.
void linspace_formula(Evaluation& e) {
  const Math& m = e.math;
  const std::int64_t last = std::ssize(e.out[0]) - 1;
  const Number start = constant(e, "start");
  const Number end = constant(e, "end");
  if (last == 0) e.out[0][0] = start;
  const Number gaps = m.constant(static_cast<Real>(last));
  const Number step = m.scale_down(m.sub(end, start), gaps);
  for (std::int64_t at = 0; last > 0 && at <= last; ++at) {
    const Number share = m.scale_down(m.constant(static_cast<Real>(at)), gaps);
    const Number weighed = m.add(m.mul(start, m.sub({1}, share)), m.mul(end, share));
    e.out[0][at] = m.round(
        either(either(stepped(m, start, at, step), stepped(m, end, at - last, step)), weighed));
  }
}

}  // namespace

std::vector<Op> factory_ops() {
  const Parameter end = required("end", Type::number);
  return {
      constant_of("zeros", 0),
      constant_of("ones", 1),
      factory(
          "full", kAnyDType, {required("shape", Type::ints), required("fill_value", Type::number)},
          shaped_rule,
          [](Evaluation& e) { std::ranges::fill(e.out[0], constant(e, "fill_value")); },
          [](Draft& d, DType dtype) {
            propose_shape(d, dtype);
            d.set("fill_value", value_of(d.scalar(dtype)));
          }),
      factory(
          "eye", kAnyDType, {required("n", Type::integer), required("m", Type::integer)},
          [](const Line& line, Plan& plan) {
            add_made(line, plan, {line.args.integer("n"), line.args.integer("m")});
          },
          [](Evaluation& e) {
            for_each_index(e.plan.results[0].shape, [&](std::int64_t flat, const Ints& index) {
              e.out[0][flat] = {index[0] == index[1]};
            });
          },
          [](Draft& d, DType) {
            const std::int64_t rows = d.size();
            d.set("n", rows);
            d.set("m", d.percent(50) ? rows : d.size());
          }),
      factory("arange", kNumbers,
              {with_default("start", Type::number, 0), end, with_default("step", Type::number, 1)},
              arange_rule, arange_formula, propose_arange),
      factory(
          "linspace", kFloats,
          {required("start", Type::number), end, required("steps", Type::integer)},
          [](const Line& line, Plan& plan) {
            need_ends_that_fit(line, line.args.dtype("dtype"));
            add_made(line, plan, {line.args.integer("steps")});
          },
          linspace_formula,
          [](Draft& d, DType dtype) {
            d.set("start", value_of(d.factor(dtype)));
            d.set("end", d.percent(70) ? value_of(d.factor(dtype)) : Value(d.between(-100, 100)));
            d.set("steps", d.size());
          }),
  };
}

}  // namespace strain::fuzz

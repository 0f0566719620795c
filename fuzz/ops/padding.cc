// The copies that give more elements than they take.

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/limits.h"

namespace strain::fuzz {
namespace {

/// `shape` with leading dims of size 1, up to `rank`.
Shape of_rank(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

void repeat_rule(const Line& line, Plan& plan) {
  const Ints repeats = line.args.ints("repeats");
  refuse_unless(std::ssize(repeats) >= line[0].rank(), "there are fewer repeats than dims");
  Shape shape = of_rank(line[0].shape, repeats.size());
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    refuse_unless(repeats[dim] >= 0, "a repeat is negative");
    if (repeats[dim] > kMaxElements) throw Illegal{Legality::off_limits, "a repeat is huge"};
    shape[dim] *= repeats[dim];
  }
  plan.add(line[0].dtype, shape);
}

void repeat_formula(Evaluation& e) {
  const Shape tile = of_rank(e.line[0].shape, e.plan.results[0].shape.size());
  for_each_index(e.plan.results[0].shape, [&](std::int64_t flat, Ints index) {
    for (std::size_t dim = 0; dim < tile.size(); ++dim) index[dim] %= tile[dim];
    e.out[0][flat] = e.in[0][flat_index(index, tile)];
  });
}

void pad_rule(const Line& line, Plan& plan) {
  const Ints pad = line.args.ints("pad");
  const std::string& mode = line.args.word("mode");
  const std::int64_t dims = std::ssize(pad) / 2;
  Shape shape = line[0].shape;
  refuse_unless(pad.size() % 2 == 0 && dims <= line[0].rank(),
                "there is not one pair of widths for each of the last dims");
  if (mode != "constant") {
    undecided_unless(dims >= 1 && dims <= 3 && dims < line[0].rank() &&
                         line[0].rank() <= dims + 2 && line[0].count() > 0 &&
                         !line.args.has("value"),
                     "that mode takes the last one to three dims of an image, and no value");
  }
  for (std::size_t k = 0; k < pad.size(); ++k) {
    const std::size_t dim = shape.size() - 1 - k / 2;
    const std::int64_t size = line[0].shape[dim];
    if (pad[k] > kMaxElements || pad[k] < -kMaxElements)
      throw Illegal{Legality::off_limits, "the padding is huge"};
    undecided_unless(pad[k] >= 0 || (mode == "constant" &&
                                     size + pad[k] + std::min<std::int64_t>(pad[k ^ 1U], 0) > 0),
                     "a negative width crops too much, or in another mode than constant");
    refuse_unless(mode != "reflect" || pad[k] < size, "a reflection is as wide as its dim");
    undecided_unless(mode != "circular" || pad[k] <= size, "the padding wraps more than once");
    shape[dim] += pad[k];
  }
  plan.add(line[0].dtype, shape);
  if (line.args.has("value")) {
    // PyTorch takes it as a double.
    leave_open_unless_fits(line.args.scalar("value"), plan.compute, plan);
    plan.leave_open_unless(is_floating(plan.compute) || std::fabs(line.args.real("value")) < 0x1p53,
                           Settled::dtype, "the value has more bits than a double");
  }
}

void pad_formula(Evaluation& e) {
  const Ints pad = e.line.args.ints("pad");
  const std::string& mode = e.line.args.word("mode");
  const Shape& shape = e.line[0].shape;
  const Number value = e.line.args.has("value") ? constant(e, "value") : Number();
  for_each_index(e.plan.results[0].shape, [&](std::int64_t flat, Ints index) {
    bool is_inside = true;
    for (std::size_t k = 0; k < pad.size(); k += 2) {
      const std::int64_t last = shape.rbegin()[static_cast<std::ptrdiff_t>(k / 2)] - 1;
      std::int64_t& at = index.rbegin()[static_cast<std::ptrdiff_t>(k / 2)] -= pad[k];
      if (mode == "reflect") at = last - std::abs(last - std::abs(at));
      if (mode == "replicate") at = std::clamp<std::int64_t>(at, 0, last);
      if (mode == "circular") at = (at + last + 1) % (last + 1);
      is_inside = is_inside && at >= 0 && at <= last;
    }
    e.out[0][flat] = is_inside ? e.in[0][flat_index(index, shape)] : value;
  });
}

void propose_pad(Draft& d) {
  const bool is_constant = d.percent(50);
  const Tensor& x = is_constant ? d.any(1) : d.any(2, 5);
  const std::int64_t dims =
      is_constant ? d.between(1, std::min<std::int64_t>(x.rank(), 4)) : x.rank() - d.between(1, 2);
  Ints pad(2 * dims);
  for (std::int64_t& width : pad)
    width =
        d.percent(30) ? 0 : d.between(is_constant && d.percent(25) ? -2 : 1, d.percent(70) ? 2 : 5);
  d.set("pad", list_of(pad));
  if (!is_constant) return d.set("mode", d.random().pick({"reflect", "replicate", "circular"}));
  if (d.percent(60)) d.set("value", value_of(d.scalar(x.dtype)));
}

}  // namespace

std::vector<Op> padding_ops() {
  return {
      {.name = "repeat",
       .parameters = {required("repeats", Type::ints)},
       .dtypes = kAnyDType,
       .rule = repeat_rule,
       .formula = repeat_formula,
       .propose =
           [](Draft& d) {
             Ints repeats(d.any(0, 4).rank() + (d.percent(25) ? 1 : 0));
             for (std::int64_t& times : repeats)
               times = d.random().pick<std::int64_t>({1, 1, 1, 2, 2, 3, d.percent(10) ? 0 : 1});
             d.set("repeats", list_of(repeats));
           },
       .signed_zero = true},
      {.name = "pad",
       .parameters = {required("pad", Type::ints),
                      {"mode",
                       Type::word,
                       false,
                       "constant",
                       {"constant", "reflect", "replicate", "circular"}},
                      optional("value", Type::number)},
       .dtypes = kAnyDType,
       .rule = pad_rule,
       .formula = pad_formula,
       .propose = propose_pad,
       .signed_zero = true},
  };
}

}  // namespace strain::fuzz

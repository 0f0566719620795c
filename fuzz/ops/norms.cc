// The ops that scale each lane by a statistic of that lane.

#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/statistics.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// For a norm whose other operands each have the shape `of_others`.
void add_normalized(const Line& line, Plan& plan, const Shape& of_others, std::string_view misfit) {
  for (std::size_t k = 1; k < line.operands.size(); ++k)
    refuse_unless(line[k].shape == of_others, misfit);
  plan.leave_open_unless(line.args.real("eps") >= 0, Settled::dtype, "eps is negative");
  like_input(line, plan);
  plan.work = 4 * line[0].count();
}

Number deviation_of(const Evaluation& e, const Number& variance) {
  const Number deviation = e.math.apply(kSqrt, e.math.add(variance, constant(e, "eps")));
  e.math.wide().note_power(deviation, 3);
  return deviation;
}

/// Divides each item by the root of their mean square, which with `centers` is about their mean.
/// Gives that root.
Number normalize(const Evaluation& e, Numbers& items, bool centers) {
  const Math& m = e.math;
  const Math wide = m.wide();
  Numbers squares;
  for (std::size_t at = 0; !centers && at < items.size(); ++at)
    squares.push_back(wide.mul(items[at], items[at]));
  const Number total = centers ? center(m, items) : wide.sum(squares);
  const Number deviation = deviation_of(
      e, m.round(wide.scale_down(total, wide.constant(static_cast<Real>(items.size())))));
  for (Number& item : items) item = m.scale_down(item, deviation);
  return deviation;
}

/// Applies element `at` of the weight and of the bias, where the line has those.
Number affine(const Evaluation& e, Number y, std::int64_t at) {
  if (e.in.size() > 1) y = e.math.mul(y, e.in[1][at]);
  return e.in.size() > 2 ? e.math.add(y, e.in[2][at]) : y;
}

// Where a weight serves many elements, engines fold it and the deviation into one scale, which may
// overflow or underflow. They fold the scaled mean into the bias, and round that sum too. `reach`
// bounds the size of an item plus that of the mean.
Number channel_affine(const Evaluation& e, const Number& y, std::int64_t channel,
                      const Number& deviation, Real reach) {
  const Math& m = e.math;
  Number result = affine(e, y, channel);
  if (e.in.size() == 1) return result;
  const Format& format = format_of(m.dtype());
  const Number scale = m.scale_down(e.in[1][channel].untracked(), deviation.untracked());
  const Real bias = e.in.size() > 2 && e.in[2][channel].is_finite() ? e.in[2][channel].size() : 0;
  if (!scale.is_finite() ||
      !(std::max(scale.size() * std::max<Real>(reach, 1) + bias, reach) <= format.max)) {
    m.mark_singular();
    result.radius = HUGE_VAL;
  }
  const Real lost = may_flush(m.dtype(), m.contract()) ? format.min_normal : format.tiny;
  // An infinity times a scale that has underflowed is NaN.
  if (std::isinf(y.value) && std::fabs(scale.value) <= lost) result.radius = HUGE_VAL;
  return widened(result, 2 * m.roundoff() * bias + lost * (reach + 2));
}

void last_dims_rule(const Line& line, Plan& plan) {
  leave_open_unless_one_dtype(line, plan);
  const Shape normalized = line.args.ints("normalized_shape");
  refuse_unless(!normalized.empty() && std::ssize(normalized) <= line[0].rank() &&
                    std::equal(normalized.rbegin(), normalized.rend(), line[0].shape.rbegin()),
                "normalized_shape is not the end of the input's shape");
  add_normalized(line, plan, normalized, "the weight or the bias is not of normalized_shape");
}

Op over_last_dims(std::string_view name, bool centers) {
  return {.name = name,
          .max_operands = centers ? 3 : 2,
          .parameters = {required("normalized_shape", Type::ints),
                         centers ? Parameter{"eps", Type::number, false, 1e-5}
                                 : required("eps", Type::number)},
          .dtypes = kFloats,
          .note = centers ? "The input, the weight, the bias" : "The input, the weight",
          .rule = last_dims_rule,
          .formula =
              [centers](Evaluation& e) {
                const std::int64_t length = count(e.line.args.ints("normalized_shape"));
                for (std::int64_t start = 0; start < e.line[0].count(); start += length) {
                  Numbers items(e.in[0].begin() + start, e.in[0].begin() + start + length);
                  normalize(e, items, centers);
                  for (std::int64_t at = 0; at < length; ++at)
                    e.out[0][start + at] = affine(e, items[at], at);
                }
              },
          .propose =
              [centers](Draft& d) {
                const Tensor& x = d.any(1);
                const Shape normalized(x.shape.end() - (d.percent(70) ? 1 : d.between(1, x.rank())),
                                       x.shape.end());
                d.set("normalized_shape", list_of(normalized));
                for (std::int64_t more = d.between(0, centers ? 2 : 1); more > 0; --more)
                  d.shaped(normalized, x.dtype);
                if (!centers) d.set("eps", 1e-6);
                if (d.percent(40)) d.set("eps", d.random().pick({1.0, 0.125, 1e-3}));
              },
          .normalizes = true};
}

void channels_rule(const Line& line, Plan& plan) {
  leave_open_unless_one_dtype(line, plan);
  refuse_unless(line[0].rank() >= 2, "the input is not [N,C,...]");
  undecided_unless(line[0].count() > 0, "the input is empty");
  for (std::size_t k = 1; k < line.operands.size(); ++k)
    undecided_unless(line[k].rank() == 1, "an operand for the channels is not a vector");
  add_normalized(line, plan, {line[0].shape[1]}, "an operand has not one element for each channel");
}

void group_norm_rule(const Line& line, Plan& plan) {
  channels_rule(line, plan);
  const std::int64_t groups = line.args.integer("num_groups");
  refuse_unless(groups > 0 && line[0].shape[1] % groups == 0,
                "the groups do not divide the channels");
}

void group_norm_formula(Evaluation& e) {
  const Shape& shape = e.line[0].shape;
  const std::int64_t area = e.line[0].count() / shape[0] / shape[1];
  const std::int64_t length = shape[1] / e.line.args.integer("num_groups") * area;
  for (std::int64_t start = 0; start < e.line[0].count(); start += length) {
    Numbers items(e.in[0].begin() + start, e.in[0].begin() + start + length);
    const Real reach = 2 * largest_finite_size(items);
    const Number deviation = normalize(e, items, true);
    for (std::int64_t at = start; at < start + length; ++at)
      e.out[0][at] = channel_affine(e, items[at - start], at / area % shape[1], deviation, reach);
  }
}

void batch_norm_rule(const Line& line, Plan& plan) {
  channels_rule(line, plan);
  const bool has_statistics = line.operands.size() > 3;
  if (line.operands.size() == 4 ||
      (has_statistics && (line[3].requires_grad() || line[4].requires_grad())))
    throw Illegal{Legality::off_limits,
                  "it takes both statistics or neither, and with no gradient"};
  undecided_unless(has_statistics || line[0].count() > line[0].shape[1],
                   "a channel has one element");
  plan.leave_open_unless(line.args.real("eps") > 0, Settled::dtype, "eps is not positive");
}

void batch_norm_formula(Evaluation& e) {
  const Math& m = e.math;
  std::vector<bool> along(e.line[0].shape.size(), true);
  along[1] = false;
  const Lanes channels(e.line[0].shape, along);
  Numbers items;
  for (std::int64_t channel = 0; channel < channels.count(); ++channel) {
    channels.read(channel, e.in[0], items);
    const bool has_statistics = e.in.size() > 3;
    const Real largest = largest_finite_size(items);
    const Real reach = largest + (has_statistics ? e.in[3][channel].size() : largest);
    const Number deviation =
        has_statistics ? deviation_of(e, e.in[4][channel]) : normalize(e, items, true);
    if (has_statistics) {
      const Number& mean = e.in[3][channel];
      // An engine may scale the item and the mean before it subtracts them.
      for (Number& item : items)
        item = m.round(m.sub(m.scale_down(item, deviation), m.scale_down(mean, deviation)));
    }
    for (Number& item : items) item = channel_affine(e, item, channel, deviation, reach);
    channels.write(channel, items, e.out[0]);
  }
}

/// Gives the number of channels.
std::int64_t propose_channels(Draft& d, std::int64_t vectors) {
  const Tensor& x = d.any(2, 5);
  const std::int64_t channels = x.shape[1];
  const DType dtype = x.dtype;
  for (; vectors > 0; --vectors) d.shaped({channels}, dtype);
  if (d.percent(40)) d.set("eps", d.random().pick({1.0, 0.125, 1e-3}));
  return channels;
}

}  // namespace

std::vector<Op> norm_ops() {
  const Parameter eps = {"eps", Type::number, false, 1e-5};
  return {
      over_last_dims("layer_norm", true),
      over_last_dims("rms_norm", false),
      {.name = "group_norm",
       .max_operands = 3,
       .parameters = {required("num_groups", Type::integer), eps},
       .dtypes = kFloats,
       .note = "The input, the weight, the bias",
       .rule = group_norm_rule,
       .formula = group_norm_formula,
       .propose =
           [](Draft& d) {
             const std::int64_t channels = propose_channels(d, d.between(0, 2));
             const auto groups = d.random().pick<std::int64_t>({1, 2, 3, channels});
             d.set("num_groups", groups > 0 && channels % groups == 0 ? groups : std::int64_t{1});
           },
       .normalizes = true},
      {.name = "batch_norm",
       .min_operands = 3,
       .max_operands = 5,
       .parameters = {eps},
       .dtypes = kFloats,
       .note = "The input, the weight, the bias, the mean, the variance. Without the last two, it "
               "takes the batch's own",
       .rule = batch_norm_rule,
       .formula = batch_norm_formula,
       .propose =
           [](Draft& d) {
             const std::int64_t channels = propose_channels(d, 2);
             if (d.percent(50)) return;
             for (const std::int64_t least : {-4, 0}) {
               Ints values(std::min<std::int64_t>(channels, 1024));
               for (std::int64_t& value : values) value = d.between(least, 4);
               d.listed({channels}, d.operand(0).dtype, values);
             }
           }},
  };
}

}  // namespace strain::fuzz

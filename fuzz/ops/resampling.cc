// The nn ops that bring the last two dims of an image to a given size.

#include <algorithm>

#include "fuzz/ops/rules.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

/// An element along one dim of the input, and its share in one of the result.
struct Tap {
  std::int64_t at;
  Number weight = {1};
};
using Taps = std::vector<Tap>;
/// The taps of element `at`, where `from` elements become `to`.
using Sampler = std::function<Taps(std::int64_t at, std::int64_t from, std::int64_t to)>;
/// Gets the elements that the taps of both dims meet at, and their weights.
using Blend = std::function<Number(Numbers& items, const Numbers& weights)>;

void add_resampled(const Line& line, Plan& plan, std::string_view key) {
  const Ints size = line.args.pair(key);
  undecided_unless(size.size() == 2 && size[0] > 0 && size[1] > 0,
                   "the size is not two positive numbers");
  Shape shape = line[0].shape;
  undecided_unless(count(shape) > 0, "the input is empty");
  limit_elements(std::max(size[0], size[1]));
  std::ranges::copy(size, shape.end() - 2);
  plan.add(line[0].dtype, shape);
  plan.work = 4 * (count(shape) + line[0].count());
}

void resample(Evaluation& e, const Sampler& sampler, const Blend& blend) {
  const auto from = std::span(e.line[0].shape).last(2);
  const auto to = std::span(e.plan.results[0].shape).last(2);
  Numbers items;
  Numbers weights;
  for (std::int64_t at = 0; at < std::ssize(e.out[0]); ++at) {
    items.clear();
    weights.clear();
    const Taps columns = sampler(at % to[1], from[1], to[1]);
    for (const Tap& row : sampler(at / to[1] % to[0], from[0], to[0])) {
      for (const Tap& column : columns) {
        items.push_back(e.in[0][(at / to[1] / to[0] * from[0] + row.at) * from[1] + column.at]);
        weights.push_back(e.math.mul(row.weight, column.weight));
      }
    }
    e.out[0][at] = blend(items, weights);
  }
}

Taps covering(std::int64_t at, std::int64_t from, std::int64_t to) {
  Taps taps;
  for (std::int64_t k = at * from / to; k * to < (at + 1) * from; ++k) taps.push_back({k});
  return taps;
}

void propose_size(Draft& d, const Shape& shape, std::string_view key) {
  Ints size;
  for (const std::int64_t from : std::span(shape).last(2)) {
    size.push_back(std::max<std::int64_t>(
        d.random().pick<std::int64_t>({1, from, from / 2, 2 * from, d.size(), d.size()}), 1));
  }
  d.set(key, list_of(size));
}

Op adaptive_pool(std::string_view name, bool averages) {
  return {.name = name,
          .parameters = {required("output_size", Type::ints)},
          .dtypes = kFloats,
          .rule =
              [](const Line& line, Plan& plan) {
                undecided_unless(line[0].rank() == 3 || line[0].rank() == 4,
                                 "the input is not [N,C,H,W] or [C,H,W]");
                add_resampled(line, plan, "output_size");
              },
          .formula =
              [averages](Evaluation& e) {
                const Math wide = e.math.wide();
                resample(e, covering, [&](Numbers& items, const Numbers&) {
                  if (!averages) return e.math.extreme(items, true);
                  // It may divide by the height and by the width apart.
                  const Number mean = wide.scale_down(wide.sum(items), {std::ssize(items)});
                  return widened(mean, mean.is_finite() ? 2 * wide.roundoff() * mean.size() : 0);
                });
              },
          .propose = [](Draft& d) { propose_size(d, d.any(3, 4).shape, "output_size"); },
          .is_linear = averages,
          .arithmetic = averages ? Arithmetic::algebraic : Arithmetic::none};
}

/// Where element `at` of the result lies in the input. Engines take it from a rounded scale.
Number place_of(const Math& m, const Arguments& args, std::int64_t at, std::int64_t from,
                std::int64_t to) {
  const bool aligns = args.flag("align_corners");
  if (aligns && to == 1) return {0};
  const Number scale = aligns ? m.div({from - 1}, {to - 1}) : m.div({from}, {to});
  const Number inverse =
      aligns ? m.div({to - 1}, {std::max<std::int64_t>(from - 1, 1)}) : m.div({to}, {from});
  const std::string& mode = args.word("mode");
  const Number step = {static_cast<Real>(at) + (aligns || mode == "nearest" ? 0 : 0.5L)};
  Number place = m.mul(scale, step);
  if (from > 1) place = either(place, m.div(step, inverse));
  return mode == "bilinear" && !aligns ? m.sub(place, {0.5}) : place;
}

void interpolate_formula(Evaluation& e) {
  const Math& m = e.math;
  const bool is_linear = e.line.args.word("mode") == "bilinear";
  // PyTorch finds the nearest element in f32, whatever the tensor holds.
  const Math places = m.in(is_linear && m.dtype() == DType::f64 ? DType::f64 : DType::f32);
  const auto sampler = [&](std::int64_t at, std::int64_t from, std::int64_t to) {
    Number place = place_of(places, e.line.args, at, from, to);
    // A weight is what is left of the place, so even the ideal result has its three roundings.
    if (places.is_ideal() && places.dtype() == DType::f32)
      place = widened(place, 3 * format_of(DType::f32).roundoff * place.size());
    const auto within = [&](Real x) { return std::clamp<Real>(x, 0, static_cast<Real>(from - 1)); };
    const auto first = static_cast<std::int64_t>(within(place.low()));
    const auto last =
        std::min(static_cast<std::int64_t>(within(place.high())) + (is_linear ? 1 : 0), from - 1);
    Taps taps;
    for (std::int64_t k = first; k <= last; ++k) {
      const Real share =
          std::max<Real>(1 - std::fabs(within(place.value) - static_cast<Real>(k)), 0);
      // One weight is taken as 1 less the other.
      const Real error = place.radius + 2 * m.roundoff();
      taps.push_back({k, is_linear ? Number::around(share, error) : Number{1}});
    }
    return taps;
  };
  resample(e, sampler, [&](Numbers& items, const Numbers& weights) {
    if (!is_linear) return overwrite(m, items);
    // An engine may skip an element of no weight, or multiply it. It may subtract two elements.
    const auto is_plain = [&](const Number& x) {
      return x.is_finite() && 2 * x.size() <= format_of(m.dtype()).max;
    };
    if (!std::ranges::all_of(items, is_plain)) {
      m.mark_singular();
      return Number::unknown();
    }
    for (std::size_t k = 0; k < items.size(); ++k) items[k] = m.round(m.mul(items[k], weights[k]));
    return m.sum(items);
  });
}

}  // namespace

std::vector<Op> resampling_ops() {
  return {
      adaptive_pool("adaptive_avg_pool2d", true),
      adaptive_pool("adaptive_max_pool2d", false),
      {.name = "interpolate",
       .parameters =
           {required("size", Type::ints),
            {"mode", Type::word, false, "nearest", {"nearest", "nearest_exact", "bilinear"}},
            flag("align_corners", false)},
       .dtypes = kFloats,
       .note = "The input is [N,C,H,W]",
       .rule =
           [](const Line& line, Plan& plan) {
             undecided_unless(line[0].rank() == 4, "the input is not [N,C,H,W]");
             undecided_unless(
                 !line.args.flag("align_corners") || line.args.word("mode") == "bilinear",
                 "align_corners goes with bilinear");
             add_resampled(line, plan, "size");
           },
       .formula = interpolate_formula,
       .propose =
           [](Draft& d) {
             propose_size(d, d.any(4, 4).shape, "size");
             if (d.percent(25)) return;
             const bool is_linear = d.percent(70);
             d.set("mode", is_linear ? "bilinear" : "nearest_exact");
             if (is_linear) d.toss("align_corners");
           },
       .is_linear = true},
  };
}

}  // namespace strain::fuzz

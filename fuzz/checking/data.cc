#include "fuzz/checking/data.h"

#include <bit>
#include <cmath>
#include <set>

#include "fuzz/model/fill.h"
#include "fuzz/ops/rules.h"

namespace strain::fuzz::checking {
namespace {

using Base = Recipe::Base;
using Special = Recipe::Special;
using Values = std::vector<double>;

/// Mostly along the longest dim or the last, as reductions are.
Lanes draw_lanes(Random& random, Shape shape) {
  if (shape.empty()) shape = {1};
  const std::int64_t longest = std::ranges::max_element(shape) - shape.begin();
  return {shape,
          random.pick({longest, longest, std::ssize(shape) - 1, random.below(std::ssize(shape))})};
}

Values base_values(Base base, const Shape& shape, Random& random) {
  Values values(count(shape), base == Base::ones ? 1 : 0);
  const auto fill_with = [&](std::string_view name) {
    const Fill fill = fill_named(name);
    for (std::int64_t at = 0; at < std::ssize(values); ++at)
      values[at] = fill(random, DType::f64, {shape, at}).head();
  };
  if (base == Base::ints) fill_with("ints");
  if (base == Base::dense) fill_with("nonzero");
  if (base == Base::positive) fill_with("positive");
  if (base == Base::spikes) fill_with("spikes");
  for (double& value : values) {
    if (base == Base::counts) value = static_cast<double>(random.between(1, 3));
    if (base != Base::normal && base != Base::span) continue;
    // On a grid, so that no value is tiny beside the others.
    const std::int64_t steps = random.below(512) + random.below(512) + random.below(512) - 766;
    value = static_cast<double>(steps) / 256;
  }
  if (base != Base::ramp && base != Base::sparse) return values;
  const Lanes lanes = draw_lanes(random, shape);
  const double slope = random.pick({1.0, 1.0, -1.0}) /
                       static_cast<double>(std::bit_ceil<std::uint64_t>(lanes.length() / 16));
  for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
    for (std::int64_t step = 0; base == Base::ramp && step < lanes.length(); ++step)
      values[lanes.at(lane, step)] = slope * static_cast<double>(step + lane % 3);
    for (int spike = 0; base == Base::sparse && spike < 2; ++spike)
      values[lanes.at(lane, random.below(lanes.length()))] = random.pick({8, 12, 16, -12});
  }
  return values;
}

/// A few elements, or a run at either end of one lane, as padding or a mask makes.
void plant(Special special, const Shape& shape, Random& random, Values& values) {
  const Lanes lanes = draw_lanes(random, shape);
  const std::int64_t lane = random.below(lanes.count());
  const std::int64_t length = lanes.length();
  if (special == Special::zero_lane) {
    for (std::int64_t step = 0; step < length; ++step)
      values[lanes.at(lane, step)] = random.pick({0.0, 0.0, -0.0});
    return;
  }
  const double value = special == Special::nan        ? std::nan("")
                       : special == Special::infinity ? HUGE_VAL
                                                      : -HUGE_VAL;
  const std::int64_t run = special == Special::masked ? random.between(1, length * 3 / 4 + 1) : 1;
  const std::int64_t start = random.pick({std::int64_t{0}, length - run, random.below(length)});
  for (std::int64_t step = start; step < std::min(start + run, length); ++step)
    values[lanes.at(lane, step)] = value;
}

double held(double value, DType dtype) {
  if (!is_floating(dtype)) return std::round(value) + 0.0;
  const double max = format_of<double>(dtype).max;
  return rounded(std::isfinite(value) ? std::clamp(value, -max, max) : value, dtype);
}

/// The end of a range, moved inward if the dtype rounds it outward.
double held_within(double end, DType dtype, double inward) {
  const double near = held(end, dtype);
  if ((near - end) * inward >= 0) return near;
  const FormatIn<double>& format = format_of<double>(dtype);
  return held(near + inward * std::max(std::fabs(near) * 2 * format.roundoff, format.tiny), dtype);
}

void bring_into(Range range, const Recipe& recipe, const check::Argument& argument, DType dtype,
                Random& random, Values& values) {
  const double low = held_within(range.low, dtype, 1);
  const double high = held_within(range.high, dtype, -1);
  const bool is_indexing = !argument.below.empty();
  const bool has_two_ends =
      (is_indexing || (argument.low && argument.high) || format_of(dtype).bytes == 1) &&
      std::isfinite(high - low);
  // Small indices alone would never reach the end of what they index.
  const bool spans = recipe.base == Base::span ||
                     (is_indexing && recipe.base != Base::ones && recipe.base != Base::zeros);
  for (double& value : values) {
    if (has_two_ends && (spans || !(value >= low && value <= high))) {
      const double step =
          is_floating(dtype) ? std::round(random.fraction() * 4093) / 4093 : random.fraction();
      value = random.percent(15) ? random.pick({low, high}) : low + step * (high - low);
    } else if (value < low || value > high) {
      value = value < low ? low + std::fabs(value) : high - std::fabs(value);
    }
    value = std::clamp(held(value, dtype), low, high);
  }
}

void put_in_order(check::Order order, const Shape& shape, Range range, Values& values) {
  const std::int64_t length = shape.empty() ? 1 : shape.back();
  for (auto lane = values.begin(); lane != values.end(); lane += length) {
    if (order == check::Order::sorted) {
      std::sort(lane, lane + length);
      continue;
    }
    std::set<double> taken;
    double next = std::max(range.low, std::min(0.0, range.high - static_cast<double>(length)));
    for (auto value = lane; value != lane + length; ++value) {
      while (!taken.insert(*value).second) *value = next++;
    }
  }
}

Recipe ordinary(Random& random, bool has_long_lanes) {
  const Base base = has_long_lanes && random.percent(55)
                        ? random.pick({Base::counts, Base::counts, Base::positive, Base::ones})
                        : random.pick({Base::ints, Base::ints, Base::dense, Base::dense,
                                       Base::normal, Base::normal, Base::positive, Base::span});
  return {.base = base, .seed = random.bits()};
}

void make_odd(Random& random, bool has_long_lanes, Recipe& recipe) {
  switch (random.below(has_long_lanes ? 13 : 10)) {
    case 0:
    case 7:
      recipe.exponent = random.percent(10) ? -20 : -static_cast<int>(random.between(3, 14));
      break;
    case 1:
      recipe.exponent = random.pick({2, 3, 5, 7, 7, 10});
      break;
    case 2:
    case 3:
      recipe.shift = random.pick({-1, 1}) * random.pick({8.0, 100.0, 200.0, 1e3, 1e4, 1e4, 4e9});
      // Otherwise the shift would round all else away.
      if (std::fabs(recipe.shift) > 1e9) recipe.exponent = 10;
      break;
    case 4:
      recipe.base = random.pick({Base::ones, Base::zeros, Base::ramp, Base::ramp, Base::ramp});
      break;
    case 5:
    case 6:
      recipe.special = random.pick(
          {Special::zero_lane, Special::masked, Special::masked, Special::infinity, Special::nan});
      break;
    default:
      recipe.base = random.pick({Base::spikes, Base::spikes, Base::sparse});
  }
}

}  // namespace

std::vector<Recipe> draw_recipes(Random& random, std::size_t count, bool has_long_lanes) {
  std::vector<Recipe> recipes(count);
  for (Recipe& recipe : recipes) recipe = ordinary(random, has_long_lanes);
  if (random.percent(35)) return recipes;
  // The first input is mostly the one that the others only scale or shift.
  Recipe& odd = random.percent(50) ? recipes[0] : random.among(recipes);
  make_odd(random, has_long_lanes, odd);
  // A sum of inputs is tiny only if all of them are.
  const int sharing = random.pick({0, 0, 50, 100});
  for (Recipe& recipe : recipes) {
    if (random.percent(sharing) && odd.shift == 0) recipe.exponent = odd.exponent;
  }
  if (random.percent(25)) make_odd(random, has_long_lanes, random.among(recipes));
  return recipes;
}

std::vector<double> values_of(const Recipe& recipe, const Shape& shape, DType dtype,
                              const check::Argument& argument, Range range) {
  if (count(shape) == 0) return {};
  Random random(recipe.seed);
  Values values = base_values(recipe.base, shape, random);
  const double scale = std::ldexp(1.0, recipe.exponent);
  for (double& value : values) {
    value = recipe.shift + value * scale;
    if (dtype == DType::boolean) value = value > 0 ? 1 : 0;
    value = held(value, dtype);
  }
  const bool is_free = std::isinf(range.low) && std::isinf(range.high);
  const bool takes_any = is_free && argument.finite != true && argument.order == check::Order::any;
  if (recipe.special == Special::zero_lane || (recipe.special != Special::none && takes_any))
    plant(recipe.special, shape, random, values);
  if (!is_free) bring_into(range, recipe, argument, dtype, random, values);
  const bool is_uniform = recipe.base == Base::ones || recipe.base == Base::zeros;
  const int others = argument.also.empty() ? 0 : random.pick({0, 10, 30, 60});
  for (double& value : values) {
    if (!argument.choices.empty() && is_uniform) {
      value = held(argument.choices[recipe.seed % argument.choices.size()], dtype);
    } else if (!argument.choices.empty()) {
      value = held(random.among(argument.choices), dtype);
    }
    if (others > 0 && random.percent(others)) value = held(random.among(argument.also), dtype);
  }
  if (argument.order != check::Order::any) put_in_order(argument.order, shape, range, values);
  return values;
}

bool allows(const check::Argument& argument, DType dtype, Range range, double value) {
  const auto is_it = [&](double other) { return is_same(held(other, dtype), value); };
  if (std::ranges::any_of(argument.also, is_it)) return true;
  if (!argument.choices.empty()) return std::ranges::any_of(argument.choices, is_it);
  if (std::isfinite(value)) return value >= range.low && value <= range.high;
  return std::isinf(range.low) && std::isinf(range.high) && argument.finite != true;
}

}  // namespace strain::fuzz::checking

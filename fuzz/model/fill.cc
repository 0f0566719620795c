#include "fuzz/model/fill.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace strain::fuzz {
namespace {

std::int64_t integer_in(Random& random, DType dtype, std::int64_t low, std::int64_t high) {
  if (format_of<double>(dtype).lowest == 0 && low < 0) low = 0;
  return random.between(low, dtype == DType::boolean ? 1 : high);
}

// In [0, 1), with 53 bits.
double fraction(Random& random) { return static_cast<double>(random.bits() >> 11U) * 0x1p-53; }

template <typename T>
T with_any_sign(Random& random, DType dtype, T size) {
  return random.percent(50) && format_of<double>(dtype).lowest < 0 ? -size : size;
}

PackedReal nearest(Real value, DType dtype) { return static_cast<double>(rounded(value, dtype)); }

PackedReal ints(Random& random, DType dtype, Place /*place*/) {
  return integer_in(random, dtype, -4, 4);
}

PackedReal arange(Random& /*random*/, DType dtype, Place place) {
  if (is_floating(dtype)) return rounded(static_cast<double>(place.index), dtype);
  return dtype == DType::boolean ? place.index % 2 : wrapped(place.index, dtype);
}

PackedReal uniform(Random& random, DType dtype, Place /*place*/) {
  if (!is_floating(dtype)) return integer_in(random, dtype, -100, 100);
  return rounded(4 * fraction(random) - 2, dtype);
}

// The sum of twelve uniform draws, since libm's log and cos differ between machines.
PackedReal normal(Random& random, DType dtype, Place place) {
  if (!is_floating(dtype)) return ints(random, dtype, place);
  std::int64_t sum = -(std::int64_t{6} << 53);
  for (int draw = 0; draw < 12; ++draw) sum += static_cast<std::int64_t>(random.bits() >> 11U);
  return nearest(static_cast<Real>(sum) * 0x1p-53L, dtype);
}

PackedReal positive(Random& random, DType dtype, Place /*place*/) {
  if (!is_floating(dtype)) return integer_in(random, dtype, 1, 9);
  return nearest(0.25L + 4 * fraction(random), dtype);
}

PackedReal nonzero(Random& random, DType dtype, Place place) {
  const double size = positive(random, dtype, place).head();
  return with_any_sign(random, dtype, size);
}

PackedReal wide(Random& random, DType dtype, Place place) {
  if (dtype == DType::boolean) return ints(random, dtype, place);
  const FormatIn<double>& format = format_of<double>(dtype);
  if (!is_floating(dtype)) {
    const auto bits = static_cast<std::int64_t>(random.bits());
    return wrapped(bits >> (63 - random.below(std::int64_t{8} * format.bytes)), dtype);
  }
  const auto exponent = random.between(std::ilogb(format.tiny), std::ilogb(format.max) - 1);
  const Real size = (1.0L + fraction(random)) * std::ldexp(1.0, static_cast<int>(exponent));
  return nearest(with_any_sign(random, dtype, size), dtype);
}

PackedReal special(Random& random, DType dtype, Place place) {
  if (dtype == DType::boolean || random.percent(40)) return ints(random, dtype, place);
  const FormatIn<double>& format = format_of<double>(dtype);
  if (!is_floating(dtype)) {
    const auto lowest = static_cast<std::int64_t>(format.lowest);
    const std::int64_t max = wrapped(__int128{lowest} - 1, dtype);
    return random.pick<std::int64_t>({lowest, lowest + 1, max, max - 1, wrapped(-1, dtype), 0, 1});
  }
  if (random.percent(15)) return std::numeric_limits<double>::quiet_NaN();
  const auto size = random.pick<double>(
      {0, HUGE_VAL, format.max, format.min_normal, format.tiny, 0.5, 1, 2.5, 1 / format.roundoff});
  return with_any_sign(random, dtype, size);
}

PackedReal clustered(Random& random, DType dtype, Place /*place*/) {
  // In the order of DType. Each holds the whole numbers near its center, and not their squares.
  constexpr std::array<double, kDTypes.size()> kCenters = {200, 200, 1e5, 1e10, 1e9, 1e18, 200, 0};
  const auto center = static_cast<std::int64_t>(kCenters[static_cast<std::size_t>(dtype)]);
  return center + integer_in(random, dtype, -4, 4);
}

PackedReal edges(Random& random, DType dtype, Place place) {
  if (dtype == DType::boolean) return ints(random, dtype, place);
  const FormatIn<double>& format = format_of<double>(dtype);
  const std::int64_t power = std::int64_t{1} << random.pick({7, 8, 11, 15, 16, 24, 31, 32, 53, 62});
  if (!is_floating(dtype)) {
    const std::int64_t size = power + random.between(-1, 1);
    return wrapped(with_any_sign(random, dtype, size), dtype);
  }
  const double roundoff =
      format_of<double>(random.pick({DType::f16, DType::bf16, DType::f32})).roundoff;
  const double tie = 1 + roundoff * random.pick({1, 3});
  const double half = static_cast<double>(random.between(1, 6)) / 2;
  const double edge =
      random.pick({std::min(static_cast<double>(power), format.max / 2), tie, tie, half});
  const double ulp = std::ldexp(2 * format.roundoff, std::ilogb(edge));
  const Real size = Real{edge} + ulp * random.pick({-1.0, -0.5, 0.0, 1.0});
  return nearest(with_any_sign(random, dtype, size), dtype);
}

// No float holds most of these, so their sums and quotients land just beside a whole number.
PackedReal decimals(Random& random, DType dtype, Place place) {
  if (!is_floating(dtype)) return ints(random, dtype, place);
  return nearest(with_any_sign(random, dtype, static_cast<Real>(random.between(1, 30)) / 10),
                 dtype);
}

/// Whether a kernel may well start a block, its tail or a thread's share at `at`, along `length`.
bool is_block_edge(std::int64_t at, std::int64_t length) {
  const std::int64_t block = at & -at;
  const auto starts_share = [&](std::int64_t threads) {
    return at % ((length + threads - 1) / threads) == 0;
  };
  return at == block || length - at < block || starts_share(2) || starts_share(3) ||
         starts_share(4);
}

// A few spikes make up nearly all of a sum, a norm or a softmax along the longest dim. To drop one
// of them is then a gross error, where the bound on a long sum is wider than any ordinary term.
PackedReal spikes(Random& random, DType dtype, Place place) {
  const int spike = dtype == DType::boolean ? 1 : 16;
  if (place.shape.empty()) return spike;
  const auto longest = std::ranges::max_element(place.shape);
  const std::int64_t inner =
      std::accumulate(longest + 1, place.shape.end(), std::int64_t{1}, std::multiplies());
  const std::int64_t at = place.index / inner % *longest;
  if (at == 0 || at == *longest - 1) return spike;
  const bool is_edge = is_block_edge(at, *longest) || is_block_edge(at + 1, *longest);
  return is_edge && random.percent(6) ? spike : 0;
}

struct NamedFill {
  std::string_view name;
  Fill fill;
};

constexpr std::array<NamedFill, 12> kFills = {{{"ints", ints},
                                               {"arange", arange},
                                               {"uniform", uniform},
                                               {"normal", normal},
                                               {"positive", positive},
                                               {"nonzero", nonzero},
                                               {"wide", wide},
                                               {"special", special},
                                               {"clustered", clustered},
                                               {"edges", edges},
                                               {"spikes", spikes},
                                               {"decimals", decimals}}};

}  // namespace

const std::vector<std::string_view>& fill_names() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all;
    all.reserve(kFills.size());
    for (const NamedFill& entry : kFills) all.push_back(entry.name);
    return all;
  }();
  return names;
}

Fill fill_named(std::string_view name) {
  for (const NamedFill& entry : kFills) {
    if (entry.name == name) return entry.fill;
  }
  throw std::logic_error("no fill has that name");
}

}  // namespace strain::fuzz

#include "fuzz/model/fill.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "fuzz/model/blocks.h"

namespace strain::fuzz {
namespace {

std::int64_t integer_in(Random& random, DType dtype, std::int64_t low, std::int64_t high) {
  if (format_of<double>(dtype).lowest == 0 && low < 0) low = 0;
  return random.between(low, dtype == DType::boolean ? 1 : high);
}

template <typename T>
T with_any_sign(Random& random, DType dtype, T size) {
  return random.percent(50) && format_of<double>(dtype).lowest < 0 ? -size : size;
}

PackedReal nearest(Real value, DType dtype) { return static_cast<double>(rounded(value, dtype)); }

PackedReal of_integer(std::int64_t value, DType dtype) {
  return is_floating(dtype) ? nearest(static_cast<Real>(value), dtype)
                            : PackedReal(wrapped(value, dtype));
}

PackedReal ints(Random& random, DType dtype, Place /*place*/) {
  return integer_in(random, dtype, -4, 4);
}

PackedReal arange(Random& /*random*/, DType dtype, Place place) {
  if (is_floating(dtype)) return rounded(static_cast<double>(place.index), dtype);
  return dtype == DType::boolean ? place.index % 2 : wrapped(place.index, dtype);
}

PackedReal uniform(Random& random, DType dtype, Place /*place*/) {
  if (!is_floating(dtype)) return integer_in(random, dtype, -100, 100);
  return rounded(4 * random.fraction() - 2, dtype);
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
  return nearest(0.25L + 4 * random.fraction(), dtype);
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
  const Real size = (1.0L + random.fraction()) * std::ldexp(1.0, static_cast<int>(exponent));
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
  return with_any_sign(random, dtype, fits(size, dtype) ? size : format.max);
}

PackedReal clustered(Random& random, DType dtype, Place /*place*/) {
  // In the order of DType. Each holds the whole numbers near its center, and not their squares.
  constexpr std::array<double, kDTypes.size()> kCenters = {200, 200, 1e5, 1e10, 1e9, 1e18,
                                                           200, 0,   100, 3e4,  12,  4};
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

// The last two dims are a matrix whose diagonal outweighs the rest of each row and column. It is
// far from singular, and either triangle makes it positive definite.
PackedReal dominant(Random& random, DType dtype, Place place) {
  const std::int64_t columns = place.shape.empty() ? 1 : place.shape.back();
  const std::int64_t rows = place.shape.size() < 2 ? 1 : place.shape.rbegin()[1];
  const std::int64_t row = place.index / columns % rows;
  if (row != place.index % columns) return integer_in(random, dtype, -2, 2);
  const std::int64_t value = 2 * std::max(rows, columns) + 3 * row + random.between(0, 2);
  return of_integer(value, dtype);
}

// The same, and each matrix equals its transpose. The seed's own sequence stays where it is.
PackedReal symmetric(Random& random, DType dtype, Place place) {
  const std::int64_t side = place.shape.empty() ? 1 : place.shape.back();
  const std::int64_t row = place.index / side % side;
  const std::int64_t below = std::max<std::int64_t>(row - place.index % side, 0);
  const auto mirrored = static_cast<std::uint64_t>(place.index - below * (side - 1));
  Random own(Random(random).bits() + mirrored);
  return dominant(own, dtype, place);
}

// It never falls along the last dim, and has runs of equal values.
PackedReal sorted(Random& random, DType dtype, Place place) {
  const std::int64_t at = place.shape.empty() ? 0 : place.index % place.shape.back();
  const std::int64_t step = (at + random.between(0, 1)) / 2 - 3;
  const Real value =
      std::clamp(static_cast<Real>(step), format_of(dtype).lowest, format_of(dtype).max);
  return is_floating(dtype) ? nearest(value, dtype) : PackedReal(value);
}

// Whole numbers with 127 first in each run of 32, and nothing else as large. Quantised to 8 bits in
// blocks, each by its largest, they get a scale of 1 and lose nothing.
PackedReal full_scale(Random& random, DType dtype, Place place) {
  if (place.index % 32 != 0 || dtype == DType::boolean) return ints(random, dtype, place);
  const auto peak = with_any_sign<Real>(random, dtype, 127);
  return is_floating(dtype) ? nearest(peak, dtype) : PackedReal(peak);
}

PackedReal bytes(Random& random, DType dtype, Place /*place*/) {
  return of_integer(random.below(256), dtype);
}

// The bytes of blocks with any weights, whose scales are small and have few bits.
template <std::size_t Number>
PackedReal blocks(Random& random, DType dtype, Place place) {
  const BlockFormat& format = kBlockFormats[Number];
  const std::int64_t within = place.index % format.bytes - format.first_scale;
  if (within < 0 || within >= format.scale_bytes) return bytes(random, dtype, place);
  // A lone byte is a power of two, and a pair is an f16: 1, 2, -1, 3, 0.5 or 0.
  if (format.scale_bytes == 1) return of_integer(random.between(126, 130), dtype);
  return of_integer(within % 2 == 0 ? 0 : random.pick({0x3C, 0x3C, 0x40, 0xBC, 0x42, 0x38, 0}),
                    dtype);
}

struct NamedFill {
  std::string_view name;
  Fill fill;
};

constexpr std::array<NamedFill, 25> kFills = {{{"ints", ints},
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
                                               {"decimals", decimals},
                                               {"dominant", dominant},
                                               {"symmetric", symmetric},
                                               {"sorted", sorted},
                                               {"full_scale", full_scale},
                                               {"bytes", bytes},
                                               {kBlockFormats[0].name, blocks<0>},
                                               {kBlockFormats[1].name, blocks<1>},
                                               {kBlockFormats[2].name, blocks<2>},
                                               {kBlockFormats[3].name, blocks<3>},
                                               {kBlockFormats[4].name, blocks<4>},
                                               {kBlockFormats[5].name, blocks<5>},
                                               {kBlockFormats[6].name, blocks<6>},
                                               {kBlockFormats[7].name, blocks<7>}}};
constexpr std::ptrdiff_t kUnstructuredFills = 12;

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

bool is_structured(std::string_view fill) {
  return std::ranges::find(kFills, fill, &NamedFill::name) >= kFills.begin() + kUnstructuredFills;
}

Fill fill_named(std::string_view name) {
  for (const NamedFill& entry : kFills) {
    if (entry.name == name) return entry.fill;
  }
  throw std::logic_error("no fill has that name");
}

}  // namespace strain::fuzz

#include "fuzz/model/fill.h"

#include <array>
#include <cmath>
#include <stdexcept>

namespace strain::fuzz {
namespace {

Real integer_in(Random& random, DType dtype, std::int64_t low, std::int64_t high) {
  if (format_of(dtype).lowest == 0 && low < 0) low = 0;
  return static_cast<Real>(random.between(low, dtype == DType::boolean ? 1 : high));
}

// In [0, 1), with 53 bits.
Real fraction(Random& random) { return static_cast<Real>(random.bits() >> 11U) * 0x1p-53L; }

Real with_any_sign(Random& random, DType dtype, Real size) {
  return random.percent(50) && format_of(dtype).lowest < 0 ? -size : size;
}

Real ints(Random& random, DType dtype, std::int64_t /*index*/) {
  return integer_in(random, dtype, -4, 4);
}

Real arange(Random& /*random*/, DType dtype, std::int64_t index) {
  if (dtype == DType::boolean) return static_cast<Real>(index % 2);
  return is_floating(dtype) ? rounded(static_cast<Real>(index), dtype) : wrapped(index, dtype);
}

Real uniform(Random& random, DType dtype, std::int64_t /*index*/) {
  if (!is_floating(dtype)) return integer_in(random, dtype, -100, 100);
  return rounded(4 * fraction(random) - 2, dtype);
}

// The sum of twelve uniform draws, since libm's log and cos differ between machines.
Real normal(Random& random, DType dtype, std::int64_t index) {
  if (!is_floating(dtype)) return ints(random, dtype, index);
  Real sum = -6;
  for (int draw = 0; draw < 12; ++draw) sum += fraction(random);
  return rounded(sum, dtype);
}

Real positive(Random& random, DType dtype, std::int64_t /*index*/) {
  if (!is_floating(dtype)) return integer_in(random, dtype, 1, 9);
  return rounded(0.25L + 4 * fraction(random), dtype);
}

Real nonzero(Random& random, DType dtype, std::int64_t index) {
  const Real size = positive(random, dtype, index);
  return with_any_sign(random, dtype, size);
}

Real wide(Random& random, DType dtype, std::int64_t index) {
  if (dtype == DType::boolean) return ints(random, dtype, index);
  const Format& format = format_of(dtype);
  if (!is_floating(dtype)) {
    const auto bits = static_cast<std::int64_t>(random.bits());
    return wrapped(bits >> (63 - random.below(std::int64_t{8} * format.bytes)), dtype);
  }
  const auto exponent = random.between(std::ilogb(format.tiny), std::ilogb(format.max) - 1);
  const Real size = rounded(std::ldexp(1 + fraction(random), static_cast<int>(exponent)), dtype);
  return with_any_sign(random, dtype, size);
}

Real special(Random& random, DType dtype, std::int64_t index) {
  if (dtype == DType::boolean || random.percent(40)) return ints(random, dtype, index);
  const Format& format = format_of(dtype);
  if (!is_floating(dtype)) {
    return random.pick<Real>(
        {format.lowest, format.lowest + 1, format.max, format.max - 1, wrapped(-1, dtype), 0, 1});
  }
  if (random.percent(15)) return std::numeric_limits<Real>::quiet_NaN();
  const Real size = random.pick<Real>({0, HUGE_VALL, format.max, format.min_normal, format.tiny,
                                       0.5L, 1, 2.5L, 1 / format.roundoff});
  return with_any_sign(random, dtype, size);
}

Real clustered(Random& random, DType dtype, std::int64_t index) {
  // In the order of DType. Each holds the whole numbers near its center, and not their squares.
  constexpr std::array<Real, kDTypes.size()> kCenters = {200,  200,   1e5L, 1e10L,
                                                         1e9L, 1e18L, 200,  0};
  return kCenters[static_cast<std::size_t>(dtype)] + ints(random, dtype, index);
}

Real edges(Random& random, DType dtype, std::int64_t index) {
  if (dtype == DType::boolean) return ints(random, dtype, index);
  const Format& format = format_of(dtype);
  const Real power = std::ldexp(1.0L, random.pick({7, 8, 11, 15, 16, 24, 31, 32, 53, 62}));
  if (!is_floating(dtype)) {
    const Real size = power + static_cast<Real>(random.between(-1, 1));
    return wrapped(static_cast<std::int64_t>(with_any_sign(random, dtype, size)), dtype);
  }
  const Real roundoff = format_of(random.pick({DType::f16, DType::bf16, DType::f32})).roundoff;
  const Real tie = 1 + roundoff * random.pick<Real>({1, 3});
  const Real half = static_cast<Real>(random.between(1, 6)) / 2;
  const Real edge = random.pick<Real>({std::min(power, format.max / 2), tie, tie, half});
  const Real ulp = std::ldexp(2 * format.roundoff, std::ilogb(edge));
  const Real size = rounded(edge + ulp * random.pick<Real>({-1, -0.5L, 0, 1}), dtype);
  return with_any_sign(random, dtype, size);
}

struct NamedFill {
  std::string_view name;
  Fill fill;
};

constexpr std::array<NamedFill, 10> kFills = {{{"ints", ints},
                                               {"arange", arange},
                                               {"uniform", uniform},
                                               {"normal", normal},
                                               {"positive", positive},
                                               {"nonzero", nonzero},
                                               {"wide", wide},
                                               {"special", special},
                                               {"clustered", clustered},
                                               {"edges", edges}}};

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

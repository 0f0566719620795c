#pragma once

// The values of a kernel's inputs. A fault must make a gross error in some of them, and correct
// algebra of any kind only a slight one. So no tensor mixes very large and very small values.

#include "fuzz/checking/problem.h"
#include "fuzz/model/random.h"

namespace strain::fuzz::checking {

/// How to fill a tensor of any shape.
struct Recipe {
  enum class Base : std::uint8_t {
    ones,
    ints,
    /// With no signs, the parts of a sum outgrow a short accumulator.
    counts,
    /// These use every bit of the dtype.
    dense,
    positive,
    normal,
    /// Rises or falls along one dim, so that a running maximum keeps changing.
    ramp,
    spikes,
    sparse,
    zeros,
    /// Over all of a range that the user has given.
    span,
  };
  enum class Special : std::uint8_t { none, zero_lane, masked, infinity, nan };

  Base base = Base::ints;
  /// A value is `shift + base * 2^exponent`.
  int exponent = 0;
  double shift = 0;
  Special special = Special::none;
  std::uint64_t seed = 0;

  bool operator==(const Recipe&) const = default;
};

/// One for each of `count` inputs. `has_long_lanes` leans toward data in which one term shows.
std::vector<Recipe> draw_recipes(Random& random, std::size_t count, bool has_long_lanes);

/// In row-major order. The dtype holds each, and the argument allows it.
std::vector<double> values_of(const Recipe& recipe, const Shape& shape, DType dtype,
                              const check::Argument& argument, Range range);

bool allows(const check::Argument& argument, DType dtype, Range range, double value);

}  // namespace strain::fuzz::checking

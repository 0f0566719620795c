#pragma once

// The data behind `fill=` and `seed=`. Stored programs depend on every value here, so a fill never
// changes once it is released, and uses nothing that differs between machines.

#include <string_view>
#include <vector>

#include "fuzz/model/format.h"
#include "fuzz/model/random.h"
#include "fuzz/model/shape.h"

namespace strain::fuzz {

/// The element numbered `index` in row-major order.
struct Place {
  const Shape& shape;
  std::int64_t index;
};

/// Gives one element, after those before it. The value fits `dtype`.
using Fill = PackedReal (*)(Random& random, DType dtype, Place place);

const std::vector<std::string_view>& fill_names();
Fill fill_named(std::string_view name);
/// Whether an op asks for that fill, and other data would mostly leave it nothing to judge.
bool is_structured(std::string_view fill);

}  // namespace strain::fuzz

#pragma once

// Holds an engine's elements against the model's.

#include <optional>
#include <string>
#include <string_view>

#include "fuzz/finding/finding.h"
#include "fuzz/model/number.h"
#include "fuzz/model/tensor.h"

namespace strain::fuzz {

/// The values that a correct engine may hold for one element, both ends included. They are NaN
/// where it must be NaN.
struct Interval {
  bool holds(Real x) const { return std::isnan(low) ? std::isnan(x) : x >= low && x <= high; }

  Real low;
  Real high;
};

/// What is allowed for `x`, a result of dtype `result`, once it is stored as `held`. Empty where
/// the model cannot tell.
std::optional<Interval> allowed(const Number& x, DType result, DType held);

struct Mismatch {
  /// The row-major number of the first wrong element, and how many are wrong.
  std::int64_t first = 0;
  std::int64_t wrong = 0;
  /// "wrong value", "NaN in place of a number" and so on.
  std::string_view nature;
  std::string expected;
  std::string got;
  std::vector<Witness::Element> elements = {};
};

struct Comparison {
  std::optional<Mismatch> mismatch;
  /// The model could not tell for some element.
  bool abstained = false;
};

/// Compares the elements that `tensor` has in `storage` with `expected`, which are results of dtype
/// `result` in row-major order.
Comparison compare(const Numbers& expected, DType result, const Tensor& tensor,
                   const std::byte* storage, bool signed_zero);

}  // namespace strain::fuzz

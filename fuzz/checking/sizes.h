#pragma once

// Named sizes: the values that one may have, and arithmetic on them.

#include <algorithm>
#include <optional>

#include "strain/check.h"

namespace strain::fuzz::checking {

/// The values that a check::Size allows, in rising order.
class Domain {
 public:
  /// Throws SpecError if there is none, or one is negative.
  Domain(const std::string& name, check::Size size);

  std::int64_t count() const { return count_; }
  std::int64_t at(std::int64_t index) const;
  /// Of the first that is `value` or more, or else of the last.
  std::int64_t index_from(std::int64_t value) const;
  bool has(std::int64_t value) const { return at(index_from(value)) == value; }
  std::int64_t least_positive() const { return std::max<std::int64_t>(at(index_from(1)), 1); }
  bool is_listed() const { return !size_.choices.empty(); }

 private:
  check::Size size_;
  std::int64_t count_;
};

/// The names in an expression of whole numbers, names, `+ - * /` and brackets, from left to right.
/// Throws SpecError if it is no such expression.
std::vector<std::string> names_in(std::string_view expression);

/// Empty if a division leaves a remainder, or a value is past 2^40.
std::optional<std::int64_t> calculate(std::string_view expression, const check::Sizes& sizes);

}  // namespace strain::fuzz::checking

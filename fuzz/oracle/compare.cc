#include "fuzz/oracle/compare.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/model/math.h"

namespace strain::fuzz {
namespace {

/// What is wrong with `got`, or nothing.
std::string_view fault_in(Real got, const Interval& right, bool sign_matters) {
  if (std::isnan(right.low)) return std::isnan(got) ? "" : "a number in place of NaN";
  if (std::isnan(got)) return "NaN in place of a number";
  if (got < right.low || got > right.high) {
    return std::isinf(got) && !std::isinf(right.low) ? "infinity in place of a number"
                                                     : kWrongValue;
  }
  return sign_matters && std::signbit(got) != std::signbit(right.low) ? "wrong sign of zero" : "";
}

/// A quick test that most elements pass. Rounding the ends, to double or to the dtype, cannot move
/// them past a value that the dtype holds.
bool is_plainly_right(PackedReal got, const Number& x, bool signed_zero) {
  if (!x.is_known() || (signed_zero && std::signbit(got.head()) != std::signbit(x.value.head())))
    return false;
  if (!got.is_double() || !x.value.is_double()) return got >= x.low() && got <= x.high();
  return got.head() >= x.value.head() - x.radius && got.head() <= x.value.head() + x.radius;
}

// This decides a title and never a verdict. Under one title, a small error that is common would
// hide a gross one.
bool is_near(Real got, const Number& x, DType dtype) {
  constexpr Real kNear = 8;
  if (!is_floating(dtype) || !std::isfinite(x.value)) return false;
  const Real size = std::fabs(x.value);
  const Real error = std::fabs(got - x.value);
  // In a half, 8 radii can be a good part of the value. Only where terms cancel is that slight.
  const Real radii = error <= size / 16 || x.radius >= size ? kNear : 2;
  return error <= std::max(radii * x.radius, kNear * 2 * format_of(dtype).roundoff * x.size());
}

std::string print_interval(const Interval& right, DType dtype) {
  if (!(right.low < right.high)) return print_real(right.low, dtype);
  return fmt::format("{} to {}", print_real(right.low, dtype), print_real(right.high, dtype));
}

std::vector<Witness::Element> list_elements(const Numbers& expected, DType result,
                                            const Tensor& tensor, const std::byte* storage,
                                            bool signed_zero) {
  const bool lists_all = tensor.count() <= Witness::kMostElements;
  std::vector<Witness::Element> elements;
  for (std::int64_t at = 0; at < tensor.count() && std::ssize(elements) < Witness::kMostElements;
       ++at) {
    const std::optional<Interval> right = allowed(expected[at], result, tensor.dtype);
    const Real got = load(storage, tensor.positions[at], tensor.dtype);
    const bool is_wrong =
        right && !fault_in(got, *right, signed_zero && expected[at].size() == 0).empty();
    if (!is_wrong && !lists_all) continue;
    elements.push_back({at, tensor.positions[at], right ? print_real(right->low, tensor.dtype) : "",
                        right ? print_real(right->high, tensor.dtype) : "",
                        print_real(got, tensor.dtype), is_wrong});
  }
  return elements;
}

}  // namespace

std::optional<Interval> allowed(const Number& x, DType result, DType held) {
  if (!x.is_known()) return std::nullopt;
  if (!is_floating(result)) {
    if (result == held) return Interval{x.low(), x.high()};
    return allowed(Math(held, kAnyContract, nullptr).convert(x, result), held, held);
  }
  // Rounding never reorders two values, so the rounded ends hold every rounded result. An engine
  // may round to the result's dtype on the way to the destination's, or not, and to f32 on the way
  // to a half.
  const Interval direct = {rounded(x.low(), held), rounded(x.high(), held)};
  if (result == held) return direct;
  const auto by_steps = [&](Real end) {
    const Real first = rounded(end, result);
    return rounded(is_half(held) ? rounded(first, DType::f32) : first, held);
  };
  return Interval{std::min(direct.low, by_steps(x.low())),
                  std::max(direct.high, by_steps(x.high()))};
}

Comparison compare(const Numbers& expected, DType result, const Tensor& tensor,
                   const std::byte* storage, bool signed_zero) {
  Comparison comparison;
  for (std::int64_t at = 0; at < tensor.count(); ++at) {
    const Number& x = expected[at];
    const PackedReal got = load_packed(storage, tensor.positions[at], tensor.dtype);
    if (result == tensor.dtype && is_plainly_right(got, x, signed_zero)) continue;
    const std::optional<Interval> right = allowed(x, result, tensor.dtype);
    if (!right) {
      comparison.abstained = true;
      continue;
    }
    std::string_view nature = fault_in(got, *right, signed_zero && x.size() == 0);
    if (nature.empty()) continue;
    if (nature == kWrongValue && is_near(got, x, tensor.dtype)) nature = kInaccurateValue;
    if (!comparison.mismatch) {
      comparison.mismatch = {at, 0, nature, print_interval(*right, tensor.dtype),
                             print_real(got, tensor.dtype)};
    }
    if (comparison.mismatch->nature == kInaccurateValue && nature != kInaccurateValue)
      comparison.mismatch->nature = kWrongValue;
    ++comparison.mismatch->wrong;
  }
  if (comparison.mismatch)
    comparison.mismatch->elements = list_elements(expected, result, tensor, storage, signed_zero);
  return comparison;
}

}  // namespace strain::fuzz

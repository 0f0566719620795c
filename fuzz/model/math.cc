#include "fuzz/model/math.h"

#include <algorithm>

#include "fuzz/model/shape.h"

namespace strain::fuzz {
namespace {

bool is_float(Real x) { return static_cast<float>(x) == x; }

/// The most that underflow can cost.
Real least_step(DType dtype, const Contract& contract) {
  return may_flush(dtype, contract) ? format_of(dtype).min_normal : format_of(dtype).tiny;
}

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  std::uint64_t result = 1;
  for (auto square = static_cast<std::uint64_t>(base); exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result *= square;
    square *= square;
  }
  return static_cast<std::int64_t>(result);
}

}  // namespace

Math Math::wide() const {
  return {is_half(dtype_) && contract_->accumulates_in_f32 ? DType::f32 : dtype_, *contract_,
          tape_};
}

// A result beyond the dtype's range keeps its true value. It compares as infinity if the formula
// ends there, and is not `usable` by a further step, where a fused engine might not have
// overflowed.
[[gnu::always_inline]] inline Number Math::rounding_of(Real value, Real error,
                                                       bool value_is_exact) const {
  if (!std::isfinite(value)) return {value};
  const Format& format = format_of(dtype_);
  const Real size = std::fabs(value);
  if (size - error > 2 * format.max) return {value};
  const Real underflow = size - error < format.min_normal ? least_step(dtype_, *contract_) : 0;
  const bool may_vanish = underflow > format.tiny && value != 0;
  if (error == 0 && value_is_exact && !may_vanish && rounded(value, dtype_) == value)
    return {value};
  return Number::around(value,
                        error + (size + error) * (format.roundoff + kModelRoundoff) + underflow);
}

Number Math::with_function_error(Real value, Real error, bool is_reciprocal) const {
  if (!std::isfinite(value)) return {value};
  // Halves are computed in f32, and then rounded.
  const Format& format = format_of(is_half(dtype_) ? DType::f32 : dtype_);
  const Real size = std::fabs(value) + error;
  if (std::fabs(value) - error > 2 * format.max) return {value};
  const Real ulps = contract_->function_ulps + (is_reciprocal ? 1 : 0);
  error += ulps * (2 * format.roundoff * size + format.tiny);
  if (dtype_ != DType::f64) error += contract_->function_error;
  if (may_flush(dtype_, *contract_) && std::fabs(value) - error < format.min_normal)
    error += format.min_normal;
  if (is_reciprocal && size * format_of(dtype_).max < 2) error += size;
  return is_half(dtype_) ? rounding_of(value, error, false) : Number::around(value, error);
}

void Math::connect(Number& result, const Number& x, const Number& slope) const {
  if (!result.is_tracked()) result.node = tape_->new_node();
  if (!result.is_finite()) tape_->mark_singular();
  // Backward may recompute the slope in the line's coarsest dtype, and not in this one.
  const auto coarser = static_cast<double>(std::max<Real>(tape_->roundoff() / roundoff(), 1));
  tape_->connect(x.node, result.node, {slope.value, slope.radius * coarser});
}

void Math::note_factors(std::initializer_list<Number> factors) const {
  for (const Number& factor : factors) tape_->note_factor(factor.value);
}

Number Math::convert(const Number& x, DType from) const {
  if (from == dtype_ || !x.is_known()) return x;
  if (dtype_ == DType::boolean) {
    if (x.is_exact()) return {x.value != 0 ? 1.0L : 0.0L};
    return x.low() > 0 || x.high() < 0 ? Number{1} : Number::unknown();
  }
  if (!is_floating()) {
    if (!fuzz::is_floating(from)) return integer(integer_of(x));
    // C++ leaves this undefined out of range, and PyTorch's documentation of `to` says so.
    const Real whole = std::trunc(x.value);
    return x.is_exact() && fits(whole, dtype_) ? integer(static_cast<std::int64_t>(whole))
                                               : Number::unknown();
  }
  // Engines reach the halves by way of f32.
  const bool twice = is_half(dtype_) && std::isfinite(x.value) && !is_float(x.value);
  Number result = rounding_of(x.value, x.radius + (twice ? x.size() * 0x1p-24L : 0), true);
  result.node = x.node;
  return result;
}

Number Math::nearest(const Number& x, DType from) const {
  // `rounded` itself goes to a half by way of f64, and so may round a wide integer twice.
  const bool is_sure = is_floating() && x.is_exact() && !may_flush(dtype_, *contract_) &&
                       (!is_half(dtype_) || static_cast<double>(x.value) == x.value);
  return is_sure ? Number{rounded(x.value, dtype_), 0, x.node} : convert(x, from);
}

Number Math::round(const Number& x, int count) const {
  Number result = x;
  if (!is_floating()) return result;
  for (int step = 0; step < count && result.is_known(); ++step) {
    result = rounding_of(result.value, result.radius, true);
  }
  result.node = x.node;
  return result;
}

Number Math::neg(const Number& x) const {
  if (!is_floating()) return x.is_known() ? integer(-Wide{integer_of(x)}) : x;
  Number result{-x.value, x.radius};
  link(result, x, {-1});
  return result;
}

Number Math::abs(const Number& x) const {
  if (!is_floating()) return x.value < 0 ? neg(x) : x;
  Number result{std::fabs(x.value), x.radius};
  if (!tracks(x)) return result;
  const bool is_flat = contract_->has_usual_kinks && x.size() == 0;
  link(result, x,
       is_flat ? Number() : Number::between(x.low() > 0 ? 1 : -1, x.high() < 0 ? -1 : 1));
  return result;
}

Number Math::add(const Number& a, const Number& b) const {
  Number result = Number::unknown();
  if (usable(a) && usable(b)) {
    if (!is_floating()) return integer(Wide{integer_of(a)} + integer_of(b));
    const Real value = a.value + b.value;
    result = rounding_of(value, Real{a.radius} + b.radius,
                         value - a.value == b.value && value - b.value == a.value);
  }
  link(result, a, {1});
  link(result, b, {1});
  return result;
}

Number Math::mul(const Number& a, const Number& b) const {
  Number result = Number::unknown();
  if (usable(a) && usable(b)) {
    if (!is_floating()) return integer(Wide{integer_of(a)} * integer_of(b));
    const Real value = a.value * b.value;
    const auto may_be_zero = [](const Number& x) {
      return !x.is_exact() && std::fabs(x.value) <= x.radius;
    };
    if (std::isfinite(value)) {
      const bool exact = (is_float(a.value) && is_float(b.value)) || value == 0 ||
                         std::fabs(a.value) == 1 || std::fabs(b.value) == 1;
      result = rounding_of(value, std::fabs(a.value) * b.radius + a.radius * b.size(), exact);
    } else if (!may_be_zero(a) && !may_be_zero(b)) {
      result = {value};
    }
  }
  link(result, a, b);
  link(result, b, a);
  return result;
}

Number Math::div(const Number& a, const Number& b) const {
  Number result = Number::unknown();
  const Real least = std::fabs(b.value) - b.radius;
  if (usable(a) && usable(b) && (b.is_exact() || least > 0)) {
    const Real value = a.value / b.value;
    if (std::isfinite(value) && std::isfinite(b.value)) {
      const bool exact = is_float(value) && is_float(b.value) && value * b.value == a.value;
      result = rounding_of(value, (a.radius + std::fabs(value) * b.radius) / least, exact);
    } else if (a.is_exact() || std::fabs(a.value) > a.radius || b.value != 0) {
      result = {value};
    }
  }
  if (tracks(a) || tracks(b)) {
    const Math plain = untracked();
    note_factors({a, b, result});
    link(result, a, plain.div({1}, b));
    if (tracks(b)) link(result, b, plain.neg(plain.div(result, b)));
  }
  return result;
}

Number Math::scale_down(const Number& a, const Number& b) const {
  Number result = div(a, b);
  if (!result.is_finite() || !b.is_finite()) return result;
  const Number reciprocal = untracked().div({1}, b);
  const Number other = untracked().mul(a, reciprocal);
  result.radius = std::max(result.radius, other.radius);
  return result;
}

Number Math::apply(const Function& function, const Number& x) const {
  Number result = Number::unknown();
  if (usable(x)) {
    const Real value = function.value(x.value);
    Real error = x.radius;
    if (!x.is_exact() && function.monotonic) {
      const Real low = function.value(x.low());
      const Real high = function.value(x.high());
      // The sum is NaN, or infinite, if either end is.
      error = std::isfinite(low + high + value)
                  ? std::max(std::fabs(low - value), std::fabs(high - value))
                  : HUGE_VALL;
    }
    if (std::isfinite(error)) result = with_function_error(value, error, function.is_reciprocal);
  }
  if (tracks(x)) {
    const Number slope = function.slope(untracked(), x, result);
    note_factors({x, result, slope});
    link(result, x, slope);
  }
  return result;
}

Number Math::floating_pow(const Number& base, const Number& exponent) const {
  if (!usable(base) || !usable(exponent)) return Number::unknown();
  // glibc's powl gives infinity for -inf to the power of -2^63. Its pow is right, and exact here.
  const Real value = std::isinf(base.value) ? std::pow(static_cast<double>(base.value),
                                                       static_cast<double>(exponent.value))
                                            : std::pow(base.value, exponent.value);
  Real error = 0;
  if (!base.is_exact() || !exponent.is_exact()) {
    if (!(base.low() > 0)) return Number::unknown();
    for (const Real b : {base.low(), base.high()}) {
      for (const Real e : {exponent.low(), exponent.high()}) {
        const Real corner = std::pow(b, e);
        if (!std::isfinite(corner + value)) return Number::unknown();
        error = std::max(error, std::fabs(corner - value));
      }
    }
  }
  // Small whole powers are taken by multiplying, and their negatives by dividing 1 by that, which
  // has few bits left if it is subnormal.
  const Format& format = format_of(dtype_);
  const bool inverts = exponent.value < -1 && exponent.value == std::trunc(exponent.value);
  if (inverts && std::fabs(value) * format.min_normal > 1 && std::fabs(value) < 2 * format.max)
    return Number::unknown();
  return round(with_function_error(value, error, exponent.value < 0), 2);
}

Number Math::pow(const Number& base, const Number& exponent) const {
  if (!is_floating()) {
    if (!base.is_known() || !exponent.is_known()) return Number::unknown();
    return integer(integer_power(integer_of(base), integer_of(exponent)));
  }
  Number result = floating_pow(base, exponent);
  if (!tracks(base) && !tracks(exponent)) return result;
  const Math plain = untracked();
  const Number lower = plain.floating_pow(base, plain.sub(exponent, {1}));
  note_factors({base, exponent, result, lower});
  link(result, base, plain.mul(exponent, lower));
  if (tracks(exponent)) link(result, exponent, plain.mul(result, plain.apply(kLog, base)));
  return result;
}

Number Math::fmod(const Number& a, const Number& b) const {
  Number result = Number::unknown();
  if (a.is_exact() && b.is_exact() && usable(a) && usable(b)) {
    if (!is_floating()) return integer(Wide{integer_of(a)} % integer_of(b));
    result = {std::fmod(a.value, b.value)};
  }
  link(result, a, {1});
  if (tracks(b)) {
    const Math plain = untracked();
    const auto toward_zero = [](Real x) { return std::trunc(x); };
    link(result, b, plain.neg(plain.stairs(toward_zero, plain.div(a, b))));
  }
  return result;
}

Number Math::stairs(Real (*function)(Real), const Number& x) const {
  if (!x.is_known()) return Number::unknown();
  if (x.is_exact()) return {function(x.value)};
  return Number::between(function(x.low()), function(x.high()));
}

void Math::mark_singular() const {
  if (tape_ != nullptr) tape_->mark_singular();
}

void Math::note_late_scale(const Number& scale) const {
  if (tape_ != nullptr) tape_->note_late_scale(scale.value);
}

Number Math::with_gradient_error(const Number& x, Real roundings) const {
  if (!tracks(x)) return x;
  Number result = x.untracked();
  result.node = tape_->new_node();
  tape_->connect(x.node, result.node, Number::around(1, std::expm1(roundings * tape_->roundoff())));
  return result;
}

}  // namespace strain::fuzz

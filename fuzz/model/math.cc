#include "fuzz/model/math.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "fuzz/model/shape.h"

namespace strain::fuzz {
namespace {

bool is_float(std::floating_point auto x) { return static_cast<float>(x) == x; }

/// The two ends of `x`, moved outward by more than computing them can round.
template <typename R>
std::array<R, 2> ends_of(const Bounded<R>& x) {
  if (x.is_exact() || !std::isfinite(x.value)) return {x.value, x.value};
  const R reach = x.radius + kModelRoundoff<R> * x.size();
  return {x.value - reach, x.value + reach};
}

/// A result that has overflowed even Real is still no infinity: a compiler may simplify it away, as
/// in log(exp(x)). One that has overflowed double is left for `compute_in_range` to take again.
template <typename R>
R short_of_infinity(R value) {
  if constexpr (std::is_same_v<R, Real>) {
    if (std::isinf(value)) return std::copysign(0x1p16000L, value);
  }
  return value;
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

Number widened(const Number& x, Real error) {
  if (!x.is_finite()) return x;
  Number result = Number::around(x.value, x.radius + error);
  result.node = x.node;
  return result;
}

Number either(const Number& first, const Number& second) {
  Number result = first;
  if (first.is_finite() && second.is_finite()) {
    const Real reach = std::fabs(first.value - second.value) + second.radius;
    result.radius = std::max(first.radius, Number::around(0, reach).radius);
  } else if (!second.is_known() || !is_same(first.value, second.value)) {
    result.radius = HUGE_VAL;
  }
  return result;
}

template <typename Step, typename... Operands>
Number Math::compute_in_range(const Step& step, const Operands&... operands) const {
  const Number result = compute(step, operands...);
  const double value = result.value.head();
  const bool is_in_range = result.is_known() && (std::isnormal(value) || std::isnan(value));
  return is_in_range || !takes_double_ ? result : compute_in_real(step, operands...);
}

// A result beyond the dtype's range keeps its true value. It compares as infinity if the formula
// ends there, and is not `usable` by a further step, where a fused engine might not have
// overflowed.
template <typename R>
[[gnu::always_inline]] inline Number Math::rounding_of(R value, R error,
                                                       bool value_is_exact) const {
  if (!std::isfinite(value)) return {value};
  const FormatIn<R>& format = format_in<R>(dtype_);
  const R size = std::fabs(value);
  if (size - error > 2 * format.max) return {value};
  R underflow = 0;
  if (size - error < format.min_normal)
    underflow = may_flush(dtype_, *contract_) ? format.min_normal : format.tiny;
  const bool may_vanish = underflow > format.tiny && value != 0;
  if (error == 0 && value_is_exact && !may_vanish && rounded(value, dtype_) == value)
    return {value};
  return Number::around(value,
                        error + (size + error) * (format.roundoff + kModelRoundoff<R>)+underflow);
}

template <typename R>
Number Math::with_function_error(R value, R error, bool is_reciprocal) const {
  if (!std::isfinite(value)) return {value};
  // Halves are computed in f32, and then rounded.
  const FormatIn<R>& format = format_in<R>(is_half(dtype_) ? DType::f32 : dtype_);
  const R size = std::fabs(value) + error;
  if (std::fabs(value) - error > 2 * format.max) return {value};
  constexpr int kModelUlps = 8;
  const R ulps = contract_->function_ulps + (is_reciprocal ? 1 : 0);
  error +=
      ulps * (2 * format.roundoff * size + format.tiny) + kModelUlps * kModelRoundoff<R> * size;
  if (dtype_ != DType::f64) error += contract_->function_error;
  if (may_flush(dtype_, *contract_) && std::fabs(value) - error < format.min_normal)
    error += format.min_normal;
  if (is_reciprocal && size * format_of<R>(dtype_).max < 2) error += size;
  return is_half(dtype_) ? rounding_of(value, error, false) : Number::around(value, error);
}

void Math::connect(Number& result, const Number& x, const Number& slope) const {
  if (!result.is_tracked()) result.node = tape_->new_node();
  if (!result.is_finite()) tape_->note_value_out_of_range();
  if (slope.is_exact() || tape_->has_precise_slopes())
    return tape_->connect(x.node, result.node, slope);
  // Backward may recompute the slope in the line's coarsest dtype, and not in this one.
  const double coarser = std::max(tape_->roundoff() / format_of<double>(dtype_).roundoff, 1.0);
  tape_->connect(x.node, result.node, {slope.value, slope.radius * coarser});
}

Number Math::convert(const Number& x, DType from) const {
  if (from == dtype_ || !x.is_known()) return x;
  if (dtype_ == DType::boolean) {
    if (x.is_exact()) return {!x.is_zero()};
    return x.low() > 0 || x.high() < 0 ? Number{1} : Number::unknown();
  }
  if (!is_floating()) {
    if (!fuzz::is_floating(from)) return integer(integer_of(x));
    // C++ leaves this undefined out of range, and PyTorch's documentation of `to` says so.
    const Number whole = trunc(x);
    return x.is_exact() && whole.value >= format_of(dtype_).lowest &&
                   whole.value <= format_of(dtype_).max
               ? integer(integer_of(whole))
               : Number::unknown();
  }
  // Engines differ on whether an f8 saturates.
  if (is_f8(dtype_) && x.size() > format_of(dtype_).max) return Number::unknown();
  Number result = compute(
      [&]<typename R>(const Bounded<R>& y) {
        const bool twice = is_below_f32(dtype_) && std::isfinite(y.value) && !is_float(y.value);
        return rounding_of<R>(y.value, y.radius + (twice ? y.size() * 0x1p-24 : 0), true);
      },
      x);
  result.node = x.node;
  return result;
}

Number Math::nearest(const Number& x, DType from) const {
  // `rounded` itself goes to a half by way of f64, and so may round a wide integer twice.
  const bool is_sure = is_floating() && x.is_exact() && !may_flush(dtype_, *contract_) &&
                       !is_f8(dtype_) && (!is_half(dtype_) || x.value.is_double());
  if (!is_sure) return convert(x, from);
  return compute([&](const auto& y) { return Number{rounded(y.value, dtype_), 0, y.node}; }, x);
}

Number Math::round(const Number& x, int count) const {
  Number result = x;
  if (!is_floating()) return result;
  for (int step = 0; step < count && result.is_known(); ++step) {
    result = compute(
        [&]<typename R>(const Bounded<R>& y) { return rounding_of<R>(y.value, y.radius, true); },
        result);
  }
  result.node = x.node;
  return result;
}

Number Math::neg(const Number& x) const {
  if (!is_floating()) return x.is_known() ? integer(-Wide{integer_of(x)}) : x;
  Number result = compute([](const auto& y) { return Number{-y.value, y.radius}; }, x);
  link(result, x, {-1});
  return result;
}

Number Math::abs(const Number& x) const {
  if (!is_floating()) return x.value < 0 ? neg(x) : x;
  Number result = compute([](const auto& y) { return Number{std::fabs(y.value), y.radius}; }, x);
  if (!tracks(x)) return result;
  const bool is_flat = contract_->has_usual_kinks && x.is_zero();
  link(result, x,
       is_flat ? Number() : Number::between(x.low() > 0 ? 1 : -1, x.high() < 0 ? -1 : 1));
  return result;
}

Number Math::add(const Number& a, const Number& b) const {
  if (!is_floating()) {
    return a.is_known() && b.is_known() ? integer(Wide{integer_of(a)} + integer_of(b))
                                        : Number::unknown();
  }
  const auto step = [&]<typename R>(const Bounded<R>& x, const Bounded<R>& y) {
    if (!usable(x) || !usable(y)) return Number::unknown();
    const R value = x.value + y.value;
    return rounding_of(value, R{x.radius} + y.radius,
                       value - x.value == y.value && value - y.value == x.value);
  };
  Number result = compute(step, a, b);
  link(result, a, {1});
  link(result, b, {1});
  return result;
}

Number Math::mul(const Number& a, const Number& b) const {
  if (!is_floating()) {
    return a.is_known() && b.is_known() ? integer(Wide{integer_of(a)} * integer_of(b))
                                        : Number::unknown();
  }
  const auto step = [&]<typename R>(const Bounded<R>& x, const Bounded<R>& y) {
    if (!usable(x) || !usable(y)) return Number::unknown();
    const R value = x.value * y.value;
    if (!std::isfinite(value)) {
      const auto may_be_zero = [](const Bounded<R>& z) {
        return !z.is_exact() && std::fabs(z.value) <= z.radius;
      };
      return may_be_zero(x) || may_be_zero(y) ? Number::unknown() : Number{value};
    }
    // The product or its error may underflow in R, so exactness is told from the factors.
    const bool exact = x.is_zero() || y.is_zero() ||
                       (x.is_exact() && y.is_exact() &&
                        ((is_float(x.value) && is_float(y.value)) || std::fabs(x.value) == 1 ||
                         std::fabs(y.value) == 1));
    return rounding_of(value, std::fabs(x.value) * y.radius + x.radius * y.size(), exact);
  };
  Number result = compute(step, a, b);
  link(result, a, b);
  link(result, b, a);
  return result;
}

Number Math::quotient(const Number& a, const Number& b) const {
  const auto step = [&]<typename R>(const Bounded<R>& x, const Bounded<R>& y) {
    const R least = std::fabs(y.value) - y.radius;
    if (!usable(x) || !usable(y) || !(y.is_exact() || least > 0)) return Number::unknown();
    const R value = x.value / y.value;
    if (!std::isfinite(value) || !std::isfinite(y.value)) {
      const bool is_sure = x.is_exact() || std::fabs(x.value) > x.radius || y.value != 0;
      return is_sure ? Number{value} : Number::unknown();
    }
    const bool exact = x.is_zero() || (x.is_exact() && y.is_exact() && is_float(value) &&
                                       is_float(y.value) && value * y.value == x.value);
    R error = (x.radius + std::fabs(value) * y.radius) / least;
    if (contract_->division_ulps != 0 && dtype_ != DType::f64) {
      // Such a division multiplies by the reciprocal, which must be a normal number.
      const FormatIn<R>& single = format_of<R>(DType::f32);
      if (least < single.min_normal || y.size() * single.min_normal > 1) return Number::unknown();
      error += contract_->division_ulps * 2 * single.roundoff * (std::fabs(value) + error);
    }
    return rounding_of(value, error, exact);
  };
  return compute(step, a, b);
}

Number Math::div(const Number& a, const Number& b) const {
  Number result = quotient(a, b);
  if (!tracks(a) && !tracks(b)) return result;
  if (tracks(a)) connect(result, a, quotient({1}, b));
  if (!tracks(b)) return result;
  // Engines take -g * (a / b) / b, or -g * a / (b * b).
  const Real square = b.size() * b.size();
  tape_->note_divisor(square);
  tape_->note_growth(std::max<Real>(a.size(), 1) / std::min<Real>(square, 1));
  connect(result, b, neg(quotient(result, b)));
  return result;
}

Number Math::scale_down(const Number& a, const Number& b) const {
  Number result = div(a, b);
  // An infinity times a reciprocal that is flushed is NaN.
  if (std::isinf(a.value) && b.is_finite() && may_flush(dtype_, *contract_) &&
      b.size() * format_of(dtype_).min_normal > 1)
    result.radius = HUGE_VAL;
  if (!result.is_finite() || !b.is_finite()) return result;
  result.radius = std::max(result.radius, mul(a.untracked(), quotient({1}, b)).radius);
  return result;
}

Number Math::apply(const Function& function, const Number& x) const {
  const auto step = [&]<typename R>(const Bounded<R>& y) {
    if (!usable(y) || (!y.is_exact() && function.spread == Spread::unbounded))
      return Number::unknown();
    const R value = function.value(y.value);
    R error = y.radius;
    if (!y.is_exact() && function.spread == Spread::monotonic) {
      const R low = function.value(ends_of(y)[0]);
      const R high = function.value(ends_of(y)[1]);
      // The sum is NaN, or infinite, if either end is.
      if (!std::isfinite(low + high + value)) return Number::unknown();
      error = std::max(std::fabs(low - value), std::fabs(high - value));
    }
    // The poles are at 0 and -1.
    const bool may_overflow = std::isfinite(y.value) && y.value > 1;
    return with_function_error(may_overflow ? short_of_infinity(value) : value, error,
                               function.is_reciprocal);
  };
  Number result = compute_in_range(step, x);
  if (tracks(x)) connect(result, x, function.slope(untracked(), x, result));
  return result;
}

Number Math::apply(const PairFunction& function, const Number& a, const Number& b) const {
  Number result = Number::unknown();
  if (usable(a.in<Real>()) && usable(b.in<Real>())) {
    const Real moves = Real{a.radius} + b.radius;
    const Real error = moves == 0 ? 0 : moves * function.steepest(a, b);
    if (std::isfinite(error))
      result = with_function_error(function.value(a.value, b.value), error, false);
  }
  if (!tracks(a) && !tracks(b)) return result;
  const auto [along_a, along_b] = function.slopes(untracked(), a, b, result);
  link(result, a, along_a);
  link(result, b, along_b);
  return result;
}

Number Math::floating_pow(const Number& base, const Number& exponent) const {
  const auto step = [&]<typename R>(const Bounded<R>& x, const Bounded<R>& y) {
    if (!usable(x) || !usable(y)) return Number::unknown();
    // glibc's powl gives infinity for -inf to the power of -2^63. Its pow is right, and exact here.
    const R value = std::isinf(x.value)
                        ? std::pow(static_cast<double>(x.value), static_cast<double>(y.value))
                        : std::pow(x.value, y.value);
    R error = 0;
    if (!x.is_exact() || !y.is_exact()) {
      // A whole power is monotonic on either side of zero, and across it is furthest at an end.
      const bool is_whole =
          y.is_exact() && y.value == std::trunc(y.value) && (y.value >= 1 || ends_of(x)[1] < 0);
      if (!(ends_of(x)[0] > 0) && !is_whole) return Number::unknown();
      for (const R b : ends_of(x)) {
        for (const R e : ends_of(y)) {
          const R corner = std::pow(b, e);
          if (!std::isfinite(corner + value)) return Number::unknown();
          error = std::max(error, std::fabs(corner - value));
        }
      }
    }
    // Small whole powers are taken by multiplying, and their negatives by dividing 1 by that, which
    // has few bits left if it is subnormal.
    const FormatIn<R>& format = format_of<R>(dtype_);
    if (y.value < -1 && std::fabs(value) * format.min_normal > 1 &&
        std::fabs(value) < 2 * format.max && y.value == std::trunc(y.value))
      return Number::unknown();
    const bool may_overflow = std::isfinite(x.value) && std::isfinite(y.value) && x.value != 0;
    return with_function_error(may_overflow ? short_of_infinity(value) : value, error, y.value < 0);
  };
  return round(compute_in_range(step, base, exponent), 2);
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
  // A slope is one of the two powers, times the exponent or the logarithm of the base.
  const Real other =
      std::max({exponent.size(), std::fabs(std::log(base.size() + 0x1p-1074L)), 1.0L});
  tape_->note_growth(std::max({lower.size(), result.size(), 1.0L}) * other);
  link(result, base, plain.mul(exponent, lower));
  if (tracks(exponent)) link(result, exponent, plain.mul(result, plain.apply(kLog, base)));
  return result;
}

Number Math::fmod(const Number& a, const Number& b) const {
  Number result = Number::unknown();
  if (a.is_exact() && b.is_exact()) {
    if (!is_floating()) return integer(Wide{integer_of(a)} % integer_of(b));
    if (usable(a.in<Real>()) && usable(b.in<Real>()))
      result = {std::fmod(Real{a.value}, Real{b.value})};
  }
  link(result, a, {1});
  if (tracks(b)) link(result, b, neg(trunc(quotient(a, b))));
  return result;
}

Number Math::stairs(const RealFunction& function, const Number& x) const {
  if (!x.is_known()) return Number::unknown();
  return compute(
      [&](const auto& y) {
        if (y.is_exact()) return Number{function(y.value)};
        return Number::between(function(ends_of(y)[0]), function(ends_of(y)[1]));
      },
      x);
}

Number Math::trunc(const Number& x) const {
  return stairs([](auto y) { return std::trunc(y); }, x);
}

Number Math::through_underflow(const Number& x, Real divisor) const {
  const Format& format = format_in<Real>(dtype_);
  const Real least = divisor * format.min_normal;
  if (!x.is_finite() || std::fabs(x.value) - x.radius >= least) return x;
  return widened(x, may_flush(dtype_, *contract_) ? least : divisor * format.tiny);
}

void Math::mark_singular() const {
  if (tape_ != nullptr) tape_->mark_singular();
}

void Math::note_power(const Number& x, int power) const {
  if (!tracks(x)) return;
  const Real size = std::pow(x.size(), power);
  tape_->note_divisor(size);
  tape_->note_growth(std::max(size, 1 / size));
}

void Math::note_late_scale(const Number& scale) const {
  if (tape_ != nullptr) tape_->note_late_scale(scale.value);
}

Number Math::with_slope_underflow(Number result, const Number& x) const {
  if (!tracks(x) || !result.is_tracked()) return result;
  if (result.node != tape_->last_node())
    throw std::logic_error("with_slope_underflow needs the result of the latest step");
  tape_->connect(x.node, result.node, {0, tape_->tiny()});
  return result;
}

Number Math::with_gradient_error(const Number& x, Real roundings) const {
  if (!tracks(x)) return x;
  Number result = x.untracked();
  result.node = tape_->new_node();
  tape_->connect(x.node, result.node, Number::around(1, std::expm1(roundings * tape_->roundoff())));
  return result;
}

}  // namespace strain::fuzz

#pragma once

// The arithmetic in which the naive formulas are written. For a floating dtype, each step gives the
// true value and a radius that covers whatever a correct engine may have rounded so far; the radius
// stays zero for as long as nothing can have been rounded. For the other dtypes it wraps, exactly.
//
// Each step is written once, over a type R, and runs in double where that is enough and otherwise
// in Real. docs/oracle.md derives what the radius must add for the model's own rounding.

#include <algorithm>
#include <array>
#include <span>

#include "fuzz/model/number.h"
#include "fuzz/model/tape.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// Whether the engine may take the dtype's subnormals for zero. Those of f16 are normal in f32,
/// where processors compute with them.
inline bool may_flush(DType dtype, const Contract& contract) {
  return contract.flushes_subnormals && is_floating(dtype) && dtype != DType::f16;
}

/// For steps that no contract bears on.
inline constexpr Contract kAnyContract;

class Math;

/// A function of one real in both of the model's precisions, from a lambda that takes `auto`.
class RealFunction {
 public:
  template <std::invocable<double> Lambda>
  constexpr RealFunction(Lambda /*lambda*/)
      : in_double_([](double x) -> double { return Lambda()(x); }),
        in_real_([](Real x) -> Real { return Lambda()(x); }) {}

  double operator()(double x) const { return in_double_(x); }
  Real operator()(Real x) const { return in_real_(x); }

 private:
  double (*in_double_)(double);
  Real (*in_real_)(Real);
};

/// How far a function can move while its argument stays within a radius.
enum class Spread : std::uint8_t {
  /// It only rises or only falls, so it stays between its values at the two ends.
  monotonic,
  /// Its slope is from -1 to 1, so it moves no further than its argument.
  slope_within_one,
  /// Neither holds, so it is judged only where its argument is exact.
  unbounded,
};

/// A function that engines compute to within their contract's ulps.
struct Function {
  /// Good to 8 ulps, as the C library's are, and NaN outside the domain.
  RealFunction value;
  Spread spread;
  /// Its derivative, given its argument and its result. It is written in terms of the result
  /// wherever engines do the same, so that its bound covers what they lose by that.
  Number (*slope)(const Math& math, const Number& x, const Number& y);
  /// Engines compute it as 1 / (1 + f(x)): two more roundings, and zero where f overflows.
  bool is_reciprocal = false;
};

/// The same for a function of two reals.
struct PairFunction {
  Real (*value)(Real a, Real b);
  /// The steepest that it gets within the operands' radii, or infinity if it may jump there.
  Real (*steepest)(const Number& a, const Number& b);
  std::array<Number, 2> (*slopes)(const Math& math, const Number& a, const Number& b,
                                  const Number& y);
};

/// Who gets the gradient of equal extremes, on an engine that has the usual kinks.
enum class Ties : std::uint8_t { any, even, first };

class Math {
 public:
  /// Steps are noted on `tape`, if there is one.
  Math(DType dtype, const Contract& contract, Tape* tape, Precision precision = Precision::enough)
      : dtype_(dtype),
        precision_(precision),
        is_floating_(fuzz::is_floating(dtype)),
        takes_double_(precision == Precision::enough && format_of(dtype).bytes <= 4),
        contract_(&contract),
        tape_(tape) {}

  DType dtype() const { return dtype_; }
  const Contract& contract() const { return *contract_; }
  bool is_floating() const { return is_floating_; }
  bool is_ideal() const { return precision_ == Precision::ideal; }
  Real roundoff() const { return format_in<Real>(dtype_).roundoff; }
  Math in(DType dtype) const { return {dtype, *contract_, tape_, precision_}; }
  Math on(Tape& tape, const Contract& contract) const {
    return {dtype_, contract, &tape, precision_};
  }
  /// The arithmetic of the engine's accumulators.
  Math wide() const {
    return in(is_half(dtype_) && contract_->accumulates_in_f32 ? DType::f32 : dtype_);
  }

  /// `x`, of the dtype `from`, as an operand: the engine may or may not round it to this dtype.
  Number convert(const Number& x, DType from) const;
  /// The same where the engine must round it, once, to the nearest value.
  Number nearest(const Number& x, DType from) const;
  /// The same for an attribute or a literal, which may have more bits than f64 does.
  Number constant(Real value) const {
    return dtype_ == DType::f64 ? round({value}) : convert({value}, DType::f64);
  }
  /// `x` after `count` more roundings.
  Number round(const Number& x, int count = 1) const;

  Number neg(const Number& x) const;
  Number abs(const Number& x) const;
  Number add(const Number& a, const Number& b) const;
  Number sub(const Number& a, const Number& b) const { return add(a, neg(b)); }
  Number mul(const Number& a, const Number& b) const;
  /// Floating dtypes only.
  Number div(const Number& a, const Number& b) const;
  /// The same, where the engine may multiply by the reciprocal.
  Number scale_down(const Number& a, const Number& b) const;
  Number apply(const Function& function, const Number& x) const;
  Number apply(const PairFunction& function, const Number& a, const Number& b) const;
  Number pow(const Number& base, const Number& exponent) const;
  Number fmod(const Number& a, const Number& b) const;
  /// A function that never falls, and is flat between its jumps: floor, sign and so on.
  Number stairs(const RealFunction& function, const Number& x) const;
  Number trunc(const Number& x) const;

  /// These cover every order and grouping of the terms.
  Number sum(std::span<const Number> terms) const;
  Numbers running_sums(std::span<const Number> terms) const;
  Number product(std::span<const Number> factors) const;
  Numbers running_products(std::span<const Number> factors) const;
  /// The largest or the smallest of at least one, or NaN if any is.
  Number extreme(std::span<const Number> items, bool largest, Ties ties = Ties::any) const;
  Number max(const Number& a, const Number& b, Ties ties = Ties::any) const;
  Number min(const Number& a, const Number& b, Ties ties = Ties::any) const;

  /// `x`, where the engine may have lost it to an underflow of `x / divisor` on the way.
  Number through_underflow(const Number& x, Real divisor) const;

  /// Says that the line being evaluated has no derivative that engines agree on.
  void mark_singular() const;
  /// Says that an engine's backward may multiply or divide by `x` to this power, in one piece.
  void note_power(const Number& x, int power) const;
  /// Says that an engine's backward may overflow or underflow before it multiplies by `scale`.
  void note_late_scale(const Number& scale) const;
  /// `result`, where an engine may multiply out its whole slope by `x` before that meets the
  /// gradient, and so lose the slope to underflow. Throws std::logic_error if a later step than
  /// that of `result` is on the tape.
  Number with_slope_underflow(Number result, const Number& x) const;
  /// `x`, where an engine's own backward loses this many roundings' worth of relative precision.
  Number with_gradient_error(const Number& x, Real roundings) const;

 private:
  template <typename R>
  const FormatIn<R>& format_in(DType dtype) const {
    const auto& formats = precision_ == Precision::ideal ? kIdealFormats<R> : kFormats<R>;
    return formats[static_cast<std::size_t>(dtype)];
  }

  /// Gives `step` the operands in double if the dtype has at most 32 bits and each of them is a
  /// double, and otherwise in Real.
  template <typename Step, typename... Operands>
  Number compute(const Step& step, const Operands&... operands) const {
    if (takes_double_ && (operands.value.is_double() && ...))
      return step(operands.template in<double>()...);
    return compute_in_real(step, operands...);
  }
  template <typename Step, typename... Operands>
  [[gnu::noinline]] static Number compute_in_real(const Step& step, const Operands&... operands) {
    return step(operands.template in<Real>()...);
  }
  /// The same for a step whose result may leave the range of double, and is then taken in Real.
  template <typename Step, typename... Operands>
  Number compute_in_range(const Step& step, const Operands&... operands) const;
  /// The same for a step over a list, which it is given the type for.
  template <typename Step>
  auto compute_over(std::span<const Number> items, const Step& step) const {
    const auto is_double = [](const Number& item) { return item.value.is_double(); };
    return takes_double_ && std::ranges::all_of(items, is_double) ? step(double{}) : step(Real{});
  }

  /// Whether `x` is known, and if finite cannot have overflowed in the engine.
  template <typename R>
  bool usable(const Bounded<R>& x) const {
    return x.size() <= format_of<R>(dtype_).max || (x.is_known() && !std::isfinite(x.value));
  }
  template <typename R>
  Number rounding_of(R value, R error, bool value_is_exact) const;
  template <typename R>
  Number with_function_error(R value, R error, bool is_reciprocal) const;
  Number integer(__int128 value) const { return {wrapped(value, dtype_)}; }
  Number quotient(const Number& a, const Number& b) const;
  /// `running` gets the product up to each factor, if it is not null.
  Number multiply_all(std::span<const Number> factors, Numbers* running) const;
  Number floating_pow(const Number& base, const Number& exponent) const;

  Math untracked() const { return {dtype_, *contract_, nullptr, precision_}; }
  bool tracks(const Number& x) const { return tape_ != nullptr && x.is_tracked(); }
  /// Makes `result` depend on `x` with `slope`.
  void link(Number& result, const Number& x, const Number& slope) const {
    if (tracks(x)) connect(result, x, slope);
  }
  void connect(Number& result, const Number& x, const Number& slope) const;

  DType dtype_;
  Precision precision_;
  bool is_floating_;
  bool takes_double_;
  const Contract* contract_;
  Tape* tape_;
};

/// The functions that several formulas are built from. Any other stands in its op's row.
extern const Function kExp, kExp2, kLog, kSqrt, kSin, kCos, kErf, kTanh, kSigmoid;
/// It adds the error of one more function, where engines compose two.
extern const Function kIdentity;

/// `x`, give or take `error` more.
Number widened(const Number& x, Real error);
/// Covers two ways to compute one value. The gradient is that of the first.
Number either(const Number& first, const Number& second);

/// The value of an exact integer.
inline std::int64_t integer_of(const Number& x) { return integer_of(x.value); }

}  // namespace strain::fuzz

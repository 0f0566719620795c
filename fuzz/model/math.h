#pragma once

// The arithmetic in which the naive formulas are written. For a floating dtype, each step gives the
// true value and a radius that covers whatever a correct engine may have rounded so far; the radius
// stays zero for as long as nothing can have been rounded. For the other dtypes it wraps, exactly.

#include <span>

#include "fuzz/model/number.h"
#include "fuzz/model/tape.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// The model's own steps round too, in 64 bits.
inline constexpr Real kModelRoundoff = 0x1p-63L;

/// Whether the engine may take the dtype's subnormals for zero. Those of f16 are normal in f32,
/// where processors compute with them.
inline bool may_flush(DType dtype, const Contract& contract) {
  return contract.flushes_subnormals && is_floating(dtype) && dtype != DType::f16;
}

/// For steps that no contract bears on.
inline constexpr Contract kAnyContract;

class Math;

/// A function of one real, which engines compute to within their contract's ulps.
struct Function {
  Real (*value)(Real x);
  /// Its derivative, given its argument and its result.
  Number (*slope)(const Math& math, const Number& x, const Number& y);
  /// Otherwise its slope is nowhere steeper than 1.
  bool monotonic = true;
  /// Engines compute it as 1 / (1 + f(x)): two more roundings, and zero where f overflows.
  bool is_reciprocal = false;
};

/// Who gets the gradient of equal extremes, on an engine that has the usual kinks.
enum class Ties : std::uint8_t { any, even, first };

class Math {
 public:
  /// Steps are noted on `tape`, if there is one.
  Math(DType dtype, const Contract& contract, Tape* tape)
      : dtype_(dtype), contract_(&contract), tape_(tape) {}

  DType dtype() const { return dtype_; }
  const Contract& contract() const { return *contract_; }
  bool is_floating() const { return fuzz::is_floating(dtype_); }
  Real roundoff() const { return format_of(dtype_).roundoff; }
  /// The arithmetic of the engine's accumulators.
  Math wide() const;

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
  Number pow(const Number& base, const Number& exponent) const;
  Number fmod(const Number& a, const Number& b) const;
  /// A function that never falls, and is flat between its jumps: floor, sign and so on.
  Number stairs(Real (*function)(Real), const Number& x) const;

  /// These cover every order and grouping of the terms.
  Number sum(std::span<const Number> terms) const;
  Numbers running_sums(std::span<const Number> terms) const;
  Number product(std::span<const Number> factors) const;
  /// The largest or the smallest of at least one, or NaN if any is.
  Number extreme(std::span<const Number> items, bool largest, Ties ties = Ties::any) const;
  Number max(const Number& a, const Number& b, Ties ties = Ties::any) const;
  Number min(const Number& a, const Number& b, Ties ties = Ties::any) const;

  /// Says that the line being evaluated has no derivative that engines agree on.
  void mark_singular() const;
  /// Says that an engine's backward may overflow or underflow before it multiplies by `scale`.
  void note_late_scale(const Number& scale) const;
  /// `x`, where an engine's own backward loses this many roundings' worth of relative precision.
  Number with_gradient_error(const Number& x, Real roundings) const;

 private:
  /// Whether `x` is known, and if finite cannot have overflowed in the engine.
  bool usable(const Number& x) const {
    return x.is_known() &&
           (!is_floating() || x.size() <= format_of(dtype_).max || !std::isfinite(x.value));
  }
  Number rounding_of(Real value, Real error, bool value_is_exact) const;
  Number with_function_error(Real value, Real error, bool is_reciprocal) const;
  Number integer(__int128 value) const { return {wrapped(value, dtype_)}; }
  Number floating_pow(const Number& base, const Number& exponent) const;

  Math untracked() const { return {dtype_, *contract_, nullptr}; }
  bool tracks(const Number& x) const { return tape_ != nullptr && x.is_tracked(); }
  /// Makes `result` depend on `x` with `slope`.
  void link(Number& result, const Number& x, const Number& slope) const {
    if (tracks(x)) connect(result, x, slope);
  }
  void connect(Number& result, const Number& x, const Number& slope) const;
  void note_factors(std::initializer_list<Number> factors) const;

  DType dtype_;
  const Contract* contract_;
  Tape* tape_;
};

/// The functions that formulas share.
extern const Function kExp, kExpm1, kLog, kLog1p, kSqrt, kSin, kCos, kTanh, kSigmoid, kErf;

/// The value of an exact integer.
inline std::int64_t integer_of(const Number& x) { return static_cast<std::int64_t>(x.value); }

}  // namespace strain::fuzz

#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "fuzz/model/format.h"

namespace strain::fuzz {

inline constexpr std::int32_t kNoNode = -1;

enum class Precision : std::uint8_t {
  /// The model computes in double where that is enough.
  enough,
  /// It always computes in Real.
  widest,
  /// It also takes the engine to round as finely as in f64, within the range of its own dtype.
  ideal,
};

/// Twice the relative error of one of the model's own steps, when it computes in `R`.
template <typename R>
inline constexpr R kModelRoundoff = std::is_same_v<R, double> ? 0x1p-52 : 0x1p-63;

/// What the model knows of one element: a correct engine holds a value within `radius` of `value`.
/// A radius of zero means exactly, and an infinite one means that the model cannot tell.
template <typename Held>
struct Bounded {
  /// The type in which its value is computed with.
  using R = std::conditional_t<std::is_same_v<Held, double>, double, Real>;

  Held value = {};
  /// Its node on the tape, where a gradient flows through it.
  std::int32_t node = kNoNode;
  double radius = 0;

  Bounded() = default;
  template <typename T>
    requires std::is_constructible_v<Held, T>
  Bounded(T middle, double error = 0, std::int32_t on_tape = kNoNode)
      : value(middle), node(on_tape), radius(error) {}

  static Bounded unknown() { return {0, HUGE_VAL}; }
  static Bounded nan() { return {std::numeric_limits<double>::quiet_NaN()}; }
  /// `middle` give or take `error`, which is raised by what its own computation may have lost.
  template <std::floating_point Error>
  static Bounded around(auto middle, Error error) {
    if (error == 0) return {middle};
    const auto raised = static_cast<double>(error * (1 + Error{0x1p-48}));
    return {middle, raised < 0x1p-1022 ? raised + 0x1p-1074 : raised};
  }
  /// Anything from `a` to `b`.
  static Bounded between(Real a, Real b) {
    return a == b ? Bounded{a} : around(a / 2 + b / 2, std::fabs(a - b) / 2);
  }

  bool is_known() const { return radius < HUGE_VAL; }
  bool is_exact() const { return radius == 0; }
  bool is_finite() const { return is_known() && std::isfinite(head()); }
  bool is_zero() const { return is_exact() && head() == 0; }
  bool is_tracked() const { return node != kNoNode; }
  R low() const { return is_exact() ? R{value} : value - radius; }
  R high() const { return is_exact() ? R{value} : value + radius; }
  /// The largest absolute value that it may have.
  R size() const { return std::fabs(value) + radius; }
  Bounded untracked() const { return {value, radius}; }

  /// The same, ready for arithmetic in `To`. For double, the value must be one.
  template <typename To>
  Bounded<To> in() const {
    if constexpr (std::is_same_v<To, double>) return {head(), radius, node};
    return {static_cast<To>(value), radius, node};
  }

 private:
  auto head() const {
    if constexpr (std::is_same_v<Held, PackedReal>) {
      return value.head();
    } else {
      return value;
    }
  }
};

/// Formulas see only this. Bounded<double> and Bounded<Real> exist within one step.
using Number = Bounded<PackedReal>;
using Numbers = std::vector<Number>;

}  // namespace strain::fuzz

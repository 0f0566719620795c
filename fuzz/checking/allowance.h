#pragma once

// How far a correct kernel may be from the reference. docs/check-bounds.md gives the reasons.

#include "fuzz/checking/problem.h"
#include "fuzz/ops/op.h"

namespace strain::fuzz::checking {

/// The contracts that the spec's promises make. Throws SpecError for one that is unknown.
EngineInfo promised_by(const check::Spec& spec);

enum class Algebra : std::uint8_t {
  /// The kernel takes the reference's steps, in any order of each sum, and fused or not.
  same,
  /// It takes other steps, all in f32 or f64.
  other,
  /// It may also keep their results in the narrowest dtype of its inputs.
  other_in_halves,
};

/// Widens what a line of the reference reads and gives, to cover one kind of algebra.
class Allowance {
 public:
  Allowance(const check::Spec& spec, const Signature& signature, Algebra algebra);

  /// The further relative error of an operand, or of a gradient that passes a line.
  double error() const { return error_; }
  double gradient_error() const { return error_ + (has_tf32_ ? 2 * kTf32Roundoff : 0); }

  void widen_operands(const Line& line, const Plan& plan, std::vector<Numbers>& operands) const;
  void widen_results(const Line& line, const Plan& plan, const std::vector<Numbers>& operands,
                     Numbers& results) const;
  /// For a whole result: each element may also err in proportion to the largest.
  void widen_tensor(Numbers& elements) const;

 private:
  /// TF32 keeps 11 bits, and may truncate.
  static constexpr double kTf32Roundoff = 0x1p-10;

  bool has_tf32_;
  double error_ = 0;
  /// The part of that which is from steps in f32 or f64.
  double wide_error_ = 0;
};

}  // namespace strain::fuzz::checking

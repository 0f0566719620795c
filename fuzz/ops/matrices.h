#pragma once

// What the ops of linear algebra share. An engine's result must be the exact one for a matrix near
// the operand. docs/oracle.md derives the bounds that follow from that.

#include "fuzz/model/matrix.h"
#include "fuzz/ops/rules.h"

namespace strain::fuzz {

/// One matrix of an operand's batch.
struct MatrixOperand {
  Matrix values;
  /// The norm of its elements' radii. It is infinite if the model cannot follow an engine, because
  /// an element is not finite, or is so large or small that its square may be out of range.
  Real doubt = 0;

  bool is_plain() const { return doubt < HUGE_VALL; }
};

enum class Reading : std::uint8_t { whole, lower, upper, symmetric };

/// One matrix of a line's batch, and the results that belong to it.
class MatrixTask {
 public:
  MatrixTask(Evaluation& e, std::int64_t number) : e_(e), number_(number) {}

  Evaluation& evaluation() const { return e_; }
  /// A symmetric matrix is read from its lower triangle.
  MatrixOperand operand(std::size_t k, Reading reading = Reading::whole) const;
  /// An element of the operand, as the tape knows it.
  const Number& element(std::size_t k, std::int64_t row, std::int64_t column) const;
  /// The backward error of a stable method, as a share of the matrix's norm.
  Real precision() const;
  Real roundoff() const { return e_.math.roundoff(); }

  /// The engine's result, if the line is being judged by its residual.
  std::optional<Matrix> given(std::size_t k, std::int64_t rows, std::int64_t columns) const;
  std::span<Number> result(std::size_t k) const;
  /// Each element of the result is within `radius` of that of `values`.
  void expect(std::size_t k, const Matrix& values, Real radius) const;
  /// The verdict of a residual on all the engine's results. Right ones become the expected ones. Of
  /// wrong ones, the element that is furthest from the expected value is put outside its bound.
  void settle(bool is_right) const;
  /// Nothing holds of the results. With a `reason`, the engine may also refuse the line.
  void leave_open(std::string_view reason = {}) const;

 private:
  Evaluation& e_;
  std::int64_t number_;
};

/// The dims of the first operand before its last two. Refuses what is no batch of such matrices.
Shape batch_of(const Line& line, bool is_square);
Shape batched(Shape batch, std::initializer_list<std::int64_t> sizes);

/// The matrices that an op is meant for.
enum class Kin : std::uint8_t { any, square, symmetric };

/// An op of `torch.linalg`, whose `formula` takes one matrix at a time.
Op matrix_op(std::string_view name, void (*rule)(const Line&, Plan&),
             void (*formula)(const MatrixTask&), Kin kin);

}  // namespace strain::fuzz

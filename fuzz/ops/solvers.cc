// The ops of linear algebra that have one right answer.

#include <algorithm>

#include "fuzz/ops/matrices.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

constexpr std::string_view kSingular = "the matrix may be singular, or an element out of range";

/// A matrix with its inverse, and the bounds that its backward error gives.
struct Inverted {
  Matrix inverse;
  Real determinant;
  /// As in Eliminated.
  Real growth;
  /// The norm of the backward error.
  Real error;
  /// No matrix within that error has an inverse of a greater norm.
  Real reach;

  /// How far such an inverse is from this one.
  Real radius() const { return reach * error * inverse.norm(); }
};

/// Nothing if a matrix within the backward error may be singular.
std::optional<Inverted> invert(const MatrixTask& task, const MatrixOperand& a) {
  if (!a.is_plain()) return std::nullopt;
  const Eliminated eliminated = eliminate(a.values);
  if (!eliminated.inverse) return std::nullopt;
  const Real error = task.precision() * eliminated.growth + a.doubt;
  const Real size = eliminated.inverse->norm();
  if (!(size * error < 0.5L)) return std::nullopt;
  return Inverted{*eliminated.inverse, eliminated.determinant, eliminated.growth, error,
                  size / (1 - size * error)};
}

/// Gives the result the gradient of A^-1 (B - A X), where the inverse and X are constants.
void link_solution(const MatrixTask& task, const Inverted& a, Reading reading,
                   bool skips_diagonal) {
  const Evaluation& e = task.evaluation();
  if (!e.line.any_requires_grad() || !e.given.empty()) return;
  const Math& m = e.math;
  const std::span<Number> x = task.result(0);
  const std::int64_t size = a.inverse.rows;
  const std::int64_t columns = std::ssize(x) / size;
  for (std::int64_t column = 0; column < columns; ++column) {
    Numbers residuals;
    for (std::int64_t row = 0; row < size; ++row) {
      Numbers terms = {e.in.size() > 1 ? task.element(1, row, column) : Number()};
      for (std::int64_t k = 0; k < size; ++k) {
        const bool is_unread =
            k == row ? skips_diagonal : reading == (k > row ? Reading::lower : Reading::upper);
        if (!is_unread)
          terms.push_back(
              m.neg(m.mul(task.element(0, row, k), x[k * columns + column].untracked())));
      }
      residuals.push_back(m.sum(terms));
    }
    for (std::int64_t row = 0; row < size; ++row) {
      Numbers terms;
      for (std::int64_t k = 0; k < size; ++k)
        terms.push_back(m.mul(Number::around(a.inverse(row, k), a.radius()), residuals[k]));
      x[row * columns + column].node = m.sum(terms).node;
    }
  }
  // Backward solves with the factors, and so multiplies a row of them by the right side's gradient.
  if (!x.empty()) m.note_power({a.growth * static_cast<Real>(size), 0, x[0].node}, 1);
}

void solve(const MatrixTask& task, Reading reading) {
  const Evaluation& e = task.evaluation();
  MatrixOperand a = task.operand(0, reading);
  const bool is_unit = reading != Reading::whole && e.line.args.flag("unitriangular");
  for (std::int64_t k = 0; is_unit && k < a.values.rows; ++k) a.values(k, k) = 1;
  const bool inverts = e.in.size() == 1;
  const MatrixOperand b =
      inverts ? MatrixOperand{Matrix::identity(a.values.rows)} : task.operand(1);
  const std::optional<Inverted> inverted = invert(task, a);
  if (!inverted) return task.leave_open(kSingular);
  if (!b.is_plain()) return task.leave_open();
  const Matrix x = inverted->inverse * b.values;
  task.expect(0, x, inverted->reach * (inverted->error * x.norm() + b.doubt));
  link_solution(task, *inverted, reading, is_unit);
  if (const std::optional<Matrix> given = task.given(0, x.rows, x.columns)) {
    Real residual = (a.values * *given - b.values).norm();
    // A stable inverse has a small residual on one side.
    if (inverts) residual = std::min(residual, (*given * a.values - b.values).norm());
    task.settle(residual <= inverted->error * given->norm() + b.doubt);
  }
}

void solve_rule(const Line& line, Plan& plan) {
  const Shape batch = batch_of(line, true);
  const Shape& sides = line[1].shape;
  undecided_unless(
      sides.size() == batch.size() + 2 && std::equal(batch.begin(), batch.end(), sides.begin()),
      "the right sides are not a matrix for each of the batch");
  refuse_unless(sides.rbegin()[1] == line[0].shape.back(),
                "the right sides have not one row for each equation");
  plan.add(line[0].dtype, sides);
}

Op solver(std::string_view name, void (*formula)(const MatrixTask&)) {
  Op op = matrix_op(name, solve_rule, formula, Kin::square);
  op.min_operands = op.max_operands = 2;
  op.propose = [propose = op.propose](Draft& d) {
    propose(d);
    Shape sides = d.operand(0).shape;
    sides.back() = d.size();
    d.shaped(sides, d.operand(0).dtype);
  };
  return op;
}

Op solve_triangular() {
  Op op = solver("solve_triangular", [](const MatrixTask& task) {
    solve(task, task.evaluation().line.args.flag("upper") ? Reading::upper : Reading::lower);
  });
  op.parameters = {required("upper", Type::flag), flag("unitriangular", false)};
  op.propose = [propose = op.propose](Draft& d) {
    propose(d);
    d.set("upper", d.percent(50));
    if (d.operand(0).shape.back() < 6 && d.percent(30)) d.set("unitriangular", true);
  };
  return op;
}

void square_rule(const Line& line, Plan& plan) {
  batch_of(line, true);
  like_input(line, plan);
}

// No matrix within the error has a determinant further off than that of singular values that have
// all grown by it. The smallest matrices may be expanded by cofactors, which is not as stable.
void determinant(const MatrixTask& task) {
  const Evaluation& e = task.evaluation();
  const MatrixOperand a = task.operand(0);
  if (!a.is_plain()) return task.leave_open();
  const Eliminated eliminated = eliminate(a.values);
  const Real error = task.precision() * eliminated.growth + a.doubt;
  const Format& format = format_of(e.plan.compute);
  Real widest = 1;
  Real exact = 1;
  for (const Real value : singular_values_of(a.values).values) {
    widest *= value + error;
    exact *= value;
  }
  // The pivots are multiplied in an order of the engine's, or their logarithms are added.
  const auto size = static_cast<Real>(a.values.rows);
  const Real hadamard = std::pow(a.values.norm(), size);
  if (hadamard > format.max && widest > std::sqrt(format.max)) return task.leave_open();
  const Real by_cofactors = size <= 3 ? task.precision() * hadamard : 0;
  const Real by_logarithms = task.precision() * widest * std::fabs(std::log(widest + format.tiny));
  const Real radius = widest - exact + by_cofactors + by_logarithms + format.min_normal;
  task.expect(0, Matrix::diagonal({eliminated.determinant}), radius);
  if (!e.line.any_requires_grad()) return;
  const std::optional<Inverted> inverted = invert(task, a);
  if (!inverted) return e.math.mark_singular();
  Numbers terms;
  for (std::int64_t at = 0; at < std::ssize(a.values.items); ++at) {
    const std::int64_t row = at / a.values.rows;
    const std::int64_t column = at % a.values.rows;
    terms.push_back(e.math.mul(task.element(0, row, column),
                               Number::around(inverted->inverse(column, row), inverted->radius())));
  }
  Number& result = task.result(0)[0];
  result.node = e.math.mul(e.math.sum(terms), result).node;
}

void cholesky(const MatrixTask& task) {
  // Engines differ on whether its gradient is made symmetric.
  task.evaluation().math.mark_singular();
  const MatrixOperand a = task.operand(0, Reading::symmetric);
  const std::optional<Inverted> inverted = invert(task, a);
  const std::optional<Matrix> lower = inverted ? cholesky_of(a.values) : std::nullopt;
  if (!inverted || !lower) return task.leave_open("the matrix may not be positive definite");
  task.expect(0, *lower, 2 * inverted->reach * inverted->error * lower->norm());
  const std::optional<Matrix> given = task.given(0, lower->rows, lower->rows);
  bool has_form = true;
  for (std::int64_t row = 0; row < lower->rows; ++row) {
    has_form = has_form && given && (*given)(row, row) > 0;
    for (std::int64_t column = row + 1; column < lower->rows; ++column) {
      task.result(0)[row * lower->rows + column] = {};
      has_form = has_form && (*given)(row, column) == 0;
    }
  }
  if (given)
    task.settle(has_form && (*given * given->transposed() - a.values).norm() <= inverted->error);
}

}  // namespace

std::vector<Op> solver_ops() {
  Op det = matrix_op(
      "det", [](const Line& line, Plan& plan) { plan.add(line[0].dtype, batch_of(line, true)); },
      determinant, Kin::square);
  det.has_residual = false;
  return {solver("solve", [](const MatrixTask& task) { solve(task, Reading::whole); }),
          solve_triangular(),
          matrix_op(
              "inv", square_rule, [](const MatrixTask& task) { solve(task, Reading::whole); },
              Kin::square),
          det, matrix_op("cholesky", square_rule, cholesky, Kin::symmetric)};
}

}  // namespace strain::fuzz

// The factorisations whose vectors may have either sign, and any direction where values are equal.

#include <algorithm>

#include "fuzz/ops/matrices.h"
#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

constexpr std::string_view kOutOfRange = "an element is out of range";

/// The sides of the line's matrices, and the shorter of the two.
struct Sides {
  Sides(const Line& line, bool is_square)
      : batch(batch_of(line, is_square)),
        rows(line[0].shape.rbegin()[1]),
        columns(line[0].shape.back()),
        rank(std::min(rows, columns)) {
    if (line.any_requires_grad())
      throw Illegal{Legality::off_limits,
                    "the gradient of a vector of either sign is not modelled"};
  }

  Shape batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t rank;
};

Matrix row_of(const std::vector<Real>& values) {
  Matrix row(1, std::ssize(values));
  row.items = values;
  return row;
}

bool is_orthonormal(const MatrixTask& task, const Matrix& columns) {
  const Matrix identity = Matrix::identity(columns.columns);
  return (columns.transposed() * columns - identity).norm() <= task.precision() * identity.norm();
}

/// Turns each column of `own`, and that of `partner` with it, to the side of that of `given`.
void align(Matrix& own, Matrix& partner, const Matrix& given) {
  const Matrix agreement = given.transposed() * own;
  std::vector<Real> signs(own.columns);
  for (std::int64_t k = 0; k < own.columns; ++k) signs[k] = agreement(k, k) < 0 ? -1 : 1;
  own = own * Matrix::diagonal(signs);
  if (&partner != &own) partner = partner * Matrix::diagonal(signs);
}

/// A result whose signs the model does not know. `radii` has one for each of its columns, or with
/// `by_rows` for each of its rows. No element is larger than `most`.
void expect_signless(const MatrixTask& task, std::size_t k, const Matrix& values,
                     const std::vector<Real>& radii, bool by_rows, Real most) {
  const bool knows_signs = !task.evaluation().given.empty();
  for (std::int64_t at = 0; at < std::ssize(values.items); ++at) {
    const Real radius = radii[by_rows ? at / values.columns : at % values.columns];
    const Real size = std::min(std::fabs(values.items[at]) + radius, most * (1 + task.precision()));
    task.result(k)[at] = knows_signs ? Number::around(values.items[at], std::min(radius, 2 * most))
                                     : Number::around(0, size);
  }
}

/// How far each vector may turn, by the theorems of Davis and Kahan, and of Wedin.
std::vector<Real> turns_of(const std::vector<Real>& values, Real error, Real precision,
                           bool avoids_zero) {
  std::vector<Real> turns;
  for (std::size_t k = 0; k < values.size(); ++k) {
    Real gap = avoids_zero ? values[k] : HUGE_VALL;
    if (k > 0) gap = std::min(gap, std::fabs(values[k] - values[k - 1]));
    if (k + 1 < values.size()) gap = std::min(gap, std::fabs(values[k + 1] - values[k]));
    turns.push_back(gap > 4 * error ? 4 * error / gap + precision : HUGE_VALL);
  }
  return turns;
}

void qr(const MatrixTask& task) {
  const MatrixOperand a = task.operand(0);
  if (!a.is_plain()) return task.leave_open();
  const Real error = task.precision() * a.values.norm() + a.doubt;
  Matrix q = orthonormal_factor(a.values);
  const std::optional<Matrix> given = task.given(0, q.rows, q.columns);
  if (given) align(q, q, *given);
  const Matrix r = q.transposed() * a.values;
  // Q depends on the leading square of R alone, and moves with the norm of its inverse.
  Matrix leading(q.columns, q.columns);
  for (std::int64_t at = 0; at < std::ssize(leading.items); ++at)
    leading.items[at] = r(at / q.columns, at % q.columns);
  const std::optional<Matrix> inverse = eliminate(leading).inverse;
  const Real turn = inverse && inverse->norm() * error < 0.125L
                        ? 4 * inverse->norm() * error + task.precision()
                        : HUGE_VALL;
  const Real most = a.values.norm() + error;
  expect_signless(task, 0, q, std::vector(q.columns, turn), false, 1);
  expect_signless(task, 1, r, std::vector(q.columns, std::min(turn, 2.0L) * most + error), true,
                  most);
  const std::optional<Matrix> upper = task.given(1, r.rows, r.columns);
  bool is_upper = true;
  for (std::int64_t row = 0; row < r.rows; ++row) {
    for (std::int64_t column = 0; column < row; ++column) {
      task.result(1)[row * r.columns + column] = {};
      is_upper = is_upper && upper && (*upper)(row, column) == 0;
    }
  }
  if (given && upper)
    task.settle(is_upper && is_orthonormal(task, *given) &&
                (*given * *upper - a.values).norm() <= error);
}

void eigh(const MatrixTask& task) {
  const MatrixOperand a = task.operand(0, Reading::symmetric);
  if (!a.is_plain()) return task.leave_open(kOutOfRange);
  const Real error = task.precision() * a.values.norm() + a.doubt;
  Spectrum own = eigenvalues_of(a.values);
  const std::optional<Matrix> values = task.given(0, 1, a.values.rows);
  const std::optional<Matrix> vectors = task.given(1, a.values.rows, a.values.rows);
  if (vectors) align(own.left, own.left, *vectors);
  // By Weyl's inequality, no value moves further than the matrix does.
  task.expect(0, row_of(own.values), error);
  expect_signless(task, 1, own.left, turns_of(own.values, error, task.precision(), false), false,
                  1);
  if (!values || !vectors) return;
  const Matrix residual = a.values * *vectors - *vectors * Matrix::diagonal(values->items);
  task.settle(residual.norm() <= error && is_orthonormal(task, *vectors) &&
              std::ranges::is_sorted(values->items));
}

void svd(const MatrixTask& task) {
  const MatrixOperand a = task.operand(0);
  if (!a.is_plain()) return task.leave_open(kOutOfRange);
  // LAPACK's bdsqr takes an element for zero if it is within TOLMUL roundings of its neighbour.
  const Real dropped =
      std::clamp<Real>(std::pow(task.roundoff(), -0.125L), 10, 100) * task.roundoff();
  const Real error = (task.precision() + dropped) * a.values.norm() + a.doubt;
  Spectrum own = singular_values_of(a.values);
  const std::int64_t rank = std::ssize(own.values);
  const std::optional<Matrix> left = task.given(0, a.values.rows, rank);
  const std::optional<Matrix> values = task.given(1, 1, rank);
  const std::optional<Matrix> right = task.given(2, rank, a.values.columns);
  if (left) align(own.left, own.right, *left);
  const std::vector<Real> turns = turns_of(own.values, error, task.precision(), true);
  expect_signless(task, 0, own.left, turns, false, 1);
  task.expect(1, row_of(own.values), error);
  expect_signless(task, 2, own.right.transposed(), turns, true, 1);
  if (!left || !values || !right) return;
  const Matrix residual = *left * Matrix::diagonal(values->items) * *right - a.values;
  task.settle(residual.norm() <= error && is_orthonormal(task, *left) &&
              is_orthonormal(task, right->transposed()) &&
              std::ranges::is_sorted(values->items, std::greater()) && values->items.back() >= 0);
}

Op giving(int results, std::string_view note, Op op) {
  op.max_results = results;
  op.note = note;
  return op;
}

}  // namespace

std::vector<Op> decomposition_ops() {
  return {
      giving(2, "As in `torch.linalg`, reduced: Q and R",
             matrix_op(
                 "qr",
                 [](const Line& line, Plan& plan) {
                   const Sides s(line, false);
                   plan.add(line[0].dtype, batched(s.batch, {s.rows, s.rank}));
                   plan.add(line[0].dtype, batched(s.batch, {s.rank, s.columns}));
                 },
                 qr, Kin::any)),
      giving(2, "As in `torch.linalg`, from the lower triangle: the values and the vectors",
             matrix_op(
                 "eigh",
                 [](const Line& line, Plan& plan) {
                   const Sides s(line, true);
                   plan.add(line[0].dtype, batched(s.batch, {s.rank}));
                   like_input(line, plan);
                 },
                 eigh, Kin::symmetric)),
      giving(3, "As in `torch.linalg`, without full matrices: U, S and Vh",
             matrix_op(
                 "svd",
                 [](const Line& line, Plan& plan) {
                   const Sides s(line, false);
                   plan.add(line[0].dtype, batched(s.batch, {s.rows, s.rank}));
                   plan.add(line[0].dtype, batched(s.batch, {s.rank}));
                   plan.add(line[0].dtype, batched(s.batch, {s.rank, s.columns}));
                 },
                 svd, Kin::any)),
  };
}

}  // namespace strain::fuzz

#include "fuzz/ops/matrices.h"

#include <algorithm>

namespace strain::fuzz {
namespace {

/// LAPACK's own tests pass a residual of up to this many roundings for each row, as a share of the
/// norm.
constexpr Real kRoundingsPerRow = 30;

std::int64_t matrices_in(const Line& line) {
  return count(Shape(line[0].shape.begin(), line[0].shape.end() - 2));
}

template <typename Elements>
auto share_of(Elements& all, std::int64_t number, std::int64_t parts) {
  const std::int64_t length = std::ssize(all) / parts;
  return std::span(all).subspan(number * length, length);
}

}  // namespace

const Number& MatrixTask::element(std::size_t k, std::int64_t row, std::int64_t column) const {
  return share_of(e_.in[k], number_, matrices_in(e_.line))[row * e_.line[k].shape.back() + column];
}

MatrixOperand MatrixTask::operand(std::size_t k, Reading reading) const {
  const auto sides = std::span(e_.line[k].shape).last(2);
  const Real most = std::pow(format_of(e_.plan.compute).max, 0.25L);
  MatrixOperand read = {Matrix(sides[0], sides[1])};
  Real squares = 0;
  for (std::int64_t row = 0; row < sides[0]; ++row) {
    for (std::int64_t column = 0; column < sides[1]; ++column) {
      // Even what it does not use, an engine may check or multiply by zero.
      const Number& stored = element(k, row, column);
      const bool is_plain = stored.is_finite() && stored.size() < most &&
                            (stored.value == 0 || std::fabs(stored.value) * most > 1);
      if (!is_plain) squares = HUGE_VALL;
      if (reading == Reading::lower ? column > row : reading == Reading::upper && column < row)
        continue;
      const Number& x =
          reading == Reading::symmetric && column > row ? element(k, column, row) : stored;
      read.values(row, column) = x.value;
      squares += Real{x.radius} * x.radius;
    }
  }
  read.doubt = std::sqrt(squares);
  return read;
}

Real MatrixTask::precision() const {
  return kRoundingsPerRow *
         static_cast<Real>(std::ranges::max(std::span(e_.line[0].shape).last(2))) *
         e_.math.roundoff();
}

std::optional<Matrix> MatrixTask::given(std::size_t k, std::int64_t rows,
                                        std::int64_t columns) const {
  if (e_.given.empty()) return std::nullopt;
  Matrix values(rows, columns);
  std::ranges::transform(share_of(e_.given[k], number_, matrices_in(e_.line)), values.items.begin(),
                         [](const Number& x) { return Real{x.value}; });
  return values;
}

std::span<Number> MatrixTask::result(std::size_t k) const {
  return share_of(e_.out[k], number_, matrices_in(e_.line));
}

void MatrixTask::expect(std::size_t k, const Matrix& values, Real radius) const {
  std::ranges::transform(values.items, result(k).begin(), [&](Real value) {
    const bool is_bounded =
        radius >= 0 && std::fabs(value) + radius < format_of(e_.plan.compute).max;
    return is_bounded ? Number::around(value, radius) : Number{value, HUGE_VAL};
  });
}

void MatrixTask::settle(bool is_right) const {
  Number* furthest = nullptr;
  Real distance = -1;
  for (std::size_t k = 0; k < e_.out.size(); ++k) {
    const auto given = share_of(e_.given[k], number_, matrices_in(e_.line));
    if (is_right) std::ranges::transform(given, result(k).begin(), &Number::untracked);
    for (std::size_t at = 0; !is_right && at < given.size(); ++at) {
      Number& expected = result(k)[at];
      const Real apart =
          std::isfinite(given[at].value) ? std::fabs(given[at].value - expected.value) : HUGE_VALL;
      if (apart <= distance) continue;
      furthest = &expected;
      distance = apart;
    }
  }
  if (furthest != nullptr)
    furthest->radius = static_cast<double>(
        std::min<Real>({furthest->radius, distance / 2, format_of(DType::f32).max / 2}));
}

void MatrixTask::leave_open(std::string_view reason) const {
  if (!reason.empty()) e_.plan.allow_refusal(reason);
  e_.math.mark_singular();
  for (std::size_t k = 0; k < e_.out.size(); ++k) std::ranges::fill(result(k), Number::unknown());
}

Shape batch_of(const Line& line, bool is_square) {
  const Shape& shape = line[0].shape;
  always_refuse_unless(shape.size() >= 2, "it needs a matrix");
  refuse_unless(!is_square || shape.back() == shape.rbegin()[1], "the matrix is not square");
  return {shape.begin(), shape.end() - 2};
}

Shape batched(Shape batch, std::initializer_list<std::int64_t> sizes) {
  batch.insert(batch.end(), sizes);
  return batch;
}

Op matrix_op(std::string_view name, void (*rule)(const Line&, Plan&),
             void (*formula)(const MatrixTask&), Kin kin) {
  return {.name = name,
          .dtypes = {DType::f32, DType::f64},
          .note = "As in `torch.linalg`",
          .rule =
              [rule](const Line& line, Plan& plan) {
                leave_open_unless_one_dtype(line, plan);
                rule(line, plan);
                const std::int64_t side = std::ranges::max(std::span(line[0].shape).last(2));
                for (const Tensor* operand : line.operands)
                  plan.work += 2 * side * operand->count();
              },
          .formula =
              [formula](Evaluation& e) {
                // The determinant of no rows is 1. Every other result is empty then.
                if (e.line[0].count() == 0) return void(std::ranges::fill(e.out[0], Number{1}));
                for (std::int64_t number = 0; number < matrices_in(e.line); ++number)
                  formula(MatrixTask(e, number));
              },
          .propose =
              [kin](Draft& d) {
                const bool is_square = kin != Kin::any;
                Shape shape(d.random().pick({2, 2, 2, 3, 3, 4}));
                for (std::int64_t& size : shape) size = d.between(1, 3);
                shape.back() = d.size();
                shape.rbegin()[1] = is_square || d.percent(30) ? shape.back() : d.size();
                const DType dtype = d.dtype();
                const char* fill =
                    d.percent(kin == Kin::symmetric ? 85 : 10) ? "symmetric" : "dominant";
                d.percent(is_square ? 85 : 40) ? d.filled(shape, dtype, fill)
                                               : d.shaped(shape, dtype);
              },
          .has_residual = true};
}

}  // namespace strain::fuzz

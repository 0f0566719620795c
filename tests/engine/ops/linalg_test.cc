// Gradients, layouts and devices are in every_op_threads_test.cc.

#include <gtest/gtest.h>

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

double distance(const Tensor& a, const Tensor& b) { return item<double>(amax(abs(a - b))); }
Tensor turned(const Tensor& x) { return transpose(x, -2, -1); }

TEST(Linalg, SolvesWithPivotingAndReadsOneTriangle) {
  const Tensor a = f32({0, 2, 4, 2}, {2, 2});
  EXPECT_EQ(show(solve(a, f32({2, 10}, {2, 1}))), "f32 [2,1] 2 1");
  EXPECT_EQ(show(inv(a)), "f32 [2,2] -0.25 0.25 0.5 0");
  EXPECT_EQ(show(det(a)), "f32 [] -8");
  EXPECT_EQ(show(det(zeros({2, 0, 0}))), "f32 [2] 1 1");
  EXPECT_EQ(show(solve_triangular(a, f32({1, 6}, {2, 1}), false, true)), "f32 [2,1] 1 2");
  EXPECT_EQ(show(cholesky(f32({4, kNan, 2, 10}, {2, 2}))), "f32 [2,2] 2 0 1 3");
}

TEST(Linalg, FactorsMultiplyBackAtAnyScale) {
  Random random(1);
  for (const double scale : {1.0, 1e200, 1e-200}) {
    for (const Dims& shape : {Dims{2, 5, 3}, Dims{3, 70}}) {
      const Tensor a = randn(shape, random, kF64);
      const auto [q, r] = qr(a * scale);
      EXPECT_LT(distance(matmul(q, r) / scale, a), 1e-13);
      const auto [u, s, vh] = svd(a * scale);
      EXPECT_LT(distance(matmul(u * unsqueeze(s, -2), vh) / scale, a), 1e-13);
      const Tensor square = matmul(a, turned(a));
      const auto [values, vectors] = eigh(tril(square) * scale);
      EXPECT_LT(distance(matmul(vectors * unsqueeze(values, -2), turned(vectors)) / scale, square),
                1e-12);
    }
  }
}

TEST(Linalg, ASingularMatrixHasTheGradientOfItsDeterminant) {
  EXPECT_NO_THROW(
      gradcheck([](const std::vector<Tensor>& x) { return det(x[0]); },
                {set_requires_grad(tensor<double>({1, 2, 3, 2, 4, 6, 1, 0, 5}, {3, 3}))}));
}

TEST(Linalg, NamesWhatItCannotDo) {
  const Tensor singular = f32({1, 0, 0, 1, 1, 2, 2, 4}, {2, 2, 2});
  EXPECT_THAT(thrown<ValueError>([&] { inv(singular); }),
              AllOf(HasSubstr("inv: a matrix is singular"), HasSubstr("1 of the batch")));
  EXPECT_REFUSED(ValueError, cholesky(singular), "not positive definite");
  EXPECT_REFUSED(ValueError, svd(full({2, 2}, kNan)), "not finite");
  EXPECT_REFUSED(ShapeError, solve(ones({2, 2}), ones(2)), "unsqueeze");
  EXPECT_REFUSED(ShapeError, det(ones({2, 3})), "square");
  EXPECT_REFUSED(DTypeError, det(ones({2, 2}, kI64)), "float");
  EXPECT_REFUSED(AutogradError, qr(set_requires_grad(ones({2, 2}))), "no gradient");
}

}  // namespace
}  // namespace strain

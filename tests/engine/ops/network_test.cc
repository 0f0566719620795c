// Gradients, layouts and devices are in every_op_threads_test.cc.

#include <gtest/gtest.h>

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

TEST(Pad, FillsCropsAndRepeatsByItsMode) {
  const Tensor x = i64({1, 2, 3});
  EXPECT_EQ(show(pad(x, {-1, 2}, PadMode::kConstant, 9)), "i64 [4] 2 3 9 9");
  EXPECT_EQ(show(pad(x, {2, 1}, PadMode::kReflect)), "i64 [6] 3 2 1 2 3 2");
  EXPECT_EQ(show(pad(x, {2, 1}, PadMode::kReplicate)), "i64 [6] 1 1 1 2 3 3");
  EXPECT_EQ(show(pad(x, {2, 1}, PadMode::kCircular)), "i64 [6] 2 3 1 2 3 1");
  EXPECT_REFUSED(ShapeError, pad(x, {3, 0}, PadMode::kReflect), "does not fit");
  EXPECT_REFUSED(ShapeError, pad(x, {-2, -2}), "does not fit");
  EXPECT_REFUSED(ShapeError, pad(x, {kMin64, kMin64}), "does not fit");
  EXPECT_REFUSED(ShapeError, pad(x, {kMax64, kMax64}), "overflows");
}

TEST(Attention, AQueryThatSeesNoKeyGivesZerosAndNoNanInBackward) {
  const Tensor x = set_requires_grad(counting({1, 1, 2, 1}) + 1);
  const Tensor result = scaled_dot_product_attention(x, x, x, to(i64({0, 0, 0, 1}, {2, 2}), kBool));
  EXPECT_EQ(show(result), "f32 [1,1,2,1] 0 2");
  backward(sum(result));
  EXPECT_EQ(show(grad(x).value()), "f32 [1,1,2,1] 0 1");
}

TEST(Attention, GivesEachEntryOfALargeBatchWhatItGivesAlone) {
  Random random(1);
  const Tensor x = set_requires_grad(randn({3, 1, 256, 2}, random));
  const Tensor last = set_requires_grad(clone(detach(narrow(x, 0, 2, 1))));
  const Tensor together = scaled_dot_product_attention(x, x, x, std::nullopt, true);
  const Tensor alone = scaled_dot_product_attention(last, last, last, std::nullopt, true);
  EXPECT_EQ(bits(narrow(together, 0, 2, 1)), bits(alone));
  backward(sum(together) + sum(alone));
  EXPECT_EQ(bits(narrow(grad(x).value(), 0, 2, 1)), bits(grad(last).value()));
}

TEST(Attention, MatchesItsFormulaWhenTheQueriesAreTakenInParts) {
  Random random(1);
  const auto leaf = [&](const Dims& shape) {
    return set_requires_grad(randn(shape, random, kF64));
  };
  for (const auto& [keys, is_causal] : {std::pair{350, false}, {350, true}, {420, true}}) {
    const Tensor query = leaf({1, 2, 400, 2});
    const Tensor key = leaf({1, 1, keys, 2});
    const Tensor value = leaf({1, 1, keys, 3});
    const Tensor mask = leaf({400, keys});
    Tensor scores = matmul(query, transpose(key, 2, 3)) * 0.5 + mask;
    if (is_causal) scores = masked_fill(scores, gt(arange(keys), unsqueeze(arange(400), 1)), -kInf);
    const Tensor error =
        scaled_dot_product_attention(query, key, value, mask, is_causal, 0.5, true) -
        matmul(softmax(scores, 3), value);
    EXPECT_LT(item<double>(amax(abs(error))), 1e-12);
    backward(error, randn(error.shape(), random, kF64));
    for (const Tensor& each : {query, key, value, mask})
      EXPECT_LT(item<double>(amax(abs(grad(each).value()))), 1e-12) << describe(each);
  }
}

TEST(Conv2d, GivesTheSameBitsOnAnyNumberOfThreads) {
  const auto bits_on = [](int threads) {
    const Parallelism parallelism(threads, 64);
    Random random(1);
    const Tensor x = set_requires_grad(randn({2, 4, 40, 33}, random));
    const Tensor w = set_requires_grad(randn({26, 2, 3, 3}, random));
    const Tensor y = conv2d(x, w, {}, 1, 1, 1, 2);
    backward(y, randn(y.shape(), random));
    return bits(y) + bits(grad(x).value()) + bits(grad(w).value());
  };
  EXPECT_TRUE(bits_on(1) == bits_on(3));
}

TEST(Conv2d, OfNoChannelsIsItsBias) {
  const Tensor w = set_requires_grad(zeros({2, 0, 1, 1}));
  const Tensor y = conv2d(set_requires_grad(zeros({1, 0, 1, 2})), w, f32({3, 4}));
  EXPECT_EQ(show(y), "f32 [1,2,1,2] 3 3 4 4");
  backward(sum(y));
  EXPECT_EQ(show(grad(w).value()), "f32 [2,0,1,1]");
}

TEST(Dropout, DropsAboutItsShareAndScalesTheRest) {
  Random random(1);
  const Tensor result = dropout(ones(4000), 0.75, random);
  EXPECT_EQ(item<double>(amax(result)), 4);
  EXPECT_NEAR(item<double>(sum(eq(result, 0))), 3000, 100);
  EXPECT_EQ(show(dropout(f32({kInf, 1}), 1, random)), "f32 [2] 0 0");
  EXPECT_REFUSED(ValueError, dropout(ones(1), kNan, random), "from 0 to 1");
}

}  // namespace
}  // namespace strain

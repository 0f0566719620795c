// What each op computes, as literals.

#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

constexpr double kMin32 = std::numeric_limits<std::int32_t>::min();

TEST(Unary, ComputesEachFunction) {
  const Tensor x = f32({-1, 0.25});
  EXPECT_EQ(show(-x), "f32 [2] 1 -0.25");
  EXPECT_EQ(show(abs(x)), "f32 [2] 1 0.25");
  EXPECT_EQ(show(sign(x)), "f32 [2] -1 1");
  EXPECT_EQ(show(relu(x)), "f32 [2] 0 0.25");
  EXPECT_EQ(show(floor(x)), "f32 [2] -1 0");
  EXPECT_EQ(show(ceil(x)), "f32 [2] -1 1");
  EXPECT_EQ(show(exp(x)), "f32 [2] 0.36788 1.284");
  EXPECT_EQ(show(expm1(x)), "f32 [2] -0.63212 0.28403");
  EXPECT_EQ(show(log(x)), "f32 [2] nan -1.3863");
  EXPECT_EQ(show(log1p(x)), "f32 [2] -inf 0.22314");
  EXPECT_EQ(show(sqrt(x)), "f32 [2] nan 0.5");
  EXPECT_EQ(show(rsqrt(x)), "f32 [2] nan 2");
  EXPECT_EQ(show(reciprocal(x)), "f32 [2] -1 4");
  EXPECT_EQ(show(sin(x)), "f32 [2] -0.84147 0.2474");
  EXPECT_EQ(show(cos(x)), "f32 [2] 0.5403 0.96891");
  EXPECT_EQ(show(tanh(x)), "f32 [2] -0.76159 0.24492");
  EXPECT_EQ(show(sigmoid(x)), "f32 [2] 0.26894 0.56218");
  EXPECT_EQ(show(erf(x)), "f32 [2] -0.8427 0.27633");
  EXPECT_EQ(show(gelu(x)), "f32 [2] -0.15866 0.14968");
  EXPECT_EQ(show(gelu(x, Approximate::kTanh)), "f32 [2] -0.15881 0.14968");
  EXPECT_EQ(show(round(f32({0.5, 1.5, -2.5}))), "f32 [3] 0 2 -2");
}

TEST(Binary, BroadcastsItsOperands) {
  const Tensor column = f32({1, 4}, {2, 1});
  const Tensor row = f32({2, 4});
  EXPECT_EQ(show(column + row), "f32 [2,2] 3 5 6 8");
  EXPECT_EQ(show(sub(column, row, 0.5)), "f32 [2,2] 0 -1 3 2");
  EXPECT_EQ(show(column * row), "f32 [2,2] 2 4 8 16");
  EXPECT_EQ(show(column / row), "f32 [2,2] 0.5 0.25 2 1");
  EXPECT_EQ(show(pow(column, row)), "f32 [2,2] 1 1 16 256");
  EXPECT_EQ(show(1 - row), "f32 [2] -1 -3");
  EXPECT_EQ(show(where(lt(column, row), column, -1)), "f32 [2,2] 1 1 -1 -1");
  EXPECT_EQ(show(masked_fill(row, eq(row, 4), -kInf)), "f32 [2] 2 -inf");
  EXPECT_EQ(show(clamp(column, row, 3)), "f32 [2,2] 2 3 3 3");
}

TEST(Binary, DivisionsRoundEachTheirOwnWay) {
  for (const DType dtype : {kI32, kF64}) {
    const Tensor a = of(dtype, {7, -7, 7, -7});
    const Tensor b = of(dtype, {2, 2, -2, -2});
    EXPECT_THAT(show(div(a, b, RoundingMode::kTrunc)), HasSubstr("] 3 -3 -3 3"));
    EXPECT_THAT(show(div(a, b, RoundingMode::kFloor)), HasSubstr("] 3 -4 -4 3"));
    EXPECT_THAT(show(remainder(a, b)), HasSubstr("] 1 1 -1 -1"));
    EXPECT_THAT(show(fmod(a, b)), HasSubstr("] 1 -1 1 -1"));
  }
  EXPECT_EQ(show(floor_divide(of(kF64, {1}), 0.1)), "f64 [1] 9");
}

TEST(NaN, PropagatesThroughEveryChoice) {
  const Tensor x = f32({1, kNan, 3});
  EXPECT_EQ(show(maximum(x, 2)), "f32 [3] 2 nan 3");
  EXPECT_EQ(show(minimum(2, x)), "f32 [3] 1 nan 2");
  EXPECT_EQ(show(relu(x)), "f32 [3] 1 nan 3");
  EXPECT_EQ(show(stack({amin(x), amax(x), logsumexp(x)})), "f32 [3] nan nan nan");
  EXPECT_EQ(show(stack({argmin(x), argmax(x)})), "i64 [2] 1 1");
  EXPECT_EQ(show(max_pool2d(view(x, {1, 1, 3}), {1, 3})), "f32 [1,1,1] nan");
  EXPECT_EQ(show(cat({ge(x, 1), le(x, 1), gt(x, 1), ne(x, x)})),
            "bool [12] 1 0 1 1 0 0 0 0 1 0 1 0");
}

TEST(DTypeRule, SignedBytesWrapAndMeetUnsignedOnesInI32) {
  const Tensor x = tensor<std::int8_t>({-128, 127});
  EXPECT_EQ(show(x + 1), "i8 [2] -127 -128");
  EXPECT_EQ(show(x + of(kU8, {255, 255})), "i32 [2] 127 382");
  EXPECT_EQ(show(to(f32({-300, 300}), kI8)), "i8 [2] -128 127");
  EXPECT_EQ(show(scatter_reduce(zeros(1, kI8), 0, i64({0, 0}), x, ScatterReduce::kAmin)),
            "i8 [1] -128");
}

TEST(DTypeRule, TensorsMeetInTheLaterDType) {
  const DType order[] = {kBool, kU8, kI32, kI64, kF16, kBF16, kF32, kF64};
  std::string table;
  for (const DType a : order) {
    for (const DType b : order) {
      table += std::string(to_string((ones(1, a) * ones(1, b)).dtype())) + (b == kF64 ? "\n" : " ");
    }
  }
  EXPECT_EQ(table,
            "bool u8 i32 i64 f16 bf16 f32 f64\n"
            "u8 u8 i32 i64 f16 bf16 f32 f64\n"
            "i32 i32 i32 i64 f16 bf16 f32 f64\n"
            "i64 i64 i64 i64 f16 bf16 f32 f64\n"
            "f16 f16 f16 f16 f16 f32 f32 f64\n"
            "bf16 bf16 bf16 bf16 f32 bf16 f32 f64\n"
            "f32 f32 f32 f32 f32 f32 f32 f64\n"
            "f64 f64 f64 f64 f64 f64 f64 f64\n");
}

TEST(DTypeRule, NumbersAndZeroDimTensorsCountOnlyByTheirKind) {
  EXPECT_EQ(show(ones(1, kU8) + 1), "u8 [1] 2");
  EXPECT_EQ(show(ones(1, kBool) + 1), "i64 [1] 2");
  EXPECT_EQ(show(ones(1, kI64) + 0.5), "f32 [1] 1.5");
  EXPECT_EQ(show(ones(1, kF16) + ones({}, kF64)), "f16 [1] 2");
  EXPECT_EQ(show(ones(1, kI32) + ones({}, kF64)), "f64 [1] 2");
  EXPECT_EQ(show(ones({}, kF16) + ones({}, kF64)), "f64 [] 2");
}

TEST(DTypeRule, IntegersGiveF32FromFloatFunctionsAndI64FromTotals) {
  const Tensor x = of(kU8, {100, 225});
  EXPECT_EQ(show(sqrt(x)), "f32 [2] 10 15");
  EXPECT_EQ(show(x / 2), "f32 [2] 50 112.5");
  EXPECT_EQ(show(cumsum(x, 0)), "i64 [2] 100 325");
  EXPECT_EQ(show(prod(x)), "i64 [] 22500");
}

TEST(DTypeRule, ANumberIsNotCutDownToANarrowDType) {
  EXPECT_EQ(show(of(kF16, {32768}) / 131072), "f16 [1] 0.25");
  EXPECT_EQ(show(eq(full(1, 0.1, kF16), 0.1)), "bool [1] 1");
  const Tensor bytes = of(kU8, {44, 200});
  EXPECT_EQ(show(lt(bytes, 300)), "bool [2] 1 1");
  EXPECT_EQ(show(clamp(bytes, -1, 300)), "u8 [2] 44 200");
  EXPECT_EQ(show(remainder(bytes, 256)), "u8 [2] 44 200");
}

TEST(Integers, WrapAndNeverTrap) {
  const Tensor lowest = i64({kMin64});
  for (const Tensor& same : {-lowest, abs(lowest), floor_divide(lowest, -1), lowest * -1,
                             i64({kMax64}) + 1, pow(i64({2}), 63), sum(i64({kMax64, 1}), 0, true),
                             matmul(i64({kMax64, 1}, {1, 2}), i64({1, 1}))}) {
    EXPECT_EQ(show(same), "i64 [1] -9223372036854775808");
  }
  EXPECT_EQ(show(cat({remainder(lowest, -1), fmod(lowest, -1)})), "i64 [2] 0 0");
  EXPECT_EQ(show(of(kU8, {3}) - of(kU8, {4})), "u8 [1] 255");
  EXPECT_EQ(show(pow(i64({-1, 0, 1, 2}), -3)), "i64 [4] -1 0 1 0");
  EXPECT_EQ(show(amax(i64({kMax64 - 1, kMax64 - 2}))), "i64 [] 9223372036854775806");
}

TEST(Integers, DivisionByZeroIsRefusedBeforeAnyWrite) {
  const Tensor x = i64({4, 6});
  EXPECT_REFUSED(ValueError, floor_divide_(x, i64({2, 0})), "integer division by zero");
  EXPECT_REFUSED(ValueError, remainder(x, 0), "integer division by zero");
  EXPECT_EQ(show(x), "i64 [2] 4 6");
  EXPECT_EQ(show(x / 0), "f32 [2] inf inf");
}

TEST(Integers, FromFloatsSaturate) {
  const Tensor x = f32({-kInf, -1.9, kNan, 300, 1e30});
  EXPECT_EQ(show(to(x, kU8)), "u8 [5] 0 0 0 255 255");
  EXPECT_EQ(show(to(x, kI32)), "i32 [5] -2147483648 -1 0 300 2147483647");
  EXPECT_EQ(show(to(x, kI64)), "i64 [5] -9223372036854775808 -1 0 300 9223372036854775807");
  EXPECT_EQ(show(to(x, kBool)), "bool [5] 1 1 1 1 1");
}

TEST(Halves, AccumulateInAWiderType) {
  for (const DType dtype : {kF16, kBF16}) {
    const Tensor x = ones(4096, dtype);
    const Tensor all = stack({sum(x), matmul(x, x), select(cumsum(x, 0), 0, -1),
                              squeeze(scatter_add(zeros(1, dtype), 0, zeros(4096, kI64), x)),
                              squeeze(conv2d(view(x, {1, 64, 64}), view(x, {1, 1, 64, 64})))});
    EXPECT_EQ(show(all), std::string(to_string(dtype)) + " [5] 4096 4096 4096 4096 4096");
  }
}

TEST(Reductions, WorkAlongAnyDims) {
  const Tensor x = counting({2, 2, 2});
  EXPECT_EQ(show(sum(x)), "f32 [] 28");
  EXPECT_EQ(show(sum(x, {0, 2}, true)), "f32 [1,2,1] 10 18");
  EXPECT_EQ(show(mean(x, 1)), "f32 [2,2] 1 2 5 6");
  EXPECT_EQ(show(prod(x, -1)), "f32 [2,2] 0 6 20 42");
  EXPECT_EQ(show(amax(x, {0, 1})), "f32 [2] 6 7");
  EXPECT_EQ(show(amin(x, {1, 2})), "f32 [2] 0 4");
  EXPECT_EQ(show(var(x)), "f32 [] 6");
  EXPECT_EQ(show(var(x, {1, 2}, 0)), "f32 [2] 1.25 1.25");
  EXPECT_EQ(show(cumsum(x, 0)), "f32 [2,2,2] 0 1 2 3 4 6 8 10");
  EXPECT_EQ(show(argmax(f32({1, 5, 5, 1}, {2, 2}))), "i64 [] 1");
  EXPECT_EQ(show(argmin(f32({1, 5, 5, 1}, {2, 2}), 0, true)), "i64 [1,2] 0 1");
}

TEST(Reductions, DropNoTermAtTheEdgeOfABlock) {
  EXPECT_EQ(item<double>(sum(arange(40001, kF64))), 40000.0 * 40001 / 2);
  const Tensor columns = sum(counting({1025, 257}, kI64), 0);
  EXPECT_EQ(bits(columns), bits(arange(257) * 1025 + 257 * (1024 * 1025 / 2)));
}

TEST(Reductions, StayAccurateFarFromZero) {
  const Tensor x = f32({1000, 1001});
  EXPECT_EQ(show(softmax(x, 0)), "f32 [2] 0.26894 0.73106");
  EXPECT_EQ(show(log_softmax(x, 0)), "f32 [2] -1.3133 -0.31326");
  EXPECT_EQ(show(logsumexp(x)), "f32 [] 1001.3");
  EXPECT_EQ(show(logsumexp(arange(2))), "f32 [] 1.3133");
  EXPECT_EQ(show(logsumexp(f32({-kInf, -kInf}))), "f32 [] -inf");
  EXPECT_EQ(show(var(x + 1e7)), "f32 [] 0.5");
}

TEST(Reductions, OfNothingGiveTheIdentityOrAreRefused) {
  const Tensor none = zeros({0, 1});
  EXPECT_EQ(show(cat({sum(none, 0), prod(none, 0), mean(none, 0), logsumexp(none, 0)})),
            "f32 [4] 0 1 nan -inf");
  EXPECT_EQ(show(amax(none, 1)), "f32 [0]");
  EXPECT_REFUSED(ShapeError, amax(none, 0), "no elements to choose from");
  EXPECT_REFUSED(ShapeError, argmin(none), "no elements to choose from");
}

TEST(Sorting, IsStableWithNaNGreatest) {
  const Tensor x = f32({2, kNan, 1, 2, kInf});
  EXPECT_EQ(show(sort(x).values), "f32 [5] 1 2 2 inf nan");
  EXPECT_EQ(show(sort(x).indices), "i64 [5] 2 0 3 4 1");
  EXPECT_EQ(show(sort(x, 0, true).indices), "i64 [5] 1 4 0 3 2");
  EXPECT_EQ(show(topk(x, 3).values), "f32 [3] nan inf 2");
  EXPECT_EQ(show(topk(x, 2, 0, false).indices), "i64 [2] 2 0");
}

TEST(Linear, MultipliesVectorsMatricesAndBatches) {
  const Tensor m = f32({1, 2, 3, 4}, {2, 2});
  const Tensor v = f32({1, -1});
  EXPECT_EQ(show(matmul(v, v)), "f32 [] 2");
  EXPECT_EQ(show(matmul(v, m)), "f32 [2] -2 -2");
  EXPECT_EQ(show(mm(m, transpose(m, 0, 1))), "f32 [2,2] 5 11 11 25");
  EXPECT_EQ(show(matmul(view(m, {2, 1, 1, 2}), view(m, {2, 2, 1}))), "f32 [2,2,1,1] 5 11 11 25");
  EXPECT_EQ(show(bmm(view(m, {2, 1, 2}), view(m, {2, 2, 1}))), "f32 [2,1,1] 5 25");
  EXPECT_EQ(show(addmm(v, m, m, 2, -1)), "f32 [2,2] -5 -12 -13 -24");
  EXPECT_EQ(show(addmv(v, m, v)), "f32 [2] 0 -2");
  EXPECT_EQ(show(mm(zeros({1, 0}), zeros({0, 2}))), "f32 [1,2] 0 0");
}

TEST(Linear, FloatsAgreeWithIntegersAcrossTilesAndOrders) {
  const auto small = [](const Dims& shape) { return remainder(counting(shape, kI64), 7) - 3; };
  const auto by_columns = [](const Tensor& t) {
    return transpose(contiguous(transpose(t, 0, 1)), 0, 1);
  };
  for (const Dims& size : {Dims{259, 9, 261}, Dims{1, 300, 37}, Dims{37, 300, 1}, Dims{3, 4, 5}}) {
    const Tensor a = small({size[0], size[1]});
    const Tensor b = small({size[1], size[2]});
    const Tensor exact = mm(a, b);
    for (const DType dtype : {kF32, kF64}) {
      for (const Tensor& left : {to(a, dtype), by_columns(to(a, dtype))}) {
        for (const Tensor& right : {to(b, dtype), by_columns(to(b, dtype))}) {
          EXPECT_EQ(item<double>(sum(ne(mm(left, right), exact))), 0) << describe(left);
        }
      }
    }
  }
}

TEST(Indexing, FollowsAnIndexShorterThanItsSource) {
  const Tensor x = counting({2, 3});
  const Tensor index = i64({2, 2}, {1, 2});
  EXPECT_EQ(show(gather(x, 1, index)), "f32 [1,2] 2 2");
  EXPECT_EQ(show(scatter(x, 1, index, x + 7)), "f32 [2,3] 0 1 8 3 4 5");
  EXPECT_EQ(show(scatter(x, 1, index, -1)), "f32 [2,3] 0 1 -1 3 4 5");
  EXPECT_EQ(show(scatter_add(x, 1, index, x + 7)), "f32 [2,3] 0 1 17 3 4 5");
  EXPECT_EQ(show(index_select(x, 1, of(kI32, {2, 0}))), "f32 [2,2] 2 0 5 3");
  EXPECT_EQ(show(index_add(x, 0, i64({1, 1}), x, 2)), "f32 [2,3] 0 1 2 9 14 19");
}

TEST(Indexing, ScatterReduceMayLeaveOutTheInput) {
  const auto both = [](ScatterReduce reduce) {
    const auto run = [&](bool include_self) {
      return scatter_reduce(f32({1, 9}), 0, i64({0, 0}), f32({2, 6}), reduce, include_self);
    };
    return show(cat({run(true), run(false)}));
  };
  EXPECT_EQ(both(ScatterReduce::kSum), "f32 [4] 9 9 8 9");
  EXPECT_EQ(both(ScatterReduce::kProd), "f32 [4] 12 9 12 9");
  EXPECT_EQ(both(ScatterReduce::kMean), "f32 [4] 3 9 4 9");
  EXPECT_EQ(both(ScatterReduce::kAmax), "f32 [4] 6 9 6 9");
  EXPECT_EQ(both(ScatterReduce::kAmin), "f32 [4] 1 9 2 9");
}

TEST(Network, NormalisesAndScores) {
  EXPECT_EQ(show(layer_norm(f32({1, 3, 5, 5}, {2, 2}), 2, f32({2, 4}), f32({0, 1}), 3)),
            "f32 [2,2] -1 3 0 1");
  const Tensor logits = log(f32({1, 3, 1, 1}, {2, 2}));
  EXPECT_EQ(show(cross_entropy(logits, i64({0, 1}), Reduction::kNone)), "f32 [2] 1.3863 0.69315");
  EXPECT_EQ(show(cross_entropy(logits, i64({0, 1}), Reduction::kSum)), "f32 [] 2.0794");
  EXPECT_EQ(show(cross_entropy(logits, i64({0, -100}))), "f32 [] 1.3863");
  EXPECT_EQ(show(cross_entropy(logits, i64({0, 1}), Reduction::kMean, 1, 0.5)), "f32 [] 1.1116");
  EXPECT_EQ(show(mse_loss(f32({1, 2}), f32({0, 5}))), "f32 [] 5");
}

TEST(Network, SlidesWindowsWithEveryAttribute) {
  const Tensor image = counting({1, 3, 3});
  const Tensor kernel = f32({1, 0, 0, 2}, {1, 1, 2, 2});
  EXPECT_EQ(show(conv2d(image, kernel, f32({0.5}))), "f32 [1,2,2] 8.5 11.5 17.5 20.5");
  EXPECT_EQ(show(conv2d(image, kernel, {}, 2, 1, {2, 1})), "f32 [1,2,2] 6 10 0 4");
  EXPECT_EQ(show(conv2d(counting({1, 2, 1, 2}), f32({1, 10}, {2, 1, 1, 1}), {}, 1, 0, 1, 2)),
            "f32 [1,2,1,2] 0 1 20 30");
  EXPECT_EQ(show(max_pool2d(-image, 2, {}, 1)), "f32 [1,2,2] -0 -1 -3 -4");
  EXPECT_EQ(show(max_pool2d(image, 2, {}, 0, 1, true)), "f32 [1,2,2] 4 5 7 8");
  EXPECT_EQ(show(avg_pool2d(image, 2, {}, 1)), "f32 [1,2,2] 0 0.75 2.25 6");
  EXPECT_EQ(show(avg_pool2d(image, 2, {}, 1, false, false)), "f32 [1,2,2] 0 1.5 4.5 6");
  EXPECT_EQ(show(max_pool2d(image, 3, kMax64)), "f32 [1,1,1] 8");
  EXPECT_REFUSED(ValueError, conv2d(image, kernel, {}, 1, kMax64), "overflows");
}

// Each of these is a program that another engine gets wrong.

TEST(KnownBugs, ALongMeanOfHalvesDoesNotOverflow) {
  EXPECT_EQ(show(mean(full(70000, 2, kF16))), "f16 [] 2");
}

TEST(KnownBugs, FmodIsExactInEveryLane) {
  EXPECT_EQ(bits(fmod(full(65, 0x1p120), full(65, 0x1p-20))), bits(zeros(65)));
}

TEST(KnownBugs, TheLowestIntegerOverMinusOneWraps) {
  EXPECT_EQ(show(div(of(kI32, {kMin32, 6}), full(2, -1, kI32), RoundingMode::kTrunc)),
            "i32 [2] -2147483648 -6");
}

TEST(KnownBugs, ANaNBoundClampsToNaN) {
  EXPECT_EQ(show(clamp(f32({2, 3}), std::nullopt, kNan)), "f32 [2] nan nan");
}

TEST(KnownBugs, BetaZeroReadsNeitherTheInputNorTheDestination) {
  const Tensor into = full({1, 1, 2}, kNan);
  baddbmm(full({1, 1, 2}, kNan), ones({1, 1, 3}), ones({1, 3, 2}), 0, 1, out(into));
  EXPECT_EQ(show(into), "f32 [1,1,2] 3 3");
}

TEST(KnownBugs, MatmulWritesIntoAStridedDestination) {
  const Tensor buffer = full({2, 3, 2}, 9);
  matmul(ones({2, 2, 2}), f32({1, 0, 0, 1}, {2, 2}), out(narrow(buffer, 1, 0, 2)));
  EXPECT_EQ(show(buffer), "f32 [2,3,2] 1 1 1 1 9 9 1 1 1 1 9 9");
}

TEST(KnownBugs, AnEmptyScatterGivesItsSourceAZeroGradient) {
  const Tensor src = set_requires_grad(ones(2));
  backward(sum(scatter(zeros(2), 0, zeros(0, kI64), src)));
  EXPECT_EQ(show(grad(src).value()), "f32 [2] 0 0");
}

TEST(KnownBugs, SumFollowsTheStridesOfATranspose) {
  EXPECT_EQ(show(sum(transpose(f32({1, 2, 4, 8, 16, 32}, {2, 3}), 0, 1))), "f32 [] 63");
}

TEST(KnownBugs, ArgmaxOfAVectorIsThePositionOfItsLargest) {
  EXPECT_EQ(show(argmax(of(kF64, {5, 9, 2}), 0)), "i64 [] 1");
}

}  // namespace
}  // namespace strain

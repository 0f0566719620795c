// The layers' values and gradients are compared with libtorch's in libtorch_test.cc.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "strain/strain.h"
#include "tests/nn/refusal.h"

namespace strain {
namespace {

using ::testing::ElementsAre;

constexpr DType kF64 = DType::kF64;
constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();

double largest(const Tensor& tensor) { return item<double>(amax(abs(tensor))); }

/// All three layers in a row.
struct Stack {
  Stack(Random random, DType dtype, Device device = Device())
      : gru(3, 2, random, {.bidirectional = true, .dtype = dtype, .device = device}),
        attention(4, 2, random, {.dtype = dtype, .device = device}),
        head(4, 2, random, {.dtype = dtype, .device = device}) {}

  Tensor operator()(const Tensor& input) const {
    const Tensor states = gru(input).output;
    return head(attention(states, states, states, {.is_causal = true}).output);
  }
  nn::Parameters parameters() const {
    return {{"gru", gru}, {"attention", attention}, {"head", head}};
  }

  nn::GRU gru;
  nn::MultiheadAttention attention;
  nn::Linear head;
};

class Layers : public ::testing::Test {
 protected:
  Random random_{1};
};

TEST_F(Layers, HavePyTorchsNamesShapesAndOrder) {
  EXPECT_EQ(to_string(nn::Linear(3, 2, random_).parameters()),
            "weight  f32 [2,3]\nbias    f32 [2]\n");
  EXPECT_EQ(to_string(nn::GRU(3, 7, random_).parameters()),
            "weight_ih_l0  f32 [21,3]\nweight_hh_l0  f32 [21,7]\n"
            "bias_ih_l0    f32 [21]\nbias_hh_l0    f32 [21]\n");
  EXPECT_EQ(
      to_string(nn::MultiheadAttention(4, 2, random_, {.bias = false, .kdim = 3}).parameters()),
      "q_proj_weight    f32 [4,4]\nk_proj_weight    f32 [4,3]\n"
      "v_proj_weight    f32 [4,4]\nout_proj.weight  f32 [4,4]\n");
}

TEST_F(Layers, ThoseOfOneOpHavePyTorchsNamesAndRefuseBadSizes) {
  const nn::Parameters all = {{"e", nn::Embedding(5, 2, random_)},
                              {"c", nn::Conv2d(4, 6, {3, 1}, random_, {.groups = 2})},
                              {"r", nn::RMSNorm({2, 3})},
                              {"l", nn::LayerNorm(2)}};
  EXPECT_EQ(to_string(all),
            "e.weight  f32 [5,2]\nc.weight  f32 [6,2,3,1]\nc.bias    f32 [6]\n"
            "r.weight  f32 [2,3]\nl.weight  f32 [2]\nl.bias    f32 [2]\n");
  EXPECT_THAT(refusal<ValueError>([&] { nn::Conv2d(3, 4, 1, random_, {.groups = 2}); }),
              Says("Conv2d: the groups must divide"));
  EXPECT_THAT(refusal<IndexError>([&] { nn::Embedding(2, 2, random_, {.padding_idx = 2}); }),
              Says("Embedding: "));
  EXPECT_THAT(refusal<ValueError>([&] { nn::BatchNorm(1, {.momentum = 2}); }), Says("momentum"));
}

TEST_F(Layers, BatchNormTracksItsStatisticsOnlyInTraining) {
  const nn::BatchNorm layer(1, {.eps = 0, .momentum = 0.5});
  const Tensor batch = tensor<float>({2, 6}, {2, 1});
  EXPECT_THAT(to_vector<float>(layer(batch, nn::Phase::kTraining)), ElementsAre(-1, 1));
  EXPECT_THAT(refusal<ShapeError>([&] { layer(ones({1, 1}), nn::Phase::kTraining); }),
              Says("more than one element"));
  EXPECT_EQ(to_vector<float>(layer(batch, nn::Phase::kEvaluation))[0], 0);
  EXPECT_EQ(item<float>(layer.parameters().at("running_var")), 4.5);
  EXPECT_EQ(item<std::int64_t>(layer.parameters().at("num_batches_tracked")), 1);
}

TEST_F(Layers, ClippingRefusesAGradientThatIsNotFiniteAndLeavesTheOthers) {
  const nn::Parameters all = {{"a", set_requires_grad(ones(1))},
                              {"b", set_requires_grad(zeros(1))}};
  backward(all.at("a") * 3 + sqrt(all.at("b")));
  EXPECT_THAT(refusal<ValueError>([&] { nn::clip_grad_norm_(all, 1); }),
              Says("not finite", "b, f32 [1]"));
  EXPECT_EQ(item<float>(grad(all.at("a")).value()), 3);
}

TEST_F(Layers, OneSeedGivesTheSameWeightsAndAnotherDoesNot) {
  const auto bytes = [](std::uint64_t seed) {
    return nn::to_safetensors(Stack(Random(seed), DType::kF32).parameters());
  };
  EXPECT_EQ(bytes(5), bytes(5));
  EXPECT_NE(bytes(5), bytes(6));
}

TEST_F(Layers, WeightsStartFromTheGeneratorsValuesInOrder) {
  Random same = random_;
  const nn::Linear layer(4, 1, random_, {.dtype = kF64});
  for (const double value : to_vector<double>(cat({flatten(layer.weight()), *layer.bias()}))) {
    EXPECT_EQ(value, same.uniform() - 0.5);
  }
}

TEST_F(Layers, WeightsStartWithinPyTorchsBounds) {
  const auto fills = [](const Tensor& weight, double bound) {
    return largest(weight) <= bound && largest(weight) > 0.9 * bound;
  };
  for (const auto& [name, tensor] : nn::GRU(3, 64, random_).parameters()) {
    EXPECT_TRUE(fills(tensor, 0.125)) << name;
  }
  const nn::Parameters attention = nn::MultiheadAttention(24, 2, random_).parameters();
  EXPECT_TRUE(fills(attention.at("in_proj_weight"), 0.25));
  EXPECT_TRUE(fills(attention.at("out_proj.weight"), 1 / std::sqrt(24)));
  EXPECT_EQ(largest(attention.at("in_proj_bias")), 0);
  EXPECT_EQ(largest(attention.at("out_proj.bias")), 0);
}

TEST_F(Layers, GradientsMatchFiniteDifferences) {
  const Stack stack(random_, kF64);
  EXPECT_NO_THROW(gradcheck([&](const std::vector<Tensor>& x) { return stack(x[0]); },
                            {set_requires_grad(randn({3, 2, 3}, random_, kF64))}));
}

TEST_F(Layers, ALastBatchOfOneGivesWhatItsRowGivesInALargerBatch) {
  const Stack stack(random_, kF64);
  const Tensor input = randn({4, 3, 3}, random_, kF64);
  const Tensor alone = stack(narrow(input, 1, 2, 1));
  ASSERT_EQ(alone.shape(), (Dims{4, 1, 2}));
  EXPECT_LT(largest(alone - narrow(stack(input), 1, 2, 1)), 1e-14);
}

TEST_F(Layers, AGruRunsInPiecesThroughItsHiddenState) {
  const nn::GRU gru(3, 7, random_, {.num_layers = 2, .dtype = kF64});
  const Tensor input = randn({7, 2, 3}, random_, kF64);
  const nn::GRUResult start = gru(slice(input, 0, 0, 3));
  const nn::GRUResult rest = gru(slice(input, 0, 3), start.hidden);
  EXPECT_LT(largest(cat({start.output, rest.output}) - gru(input).output), 1e-14);
}

TEST_F(Layers, EmptyBatchesAndSequencesPassThroughWithGradients) {
  const Stack stack(random_, DType::kF32);
  for (const Dims& shape : {Dims{0, 2, 3}, Dims{4, 0, 3}}) {
    const Tensor output = stack(zeros(shape));
    EXPECT_EQ(output.shape(), shape.replaced(2, 2));
    backward(sum(output));
    EXPECT_EQ(largest(grad(stack.head.weight()).value()), 0);
  }
  const Tensor hidden = randn({2, 1, 2}, random_);
  EXPECT_EQ(largest(stack.gru(zeros({0, 1, 3}), hidden).hidden - hidden), 0);
  const nn::Linear constant(0, 2, random_);
  EXPECT_THAT(to_vector<float>(constant(zeros({1, 0}))), ElementsAre(0, 0));
}

TEST_F(Layers, ResultsAreContiguousWhateverTheInputsStrides) {
  const Tensor strided = permute(randn({4, 3, 2}, random_), {2, 1, 0});
  const nn::GRU gru(4, 5, random_, {.batch_first = true});
  const nn::MultiheadAttention attention(4, 2, random_, {.batch_first = true});
  const nn::Linear linear(4, 5, random_);
  const auto run = [&](const Tensor& x) {
    return std::vector{gru(x).output, gru(x).hidden, attention(x, x, x).output, linear(x)};
  };
  const std::vector<Tensor> expected = run(contiguous(strided));
  const std::vector<Tensor> results = run(strided);
  for (std::size_t i = 0; i < results.size(); ++i) {
    EXPECT_TRUE(results[i].is_contiguous());
    EXPECT_LT(largest(results[i] - expected[i]), 1e-6);
  }
}

TEST_F(Layers, HalfPrecisionStaysCloseToF64) {
  const Tensor input = randn({3, 2, 3}, random_, kF64);
  const Tensor exact = Stack(random_, kF64)(input);
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    const Tensor output = Stack(random_, dtype)(to(input, dtype));
    EXPECT_EQ(output.dtype(), dtype);
    EXPECT_LT(largest(output - exact), dtype == DType::kF16 ? 0x1p-8 : 0x1p-5);
  }
}

TEST_F(Layers, TrainingOnASimulatedDeviceGivesTheSameBitsAsOnTheCpu) {
  const Tensor input = randn({3, 2, 3}, random_);
  const auto trained_on = [&](Device device) {
    const Stack stack(random_, DType::kF32, device);
    nn::Adam adam(stack.parameters());
    for (int step = 0; step < 2; ++step) {
      adam.zero_grad();
      backward(sum(stack(to(input, device))));
      adam.step();
    }
    return nn::to_safetensors(stack.parameters());
  };
  EXPECT_EQ(trained_on(Device::simulated()), trained_on(Device::cpu()));
}

TEST_F(Layers, MaskedKeysGetNoWeight) {
  const nn::MultiheadAttention attention(2, 1, random_);
  const Tensor x = randn({3, 1, 2}, random_);
  const nn::AttentionMasks masks = {.key_padding_mask = tensor({false, true, false}, {1, 3}),
                                    .is_causal = true};
  EXPECT_THAT(to_vector<int>(gt(attention(x, x, x, masks).weights, 0)),
              ElementsAre(1, 0, 0, 1, 0, 0, 1, 0, 1));
}

TEST_F(Layers, AMaskOfThreeDimsHasOneMatrixForEachHeadOfEachSequence) {
  const nn::MultiheadAttention attention(6, 3, random_);
  const Tensor x = randn({4, 2, 6}, random_);
  const Tensor masks = randn({6, 4, 4}, random_);
  const auto weights = [&](const Tensor& mask, std::int64_t i) {
    const Tensor all = attention(x, x, x, {.attn_mask = mask}).weights;
    return to_vector<float>(select(select(all, 0, i / 3), 0, i % 3));
  };
  for (std::int64_t i = 0; i < 6; ++i)
    EXPECT_EQ(weights(masks, i), weights(select(masks, 0, i), i));
}

TEST_F(Layers, ASqueezedBatchIsRefusedWithTheSqueezesCallSite) {
  const nn::GRU gru(3, 7, random_);
  const Site site = Site::current();
  const Tensor input = tanh(nn::Linear(3, 3, random_)(squeeze(zeros({5, 1, 3}), site)));
  EXPECT_THAT(refusal<ShapeError>([&] { gru(input); }),
              Says("GRU: an operand has the wrong number of dims", "f32 [5,3]", "[length,batch,3]",
                   "rank from squeeze at " + to_string(site)));
}

TEST_F(Layers, ErrorsNameTheLayerAndTheCallersLine) {
  const nn::GRU gru(3, 7, random_);
  const Site site = Site::current();
  const Tensor output = gru(zeros({5, 1, 3}), std::nullopt, site).output;
  EXPECT_THAT(refusal<ShapeError>([&] { nn::Linear(8, 2, random_)(output); }),
              Says("Linear: an operand has the wrong number of features", "layers_test.cc",
                   "[...,8]", "rank from GRU at " + to_string(site)));
  EXPECT_THAT(refusal<ShapeError>([&] { gru(zeros({5, 2, 3}), zeros({1, 1, 7})); }),
              Says("GRU: the hidden state does not fit", "[1,2,7]"));
  EXPECT_THAT(refusal<ShapeError>([&] { gru(zeros({5, 2, 4})); }), Says("number of features"));
  EXPECT_THAT(refusal<DTypeError>([&] { gru(zeros({5, 2, 3}, kF64)); }), Says("GRU:", "f64"));
  EXPECT_THAT(
      refusal<DeviceError>([&] { gru(zeros({5, 2, 3}, DType::kF32, Device::simulated())); }),
      Says("GRU:", "simulated:0"));
  EXPECT_THAT(refusal<ShapeError>([&] { nn::Linear(1, 1, random_)(zeros({})); }), Says("Linear:"));
}

TEST_F(Layers, AttentionRefusesOperandsAndMasksThatWouldBroadcast) {
  const nn::MultiheadAttention attention(4, 2, random_);
  const Tensor x = zeros({3, 2, 4});
  const Tensor single = zeros({3, 1, 4});
  const auto with = [&](const nn::AttentionMasks& masks) {
    return refusal<Error>([&] { attention(x, x, x, masks); });
  };
  EXPECT_THAT(refusal<ShapeError>([&] { attention(x, single, single); }), Says("batch size"));
  EXPECT_THAT(refusal<ShapeError>([&] { attention(x, x, slice(x, 0, 1)); }), Says("length"));
  EXPECT_THAT(with({.attn_mask = zeros({1, 3})}), Says("wrong shape", "[3,3] or [4,3,3]"));
  EXPECT_THAT(with({.key_padding_mask = zeros({3, 2})}), Says("wrong shape", "[2,3]"));
  EXPECT_THAT(with({.attn_mask = zeros({3, 3}, DType::kI64)}), Says("a mask must be bool"));
}

TEST_F(Layers, ImpossibleSizesAndDTypesAreRefused) {
  const auto of = [](auto make) { return refusal<Error>(make); };
  EXPECT_THAT(of([&] { nn::Linear(-1, 2, random_); }), Says("Linear:", "in_features: -1"));
  EXPECT_THAT(of([&] { nn::Linear(1, 2, random_, {.dtype = DType::kI32}); }), Says("a float"));
  EXPECT_THAT(of([&] { nn::GRU(3, 0, random_); }), Says("GRU:", "hidden_size: 0"));
  EXPECT_THAT(of([&] { nn::GRU(3, 1, random_, {.num_layers = 0}); }), Says("num_layers: 0"));
  EXPECT_THAT(of([&] { nn::GRU(3, kHuge, random_); }), Says("GRU:", "overflows"));
  EXPECT_THAT(of([&] { nn::MultiheadAttention(4, 0, random_); }), Says("num_heads: 0"));
  EXPECT_THAT(of([&] { nn::MultiheadAttention(4, 3, random_); }), Says("a multiple of num_heads"));
  EXPECT_THAT(of([&] { nn::MultiheadAttention(kHuge, 1, random_); }), Says("overflows"));
}

TEST_F(Layers, AnomalyModeNamesTheLineThatCalledTheLayer) {
  const nn::MultiheadAttention attention(2, 1, random_);
  const Tensor x = zeros({1, 1, 2});
  const Site site = Site::current();
  const DetectAnomaly detect;
  const nn::AttentionMasks hide_all = {.attn_mask = ones({1, 1}, DType::kBool)};
  EXPECT_THAT(refusal<AutogradError>([&] { attention(x, x, x, hide_all, site); }),
              Says("softmax", "NaN", to_string(site)));
}

class Optimizers : public Layers {
 protected:
  /// One step on the sum of squares of `weight_`.
  void step(nn::Optimizer& optimizer) const {
    optimizer.zero_grad();
    backward(sum(weight_ * weight_));
    optimizer.step();
  }

  Tensor weight_ = set_requires_grad(tensor<float>({1, -2}));
};

TEST_F(Optimizers, SgdFollowsTheGradientAndItsMomentum) {
  nn::SGD sgd({{"w", weight_}}, {.lr = 0.25, .momentum = 0.5});
  step(sgd);
  EXPECT_THAT(to_vector<float>(weight_), ElementsAre(0.5, -1));
  sgd.set_lr(0.125);
  step(sgd);
  EXPECT_THAT(to_vector<float>(weight_), ElementsAre(0.25, -0.5));
}

TEST_F(Optimizers, AdamsFirstStepHasTheSizeOfTheLearningRate) {
  nn::Adam adam({{"w", weight_}}, {.lr = 0.5, .beta1 = 0.5, .beta2 = 0.75, .eps = 0});
  step(adam);
  EXPECT_THAT(to_vector<float>(weight_), ElementsAre(0.5, -1.5));
}

TEST_F(Optimizers, ATiedParameterMovesOnceAndOneWithNoGradientNotAtAll) {
  const Tensor unused = set_requires_grad(ones(1));
  nn::SGD sgd({{"w", weight_}, {"tied", weight_}, {"unused", unused}, {"count", arange(1)}},
              {.lr = 0.25, .momentum = 0.5, .weight_decay = 1});
  step(sgd);
  EXPECT_THAT(to_vector<float>(weight_), ElementsAre(0.25, -0.5));
  EXPECT_EQ(item<float>(unused), 1);
  EXPECT_THAT(sgd.state().names(), ElementsAre("w.momentum_buffer", "unused.momentum_buffer"));
}

TEST_F(Optimizers, AdamKeepsTinyF16GradientsFromUnderflowing) {
  const Tensor half = set_requires_grad(ones(1, DType::kF16));
  nn::Adam adam({{"w", half}}, {.lr = 0.25});
  backward(half, full(1, 0x1p-14, DType::kF16));
  adam.step();
  EXPECT_EQ(item<float>(half), 0.75);
}

TEST_F(Optimizers, TrainingResumesBitForBitFromSavedState) {
  nn::Adam first({{"w", weight_}}, {.lr = 0.1});
  step(first);
  const auto saved = nn::to_safetensors({{"w", weight_}, {"adam", first.state()}});
  step(first);
  const std::vector<float> uninterrupted = to_vector<float>(weight_);

  nn::Adam second({{"w", weight_}}, {.lr = 0.1});
  nn::assign({{"w", weight_}, {"adam", second.state()}}, nn::parse_safetensors(saved).tensors);
  step(second);
  EXPECT_EQ(to_vector<float>(weight_), uninterrupted);
}

TEST_F(Optimizers, AStepThatFailsChangesNothing) {
  const Tensor broadcast = set_requires_grad(expand(ones(1), 2));
  nn::Adam adam({{"w", weight_}, {"broadcast", broadcast}});
  backward(sum(weight_ * broadcast));
  EXPECT_THROW(adam.step(), LayoutError);
  EXPECT_THAT(to_vector<float>(weight_), ElementsAre(1, -2));
  EXPECT_EQ(item<int>(adam.state().at("w.step")), 0);
}

TEST_F(Optimizers, AStepBetweenForwardAndBackwardIsReported) {
  nn::SGD sgd({{"w", weight_}});
  const Tensor stale = sum(weight_ * weight_);
  step(sgd);
  EXPECT_THAT(refusal<AutogradError>([&] { backward(stale); }), Says("step at layers_test.cc"));
}

TEST_F(Optimizers, RefuseWhatCouldNeverLearn) {
  const nn::Parameters good = {{"w", weight_}};
  const auto of = [](auto make) { return refusal<Error>(make); };
  EXPECT_THAT(of([&] { nn::SGD({{"w", weight_ * 2}}); }), Says("SGD:", "not a leaf", "w, f32 [2]"));
  EXPECT_THAT(of([&] { nn::Adam({{"w", ones(2)}}); }), Says("no parameter requires grad"));
  EXPECT_THAT(of([&] { nn::SGD(good, {.lr = -1}); }), Says("SGD:", "lr: -1"));
  EXPECT_THAT(of([&] { nn::SGD(good, {.nesterov = true}); }), Says("needs a momentum"));
  EXPECT_THAT(of([&] { nn::Adam(good, {.beta2 = 1}); }), Says("beta2: 1"));
  EXPECT_THAT(of([&] { nn::Adam(good).set_lr(NAN); }), Says("Adam:", "lr: nan"));
}

}  // namespace
}  // namespace strain

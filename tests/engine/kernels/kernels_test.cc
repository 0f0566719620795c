// The vector kernels, under each instruction set up to the one that the process starts with.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>

#include "strain/strain.h"

namespace strain {
namespace {

class Kernels : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (GetParam() > before_)
      GTEST_SKIP() << "the processor or STRAIN_CPU allows " << to_string(before_);
    set_instruction_set(GetParam());
  }
  void TearDown() override { set_instruction_set(before_); }

  /// Whole numbers, whose sums are exact in any order.
  Tensor small_integers(const Dims& shape, DType dtype = DType::kF32) {
    return round(rand(shape, random_, dtype) * 8 - 4);
  }

  static std::int64_t differences(const Tensor& a, const Tensor& b) {
    EXPECT_EQ(a.shape(), b.shape());
    return item<std::int64_t>(sum(ne(a, b)));
  }

 private:
  InstructionSet before_ = instruction_set();
  Random random_{1};
};

/// The greatest error over every `step`th f32, in units of the last place of the true result.
double worst_ulps(Tensor (*op)(const Tensor&, Output), double (*exact)(double),
                  std::uint64_t step) {
  std::vector<float> inputs = {INFINITY, -INFINITY, -0.0F};
  for (std::uint64_t bits = 0; bits >> 32 == 0; bits += step) {
    inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  const std::vector<float> results = to_vector<float>(op(
      from_bytes(std::as_bytes(std::span(inputs)), DType::kF32, inputs.size()), Site::current()));
  double worst = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double wanted = exact(inputs[i]);
    if (std::isnan(wanted) ? std::isnan(results[i]) : results[i] == static_cast<float>(wanted))
      continue;
    const double ulp = std::max(std::abs(wanted) * 0x1p-23, 0x1p-149);
    const double error = std::abs(results[i] - wanted) / ulp;
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  return worst;
}

TEST_P(Kernels, FunctionsAreWithinTwoUlps) {
  constexpr std::uint64_t kStep = 40'009;
  EXPECT_LE(worst_ulps(exp, std::exp, kStep), 2);
  EXPECT_LE(worst_ulps(expm1, std::expm1, kStep), 2);
  EXPECT_LE(worst_ulps(log, std::log, kStep), 2);
  EXPECT_LE(worst_ulps(log1p, std::log1p, kStep), 2);
  EXPECT_LE(worst_ulps(tanh, std::tanh, kStep), 2);
  EXPECT_LE(worst_ulps(erf, std::erf, kStep), 2);
  EXPECT_LE(worst_ulps(sin, std::sin, kStep), 2);
  EXPECT_LE(worst_ulps(cos, std::cos, kStep), 2);
  const auto a_little_off = [](double x) { return std::tanh(x) * (1 + 0x1p-21); };
  EXPECT_GT(worst_ulps(tanh, a_little_off, kStep), 2);
}

TEST_P(Kernels, GeluKeepsItsPrecisionFarBelowZero) {
  const Tensor x = to(arange(20'001), DType::kF32) / 1000 - 13;
  const Tensor exact = gelu(to(x, DType::kF64));
  const Tensor excess = abs(gelu(x) - exact) - abs(exact) * where(lt(x, -1), 0x1p-14, 0x1p-22);
  EXPECT_LE(item<double>(amax(excess)), 0);
  const Tensor huge = full({70}, 3e38);
  EXPECT_EQ(differences(gelu(huge), huge), 0);
  EXPECT_EQ(differences(gelu(-huge), zeros(70)), 0);
}

TEST_P(Kernels, PowIsTheRoundedPowerWithTheSpecialCasesOfC) {
  std::vector<float> sizes = {0,       1e-45F,      1e-39F,      0.001F,     0.5F,     0.9999999F,
                              1,       1.0000001F,  1.4142135F,  1.5F,       2,        3,
                              7,       10,          127.5F,      8388607.5F, 8388609,  16777215,
                              0x1p24F, 16777218.0F, 712345678.F, 3e38F,      INFINITY, NAN};
  for (int i = 1; i < 60; ++i) sizes.push_back(std::pow(1.17F, static_cast<float>(i)) / 97);
  std::vector<float> values = sizes;
  for (const float size : sizes) values.push_back(-size);
  const Tensor x = from_bytes(std::as_bytes(std::span(values)), DType::kF32, values.size());
  const std::vector<float> results = to_vector<float>(pow(unsqueeze(x, 1), x));
  std::size_t inexact = 0;
  for (std::size_t at = 0; at < results.size(); ++at) {
    const double base = values[at / values.size()];
    const double exponent = values[at % values.size()];
    const double exact = std::pow(base, exponent);
    const auto wanted = static_cast<float>(exact);
    if (std::isnan(wanted) && std::isnan(results[at])) continue;
    if (std::bit_cast<std::uint32_t>(results[at]) == std::bit_cast<std::uint32_t>(wanted)) continue;
    ++inexact;
    EXPECT_TRUE(wanted != exact && std::abs(results[at] - exact) <= 0x1.1p-24 * std::abs(exact))
        << base << " to the power " << exponent << " gave " << results[at];
  }
  EXPECT_LT(inexact, results.size() / 100);
}

TEST_P(Kernels, OneNanAnywhereInARowSpoilsAllOfItsSoftmax) {
  for (const std::int64_t n : {3, 8, 43}) {
    const Tensor x = to(expand(arange(n) * 50, {n, n}), DType::kF32);
    const Tensor y = softmax(masked_fill(x, eq(unsqueeze(arange(n), 1), arange(n)), NAN), 1);
    EXPECT_EQ(to_vector<std::int64_t>(sum(ne(y, y))).at(0), n * n);
  }
}

TEST_P(Kernels, AnElementGivesTheSameBitsInTheBodyAndTheTailOfALoop) {
  const Tensor x = to(arange(67), DType::kF32) / 9 - 3;
  for (Tensor (*op)(const Tensor&, Output) : {&exp, &expm1, &tanh, &sigmoid, &erf, &sin}) {
    std::vector<Tensor> alone;
    for (const Tensor& element : chunk(x, 67)) alone.push_back(op(element, Site::current()));
    EXPECT_EQ(differences(op(x, Site::current()), cat(alone)), 0);
  }
}

TEST_P(Kernels, ProductsAreExactAcrossTilesPanelsAndBlocks) {
  const std::vector<Dims> sizes = {{1, 9, 20}, {3, 17, 6},  {8, 8, 8},    {23, 5, 49},
                                   {40, 3, 1}, {5, 300, 7}, {43, 2, 300}, {70, 258, 67}};
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    for (const Dims& size : sizes) {
      const Tensor a = small_integers({size[0], size[1]}, dtype);
      const Tensor b = small_integers({size[1], size[2]}, dtype);
      const Tensor wanted = matmul(to(a, DType::kI64), to(b, DType::kI64));
      const auto layouts = [](const Tensor& x) {
        return std::vector<Tensor>{x, transpose(contiguous(transpose(x, 0, 1)), 0, 1),
                                   select(stack({x, x}, 2), 2, 1)};
      };
      for (const Tensor& left : layouts(a)) {
        for (const Tensor& right : layouts(b)) {
          EXPECT_EQ(differences(matmul(left, right), wanted), 0)
              << describe(left) << " by " << describe(right);
        }
      }
    }
  }
}

/// One product for each tap, on a padded copy of the images.
Tensor conv2d_by_taps(const Tensor& x, const Tensor& w, const Dims& stride, const Dims& padding,
                      const Dims& dilation, std::int64_t groups) {
  const Tensor padded = pad(x, {padding[1], padding[1], padding[0], padding[0]});
  const auto under = [&](const Tensor& images, std::int64_t axis, std::int64_t tap) {
    const std::int64_t later = (w.size(2 + axis) - 1 - tap) * dilation[axis];
    return slice(images, 2 + axis, tap * dilation[axis], images.size(2 + axis) - later,
                 stride[axis]);
  };
  std::vector<Tensor> terms;
  for (std::int64_t r = 0; r < w.size(2); ++r) {
    for (std::int64_t c = 0; c < w.size(3); ++c) {
      const Tensor seen = under(under(padded, 0, r), 1, c);
      const Tensor term = matmul(reshape(select(select(w, 3, c), 2, r), {groups, -1, w.size(1)}),
                                 reshape(seen, {x.size(0), groups, w.size(1), -1}));
      terms.push_back(reshape(term, seen.shape().replaced(1, w.size(0))));
    }
  }
  return sum(stack(terms), 0);
}

TEST_P(Kernels, ConvolutionsAndTheirGradientsAreExactAcrossBlocksOfRows) {
  struct Case {
    Dims images, weight, stride, padding, dilation;
  };
  const Case cases[] = {{{2, 3, 29, 37}, {5, 3, 3, 3}, {1, 1}, {1, 1}, {1, 1}},
                        {{1, 4, 70, 21}, {6, 2, 4, 2}, {1, 2}, {5, 0}, {1, 3}},
                        {{2, 3, 61, 30}, {3, 1, 3, 3}, {2, 1}, {0, 2}, {2, 1}},
                        {{2, 19, 4, 5}, {35, 19, 3, 2}, {1, 1}, {1, 1}, {1, 1}},
                        {{1, 9, 3, 530}, {33, 9, 2, 1}, {1, 1}, {0, 0}, {1, 1}}};
  for (const DType dtype : {DType::kF32, DType::kF64}) {
    for (const auto& [images, weight, stride, padding, dilation] : cases) {
      SCOPED_TRACE(to_string(images));
      const Tensor x = set_requires_grad(small_integers(images, dtype));
      const Tensor w = set_requires_grad(small_integers(weight, dtype));
      const Tensor bias = small_integers(weight[0], dtype);
      const std::int64_t groups = images[1] / weight[1];
      const Tensor got = conv2d(x, w, bias, stride, padding, dilation, groups);
      const Tensor wanted =
          conv2d_by_taps(x, w, stride, padding, dilation, groups) + view(bias, {-1, 1, 1});
      EXPECT_EQ(differences(got, wanted), 0);
      backward(got - wanted, small_integers(got.shape(), dtype));
      EXPECT_EQ(differences(grad(x).value(), zeros(images)), 0);
      EXPECT_EQ(differences(grad(w).value(), zeros(weight)), 0);
    }
  }
}

TEST_P(Kernels, ReductionsMeetEveryElementOnce) {
  for (const std::int64_t length : {7, 8, 31, 32, 43, 127, 129, 16'385}) {
    const Tensor line = to(arange(length), DType::kF64);
    const Tensor wanted = full({}, length * (length - 1) / 2, DType::kF64);
    EXPECT_EQ(differences(sum(line), wanted), 0) << length;
    EXPECT_EQ(differences(sum(stack({line, line, line}, 1), 0), expand(wanted, 3)), 0) << length;
  }
  const Tensor peaks = to(eq(unsqueeze(arange(75), 1), arange(75)), DType::kF32);
  EXPECT_EQ(differences(amax(peaks, 1), ones(75)), 0);
  EXPECT_EQ(differences(argmin(-peaks, 1), arange(75)), 0);
  const Tensor with_nan = amin(log(1 - 2 * peaks), 1);
  EXPECT_EQ(differences(with_nan, with_nan), 75);
}

TEST_P(Kernels, TransposedOperandsCrossTheEdgesOfTiles) {
  const Tensor x = permute(view(to(arange(3L * 70 * 131), DType::kF32), {3, 70, 131}), {0, 2, 1});
  const Tensor wanted =
      view(arange(3) * 70 * 131, {3, 1, 1}) + view(arange(131), {131, 1}) + arange(70) * 131;
  EXPECT_EQ(differences(contiguous(x), wanted), 0);
  EXPECT_EQ(differences(to(x, DType::kI32), wanted), 0);
  EXPECT_EQ(differences(x - wanted, zeros(x.shape())), 0);
  const Tensor doubles = transpose(to(transpose(wanted, 1, 2), DType::kF64), 1, 2);
  EXPECT_EQ(differences(x + doubles, 2 * wanted), 0);
}

INSTANTIATE_TEST_SUITE_P(Each, Kernels,
                         testing::Values(InstructionSet::kDefault, InstructionSet::kAvx2,
                                         InstructionSet::kAvx512),
                         [](const auto& each) { return std::string(to_string(each.param)); });

TEST(InstructionSets, AreNamedInAnyCaseAndOtherNamesAreRefused) {
  EXPECT_EQ(instruction_set_named(" AVX2\r\n"), InstructionSet::kAvx2);
  EXPECT_THAT([] { instruction_set_named("neon"); },
              testing::ThrowsMessage<ValueError>(testing::HasSubstr("default, avx2 or avx512")));
}

TEST(InstructionSetsDeathTest, TheEnvironmentChoosesTheFirst) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_with_set = [](const char* setting) {
    setenv("STRAIN_CPU", setting, 1);
    try {
      std::_Exit(item<float>(ones(1) + 1) == 2 ? static_cast<int>(instruction_set()) : 9);
    } catch (const ValueError& error) {
      std::fputs(error.what(), stderr);
      std::_Exit(7);
    }
  };
  EXPECT_EXIT(exit_with_set("Default"), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_with_set("sse9"), testing::ExitedWithCode(7), "STRAIN_CPU");
}

}  // namespace
}  // namespace strain

// The ops that the native engine lacks, on an engine that gives whatever a test tells it to.

#include "fuzz/model/blocks.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

using Results = std::vector<std::vector<double>>;

class Told final : public Tampered {
 public:
  explicit Told(Results results) : results_(std::move(results)) {
    declared.dtypes.emplace_back("i8");
  }

  bool supports(std::string_view /*op*/, Form /*form*/) const override { return true; }
  // It never reads an operand, so bytes of either kind will do.
  Handle wrap(const Buffer& buffer) override {
    Buffer plain = buffer;
    if (plain.layout.dtype == DType::i8) plain.layout.dtype = DType::u8;
    return Tampered::wrap(plain);
  }
  Handles apply(const Call& call) override {
    Handles made;
    for (std::size_t k = 0; k < results_.size(); ++k) {
      const Ints& shape = call.results.at(k).shape;
      ::strain::Dims dims;
      for (const std::int64_t size : shape) dims.push_back(size);
      const bool is_index = call.results[k].dtype == DType::i64;
      made.emplace_back(
          to(tensor(results_[k], dims), is_index ? ::strain::DType::kI64 : ::strain::DType::kF32));
    }
    return made;
  }

 private:
  Results results_;
};

/// The last line's outcome, or "wrong".
std::string given(
    const std::string& lines, const Results& results, const Edit& edit = [](Contract&) {}) {
  Told adapter(results);
  edit(adapter.declared.contract);
  const std::string outcomes = outcomes_on(adapter, program_of(lines));
  return outcomes.find(':') != std::string::npos ? "wrong" : outcomes.substr(outcomes.size() - 1);
}

TEST(Residual, PassesAFarSolutionOfANearProblemAndNoOther) {
  // The solution is (1, 1), and the matrix hardly sees a step along (1, -1).
  const std::string lines =
      "a = tensor shape=[2,2] values=[1,1,1,1.0009765625]\n"
      "b = tensor shape=[2,1] values=[2,2.0009765625]\nx = solve a b";
  EXPECT_EQ(given(lines, {{1, 1}}), "p");
  EXPECT_EQ(given(lines, {{1.001, 0.999}}), "p");
  EXPECT_EQ(given(lines, {{1.001, 1}}), "wrong");
}

TEST(Residual, LeavesASingularMatrixOpen) {
  EXPECT_EQ(given("a = tensor shape=[2,2] values=[1,2,2,4]\nx = inv a", {{9, 9, 9, 9}}), "U");
}

TEST(Residual, TakesVectorsOfEitherSignIfTheirPartnersAgree) {
  const std::string a = "a = tensor shape=[2,2] values=[3,0,0,2]\n";
  const std::vector<double> same = {1, 0, 0, 1};
  const std::vector<double> turned = {-1, 0, 0, 1};
  EXPECT_EQ(given(a + "u, s, v = svd a", {turned, {3, 2}, turned}), "p");
  EXPECT_EQ(given(a + "u, s, v = svd a", {turned, {3, 2}, same}), "wrong");
  EXPECT_EQ(given(a + "u, s, v = svd a", {{0, 1, 1, 0}, {2, 3}, {0, 1, 1, 0}}), "wrong");
  EXPECT_EQ(given(a + "q, r = qr a", {turned, {-3, 0, 0, 2}}), "p");
  EXPECT_EQ(given(a + "q, r = qr a", {{3, 0, 0, 1}, {1, 0, 0, 2}}), "wrong");
}

TEST(Residual, TakesAnyBasisForEqualEigenvalues) {
  const std::string lines = "a = tensor shape=[2,2] values=[2,77,0,2]\nw, v = eigh a";
  EXPECT_EQ(given(lines, {{2, 2}, {0.6, 0.8, -0.8, 0.6}}), "p");
  EXPECT_EQ(given(lines, {{2, 2}, {0.6, 0.6, 0.8, 0.8}}), "wrong");
}

TEST(Blocks, GiveAnExactProductOfDataThatQuantisesExactly) {
  // 18 bytes of 0x3C are a scale of 1.05859375, with the levels 12 - 8 and then 3 - 8.
  const std::string blocks =
      "w = tensor dtype=i8 shape=[1,18] value=60\ny = block_linear x w format=q4_0";
  const double ones = 1.05859375 * 16 * (4 - 5);
  const Edit quantizing = with(&Contract::narrows_factors);
  EXPECT_EQ(given("x = tensor shape=[32] value=127\n" + blocks, {{127 * ones}}, quantizing), "p");
  EXPECT_EQ(given("x = tensor shape=[32] value=127\n" + blocks, {{127 * ones + 1}}, quantizing),
            "wrong");
  EXPECT_EQ(given("x = tensor shape=[32] value=1\n" + blocks, {{ones + 0.25}}, quantizing), "p");
  EXPECT_EQ(given("x = tensor shape=[32] value=1\n" + blocks, {{ones + 0.25}}), "wrong");
}

TEST(Blocks, UseEveryBitOfEveryFormat) {
  Random random(3);
  for (const BlockFormat& format : kBlockFormats) {
    std::vector<std::uint8_t> block(format.bytes);
    const auto weights = [&] {
      std::vector<double> all(format.weights);
      for (int at = 0; at < format.weights; ++at)
        all[at] = format.weight(block, at).scaled - format.weight(block, at).offset;
      return all;
    };
    std::vector<bool> matters(8 * format.bytes);
    for (int trial = 0; trial < 6; ++trial) {
      for (std::uint8_t& byte : block) byte = random.below(256);
      std::fill_n(block.begin() + format.first_scale, format.scale_bytes, 0x30);
      const std::vector<double> before = weights();
      for (std::size_t bit = 0; bit < matters.size(); ++bit) {
        if (matters[bit]) continue;
        block[bit / 8] ^= 1U << bit % 8;
        matters[bit] = weights() != before;
        block[bit / 8] ^= 1U << bit % 8;
      }
    }
    EXPECT_EQ(std::ranges::count(matters, false), 0) << format.name;
  }
}

TEST(Count, KeepsALineFromTheEngineUnlessTheDataGivesIt) {
  const std::string x = "x = tensor shape=[3] values=[5,0,7]\ny = nonzero x count=";
  EXPECT_EQ(given(x + "2", {{0, 2}}), "p");
  EXPECT_EQ(given(x + "2", {{0, 1}}), "wrong");
  EXPECT_EQ(given(x + "1", {{0}}), "S");
}

TEST(MixedFactors, AreJudgedWhereTheContractHasThem) {
  const std::string lines =
      "x = tensor shape=[1] value=1.0001\nw = tensor dtype=f16 shape=[1,1] value=3\ny = linear x w";
  const Edit narrowing = [](Contract& contract) {
    contract.mixes_factors = contract.narrows_factors = true;
  };
  EXPECT_EQ(given(lines, {{3.0003}}, with(&Contract::mixes_factors)), "p");
  EXPECT_EQ(given(lines, {{3}}, with(&Contract::mixes_factors)), "wrong");
  EXPECT_EQ(given(lines, {{3}}, narrowing), "p");
  EXPECT_EQ(given(lines, {{3.01}}, narrowing), "wrong");
}

TEST(F8, StoresEachValueAsItWasRead) {
  for (const DType dtype : {DType::f8e4m3, DType::f8e5m2}) {
    Real largest = 0;
    for (int bits = 0; bits < 256; ++bits) {
      auto byte = static_cast<std::byte>(bits);
      const Real value = load(&byte, 0, dtype);
      store(value, &byte, 0, dtype);
      EXPECT_TRUE(std::isnan(value) ? std::isnan(load(&byte, 0, dtype))
                                    : byte == static_cast<std::byte>(bits))
          << bits;
      if (std::isfinite(value)) largest = std::max(largest, value);
    }
    EXPECT_EQ(largest, format_of(dtype).max);
  }
  EXPECT_EQ(rounded(17.0, DType::f8e4m3), 16);
  EXPECT_EQ(rounded(19.0, DType::f8e4m3), 20);
}

}  // namespace
}  // namespace strain::fuzz

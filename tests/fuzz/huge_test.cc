// Tensors with `gap=` and `lead=`.

#include "fuzz/program/text.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

/// It keeps each stride in 32 bits.
class Narrow final : public Tampered {
 public:
  Handle wrap(const Buffer& buffer) override {
    Buffer narrowed = buffer;
    for (std::int64_t& stride : narrowed.layout.strides)
      stride = static_cast<std::uint32_t>(stride);
    return Tampered::wrap(narrowed);
  }
};

TEST(HugeTensors, ShowAnOffsetThatIsKeptIn32Bits) {
  const std::string lines = "x = tensor shape=[2,3] fill=nonzero gap=4294967296\ny = neg x";
  EXPECT_EQ(outcomes_of(lines), "pp");
  Narrow narrow;
  EXPECT_THAT(outcomes_on(narrow, program_of(lines)), testing::StartsWith("neg: wrong value"));
}

TEST(HugeTensors, AreJudgedByTheLastRowsOfTheirResult) {
  const std::string lines = "x = tensor shape=[2,3] fill=nonzero lead=70000\ny = neg x\nz = abs y";
  EXPECT_EQ(outcomes_of(lines), "ppS");
  const auto stops_early = after("neg", [](const Native&, const Native& y) {
    fill_(narrow(y, 0, 65536, y.size(0) - 65536), 0);
    return y;
  });
  EXPECT_THAT(outcomes_of(lines, stops_early), testing::StartsWith("neg: wrong value"));
  const auto wraps =
      after("neg", [](const Native&, const Native& y) { return narrow(y, 0, 0, 4466); });
  EXPECT_THAT(outcomes_of(lines, wraps), testing::StartsWith("neg: wrong shape"));
}

TEST(HugeTensors, AreOnlyReadWhereZerosChangeNothing) {
  const std::string x = "x = tensor shape=[2,3] fill=nonzero lead=1000\n";
  for (const char* line :
       {"y = sum x", "y = mean x dim=1", "y = softmax x dim=-1", "y = add x other=1"})
    EXPECT_EQ(outcomes_of(x + line), "pp") << line;
  for (const char* line : {"y = mean x", "y = softmax x dim=0", "y = flip x dims=[0]", "neg_ x",
                           "y = transpose x dim0=0 dim1=1", "y = add x x"})
    EXPECT_EQ(outcomes_of(x + line), "pS") << line;
  EXPECT_EQ(under(without(&Contract::takes_huge_tensors), x + "y = sum x"), "pS");
}

TEST(HugeTensors, AreRefusedPastTheirLimit) {
  for (const auto& [attributes, words] :
       {std::pair("gap=8589934592", "2^33"), std::pair("lead=9223372036854775807", "2^33"),
        std::pair("gap=-1", "negative"), std::pair("gap=1 lead=1", "not both"),
        std::pair("lead=1 strides=[1,2]", "contiguous")}) {
    EXPECT_THAT([&] { program_of(std::string("x = tensor shape=[2,3] value=1 ") + attributes); },
                testing::ThrowsMessage<ProgramError>(testing::HasSubstr(words)));
  }
}

}  // namespace
}  // namespace strain::fuzz

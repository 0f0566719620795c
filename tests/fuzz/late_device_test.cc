#include "fuzz/engines/native/late_device.h"

#include "fuzz/generator/generator.h"
#include "fuzz/program/printer.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

TEST(LateDevice, RunsGeneratedProgramsWithNoFinding) {
  Tampered adapter;
  adapter.configure("device", "simulated");
  const Vocabulary vocabulary(adapter, {});
  Oracle oracle(adapter);
  Random random(1);
  Outcomes outcomes;
  for (int count = 0; count < 500; ++count) {
    const Program program = generate(vocabulary, random);
    Observer prober;
    const std::optional<Finding> finding = oracle.judge(program, outcomes, prober);
    ASSERT_FALSE(finding) << render(*finding, "native", "") << print_program(program);
  }
  EXPECT_GT(std::ranges::count(outcomes.letters, 'p'), 2000);
}

TEST(LateDevice, SpoilsTheOperandThatAKernelDoesNotName) {
  LateDevice device;
  std::array<float, 2> values = {1, 2};
  std::vector<::strain::Buffer> buffers;
  std::vector<Native> operands;
  for (float& value : values) {
    buffers.push_back(::strain::Buffer::borrow(LateDevice::kDevice, &value, sizeof value));
    operands.push_back(from_buffer(buffers.back(), ::strain::DType::kF32, {1}, {1}));
  }
  const auto sum_naming = [&](const std::vector<::strain::Buffer>& reads) {
    float total = 0;
    device.run(operands, [&] {
      current_stream(LateDevice::kDevice).launch("sum", reads, {}, [&] {
        total = values[0] + values[1];
      });
    });
    return total;
  };
  EXPECT_EQ(sum_naming(buffers), 3);
  EXPECT_TRUE(std::isnan(sum_naming({buffers[0]})));
  EXPECT_TRUE(std::isnan(sum_naming({buffers[1]})));
  EXPECT_EQ(values, (std::array<float, 2>{1, 2}));
}

}  // namespace
}  // namespace strain::fuzz

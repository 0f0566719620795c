// Large products, and sizes at the constants that an engine compares with.

#include <gtest/gtest.h>

#include <set>

#include "fuzz/generator/generator.h"
#include "fuzz/generator/thresholds.h"
#include "fuzz/ops/scope.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/printer.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

/// A product is taken term by term if its operands need gradients.
Numbers product_of(const Line& line, Plan plan, std::vector<Numbers> inputs, bool by_terms) {
  Tape tape(false, Precision::enough);
  tape.begin_line(std::array{plan.compute}, {});
  for (Number& x : inputs.back()) x.node = by_terms ? tape.new_node() : kNoNode;
  Evaluation e{line, plan, Math(plan.compute, kAnyContract, nullptr), std::move(inputs), {}, {}};
  e.out.emplace_back(count(plan.results[0].shape));
  line.op.formula(e);
  return e.out[0];
}

TEST(Products, InBulkHaveTheValuesAndBoundsOfTheirTerms) {
  struct Everything final : Tampered {
    bool supports(std::string_view op, Form /*form*/) const override {
      return find_op(op)->multiplies;
    }
  } engine;
  const Vocabulary vocabulary(engine, {});
  Random random(1);
  std::set<std::string_view> compared;
  int exact = 0;
  int bounded = 0;
  for (int trial = 0; trial < 400; ++trial) {
    const DType dtype = random.pick({DType::f32, DType::f32, DType::f64, DType::bf16, DType::i32});
    Scope scope(engine.declared);
    const Program program = generate(vocabulary, {dtype, Scale::tiny, false, 0}, random);
    for (const Instruction& instruction : program) {
      const std::optional<Line> line = scope.resolve(instruction);
      if (!line || !instruction.comment.empty()) break;
      const Plan plan = scope.judge(*line);
      if (line->op.multiplies) {
        // In f32, sums of the largest of these are no longer exact.
        const std::int64_t most = dtype == DType::bf16 ? 9 : random.pick({4, 1500, 5000});
        std::vector<Numbers> inputs;
        for (const Tensor* operand : line->operands) {
          for (Number& x : inputs.emplace_back(operand->count())) x = {random.between(-most, most)};
        }
        const Numbers bulk = product_of(*line, plan, inputs, false);
        const Numbers terms = product_of(*line, plan, inputs, true);
        for (std::size_t at = 0; at < bulk.size(); ++at) {
          ASSERT_EQ(Real{bulk[at].value}, Real{terms[at].value}) << print_program(program);
          ASSERT_EQ(bulk[at].radius, terms[at].radius) << print_program(program);
          ++(bulk[at].is_exact() ? exact : bounded);
        }
        compared.insert(line->op.name);
      }
      scope.simulate(*line, plan);
    }
  }
  EXPECT_EQ(compared.size(), vocabulary.ops().size());
  EXPECT_GT(exact, 1000);
  EXPECT_GT(bounded, 1000);
}

TEST(Generator, FindsAFaultThatNeedsThreeLongDimsAndATransposedFactor) {
  const Tampered::Apply fault = [](Adapter& native, const Call& call) {
    Handles results = native.apply(call);
    const Layout left = native.describe(*call.operands[0]).layout;
    const Layout right = native.describe(*call.operands[1]).layout;
    if (std::min({left.shape[0], left.shape[1], right.shape[1]}) > 64 &&
        right.strides[0] < right.strides[1])
      add_(select(select(std::any_cast<const Native&>(results[0]), 0, 64), 0, 64), 1);
    return results;
  };
  const Vocabulary vocabulary(Tampered(), {"mm"});
  Random random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const Program program = generate(vocabulary, {DType::f32, Scale::tiled, false, 0}, random);
    Outcomes outcomes;
    if (!judge(program, fault, outcomes)) continue;
    EXPECT_EQ(detail(finding_in(program, fault), "element").substr(0, 7), "[64,64]");
    return;
  }
  FAIL() << "no program shows it";
}

/// The sizes of the tensors in 100 programs.
std::set<std::int64_t> sizes_from(const Thresholds& thresholds) {
  const Vocabulary vocabulary(Tampered(), {"neg"});
  Random random(1);
  std::set<std::int64_t> sizes;
  for (int trial = 0; trial < 100; ++trial) {
    for (const Instruction& line : thresholds.aim(vocabulary, random)) {
      if (role_of(line) != Role::create) continue;
      for (const std::int64_t size : arguments_of(line).ints("shape")) sizes.insert(size);
    }
  }
  return sizes;
}

TEST(Thresholds, GiveAnOpTheSizesThatItsCodeComparesWith) {
  const auto thresholds = std::make_unique<Thresholds>();
  EXPECT_FALSE(sizes_from(*thresholds).contains(778));
  thresholds->add(*find_op("neg"), std::array<std::uint32_t, 2>{777, 1U << 30U});
  const std::set<std::int64_t> sizes = sizes_from(*thresholds);
  EXPECT_TRUE(sizes.contains(777) && sizes.contains(778));
  EXPECT_LT(*sizes.rbegin(), 1 << 20);
}

}  // namespace
}  // namespace strain::fuzz

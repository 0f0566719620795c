// The model's arithmetic, held against itself: double against Real, and slopes against values.

#include <gtest/gtest.h>

#include <array>

#include "fuzz/generator/generator.h"
#include "fuzz/ops/scope.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/program/printer.h"

#include "tests/fuzz/tampered.h"

namespace strain::fuzz {
namespace {

/// A line's first result, and the gradient of the sum of that for each element of the operands.
struct Outputs {
  Numbers values;
  Numbers gradients;
};

Outputs run_formula(const Line& line, Plan plan, std::vector<Numbers> inputs,
                    const Contract& contract = {}, Precision precision = Precision::enough) {
  Tape tape(false, precision);
  const std::array dtypes = {plan.compute};
  const bool tracks = is_floating(plan.compute) && is_floating(plan.results[0].dtype);
  const Math math(plan.compute, contract, tracks ? &tape : nullptr, precision);
  tape.begin_line(dtypes, {});
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if ((plan.unconverted >> k & 1U) != 0) continue;
    for (Number& x : inputs[k]) {
      x = math.convert(x, line[k].dtype);
      if (tracks) x.node = tape.new_node();
    }
  }
  tape.begin_line(dtypes, {tape.last_line()});
  for (const Numbers& input : inputs) {
    for (const Number& x : input) {
      if (x.is_tracked()) tape.read(x.node);
    }
  }
  Evaluation e{line, plan, math, std::move(inputs), {}, {}};
  for (const Result& result : plan.results) e.out.emplace_back(count(result.shape));
  line.op.formula(e);
  Outputs outputs{e.out[0], {}};
  for (Number& seed : e.out[0]) seed = {1, 0, seed.node};
  tape.sweep(e.out[0], tape.last_line(),
             [&](std::int32_t, const Numbers& gradients) { outputs.gradients = gradients; });
  return outputs;
}

struct Counts {
  int exact = 0;
  int bounded = 0;
  /// Real can see that a value is a trifle beyond some limit, where double has it on the limit.
  int decided_in_double_alone = 0;
};

/// `quick` must allow all that `wide` does, and hardly more.
testing::AssertionResult agree(const Number& quick, const Number& wide, DType dtype,
                               Counts& counts) {
  if (!wide.is_known()) {
    counts.decided_in_double_alone += quick.is_known() ? 1 : 0;
    return testing::AssertionSuccess();
  }
  ++(wide.is_exact() ? counts.exact : counts.bounded);
  const Real overflow = 2 * format_of(dtype).max;
  const Real apart = std::fabs(quick.value - wide.value);
  bool holds = quick.is_exact() && is_same(quick.value, wide.value);
  if (is_floating(dtype) && std::isfinite(wide.value) && std::fabs(wide.value) > overflow) {
    holds = quick.is_known() && apart < 0x1p-30 * wide.size();
  } else if (!wide.is_exact()) {
    holds = quick.radius >= (wide.radius + (std::isfinite(apart) ? apart : 0)) * (1 - 0x1p-40) &&
            quick.radius <= wide.radius * (1 + 0x1p-16) &&
            (std::isfinite(apart) || is_same(quick.value, wide.value));
  }
  if (holds) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << std::hexfloat << Real{quick.value} << " +- " << quick.radius << " in double, and "
         << Real{wide.value} << " +- " << wide.radius << " in Real";
}

/// The operands as `tensor` lines gave them, or as a whole run may know them.
std::vector<Numbers> inputs_of(const Line& line, bool inexact) {
  std::vector<Numbers> inputs;
  for (const Tensor* operand : line.operands) {
    inputs.push_back(read_shadow(*operand));
    if (!inexact || !is_floating(operand->dtype) || line.op.picks) continue;
    const Format& format = format_of(operand->dtype);
    for (Number& x : inputs.back()) {
      if (x.is_finite()) x = Number::around(x.value, x.size() * format.roundoff + format.tiny);
    }
  }
  return inputs;
}

TEST(Precision, DoubleAllowsWhatRealDoesAndKeepsExactResultsExact) {
  const Tampered native;
  const Vocabulary vocabulary(native, {});
  const EngineInfo engine{};
  Random random(1);
  Arena arena;
  Counts values;
  Counts gradients;
  for (int trial = 0; trial < 2000; ++trial) {
    const Program program = generate(vocabulary, random);
    const Contract contract{.accumulates_in_f32 = random.percent(80),
                            .flushes_subnormals = random.percent(20),
                            .has_usual_kinks = random.percent(50)};
    Scope scope(engine);
    arena.reset();
    for (const Instruction& instruction : program) {
      // Only the lines on declared tensors and their views are resolved.
      const std::optional<Line> line = scope.resolve(instruction);
      if (!line || !instruction.comment.empty()) continue;
      const Plan plan = scope.judge(*line);
      if (!plan.has_result() || work_of(*line, plan) > 5000) continue;
      if (line->op.role == Role::create) {
        scope.commit(*line, plan, {declare(*line, plan, arena)});
      } else if (plan.aliasing == Aliasing::view) {
        scope.simulate(*line, plan);
      } else if (line->op.formula && format_of(plan.compute).bytes <= 4) {
        const std::vector<Numbers> inputs = inputs_of(*line, random.percent(30));
        const Outputs quick = run_formula(*line, plan, inputs, contract);
        const Outputs wide = run_formula(*line, plan, inputs, contract, Precision::widest);
        for (const auto part : {&Outputs::values, &Outputs::gradients}) {
          for (std::size_t at = 0; at < (wide.*part).size(); ++at) {
            const bool is_value = part == &Outputs::values;
            ASSERT_TRUE(agree((quick.*part).at(at), (wide.*part)[at], plan.compute,
                              is_value ? values : gradients))
                << (is_value ? "value " : "gradient ") << at << " of "
                << print_instruction(instruction) << "\n"
                << print_program(program);
          }
        }
      }
    }
  }
  EXPECT_GT(values.exact, 10'000);
  EXPECT_GT(values.bounded, 10'000);
  EXPECT_GT(gradients.bounded, 10'000);
  for (const Counts& counts : {values, gradients})
    EXPECT_LT(counts.decided_in_double_alone, counts.bounded / 1000);
}

TEST(Precision, DoubleTakesNoRoundedResultForAnExactOne) {
  const Math f32(DType::f32, kAnyContract, nullptr);
  // Each of these rounds, in double, to a number that f32 holds.
  EXPECT_FALSE(f32.add({0x1p60}, {1}).is_exact());
  EXPECT_FALSE(f32.sum(Numbers{{0x1p60}, {1}, {-0x1p60}}).is_exact());
  EXPECT_FALSE(f32.mul({0, 0x1p-1074}, {0.25}).is_exact());
  EXPECT_FALSE(f32.convert({(std::int64_t{1} << 60) + 1}, DType::i64).is_exact());
  EXPECT_TRUE(f32.apply(kExp, {800}).is_finite());
  EXPECT_GT(f32.apply(kExp, {-800}).value, 0);
  // By way of double this is a tie of f32, and goes down.
  EXPECT_EQ(f32.nearest({(std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1}, DType::i64).value,
            0x1.000002p60);
  EXPECT_EQ(Math(DType::i32, kAnyContract, nullptr).mul({INT32_MAX}, {INT32_MAX}).value, 1);
}

TEST(PackedReal, GivesBackEveryBitOfAValueOfAnySize) {
  Random random(2);
  for (int trial = 0; trial < 20'000; ++trial) {
    const auto bits = static_cast<std::int64_t>(random.bits());
    ASSERT_EQ(integer_of(PackedReal(bits)), bits);
    const auto exponent = static_cast<int>(trial % 2 == 0 ? random.between(-1200, 1100)
                                                          : random.between(-16'000, 16'000));
    const Real value =
        std::ldexp(static_cast<Real>(random.percent(10) ? ~(random.bits() % 4096) : random.bits()),
                   exponent) *
        random.pick({1, -1});
    ASSERT_EQ(Real{PackedReal(value)}, value);
    ASSERT_EQ(PackedReal(value).is_double(), static_cast<double>(value) == value);
  }
}

// A row gives a function and its slope apart. This holds them together, with no engine.
TEST(Ops, HaveSlopesThatFitTheirValues) {
  const EngineInfo engine{};
  Scope scope(engine);
  const Instruction tensor{
      .results = {"x"},
      .op = "tensor",
      .attributes = {{"dtype", "f64"}, {"shape", list_of({1})}, {"value", 1.0}}};
  const Line declaration = scope.resolve(tensor).value();
  scope.simulate(declaration, scope.judge(declaration));
  for (const Op& op : op_table()) {
    if (op.family != Family::unary || !op.dtypes.has(DType::f64)) continue;
    const Instruction instruction{.op = std::string(op.name), .operands = {"x"}};
    const Line line = scope.resolve(instruction).value();
    if (!is_floating(scope.judge(line).results.at(0).dtype)) continue;
    const auto at = [&](double x) { return run_formula(line, scope.judge(line), {Numbers{{x}}}); };
    int judged = 0;
    for (const double x : {-1.7, -0.3, 0.4, 2.1}) {
      const Number slope = at(x).gradients.at(0);
      if (!slope.is_known()) continue;
      constexpr double kStep = 0x1p-20;
      const Real rise = at(x + kStep).values[0].value - at(x - kStep).values[0].value;
      EXPECT_NEAR(slope.value, rise / (2 * kStep), 1e-8) << op.name << " at " << x;
      ++judged;
    }
    EXPECT_GT(judged, 0) << op.name;
  }
}

}  // namespace
}  // namespace strain::fuzz

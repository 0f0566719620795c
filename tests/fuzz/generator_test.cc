#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "fuzz/generator/builder.h"
#include "fuzz/generator/generator.h"
#include "fuzz/generator/mutator.h"
#include "fuzz/ops/check.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/oracle.h"
#include "fuzz/program/printer.h"
#include "tests/fuzz/tampered.h"

namespace strain::fuzz {
namespace {

/// To the last bit, even that of a NaN.
template <typename Variant>
bool is_identical(const Variant& a, const Variant& b) {
  if (a.index() != b.index()) return false;
  if (const double* real = std::get_if<double>(&a))
    return std::bit_cast<std::uint64_t>(*real) == std::bit_cast<std::uint64_t>(std::get<double>(b));
  if constexpr (std::is_same_v<Variant, Value>) {
    if (const List* list = std::get_if<List>(&a))
      return std::ranges::equal(*list, std::get<List>(b), is_identical<Scalar>);
  }
  return a == b;
}

bool reads_alike(const Instruction& a, const Instruction& b) {
  return std::tie(a.results, a.op, a.operands, a.out, a.comment) ==
             std::tie(b.results, b.op, b.operands, b.out, b.comment) &&
         std::ranges::equal(a.attributes, b.attributes, [](const auto& one, const auto& other) {
           return one.key == other.key && is_identical(one.value, other.value);
         });
}

/// Programs as a campaign makes them: new ones, mutants and crosses, each read back from its text.
std::vector<Program> breed(const Vocabulary& vocabulary, std::uint64_t seed, std::size_t count) {
  Random random(seed);
  std::vector<Program> programs = {generate(vocabulary, random)};
  while (programs.size() < count) {
    const Program& parent = random.among(programs);
    const Program& other = random.among(programs);
    const Program child = random.percent(80) ? mutate(parent, vocabulary, random)
                                             : cross(parent, other, vocabulary, random);
    programs.push_back(load_program(print_program(child)));
    // A worker runs the program that it made, and a replay runs its text.
    EXPECT_TRUE(std::ranges::equal(child, programs.back(), reads_alike)) << print_program(child);
  }
  return programs;
}

struct Tally final : Observer {
  void leave(const Instruction& instruction, Outcome outcome, std::string_view why) override {
    if (outcome == Outcome::passed) passed.insert(find_op(instruction.op));
    if (role_of(instruction) == Role::grad) ++gradients[outcome];
    if (!is_meant_valid(instruction)) return;
    ++meant_valid;
    if (outcome == Outcome::passed || outcome == Outcome::undecided) {
      ++accepted;
    } else {
      others += print_instruction(instruction) + ": " + std::string(why) + "\n";
    }
  }

  std::string others;
  std::set<const Op*> passed;
  std::map<Outcome, int> gradients;
  int meant_valid = 0;
  int accepted = 0;
};

TEST(Generator, MakesValidProgramsOfEveryOpThatTheNativeEnginePasses) {
  Tampered native;
  Oracle oracle(native);
  Tally tally;
  Observer prober;
  int broken = 0;
  const Vocabulary vocabulary(native, {});
  const std::vector<Program> programs = breed(vocabulary, 1, 1500);
  for (const Program& program : programs) {
    const std::optional<Finding> finding = oracle.judge(program, tally, prober);
    ASSERT_FALSE(finding) << render(*finding, "native", "") << print_program(program);
    const auto breaks = std::count_if(program.begin(), program.end(), [](const Instruction& line) {
      return line.comment == kBroken;
    });
    ASSERT_LE(breaks, 1) << print_program(program);
    broken += static_cast<int>(breaks);
  }
  EXPECT_GE(100 * tally.accepted, 99 * tally.meant_valid);
  EXPECT_LT(7 * tally.gradients[Outcome::undecided], tally.gradients[Outcome::passed]);
  EXPECT_NEAR(broken / static_cast<double>(programs.size()), 0.1, 0.05);
  for (const Op& op : op_table()) {
    const bool is_offered =
        op.role != Role::compute || std::ranges::count(vocabulary.ops(), &op) > 0;
    EXPECT_EQ(tally.passed.contains(&op), is_offered) << op.name;
  }
}

// An op whose formula, rule or proposal were idle would pass anything, and would show here.
TEST(Generator, FindsASpoiledResultOfEveryOp) {
  const Vocabulary vocabulary(Tampered(), {});
  ASSERT_FALSE(vocabulary.ops().empty());
  for (const Op* row : vocabulary.ops()) {
    const Op& op = *row;
    Tampered spoiling([](Adapter& native, const Call& call) {
      std::vector<Handle> results = native.apply(call);
      const Description result = native.describe(results[0]);
      if (count(result.layout.shape) == 0) return results;
      auto* memory = static_cast<std::byte*>(const_cast<void*>(result.storage));
      const Layout& layout = result.layout;
      store(load(memory, layout.offset, layout.dtype) == 1 ? 0 : 1, memory, layout.offset,
            layout.dtype);
      return results;
    });
    Oracle oracle(spoiling);
    Observer observer;
    const std::vector<Program> programs = breed(Vocabulary(spoiling, {op.spelling()}), 2, 8);
    EXPECT_TRUE(std::any_of(programs.begin(), programs.end(), [&](const Program& program) {
      const std::optional<Finding> finding = oracle.judge(program, observer, observer);
      return finding && finding->op == op.spelling();
    })) << op.name;
  }
}

TEST(Generator, WritesToAComputedTensorAfterBackwardHasUsedIt) {
  const Tampered native;
  const Vocabulary vocabulary(native, {});
  Random random(7);
  std::set<std::string> writers;
  for (int trial = 0; trial < 1000; ++trial) {
    std::set<std::string> computed;
    std::string used;
    for (const Instruction& line : generate(vocabulary, random)) {
      if (role_of(line) == Role::compute) computed.insert(line.results.begin(), line.results.end());
      if (role_of(line) == Role::backward && line.operands.size() == 2) used = line.operands[1];
      if (form_of(line) == Form::in_place && line.operands[0] == used && computed.contains(used))
        writers.insert(line.op);
    }
  }
  EXPECT_GE(writers.size(), 5U);
}

TEST(Generator, WritesThroughOutToATensorThatABackwardWillNeed) {
  const Tampered native;
  const Vocabulary vocabulary(native, {});
  Random random(7);
  std::set<std::string> writers;
  for (int trial = 0; trial < 3000; ++trial) {
    const Program program = generate(vocabulary, random);
    for (std::size_t k = 1; k < program.size(); ++k) {
      if (role_of(program[k]) != Role::backward) continue;
      std::size_t at = k - 1;
      while (at > 0 && role_of(program[at]) == Role::create) --at;
      const Instruction& write = program[at];
      if (!write.out.empty() && write.out == write.operands[0]) writers.insert(write.op);
    }
  }
  EXPECT_GE(writers.size(), 10U);
}

TEST(Generator, MakesProgramsThatReadBackForACompilerWithEveryOp) {
  struct Compiler final : Tampered {
    bool supports(std::string_view /*op*/, Form /*form*/) const override { return true; }
  } compiler;
  compiler.declared.runs_only_whole = true;
  std::set<std::string> used;
  for (const Program& program : breed(Vocabulary(compiler, {}), 4, 3000)) {
    for (const Instruction& line : program) used.emplace(find_op(line.op)->name);
  }
  EXPECT_GT(used.size(), 180U);
}

TEST(Generator, KeepsToTheOpsThatItIsGiven) {
  const Tampered native;
  std::set<std::string_view> used;
  for (const Program& program : breed(Vocabulary(native, {"add", "topk"}), 3, 100)) {
    for (const Instruction& line : program) {
      if (const Op* op = find_op(line.op); op->role == Role::compute) used.insert(op->name);
    }
  }
  EXPECT_EQ(used, (std::set<std::string_view>{"add", "topk"}));
}

TEST(Generator, GivesTheSameProgramsForTheSameSeed) {
  const Tampered native;
  const Vocabulary vocabulary(native, {});
  const auto last = [&](std::uint64_t seed) {
    return print_program(breed(vocabulary, seed, 30).back());
  };
  EXPECT_EQ(last(4), last(4));
  EXPECT_NE(last(4), last(5));
}

TEST(Generator, MakesAValidChildOfAnInvalidParent) {
  Tampered native;
  // A solver may rightly refuse its data.
  const Vocabulary vocabulary(native, {"mm", "neg", "view", "add", "sum", "transpose", "gather"});
  const Program parent = load_program(
      "strain 1\nx = tensor shape=[2,3] value=1\ny = mm x x\nz = neg y\nv = view x shape=[7]");
  Oracle oracle(native);
  Tally tally;
  Random random(6);
  for (int child = 0; child < 50; ++child) {
    Observer prober;
    ASSERT_FALSE(oracle.judge(load_program(print_program(mutate(parent, vocabulary, random))),
                              tally, prober));
  }
  EXPECT_EQ(tally.accepted, tally.meant_valid) << tally.others;
}

}  // namespace
}  // namespace strain::fuzz

#include <gmock/gmock.h>

#include "fuzz/generator/generator.h"
#include "fuzz/generator/mutator.h"
#include "fuzz/program/printer.h"
#include "tests/foreign/running.h"

namespace strain::fuzz {
namespace {

using testing::HasSubstr;

std::string whole(const std::string& lines, const Tampered::Apply& fault = {}) {
  return opened([](EngineInfo& info) { info.runs_only_whole = true; }, lines, fault);
}

const std::string kX = "x = tensor shape=[3] values=[1,3,2]\n";

TEST(WholeOnly, BlamesTheFirstWrongLine) {
  const std::string lines = kX + "y = exp x\nz = sum y";
  EXPECT_EQ(whole(lines), "ppp");
  EXPECT_EQ(whole(lines, giving("exp", 1)), "exp: wrong value, in a whole run");
}

TEST(WholeOnly, JudgesAnIndexThatNoTieLeavesOpen) {
  EXPECT_EQ(whole(kX + "y = argmax x"), "pp");
  EXPECT_THAT(whole(kX + "y = argmax x", giving("argmax", 2)), HasSubstr("argmax: wrong value"));
  const std::string tie = "x = tensor shape=[3] value=1\ny = argmax x";
  EXPECT_THAT(whole(tie, giving("argmax", 2)), HasSubstr("argmax: wrong value"));
  const auto picks_any = [](EngineInfo& info) {
    info.runs_only_whole = true;
    info.contract.picks_first_of_ties = false;
  };
  EXPECT_EQ(opened(picks_any, tie, giving("argmax", 2)), "pU");
}

TEST(WholeOnly, JudgesTheOrderOfInexactValuesWhoseBoundsAreApart) {
  const std::string apart = kX + "e = exp x\ny = argmax e";
  EXPECT_EQ(whole(apart), "ppp");
  EXPECT_THAT(whole(apart, giving("argmax", 2)), HasSubstr("argmax: wrong value"));
  EXPECT_EQ(whole(kX + "e = exp x\nv, i = topk e k=2\ndrop v"), "pppp");
  const std::string close = "x = tensor shape=[2] values=[1,1.0000001]\ne = exp x\n";
  EXPECT_THAT(whole(close + "y = argmax e", giving("argmax", 0)), testing::EndsWith("U"));
  EXPECT_THAT(whole(close + "v, i = sort e"), testing::EndsWith("U"));
}

TEST(WholeOnly, JudgesAWholePowerOfAnInexactNegativeValue) {
  const std::string lines = "x = tensor shape=[1] value=-1\ns = sin x\ny = pow s exponent=2";
  EXPECT_EQ(whole(lines), "ppp");
  EXPECT_THAT(whole(lines, giving("pow", 0.7)), HasSubstr("pow: wrong value"));
}

TEST(WholeOnly, JudgesTheInputsAndTheGapsInThem) {
  const auto writes = after("neg", [](const Native& x, const Native& y) {
    fill_(x, 0);
    return y;
  });
  EXPECT_THAT(whole(kX + "y = neg x", writes), HasSubstr("changes an earlier result"));
  const std::string gapped = "x = tensor shape=[2] strides=[2] value=1\nneg_ x";
  EXPECT_EQ(whole(gapped), "pp");
  const Tampered::Apply fills_the_gap = [](Adapter& native, const Call& call) {
    static_cast<float*>(const_cast<void*>(native.describe(*call.operands[0]).storage))[1] = 0;
    return native.apply(call);
  };
  EXPECT_THAT(whole(gapped, fills_the_gap), HasSubstr("writes outside"));
}

TEST(WholeOnly, LetsAWriteToAPartOfAnInputStoreTheRestAgain) {
  const auto storing = [](float value) -> Tampered::Apply {
    return [value](Adapter& native, const Call& call) {
      if (call.op == "neg")
        *static_cast<float*>(const_cast<void*>(native.describe(*call.operands[0]).storage)) = value;
      return native.apply(call);
    };
  };
  const std::string lines = "x = tensor shape=[2] values=[nan,1]\nv = slice x start=1\nneg_ v";
  EXPECT_EQ(whole(lines, storing(-NAN)), "ppp");
  EXPECT_THAT(whole(lines, storing(0)), HasSubstr("in a whole run"));
}

TEST(WholeOnly, JudgesGradients) {
  const std::string lines =
      "x = tensor shape=[] value=1 requires_grad=true\ny = sin x\nbackward y\ng = grad x\n";
  EXPECT_EQ(whole(lines + "z = neg g"), "ppppS");
  const auto steep = after("sin", [](const Native&, const Native& y) { return y + y - detach(y); });
  EXPECT_THAT(whole(lines, steep), HasSubstr("gradient of sin"));
}

TEST(WholeOnly, LeavesOutWhatAnEngineMayRefuse) {
  EXPECT_EQ(whole(kX + "y = mm x x\nz = neg y\nw = abs x"), "pSSp");
  EXPECT_EQ(whole(kX + "i = tensor dtype=i64 shape=[1] value=3\ny = gather x i dim=0\nabs x"),
            "ppSU");
  EXPECT_EQ(whole(kX + "y = mm x x"), "SS");
}

TEST(WholeOnly, GoesOnWithoutALineThatTheAdapterLacks) {
  const Tampered::Apply lacks = [](Adapter& native, const Call& call) {
    if (call.op == "exp") throw Unsupported("it is planted");
    return native.apply(call);
  };
  EXPECT_EQ(whole(kX + "y = exp x\nz = neg y\nw = abs x", lacks), "pnSp");
}

TEST(WholeOnly, DoesNotCountALineThatNothingJudgedDependsOn) {
  EXPECT_EQ(whole(kX + "y = exp x\ndrop y\nz = abs x", giving("exp", 1)), "pUpp");
}

TEST(WholeOnly, LeavesOutOnlyTheWritesThatAChoiceOfViewWouldChange) {
  const std::string lines = kX + "w = tensor shape=[2] value=1\ny = reshape x shape=[3,1]\n";
  EXPECT_EQ(whole(lines + "neg_ w"), "pppp");
  EXPECT_EQ(whole(lines + "neg_ x"), "pppS");
  EXPECT_EQ(whole(lines + "neg_ y"), "pppS");
}

TEST(WholeOnly, LeavesOpenTheSignOfAZeroThatIsRoundedFromEitherSide) {
  const std::string rest = "\nr = round t\ny = reciprocal r";
  const auto negative = giving("round", -0.0);
  EXPECT_EQ(whole("x = tensor shape=[1] value=0\nt = tanh x" + rest, negative), "pppU");
  EXPECT_THAT(whole("t = tensor shape=[1] value=0.25" + rest, negative), HasSubstr("reciprocal"));
}

TEST(WholeOnly, NewDataKeepsTheLinesOfAProgram) {
  const Tampered native;
  const Vocabulary vocabulary(native, {});
  const Program program = load_program(
      "strain 1\n" + kX + "i = tensor dtype=i64 shape=[2] values=[2,0]\ny = gather x i dim=0\n");
  std::set<std::string> declarations;
  Random random(1);
  for (int trial = 0; trial < 20; ++trial) {
    const Program changed = redraw_all_data(program, vocabulary, random);
    ASSERT_EQ(changed.size(), program.size());
    declarations.insert(print_instruction(changed[0]));
    for (const std::size_t at : {1, 2})
      EXPECT_EQ(print_instruction(changed[at]), print_instruction(program[at]));
  }
  EXPECT_GT(declarations.size(), 10);
}

TEST(WholeOnly, FindsNothingInACorrectEngine) {
  auto tampered = std::make_unique<Tampered>();
  tampered->declared.runs_only_whole = true;
  const std::unique_ptr<Adapter> adapter = open_adapter(std::move(tampered));
  const Vocabulary vocabulary(*adapter, {});
  Oracle oracle(*adapter);
  Outcomes outcomes;
  Observer prober;
  for (int seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    const std::string text = print_program(generate(vocabulary, random));
    const std::optional<Finding> finding = oracle.judge(load_program(text), outcomes, prober);
    ASSERT_FALSE(finding) << text << render(*finding, "native", "");
  }
  EXPECT_GT(std::ranges::count(outcomes.letters, 'p') * 2, std::ssize(outcomes.letters));
}

}  // namespace
}  // namespace strain::fuzz

// What is still checked of a line that the model has no bound for, or on which engines differ.

#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

/// Whether this overflows depends on the order.
constexpr const char* kOverflowing = "x = tensor shape=[3] values=[3e38,3e38,-3e38]\n";

/// 700 ones for one element. A bf16 that adds them one by one stops at 256.
constexpr const char* kLongScatter =
    "d = tensor dtype=bf16 shape=[1] value=0\ni = tensor dtype=i64 shape=[700] value=0\n";

Tampered::Apply giving_where(const std::function<bool(const Call&)>& applies, double value) {
  return [=](Adapter& native, const Call& call) {
    return applies(call) ? giving(call.op, value)(native, call) : native.apply(call);
  };
}

/// An engine that takes every line, and gives `result`.
Tampered::Apply accepting_with(const Native& result) {
  return [=](Adapter&, const Call&) { return Handles{clone(result)}; };
}

TEST(SelfCheck, WantsTheSameValueTwiceUnlessTheEngineSaysOtherwise) {
  const std::string lines = std::string(kOverflowing) + "y = sum x";
  int calls = 0;
  const auto counting = after("sum", [&](auto&, const Native& y) { return fill_(y, ++calls); });
  EXPECT_EQ(outcomes_of(lines, giving("sum", 1)), "pU");
  EXPECT_EQ(caught(lines, counting),
            "wrong-value | sum: the same call gives another value (f32 or f64)");
  EXPECT_EQ(under(without(&Contract::repeats_results), lines, counting), "pU");
}

TEST(SelfCheck, SeesAnUndecidedElementLeftUnwritten) {
  const std::string lines =
      std::string(kOverflowing) + "y = tensor shape=[] value=nan\nsum x out=y";
  const auto idle = [](Adapter&, const Call&) { return Handles{}; };
  EXPECT_EQ(outcomes_of(lines), "ppU");
  EXPECT_EQ(under(without(&Contract::repeats_results), lines, idle),
            "sum: an element is never written (f32 or f64)");
}

TEST(SelfCheck, ComparesWithAWiderDType) {
  const std::string lines =
      std::string(kLongScatter) +
      "s = tensor dtype=bf16 shape=[700] value=1\ny = scatter_add d i s dim=0";
  const auto is_half_line = [](const Call& call) { return call.compute == DType::bf16; };
  EXPECT_EQ(outcomes_of(lines, giving_where(is_half_line, 640)), "pppU");
  const Finding finding = finding_in(program_of(lines), giving_where(is_half_line, 256));
  EXPECT_EQ(finding.title(), "scatter_add: wrong value (f16 or bf16)");
  EXPECT_EQ(detail(finding, "because"),
            "no bound holds here, but the engine itself gives 700 in a wider dtype");
  EXPECT_EQ(under(without(&Contract::accumulates_in_f32), lines, giving_where(is_half_line, 256)),
            "pppU");
}

TEST(SelfCheck, ComparesWithContiguousCopies) {
  const std::string lines =
      std::string(kLongScatter) +
      "s = tensor dtype=bf16 shape=[700] strides=[2] value=1\ny = scatter_add d i s dim=0";
  const auto is_strided_line = [](const Call& call) {
    return !call.operand<Native>(2).is_contiguous();
  };
  EXPECT_EQ(detail(finding_in(program_of(lines), giving_where(is_strided_line, 7)), "because"),
            "no bound holds here, but the engine itself gives 700 on contiguous copies");
}

TEST(SelfCheck, ComparesWithOneThread) {
  const std::string lines = std::string(kLongScatter) +
                            "set_num_threads n=2\ns = tensor dtype=bf16 shape=[700] value=1\n"
                            "y = scatter_add d i s dim=0";
  const auto has_threads = [](const Call&) { return num_threads() > 1; };
  EXPECT_THAT(detail(finding_in(program_of(lines), giving_where(has_threads, 350)), "because"),
              testing::EndsWith("gives 700 on contiguous copies and one thread"));
}

TEST(SelfCheck, CallsNoDifferenceGrossThatCancellingOrOverflowExplains) {
  const auto is_half_line = [](const Call& call) { return is_half(call.compute); };
  EXPECT_EQ(
      outcomes_of(
          std::string(kLongScatter) + "s = tensor dtype=bf16 shape=[700] fill=normal seed=1\n"
                                      "a = flip s dims=0\nb = sub s a\ny = scatter_add d i b dim=0",
          giving_where(
              [&](const Call& call) { return is_half_line(call) && call.op == "scatter_add"; }, 2)),
      "pppppU");
  EXPECT_EQ(outcomes_of(std::string(kOverflowing) + "y = sum x",
                        giving_where([](const Call& call) { return call.compute == DType::f32; },
                                     HUGE_VAL)),
            "pU");
}

TEST(SelfCheck, KnowsTheShapeAndTheDTypeOfALineOnWhichEnginesDiffer) {
  const std::string lines = "x = tensor dtype=u8 shape=[2] value=1\ny = add x other=300";
  EXPECT_EQ(outcomes_of(lines, accepting_with(ones(2, ::strain::DType::kU8))), "pU");
  EXPECT_EQ(outcomes_of(lines, accepting_with(ones(3, ::strain::DType::kU8))), "add: wrong shape");
  EXPECT_EQ(outcomes_of(lines, accepting_with(ones(2))), "add: wrong dtype");
  // Engines promote mixed dtypes in their own ways.
  const std::string mixed =
      "a = tensor dtype=f64 shape=[2,2] value=1\nb = tensor shape=[2] value=1\ny = matmul a b";
  EXPECT_EQ(outcomes_of(mixed, accepting_with(ones(2))), "ppU");
  EXPECT_EQ(outcomes_of(mixed, accepting_with(ones(3))), "matmul: wrong shape");
}

TEST(SelfCheck, ComparesALineOnWhichEnginesDifferWithItsContiguousCopy) {
  const std::string tensors =
      "a = tensor dtype=f64 shape=[2,2] strides=[1,2] value=1\nb = tensor shape=[2] value=1\n";
  const std::string lines = tensors + "y = matmul a b";
  const auto by_layout = [](double strided) {
    return [=](Adapter&, const Call& call) {
      return Handles{
          ones(2) * (call.operand<Native>(call.operands.size() - 2).is_contiguous() ? 2 : strided)};
    };
  };
  EXPECT_EQ(outcomes_of(lines, by_layout(2.01)), "ppU");
  EXPECT_EQ(outcomes_of(lines, by_layout(1)), "matmul: wrong value (f32 or f64)");
  // Beside terms that are scaled so far up, the input may get lost in one order and not in another.
  EXPECT_EQ(outcomes_of(tensors + "y = addmv b a b alpha=1e18", by_layout(0)), "ppU");
}

TEST(SelfCheck, WantsAnIndexOfI32RefusedOrFollowed) {
  const std::string lines =
      "x = tensor shape=[2] values=[1,5]\ni = tensor dtype=i32 shape=[2] value=0\n"
      "y = gather x i dim=0";
  EXPECT_EQ(outcomes_of(lines, accepting_with(ones(2))), "ppU");
  EXPECT_EQ(outcomes_of(lines, accepting_with(ones(2) * 5)), "gather: wrong value (f32 or f64)");
}

}  // namespace
}  // namespace strain::fuzz

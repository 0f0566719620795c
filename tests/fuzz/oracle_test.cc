// Each test runs a program on the native engine, where it must pass, and again with one fault
// planted in the adapter.

#include "fuzz/oracle/oracle.h"

#include <gtest/gtest.h>

#include <cmath>
#include <stdexcept>

#include "fuzz/program/file.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

float* floats_of(const Native& tensor) {
  return static_cast<float*>(const_cast<void*>(tensor.address()));
}

std::string matrix() { return "x = tensor shape=[2,3] values=[1,2,3,4,5,6]\n"; }

TEST(Oracle, ShowsTheLineTheInputsAndTheFirstWrongElement) {
  const auto fault = after("mul", [](const Native&, const Native& y) {
    floats_of(y)[3] = floats_of(y)[5] = 7;
    return y;
  });
  const Program program = program_of(
      matrix() + "t = transpose x dim0=0 dim1=1\nk = tensor shape=[2] values=[1,10]\ny = mul t k");
  EXPECT_EQ(render(finding_in(program, fault), "native", "strain replay p"),
            R"(mul: wrong value (f32 or f64)
  engine:   native
  line 5:   y = mul t k
  input:    t = f32 [3,2], strides (1,3)
  input:    k = f32 [2], strides (1)
  element:  [1,1], the first of 2 wrong in 6
  from:     t = 5, k = 10
  expected: 50
  got:      7
  replay:   strain replay p
)");
}

TEST(Oracle, SeesOneDroppedTermInALongSumOfIntegers) {
  EXPECT_EQ(caught("a = tensor shape=[16384] value=3\ny = matmul a a",
                   after("matmul", [](const Native&, const Native& y) { return y - 9; })),
            "wrong-value | matmul: wrong value (f32 or f64)");
}

TEST(Oracle, SeesOneTermDroppedFromALongSoftmaxOrNormOfSpikes) {
  // The kernel takes its statistics over all but the last element.
  const auto short_of_one = [](Adapter&, const Call& call) {
    const Native x = to(call.operand<Native>(0), ::strain::DType::kF64);
    const Native part = narrow(x, 0, 0, x.size(0) - 1);
    const Native centre = mean(part);
    const Native y = call.op == "softmax"
                         ? exp(x) / sum(exp(part))
                         : (x - centre) / sqrt(mean((part - centre) * (part - centre)) + 1e-5);
    return Handles{to(y, call.operand<Native>(0).dtype())};
  };
  for (const std::string dtype : {"f32", "bf16"}) {
    for (const std::string op : {"softmax x dim=0", "layer_norm x normalized_shape=20000"}) {
      const auto lines = [&](const std::string& fill) {
        std::string text = "x = tensor shape=[20000] dtype=" + dtype;
        return text.append(" fill=").append(fill).append("\ny = ").append(op);
      };
      EXPECT_EQ(outcomes_of(lines("uniform"), short_of_one), "pp") << dtype << " " << op;
      EXPECT_THAT(caught(lines("spikes"), short_of_one), testing::HasSubstr(": wrong value"))
          << dtype << " " << op;
    }
  }
}

TEST(Oracle, JudgesAWindowWithAHugeAttribute) {
  const std::string x =
      "x = tensor shape=[1,4,4] fill=arange\nw = tensor shape=[1,1,3,3] value=1\n";
  const auto echo = [](Adapter&, const Call& call) {
    return Handles{clone(call.operand<Native>(0))};
  };
  EXPECT_EQ(caught(x + "y = conv2d x w dilation=[2147483647,1]", echo),
            "accepted-invalid | conv2d: accepts a call in which the window is larger than the "
            "padded input");
  EXPECT_EQ(caught(x + "y = conv2d x w stride=4294967297", echo),
            "wrong-shape | conv2d: wrong shape");
}

TEST(Oracle, WantsOneOfTheValuesSentToAnElement) {
  const std::string lines =
      "d = tensor shape=[1] value=0\ni = tensor dtype=i64 shape=[2] value=0\n"
      "s = tensor shape=[2] values=[1,2]\ny = scatter d i s dim=0";
  EXPECT_EQ(outcomes_of(lines, giving("scatter", 1)), "pppp");
  EXPECT_EQ(outcomes_of(lines, giving("scatter", 2)), "pppp");
  EXPECT_EQ(outcomes_of(lines, giving("scatter", 0)), "scatter: wrong value (f32 or f64)");
}

TEST(Oracle, JudgesAGradientPastANaNThatNoSlopeDependsOn) {
  const std::string x = "x = tensor shape=[2] values=[nan,1] requires_grad=true\n";
  EXPECT_EQ(outcomes_of(x + "y = mul x other=3\ns = sum y\nbackward s\ng = grad x"), "ppppp");
  EXPECT_EQ(outcomes_of(x + "y = mul x x\ns = sum y\nbackward s\ng = grad x"), "ppppU");
  // A line that the root does not depend on spoils nothing.
  EXPECT_EQ(outcomes_of(x + "y = exp x\ns = sum x\nbackward s\ng = grad x"), "ppppp");
}

TEST(Oracle, JudgesTheGradientOfAQuotientUntilAPartOfItMayOverflow) {
  const auto by = [](const std::string& divisor) {
    return outcomes_of(
        "a = tensor dtype=f16 shape=[] value=100\nb = tensor dtype=f16 shape=[] value=" + divisor +
        " requires_grad=true\ny = div a b\nbackward y\ng = grad b");
  };
  EXPECT_EQ(by("200"), "ppppp");
  EXPECT_EQ(by("300"), "ppppU");
}

TEST(Oracle, AllowsTheContractsUlpsAndNoMore) {
  const auto off_by = [](int ulps) {
    return after("exp", [=](const Native&, const Native& y) {
      for (int step = 0; step < ulps; ++step)
        *floats_of(y) = std::nextafter(*floats_of(y), HUGE_VALF);
      return y;
    });
  };
  const std::string lines = "x = tensor shape=[1] value=0.75\ny = exp x";
  EXPECT_EQ(outcomes_of(lines, off_by(1)), "pp");
  EXPECT_EQ(caught(lines, off_by(4)), "wrong-value | exp: inaccurate value (f32 or f64)");
  EXPECT_EQ(caught(lines, off_by(40)), "wrong-value | exp: wrong value (f32 or f64)");
}

TEST(Oracle, AllowsAnyOrderOfASum) {
  const std::string lines = "x = tensor shape=[3] values=[1e8,0.5,-1e8]\ny = sum x";
  EXPECT_EQ(outcomes_of(lines, giving("sum", 0)), "pp");
  EXPECT_EQ(caught(lines, giving("sum", 100)), "wrong-value | sum: inaccurate value (f32 or f64)");
  EXPECT_EQ(caught(lines, giving("sum", 1000)), "wrong-value | sum: wrong value (f32 or f64)");
}

TEST(Oracle, AllowsAHalfToBeReachedByWayOfF32) {
  // Rounded to f32, the sum lies halfway between two halves.
  const std::string lines =
      "x = tensor dtype=f16 shape=[1] value=1\nd = tensor dtype=f64 shape=[1] "
      "value=0x1.00001p-11\nadd_ x d";
  EXPECT_EQ(outcomes_of(lines, giving("add", 1)), "ppp");
  EXPECT_EQ(outcomes_of(lines, giving("add", 1 + 0x1p-10)), "ppp");
  EXPECT_EQ(caught(lines, giving("add", 1 + 0x1p-9)),
            "wrong-value | add: inaccurate value (f32 or f64)");
}

TEST(Oracle, KnowsThePowersOfInfinity) {
  EXPECT_EQ(
      caught("x = tensor shape=[] value=-inf\ny = pow x exponent=-0x1p63", giving("pow", HUGE_VAL)),
      "wrong-value | pow: infinity in place of a number (f32 or f64)");
}

TEST(Oracle, JudgesSumsOfTheLowestInteger) {
  EXPECT_EQ(
      caught("x = tensor dtype=i32 shape=[] value=-2147483648\ny = add x x", giving("add", 1)),
      "wrong-value | add: wrong value (integers)");
}

TEST(Oracle, AbstainsWhereOverflowDependsOnTheOrder) {
  const std::string lines = "x = tensor shape=[3] values=[3e38,3e38,-3e38]\ny = sum x";
  EXPECT_EQ(outcomes_of(lines), "pU");
  EXPECT_EQ(outcomes_of(lines, giving("sum", HUGE_VAL)), "pU");
}

TEST(Oracle, TellsANarrowAccumulatorFromAWrongValue) {
  const std::string lines = "x = tensor dtype=bf16 shape=[3] values=[256,1,1]\ny = sum x";
  EXPECT_EQ(caught(lines, giving("sum", 256)),
            "lost-precision | sum: partial results are rounded to f16 or bf16");
  EXPECT_EQ(caught(lines, giving("sum", 128)), "wrong-value | sum: wrong value (f16 or bf16)");
}

TEST(Oracle, SeesTheSignOfZero) {
  EXPECT_EQ(caught("x = tensor shape=[1] value=0\ny = neg x", giving("neg", 0)),
            "wrong-value | neg: wrong sign of zero (f32 or f64)");
}

TEST(Oracle, JudgesATieByTheValuePicked) {
  const std::string lines = "x = tensor shape=[3] values=[5,1,5]\ni = argmax x";
  EXPECT_EQ(under(without(&Contract::picks_first_of_ties), lines, giving("argmax", 2)), "pp");
  EXPECT_EQ(caught(lines, giving("argmax", 1)), "wrong-value | argmax: wrong value (f32 or f64)");
}

TEST(Oracle, SeesAWrongShapeOrDType) {
  const std::string lines = matrix() + "y = sum x dim=0 keepdim=true";
  EXPECT_EQ(caught(lines, after("sum", [](const Native&, const Native& y) { return squeeze(y); })),
            "wrong-shape | sum: wrong shape");
  EXPECT_EQ(
      caught(lines, after("sum", [](const Native&,
                                    const Native& y) { return to(y, ::strain::DType::kF64); })),
      "wrong-dtype | sum: wrong dtype");
}

TEST(Oracle, KnowsWhichResultsMustAlias) {
  const auto copy = [](const Native&, const Native& y) { return clone(y); };
  EXPECT_EQ(caught(matrix() + "y = view x shape=[6]", after("view", copy)),
            "wrong-alias | view: the view shows other elements");
  EXPECT_EQ(caught(matrix() + "y = clone x",
                   after("clone", [](const Native& x, const Native&) { return x; })),
            "wrong-alias | clone: the result shares its storage with another tensor");
  EXPECT_EQ(caught(matrix() + "t = transpose x dim0=0 dim1=1\ny = contiguous t",
                   after("contiguous",
                         [](const Native& x, const Native&) {
                           return transpose(clone(transpose(x, 0, 1)), 0, 1);
                         })),
            "wrong-layout | contiguous: the result is not contiguous");
}

TEST(Oracle, AdoptsTheEnginesChoiceBetweenAViewAndACopy) {
  const std::string lines = matrix() + "y = reshape x shape=[6]\nneg_ y\nz = sum x";
  EXPECT_EQ(outcomes_of(lines), "pppp");
  EXPECT_EQ(
      outcomes_of(lines, after("reshape", [](const Native&, const Native& y) { return clone(y); })),
      "pppp");
}

TEST(Oracle, SeesWritesToGapsMarginsAndOperands) {
  const std::string lines =
      "x = tensor shape=[2] value=1\no = tensor shape=[2] strides=[2] value=nan\nneg x out=o";
  for (const int position : {1, -1}) {
    EXPECT_EQ(caught(lines, after("neg",
                                  [=](const Native&, const Native& y) {
                                    floats_of(y)[position] = 0;
                                    return y;
                                  })),
              "stray-write | neg: writes outside its destination");
  }
  EXPECT_EQ(caught(lines, after("neg", [](const Native& x, const Native&) { return fill_(x, 0); })),
            "stray-write | neg: writes outside its destination");
}

std::string repeated(std::string_view lines, std::size_t times) {
  return joined(std::vector(times, lines), "");
}

TEST(Oracle, BlamesTheLineOfAStrayWriteWhereItCannotCheckAllMemoryAfterEachLine) {
  float* victim = nullptr;
  const Tampered::Apply fault = [&](Adapter& native, const Call& call) {
    if (call.op == "detach") victim = floats_of(call.operand<Native>(0));
    if (call.op == "abs") victim[7] = 5;
    return native.apply(call);
  };
  const std::string filler = repeated("neg a\n", 301);
  const std::string start =
      "big = tensor shape=[2] strides=[1000000] value=1\nv = tensor shape=[8] value=1\ndetach v\n"
      "a = tensor shape=[1] value=1\n" +
      filler + "abs a\n";
  for (const std::string& end : {filler, std::string("neg v\n"), "drop v\n" + filler,
                                 "fill_ v value=1\n" + filler, "v = neg a\n" + filler}) {
    const Finding finding = finding_in(program_of(start + end), fault);
    EXPECT_EQ(finding.title(), "abs: writes outside its destination") << end.substr(0, 20);
    EXPECT_EQ(finding.line, 307);
  }
}

TEST(Oracle, JudgesEachOfManyBackwardsThroughOneLeaf) {
  const std::string lines = "w = tensor shape=[2] values=[1,2] requires_grad=true\n" +
                            repeated("y = mul w w\ns = sum y\nbackward s retain_graph=true\n", 50) +
                            "y = sin w\ns = sum y\nbackward s\ng = grad w";
  EXPECT_EQ(outcomes_of(lines), std::string(155, 'p'));
  const auto steeper =
      after("sin", [](const Native& x, const Native& y) { return y + (x - detach(x)); });
  EXPECT_EQ(caught(lines, steeper), "wrong-gradient | gradient of sin: wrong value");
}

TEST(Oracle, ReportsAFailureToSetTheThreadsThatAProgramStartsWith) {
  Tampered adapter;
  adapter.declared.threads = -1;
  Observer observer;
  const auto finding = Oracle(adapter).judge(program_of(matrix()), observer, observer);
  EXPECT_EQ(finding.value().op, "set_num_threads");
}

TEST(Tape, SweepsOnlyTheLinesThatMadeTheRoot) {
  Tape tape;
  const std::array dtypes = {DType::f32};
  std::int32_t last = kNoNode;
  for (int graph = 0; graph < 100; ++graph) {
    tape.begin_line(dtypes, {});
    const std::int32_t leaf = tape.new_node();
    tape.begin_line(dtypes, {tape.last_line()});
    tape.connect(leaf, last = tape.new_node(), {3});
  }
  std::vector<Real> reached;
  tape.sweep({{2, 0, last}}, tape.last_line(), [&](std::int32_t, const Numbers& gradients) {
    reached.push_back(gradients[0].value);
  });
  EXPECT_EQ(reached, std::vector<Real>{6});
}

TEST(Tape, TakesASlopeUnderflowOnlyForTheLatestStep) {
  Tape tape;
  tape.begin_line(std::array{DType::f32}, {});
  const Math math(DType::f32, kAnyContract, &tape);
  const Number x = {2, 0, tape.new_node()};
  const Number square = math.mul(x, x);
  const Number cube = math.mul(square, x);
  EXPECT_EQ(math.with_slope_underflow(cube, x).node, cube.node);
  EXPECT_THROW(math.with_slope_underflow(square, x), std::logic_error);
}

TEST(Oracle, PutsOperandsAgainstAGuardPage) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto reading = [](int position) {
    return after("neg", [=](const Native& x, const Native& y) {
      return static_cast<volatile float*>(floats_of(x))[position] > 0 ? y : x;
    });
  };
  EXPECT_EQ(outcomes_of(matrix() + "y = neg x", reading(5)), "pp");
  EXPECT_DEATH(outcomes_of(matrix() + "y = neg x", reading(6)), "SEGV");
}

TEST(Oracle, NamesAnOverlapAsTheCause) {
  EXPECT_EQ(caught("x = tensor shape=[2,2] value=1\nmm x x out=x", giving("mm", 0)),
            "wrong-overlap | mm: wrong value where the destination overlaps an operand");
}

TEST(Oracle, WantsValidLinesRunAndInvalidOnesRefused) {
  const std::string invalid = matrix() + "y = mm x x\nz = neg y";
  EXPECT_EQ(outcomes_of(invalid), "prS");
  EXPECT_EQ(caught(invalid, [](Adapter&, const Call& call) { return Handles{*call.operands[0]}; }),
            "accepted-invalid | mm: accepts a call in which the inner sizes differ");
  EXPECT_EQ(
      caught(invalid, [](Adapter&, const Call&) -> Handles { throw std::out_of_range("at 12"); }),
      "internal-error | mm: internal error: at N");
  EXPECT_EQ(caught(invalid,
                   [](Adapter& native, const Call& call) {
                     fill_(call.operand<Native>(0), 0);
                     return native.apply(call);
                   }),
            "stray-write | mm: writes memory though it refuses");
  EXPECT_EQ(finding_in(program_of(matrix() + "y = neg x"),
                       after("neg", [](const Native& x, const Native&) { return mm(x, x); }))
                .kind,
            Kind::refused_valid);
  EXPECT_EQ(
      outcomes_of(invalid, [](Adapter&, const Call&) -> Handles { throw Unsupported("no mm"); }),
      "pnS");
}

constexpr const char* kChain = R"(x = tensor shape=[4] values=[0.5,1,-2,0] requires_grad=true
a = exp x
half = slice a dim=0 step=2
b = sin half
c = mul b b
s = sum c
backward s
g = grad x)";

TEST(Oracle, BlamesAWrongGradientOnItsOp) {
  const auto with_slope_one =
      after("sin", [](const Native& x, const Native& y) { return detach(y) + (x - detach(x)); });
  const Finding finding = finding_in(program_of(kChain), with_slope_one);
  EXPECT_EQ(finding.kind, Kind::wrong_gradient);
  EXPECT_EQ(finding.title(), "gradient of sin: wrong value");
  EXPECT_EQ(detail(finding, "cause"), "line 5: b = sin half");
}

TEST(Oracle, BlamesTheOpThatFailsOnAnExpandedGradientAndNotTheSumThatMadeIt) {
  const auto fault = after("neg", [](const Native& x, const Native&) {
    const auto backward = [](const Native& g, const auto&, const auto&) {
      return std::vector{std::optional(item<bool>(eq(amax(g), amin(g))) ? g : -g)};
    };
    return apply_function({"neg", [](const auto& in) { return -in[0]; }, backward}, {x});
  });
  EXPECT_EQ(caught("x = tensor shape=[3] value=1 requires_grad=true\ny = neg x\ns = sum "
                   "y\nbackward s\ng = grad x",
                   fault),
            "wrong-gradient | gradient of neg: wrong value");
}

TEST(Oracle, AllowsTheLimitOrNaNForTheSoftmaxOfInfinity) {
  EXPECT_EQ(outcomes_of("x = tensor shape=[2] values=[inf,1]\ny = softmax x dim=0"), "pU");
  EXPECT_EQ(
      caught("x = tensor shape=[2] values=[nan,inf]\ny = softmax x dim=0", giving("softmax", 0)),
      "wrong-value | softmax: a number in place of NaN (f32 or f64)");
}

TEST(Oracle, AbstainsWhereBackwardMayOverflowBeforeItScales) {
  EXPECT_EQ(
      outcomes_of(
          "c = tensor shape=[1] value=1\nm = tensor shape=[1,1] value=1 requires_grad=true\n"
          "v = tensor shape=[1] value=1e30\ny = addmv c m v alpha=0\nbackward y v\ng = grad m"),
      "pppppU");
}

TEST(Oracle, AbstainsWhereASlopeOverflows) {
  EXPECT_EQ(
      outcomes_of(
          "a = tensor shape=[] value=1e30\nb = tensor shape=[] value=1e-30 requires_grad=true\n"
          "z = tensor shape=[] value=0\ny = fmod a b\nbackward y z\ng = grad b"),
      "pppppU");
}

TEST(Oracle, AllowsAnIntegerAttributeToBeRoundedToF64) {
  EXPECT_EQ(outcomes_of(
                "x = tensor dtype=f64 shape=[] value=1e200\ny = fmod x other=9223372036854775807"),
            "pU");
}

// The native engine passes each, and a wrong value makes the oracle say which one it holds right.
TEST(KnownBugs, HaveTheRightValuesThatTheirReportsGive) {
  const auto expected = [](const std::string& name, const Tampered::Apply& fault) {
    const Finding finding =
        finding_in(load_program(read_input(SOURCE "/repro/known-bugs/" + name + ".strain")), fault);
    return detail(finding, "expected") + " at " + detail(finding, "element");
  };
  EXPECT_EQ(expected("mean-f16-long", giving("mean", NAN)), "2 at [], the first of 1 wrong in 1");
  EXPECT_EQ(expected("fmod-vector-body", giving("fmod", NAN)),
            "0 at [0], the first of 65 wrong in 65");
  EXPECT_EQ(expected("div-int-min", giving("div", -6)),
            "-2147483648 at [0], the first of 1 wrong in 2");
  EXPECT_EQ(expected("clamp-nan-bound", giving("clamp", 2)),
            "nan at [0], the first of 2 wrong in 2");
  EXPECT_EQ(expected("baddbmm-stale-out", giving("baddbmm", NAN)),
            "3 at [0,0,0], the first of 2 wrong in 2");
  EXPECT_EQ(expected("matmul-strided-out", giving("matmul", 9)),
            "1 at [0,0,0], the first of 8 wrong in 8");
  EXPECT_EQ(expected("sum-transposed", giving("sum", 21)), "63 at [], the first of 1 wrong in 1");
  EXPECT_EQ(expected("argmax-one-dim", giving("argmax", 2)), "1 at [], the first of 1 wrong in 1");
  const auto passing_the_source_on = [](Adapter& native, const Call& call) {
    if (call.op != "scatter") return native.apply(call);
    const auto& source = call.operand<Native>(2);
    return Handles{Handle(call.operand<Native>(0) + (source - detach(source)))};
  };
  EXPECT_EQ(expected("scatter-grad-empty-index", passing_the_source_on),
            "0 at [0], the first of 2 wrong in 2");
}

}  // namespace
}  // namespace strain::fuzz

// What each promise of a contract changes, and whole runs. Each test shows one behaviour both as a
// finding, under the native engine's contract, and as allowed.

#include <algorithm>

#include "fuzz/generator/generator.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/printer.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

/// The outcomes on a lazy engine that has `fault` in its whole runs alone.
std::string whole(const Program& program, const Tampered::Apply& fault) {
  std::optional<Tampered> adapter;
  adapter.emplace([&](Adapter& native, const Call& call) {
    return adapter->is_deferring ? fault(native, call) : native.apply(call);
  });
  adapter->declared.runs_whole = true;
  return outcomes_on(*adapter, program);
}

std::string whole(const std::string& lines, const Tampered::Apply& fault) {
  return whole(program_of(lines), fault);
}

Tampered::Apply scaling(std::string_view op, double factor) {
  return after(op, [=](const Native&, const Native& y) { return y * factor; });
}

TEST(Contract, KeepsFromAnEngineWhatItsCallersMustNotTry) {
  const std::string x = "x = tensor dtype=i32 shape=[2] values=[-2147483648,0]\n";
  const auto tried_only_with = [&](bool Contract::* promise, const std::string& lines) {
    EXPECT_NE(outcomes_of(x + lines).back(), 'S') << lines;
    EXPECT_EQ(under(without(promise), x + lines).back(), 'S') << lines;
  };
  tried_only_with(&Contract::survives_invalid, "y = mm x x");
  tried_only_with(&Contract::checks_divisors, "y = fmod x x");
  tried_only_with(&Contract::checks_divisors, "y = floor_divide x other=-1");
  tried_only_with(&Contract::checks_indices,
                  "i = tensor dtype=i64 shape=[1] value=2\ny = gather x i dim=0");
  tried_only_with(&Contract::handles_overlap, "y = select x dim=0 index=0\nadd_ x y");
  tried_only_with(&Contract::handles_sparse_overlap,
                  "y = as_strided x shape=[2] stride=[0]\nadd_ x y");
  EXPECT_NE(
      under(without(&Contract::handles_sparse_overlap), x + "y = select x dim=0 index=0\nadd_ x y")
          .back(),
      'S');
  EXPECT_EQ(under(without(&Contract::handles_overlap), x + "add_ x x"), "pp");
}

TEST(Contract, MayLeaveAnInvalidCallUnrefused) {
  const std::string lines = "x = tensor shape=[2] value=1\ny = mm x x";
  const auto accepting = [](Adapter&, const Call& call) { return Handles{*call.operands[0]}; };
  EXPECT_EQ(outcomes_of(lines, accepting),
            "mm: accepts a call in which a factor has the wrong rank");
  EXPECT_EQ(under(without(&Contract::refuses_invalid), lines, accepting), "pU");
}

TEST(Contract, WithoutViewsJudgesTheElementsAlone) {
  const Edit values = without(&Contract::has_views);
  const std::string x = "x = tensor shape=[2,2] values=[1,2,3,4]\n";
  const std::string view = x + "t = transpose x dim0=0 dim1=1\n";
  const auto copying = after("transpose", [](const Native&, const Native& y) { return clone(y); });
  const auto sharing = [](std::string_view op) {
    return after(op, [](const Native& a, const Native&) { return a; });
  };
  EXPECT_EQ(outcomes_of(view, copying), "transpose: the view shows other elements");
  EXPECT_EQ(under(values, view + "y = neg t\nneg_ x", copying), "pppS");
  EXPECT_EQ(under(values, view, sharing("transpose")), "transpose: wrong value (f32 or f64)");
  EXPECT_EQ(under(values, x + "y = clone x\nneg_ x", sharing("clone")), "ppS");
  EXPECT_EQ(under(values, x + "y = clone x\nneg_ x"), "ppp");
}

TEST(Contract, MayFlushSubnormalsAndNothingLarger) {
  const auto zero = giving("mul", 0);
  const Edit flushing = with(&Contract::flushes_subnormals);
  for (const std::string operands :
       {"value=0x1p-130\ny = mul x other=0x1p20", "value=0x1p-120\ny = mul x other=0x1p-10"}) {
    EXPECT_EQ(outcomes_of("x = tensor shape=[1] " + operands, zero),
              "mul: wrong value (f32 or f64)");
    EXPECT_EQ(under(flushing, "x = tensor shape=[1] " + operands, zero), "pp");
  }
  EXPECT_EQ(under(flushing, "x = tensor shape=[1] value=0x1p-120\ny = mul x other=2", zero),
            "mul: wrong value (f32 or f64)");
}

TEST(Contract, MayFlushInBf16AndInNoOtherDType) {
  const auto square = [](const std::string& dtype, const std::string& value, const Edit& edit) {
    return under(edit, "x = tensor shape=[1,1] dtype=" + dtype + " value=" + value + "\ny = mm x x",
                 giving("mm", 0));
  };
  const Edit flushing = with(&Contract::flushes_in_bf16);
  EXPECT_EQ(square("bf16", "0x1p-64", flushing), "pp");
  EXPECT_TRUE(square("bf16", "0x1p-64", [](Contract&) {}).starts_with("mm: "));
  EXPECT_TRUE(square("bf16", "0x1p-60", flushing).starts_with("mm: "));
  EXPECT_TRUE(square("f32", "0x1p-64", flushing).starts_with("mm: "));
}

TEST(Contract, MayFlushASumThatCancels) {
  const std::string lines = "x = tensor shape=[2] values=[0x1.1p-125,-0x1p-125]\ny = sum x";
  EXPECT_EQ(outcomes_of(lines, giving("sum", 0)), "sum: wrong value (f32 or f64)");
  EXPECT_EQ(under(with(&Contract::flushes_subnormals), lines, giving("sum", 0)), "pp");
}

TEST(Contract, MayMissTheSignOfASubnormalRemainder) {
  const std::string lines =
      "x = tensor shape=[1] value=-0x1.01p-125\ny = remainder x other=0x1p-125";
  EXPECT_EQ(outcomes_of(lines, giving("remainder", 0)), "remainder: wrong value (f32 or f64)");
  EXPECT_EQ(under(with(&Contract::flushes_subnormals), lines, giving("remainder", 0)), "pU");
}

TEST(Contract, MayFlushASubnormalGradient) {
  const std::string lines =
      "x = tensor shape=[1] value=1 requires_grad=true\nc = tensor shape=[1] value=0x1p-130\n"
      "y = neg x\nbackward y c\ng = grad x";
  const auto lost =
      after("neg", [](const Native& x, const Native& y) { return detach(y) + x * 0; });
  EXPECT_EQ(outcomes_of(lines, lost), "gradient of neg: wrong value");
  EXPECT_EQ(under(with(&Contract::flushes_subnormals), lines, lost), "ppppp");
}

TEST(Contract, AbstainsOnlyWhereAnOperandIsOutsideIt) {
  const Edit small = [](Contract& contract) { contract.largest_operand = 100; };
  for (const auto& [edit, value] :
       {std::pair(without(&Contract::takes_nan), "nan"),
        std::pair(without(&Contract::takes_infinity), "inf"), std::pair(small, "101")}) {
    const std::string x = "x = tensor shape=[2,1] values=[" + std::string(value) + ",5]\n";
    EXPECT_NE(outcomes_of(x + "y = amax x dim=1", giving("amax", 5)), "pU");
    EXPECT_EQ(under(edit, x + "y = amax x dim=1", giving("amax", 5)), "pU");
    EXPECT_EQ(under(edit, x + "y = amax x dim=1", giving("amax", 4)),
              "amax: wrong value (f32 or f64)");
    EXPECT_EQ(under(edit, x + "y = argmin x"), "pU");
  }
}

TEST(Contract, SaysHowZerosAndTiesAndFunctionsGo) {
  const std::string half = "x = tensor shape=[1] value=0.5\n";
  EXPECT_EQ(under(with(&Contract::rounds_ties_away), half + "y = round x"),
            "round: wrong value (f32 or f64)");
  EXPECT_EQ(under(with(&Contract::rounds_ties_away), half + "y = round x", giving("round", 1)),
            "pp");
  EXPECT_EQ(outcomes_of(half + "y = floor x", giving("floor", -0.0)),
            "floor: wrong sign of zero (f32 or f64)");
  EXPECT_EQ(
      under(without(&Contract::keeps_sign_of_zero), half + "y = floor x", giving("floor", -0.0)),
      "pp");
  const Edit rough = [](Contract& contract) { contract.function_error = 1e-3; };
  EXPECT_EQ(under(rough, half + "y = sin x", giving("sin", 0.48)), "pp");
  EXPECT_EQ(under(rough, half + "y = sin x", giving("sin", 0.5)), "sin: wrong value (f32 or f64)");
}

TEST(Contract, SaysWhetherAKinkHasOneSlopeOrAnyBetweenItsSides) {
  const auto of = [](const std::string& line) {
    return "x = tensor shape=[2] value=0 requires_grad=true\n" + line +
           "\ns = sum y\nbackward s\ng = grad x";
  };
  const auto sloping = [](std::string_view op, double slope) {
    return after(op, [=](const Native& x, const Native& y) {
      return y.dim() == 0 ? sum(x * slope) : x * slope;
    });
  };
  for (const auto& [op, rest] :
       {std::pair{"relu", ""}, {"abs", ""}, {"amax", ""}, {"clamp", " min=0"}}) {
    const std::string lines = of(std::string("y = ") + op + " x" + rest);
    const std::string wrong = std::string("gradient of ") + op + ": wrong value";
    EXPECT_EQ(outcomes_of(lines), "ppppp");
    EXPECT_EQ(outcomes_of(lines, sloping(op, 0.75)), wrong);
    EXPECT_EQ(under(without(&Contract::has_usual_kinks), lines, sloping(op, 0.75)), "ppppp");
    EXPECT_EQ(under(without(&Contract::has_usual_kinks), lines, sloping(op, 20)), wrong);
  }
}

TEST(Contract, HoldsAConversionToTheNearestFloat) {
  // By way of f32 the first is a tie, and goes down. Cutting off its last bits lowers the second.
  for (const std::string value : {"1.0004882821813226", "1.0008"}) {
    const std::string lines =
        "x = tensor dtype=f64 shape=[1] value=" + value + "\ny = to x dtype=f16";
    EXPECT_EQ(outcomes_of(lines), "pp");
    EXPECT_TRUE(outcomes_of(lines, giving("to", 1)).starts_with("to: ")) << value;
    EXPECT_EQ(under(without(&Contract::converts_to_nearest), lines, giving("to", 1)), "pp");
  }
}

TEST(Contract, KeepsTheGradientOfAHalfInF32UntilALeaf) {
  // The gradient of y is 1 + 2^-12, which f16 cannot hold. That of x is the second term alone.
  const std::string lines =
      "x = tensor dtype=f16 shape=[1] value=1 requires_grad=true\n"
      "c = tensor dtype=f16 shape=[3] values=[1,0.000244140625,-1]\n"
      "y = clone x\nz = cat y y x dim=0\nbackward z c\ng = grad x";
  const auto rounding = after("clone", [](const Native& x, const Native&) {
    const auto backward = [](const Native& g, const auto&, const auto&) {
      return std::vector{std::optional(to(g, ::strain::DType::kF16))};
    };
    return apply_function({"clone", [](const auto& in) { return clone(in[0]); }, backward}, {x});
  });
  EXPECT_EQ(outcomes_of(lines), "pppppp");
  EXPECT_TRUE(outcomes_of(lines, rounding).starts_with("gradient of "));
  EXPECT_EQ(under(without(&Contract::keeps_gradients_in_f32), lines, rounding), "pppppp");
}

TEST(Contract, HoldsFloorDivisionToOneDefinition) {
  // The quotient rounds to 10, and is really a little less.
  const std::string lines =
      "a = tensor shape=[1] value=1\nb = tensor shape=[1] value=0.1\ny = floor_divide a b";
  EXPECT_EQ(outcomes_of(lines), "ppp");
  EXPECT_EQ(outcomes_of(lines, giving("floor_divide", 10)),
            "floor_divide: wrong value (f32 or f64)");
  EXPECT_EQ(under(without(&Contract::floors_as_python), lines, giving("floor_divide", 10)), "ppp");

  const std::string by_infinity = "a = tensor shape=[1] value=-1\ny = floor_divide a other=inf";
  const Edit of_rounded = [](Contract& contract) {
    contract.floors_as_python = false;
    contract.floors_rounded_quotient = true;
  };
  EXPECT_EQ(outcomes_of(by_infinity), "pp");
  EXPECT_EQ(under(without(&Contract::floors_as_python), by_infinity), "pU");
  EXPECT_EQ(under(of_rounded, by_infinity, giving("floor_divide", 0)), "pp");
  EXPECT_EQ(under(of_rounded, by_infinity), "floor_divide: wrong value (f32 or f64)");
}

TEST(Contract, SaysWhichOfSeveralExtremesIsPicked) {
  const std::string lines = "x = tensor shape=[3] values=[1,5,5]\ny = argmax x";
  EXPECT_EQ(outcomes_of(lines, giving("argmax", 2)), "argmax: wrong value (f32 or f64)");
  EXPECT_EQ(under(without(&Contract::picks_first_of_ties), lines, giving("argmax", 2)), "pp");
}

TEST(Contract, SaysWhetherANumberIsRoundedToAHalf) {
  const std::string lines = "x = tensor dtype=f16 shape=[1] value=0.125\ny = mul x other=100000";
  const Edit in_f32 = with(&Contract::takes_numbers_in_f32);
  EXPECT_EQ(under(in_f32, lines), "pp");
  EXPECT_EQ(under(in_f32, lines, giving("mul", HUGE_VAL)),
            "mul: infinity in place of a number (f16 or bf16)");
  EXPECT_EQ(outcomes_of(lines, giving("mul", HUGE_VAL)), "pU");
}

TEST(Contract, MayDivideByANumberThroughItsReciprocal) {
  const std::string x = "x = tensor shape=[1] value=41\n";
  const Edit by_reciprocal = with(&Contract::divides_by_reciprocal);
  const Tampered::Apply one_below = giving("div", 1 - 0x1p-24);
  EXPECT_EQ(outcomes_of(x + "y = div x other=41", one_below), "div: inaccurate value (f32 or f64)");
  EXPECT_EQ(under(by_reciprocal, x + "y = div x other=41", one_below), "pp");
  EXPECT_EQ(under(by_reciprocal, x + "v = tensor shape=[2] value=41\ny = div v x", one_below),
            "ppp");
  EXPECT_EQ(under(by_reciprocal, x + "y = div x x", one_below),
            "div: inaccurate value (f32 or f64)");
}

TEST(Contract, MayAllowEveryDivisionSomeUlps) {
  const std::string lines = "x = tensor shape=[1] value=41\ny = div x x";
  const Edit loose = [](Contract& contract) { contract.division_ulps = 2.5; };
  EXPECT_EQ(under(loose, lines, giving("div", 1 + 0x1p-22)), "pp");
  EXPECT_EQ(under(loose, lines, giving("div", 1 + 0x1p-21)), "div: inaccurate value (f32 or f64)");
}

TEST(Contract, MayLetAProductOfF32RunInF16) {
  const auto square_of = [](const std::string& value) {
    return "x = tensor shape=[1,1] value=" + value + "\ny = mm x x";
  };
  const Edit in_f16 = with(&Contract::steps_in_f16);
  EXPECT_EQ(outcomes_of(square_of("1.0001"), giving("mm", 1)), "mm: wrong value (f32 or f64)");
  EXPECT_EQ(under(in_f16, square_of("1.0001"), giving("mm", 1)), "pp");
  EXPECT_EQ(under(in_f16, square_of("3"), giving("mm", 9.001)), "mm: wrong value (f32 or f64)");
  EXPECT_EQ(under(in_f16, square_of("1000"), giving("mm", HUGE_VAL)), "pU");
}

TEST(Contract, MayRegroupASumThatCancels) {
  const std::string x = "x = tensor shape=[1] value=1e8\n";
  const Edit regroups = with(&Contract::regroups_sums);
  EXPECT_EQ(outcomes_of(x + "y = sub x x", giving("sub", -1)), "sub: wrong value (f32 or f64)");
  EXPECT_EQ(under(regroups, x + "y = sub x x", giving("sub", -1)), "pp");
  EXPECT_THAT(under(regroups, x + "y = add x x", giving("add", 2e8 + 16)),
              testing::StartsWith("add: "));
  const std::string biased =
      "x = tensor shape=[1,1,1,1] value=1\nw = tensor shape=[1,1,1,1] value=-2\n"
      "b = tensor shape=[1] value=2\ny = conv2d x w b";
  EXPECT_THAT(outcomes_of(biased, giving("conv2d", 1e-7)), testing::StartsWith("conv2d: "));
  EXPECT_EQ(under(regroups, biased, giving("conv2d", 1e-7)), "pppp");
  EXPECT_THAT(under(regroups, biased, giving("conv2d", 1e-5)), testing::StartsWith("conv2d: "));
}

TEST(Contract, ThatLacksAGradientMustStillNotGiveAWrongOne) {
  const std::string lines =
      "d = tensor shape=[2] value=0\ni = tensor dtype=i64 shape=[1] value=0\n"
      "s = tensor shape=[2] value=0 requires_grad=true\ny = scatter_add d i s dim=0\n"
      "backward y d\nc = tensor shape=[2] value=1\nz = scatter_add d i s dim=0\n"
      "backward z c\ng = grad s";
  const Edit lacking = without(&Contract::differentiates_partial_scatter);
  EXPECT_EQ(under(lacking, lines), "ppppppppp");
  EXPECT_THAT(under(lacking, lines, scaling("scatter_add", 2)), testing::HasSubstr("wrong value"));
}

TEST(Contract, OfAScattersGradientAsksForNoOther) {
  struct Refusing : Tampered {
    void backward(const Handle& /*root*/, const Handle* /*cotangent*/, bool /*retains*/) override {
      static_cast<void>(transpose(zeros({1}), 0, 99));
    }
  } adapter;
  const Program program = program_of(
      "x = tensor shape=[1] value=3 requires_grad=true\ny = floor_divide x other=2\nbackward y");
  EXPECT_THAT(outcomes_on(adapter, program), testing::HasSubstr("refuses a valid call"));
  adapter.declared.contract.differentiates_every_call = false;
  EXPECT_EQ(outcomes_on(adapter, program).size(), program.size());
}

TEST(Contract, OfOneOpHoldsForNoOther) {
  Tampered adapter(
      [](Adapter& native, const Call& call) { return scaling(call.op, 1.00001)(native, call); });
  adapter.declared.op_contracts["exp"].function_ulps = 1000;
  const std::string x = "x = tensor shape=[1] value=0.5\n";
  EXPECT_EQ(outcomes_on(adapter, program_of(x + "y = exp x")), "pp");
  EXPECT_EQ(outcomes_on(adapter, program_of(x + "y = sin x")), "sin: wrong value (f32 or f64)");
}

constexpr const char* kChain =
    "x = tensor shape=[3] values=[1,2,3] requires_grad=true\ny = exp x\nz = sin y\ns = sum z\n";

TEST(WholeRun, BlamesTheFirstLineThatGoesWrongOnlyThere) {
  EXPECT_EQ(whole(kChain, scaling("sin", 1)), "pppp");
  EXPECT_EQ(whole(kChain, scaling("sin", 1.01)), "sin: wrong value, in a whole run");
  EXPECT_EQ(
      whole(kChain, after("exp", [](const Native&, const Native& y) { return unsqueeze(y, 0); })),
      "exp: wrong shape, in a whole run");
  EXPECT_EQ(whole(kChain, after("sin", [](const Native&, const Native& y) { return mm(y, y); }))
                .substr(0, 26),
            "sin: refuses a valid call:");
}

TEST(WholeRun, CarriesRoundingFromLineToLine) {
  // One more ulp in exp(3) is hundreds in the sum.
  EXPECT_EQ(whole(std::string(kChain) + "backward s\ng = grad x", scaling("exp", 1 + 0x1p-23)),
            "pppppp");
  // The sign of a zero from a product is open, and with it that of its reciprocal.
  EXPECT_EQ(
      whole("x = tensor shape=[1] value=0\ny = mul x x\nz = reciprocal y", scaling("mul", -1)),
      "ppp");
}

TEST(WholeRun, JudgesGradients) {
  const auto steeper =
      after("sin", [](const Native& x, const Native& y) { return y + (x - detach(x)); });
  EXPECT_EQ(whole(std::string(kChain) + "backward s\ng = grad x", steeper),
            "gradient of sin: wrong value, in a whole run");
}

TEST(WholeRun, SeesTheMemoryOfALiveTensorReused) {
  const auto donating = after("neg", [](const Native& x, const Native& y) { return copy_(x, y); });
  const std::string x = "x = tensor shape=[2] values=[1,2]\n";
  EXPECT_EQ(whole(x + "z = neg x", donating),
            "neg: a line changes an earlier result, in a whole run");
  EXPECT_EQ(whole(x + "y = abs x\nz = neg y", donating),
            "neg: a line changes an earlier result, in a whole run");
}

// As a fused kernel does. The results differ from those in lockstep, so the forecast decides.
TEST(WholeRun, AllowsWiderArithmeticInGeneratedPrograms) {
  int widened = 0;
  const auto wider = [&](Adapter& native, const Call& call) {
    const Op& op = *find_op(call.op);
    const bool fits = op.family == Family::unary || op.family == Family::reductions ||
                      op.family == Family::linear;
    const auto is_f32 = [](const Handle* x) {
      return std::any_cast<const Native&>(*x).dtype() == ::strain::DType::kF32;
    };
    if (!fits || op.picks || call.form != Form::plain || call.arguments.has("dtype") ||
        !std::ranges::all_of(call.operands, is_f32))
      return native.apply(call);
    Handles operands(call.operands.size());
    Call in_f64 = call;
    for (std::size_t k = 0; k < operands.size(); ++k)
      in_f64.operands[k] = &(operands[k] = to(call.operand<Native>(k), ::strain::DType::kF64));
    ++widened;
    return Handles{
        to(std::any_cast<const Native&>(native.apply(in_f64)[0]), ::strain::DType::kF32)};
  };
  const Tampered plain;
  const Vocabulary vocabulary(plain, {});
  Random random(1);
  for (int k = 0; k < 150; ++k) {
    const Program program = generate(vocabulary, random);
    EXPECT_EQ(whole(program, wider).find(':'), std::string::npos) << print_program(program);
  }
  EXPECT_GT(widened, 50);
}

}  // namespace
}  // namespace strain::fuzz

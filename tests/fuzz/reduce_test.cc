// The reducer and the identities of bugs, on faults that are planted in the native adapter.

#include "fuzz/reduce/reduce.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "fuzz/finding/json.h"
#include "fuzz/generator/mutator.h"
#include "fuzz/program/printer.h"
#include "fuzz/program/text.h"
#include "fuzz/reduce/bug.h"
#include "fuzz/reduce/unreduced.h"
#include "fuzz/worker/notes.h"
#include "tests/fuzz/judging.h"

namespace strain::fuzz {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Trigger = std::function<bool(const Call&)>;

struct Notes final : Observer {
  void see(const Tensor& result) override { made.push_back(note_of(result)); }
  void leave(const Instruction& line, Outcome outcome, std::string_view /*why*/) override {
    notes.push_back({line.line, "", std::string(name_of(outcome)), "", std::exchange(made, {})});
  }
  std::vector<TensorNote> made;
  std::vector<LineNote> notes;
};

/// The last element of the result is one too large, for those `ops` and where `trigger` holds.
Tampered::Apply off_by_one(const std::vector<std::string_view>& ops, const Trigger& trigger) {
  return [=](Adapter& native, const Call& call) {
    const bool strikes = std::ranges::count(ops, call.op) > 0 && trigger(call);
    Handles results = native.apply(call);
    if (!strikes) return results;
    Native last =
        detach(std::any_cast<const Native&>(call.out != nullptr ? *call.out : results[0]));
    if (last.numel() == 0) return results;
    while (last.dim() > 0) last = select(last, 0, -1);
    add_(last, 1);
    return results;
  };
}

const Native& input(const Call& call) { return call.operand<Native>(0); }
bool has_strided_input(const Call& call) { return !input(call).is_contiguous(); }
bool is_half_input(const Call& call) { return is_half(call.compute); }

Trial run_on(const Tampered::Apply& fault, const std::string& text) {
  Tampered adapter(fault);
  Notes notes;
  Observer prober;
  std::optional<Finding> finding = Oracle(adapter).judge(load_program(text), notes, prober);
  if (finding) finding->input = text;
  return {finding, notes.notes};
}

Reduction reduced(const std::string& lines, const Tampered::Apply& fault) {
  EXPECT_FALSE(run_on({}, "strain 1\n" + lines).finding);
  const Trials trials{[&](const std::string& text, bool) { return run_on(fault, text); }};
  return reduce(run_on(fault, "strain 1\n" + lines).finding.value(), trials);
}

std::string lines_of(const Reduction& reduction) {
  return reduction.steps.back().input.substr(std::string_view("strain 1\n").size());
}

TEST(Reduce, LeavesTheTriggerAndNothingElse) {
  const auto strided_out = [](const Call& call) {
    return call.out != nullptr && !std::any_cast<const Native&>(*call.out).is_contiguous();
  };
  const Reduction reduction = reduced(
      "x = tensor dtype=bf16 shape=[4,5,3] strides=[1,4,20] offset=3 fill=normal seed=7\n"
      "u = exp x\nv = mul u x\nw = tensor dtype=bf16 shape=[4,5,6] fill=special\n"
      "o = narrow w dim=2 start=1 length=3\nneg v out=o\nz = sum o",
      off_by_one({"neg"}, strided_out));
  EXPECT_EQ(lines_of(reduction),
            "a = tensor dtype=f32 shape=[2] value=1\n"
            "b = tensor dtype=f32 shape=[2] strides=[2] value=1\nneg a out=b\n");
  EXPECT_EQ(reduction.identity.title, "neg: wrong value (strided destination)");
  EXPECT_THAT(reduction.needs,
              ElementsAre("needs a non-contiguous `out=`; passes when contiguous"));
}

TEST(Reduce, DeclaresAnInfinityThatAnEarlierOpMade) {
  const auto infinite = [](const Call& call) {
    return item<bool>(eq(amax(input(call)), INFINITY));
  };
  const Reduction reduction =
      reduced("a = tensor shape=[2] value=1\nb = tensor shape=[2] value=0\nc = div a b\nd = tanh c",
              off_by_one({"tanh"}, infinite));
  EXPECT_EQ(lines_of(reduction), "a = tensor dtype=f32 shape=[1] value=inf\nb = tanh a\n");
  EXPECT_EQ(reduction.identity.title, "tanh: wrong value (infinity)");
}

TEST(Reduce, FindsTheLeastSize) {
  const Reduction reduction =
      reduced("x = tensor shape=[7,3,11] fill=normal\ny = tensor shape=[7,3,11] fill=ints\nadd x y",
              off_by_one({"add"}, [](const Call& call) { return input(call).numel() >= 16; }));
  EXPECT_THAT(reduction.needs, ElementsAre("needs 16 or more elements; passes with 15"));
}

TEST(Reduce, TellsATailFromAThreshold) {
  const auto needs_at = [](int length, bool (*fails)(std::int64_t)) {
    return reduced(
               fmt::format("x = tensor shape=[{}] fill=ints\nneg x", length),
               off_by_one({"neg"}, [=](const Call& call) { return fails(input(call).numel()); }))
        .needs;
  };
  const auto particular = [](const char* rest) {
    return ElementsAre(std::string("needs a particular length; ") + rest);
  };
  EXPECT_THAT(needs_at(79, [](std::int64_t n) { return n > 64 && n % 16 == 15; }),
              particular("79 fails, 78 and 80 pass: lengths of 15 mod 16"));
  EXPECT_THAT(needs_at(43, [](std::int64_t n) { return n > 16 && n % 8 != 0; }),
              particular("17 fails, 16 and 24 pass: lengths of 1 to 7 mod 8"));
  EXPECT_THAT(needs_at(43, [](std::int64_t n) { return n % 8 != 0; }),
              particular("1 fails, 8 passes: lengths of 1 to 7 mod 8"));
  EXPECT_THAT(needs_at(257, [](std::int64_t n) { return n > 1 && n % 256 == 1; }),
              particular("257 fails, 256 and 258 pass: lengths of 1 mod 256"));
  EXPECT_THAT(needs_at(79, [](std::int64_t n) { return n == 79; }),
              particular("79 fails, 78 and 80 pass"));
  EXPECT_THAT(needs_at(90, [](std::int64_t n) { return n >= 79; }),
              ElementsAre("needs 79 or more elements; passes with 78"));
}

TEST(Reduce, FindsTheTailInAnInnerDim) {
  const auto has_tail = [](const Call& call) {
    return input(call).dim() == 2 && input(call).size(0) > 1 && input(call).size(1) % 12 == 11;
  };
  EXPECT_THAT(
      reduced("x = tensor shape=[3,11] fill=ints\nneg x", off_by_one({"neg"}, has_tail)).needs,
      ElementsAre(testing::EndsWith("11 fails, 10 and 12 pass: lengths of 11 mod 12")));
}

TEST(Reduce, ShrinksTheDimsThatBelongTogether) {
  const Reduction reduction = reduced(
      "c = tensor shape=[6,9] fill=ints\na = tensor shape=[6,40] fill=ints\n"
      "b = tensor shape=[40,9] fill=ints\no = tensor shape=[6,9] value=0\naddmm c a b alpha=3 "
      "out=o",
      off_by_one({"addmm"}, [](const Call& call) { return call.operand<Native>(1).size(1) > 32; }));
  EXPECT_THAT(lines_of(reduction), testing::HasSubstr("shape=[1,33] value=1\n"));
  EXPECT_THAT(lines_of(reduction), testing::EndsWith("shape=[33,1] value=1\nd = addmm a b c\n"));
}

TEST(Reduce, KeepsIndicesInRange) {
  const Reduction reduction = reduced(
      "x = tensor shape=[9,8] fill=normal\ni = tensor dtype=i64 shape=[5,8] fill=ints high=9\n"
      "y = gather x i dim=-2",
      off_by_one({"gather"}, [](const Call&) { return true; }));
  EXPECT_EQ(lines_of(reduction),
            "a = tensor dtype=f32 shape=[1] value=1\nb = tensor dtype=i64 shape=[1] value=0\n"
            "c = gather a b dim=0\n");
  EXPECT_THAT(reduction.needs, IsEmpty());
}

TEST(Reduce, FindsTheOneValueThatMatters) {
  const auto has_infinity = [](const Call& call) {
    return item<std::int64_t>(sum(eq(input(call), HUGE_VAL))) > 0;
  };
  const Reduction reduction =
      reduced("x = tensor dtype=f64 shape=[2,4] values=[nan,-0.0,3,1e300,-7,inf,-inf,0.5]\nsign x",
              off_by_one({"sign"}, has_infinity));
  EXPECT_EQ(lines_of(reduction), "a = tensor dtype=f32 shape=[1] value=inf\nsign a\n");
  EXPECT_EQ(reduction.identity.title, "sign: wrong value (infinity)");
}

TEST(Reduce, SaysThatABugNeedsThreadsOrAnAttribute) {
  const std::string lines =
      "set_num_threads n=4\nx = tensor shape=[3,4] fill=ints\nsum x dim=1 keepdim=true";
  const auto on_threads = [](const Call&) { return num_threads() > 1; };
  EXPECT_THAT(reduced(lines, off_by_one({"sum"}, on_threads)).needs,
              ElementsAre("needs two threads; passes on one"));
  const auto keeps_dim = [](const Call& call) { return call.arguments.flag("keepdim"); };
  EXPECT_THAT(reduced(lines, off_by_one({"sum"}, keeps_dim)).needs,
              ElementsAre("needs `keepdim=true`; passes without it"));
}

TEST(Reduce, CutsAGraphDownToTheOpWithTheWrongGradient) {
  const Reduction reduction = reduced(
      "x = tensor shape=[3,4] fill=positive requires_grad=true\nu = log x\nv = neg u\nw = tanh v\n"
      "s = sum w\nbackward s\ng = grad x",
      after("neg", [](const Native& x, const Native& y) { return y + (x - detach(x)); }));
  EXPECT_EQ(lines_of(reduction),
            "a = tensor dtype=f32 shape=[1] value=1 requires_grad=true\nb = neg a\nbackward b\nc = "
            "grad a\n");
  EXPECT_EQ(reduction.identity.title, "gradient of neg: wrong value");
}

TEST(Reduce, KeepsWhatItHasWhenItMustHurry) {
  const Tampered::Apply fault = off_by_one({"abs"}, has_strided_input);
  const Finding finding =
      run_on(fault, "strain 1\nx = tensor shape=[9] strides=[3] fill=ints\nabs x").finding.value();
  const Reduction reduction = reduce(
      finding,
      {[&](const std::string& text, bool) { return run_on(fault, text); }, [] { return true; }});
  EXPECT_FALSE(reduction.is_complete);
  EXPECT_EQ(reduction.steps.back().input, finding.input);
}

std::string repeated(std::string_view lines, std::size_t times) {
  return joined(std::vector(times, lines), "");
}

/// Reduces a program, and gives how many lines the engine was given, for each line of the program.
double runs_to_reduce(const std::string& lines, const Tampered::Apply& fault,
                      Reduction& reduction) {
  std::ptrdiff_t lines_run = 0;
  const Trials trials{[&](const std::string& text, bool) {
    lines_run += std::ranges::count(text, '\n');
    return run_on(fault, text);
  }};
  reduction = reduce(run_on(fault, "strain 1\n" + lines).finding.value(), trials);
  return static_cast<double>(lines_run) / static_cast<double>(std::ranges::count(lines, '\n'));
}

TEST(Reduce, TakesAFewRunsOfALongProgramOfAnyShape) {
  const std::string start = "a = tensor shape=[2] strides=[2] value=1\n";
  for (const std::string_view body :
       {"b = tanh a\n", "a = detach a\n", "b = tensor shape=[3] value=2\n", "neg_ a\n",
        "b = narrow a dim=0 start=0 length=1\nadd_ b other=1\n"}) {
    Reduction reduction;
    EXPECT_LT(runs_to_reduce(start + repeated(body, 1000) + "abs a\n",
                             off_by_one({"abs"}, has_strided_input), reduction),
              4)
        << body;
    EXPECT_EQ(lines_of(reduction), "a = tensor dtype=f32 shape=[2] strides=[2] value=1\nabs a\n");
    EXPECT_TRUE(reduction.is_complete);
  }
}

TEST(Reduce, DeclaresWhatALongChainComputedWhereTheBugNeedsIt) {
  const auto is_large = [](const Call& call) { return item<bool>(gt(amax(input(call)), 1000)); };
  Reduction reduction;
  EXPECT_LT(runs_to_reduce("a = tensor shape=[1] value=1\n" +
                               repeated("a = add a other=1\n", 1000) + "abs a\n",
                           off_by_one({"abs"}, is_large), reduction),
            4);
  EXPECT_EQ(lines_of(reduction), "a = tensor dtype=f32 shape=[1] value=1001\nabs a\n");
}

TEST(Reduce, FindsTheOpWithTheWrongGradientInALongChain) {
  Reduction reduction;
  const std::string steps = repeated("y = neg y\n", 300);
  runs_to_reduce("x = tensor shape=[2] value=1 requires_grad=true\ny = clone x\n" + steps +
                     "y = sin y\n" + steps + "s = sum y\nbackward s\ng = grad x\n",
                 after("sin", [](const Native& x, const Native& y) { return y + (x - detach(x)); }),
                 reduction);
  EXPECT_EQ(reduction.identity.title, "gradient of sin: wrong value");
  EXPECT_EQ(std::ranges::count(lines_of(reduction), '\n'), 4);
}

TEST(Reduce, StopsOnALongProgramThatNeedsAllOfItsLines) {
  const std::string text = "strain 1\na = tensor shape=[1] value=1\n" + repeated("neg_ a\n", 500);
  const Finding finding{.kind = Kind::crash, .what = "crash", .op = "neg", .input = text};
  int runs = 0;
  const Trials trials{[&](const std::string&, bool) {
    ++runs;
    return Trial();
  }};
  EXPECT_FALSE(reduce(finding, trials).is_complete);
  EXPECT_LT(runs, 450);
}

TEST(Reduce, ShrinksALargeTensorBeforeItTriesAnythingElse) {
  const Tampered::Apply fault = off_by_one({"abs"}, has_strided_input);
  int large_runs = 0;
  const Trials trials{[&](const std::string& text, bool) {
    large_runs += text.find("600000") != std::string::npos ? 1 : 0;
    return run_on(fault, text);
  }};
  const std::string text = "strain 1\nx = tensor shape=[600000] strides=[2] value=3\nabs x";
  EXPECT_EQ(reduce(run_on(fault, text).finding.value(), trials).identity.title,
            "abs: wrong value (strided input)");
  EXPECT_EQ(large_runs, 0);
}

TEST(Identity, IsOneForASharedKernelInAnyDtypeAndAnyProgram) {
  const Tampered::Apply fault = off_by_one({"floor", "ceil"}, has_strided_input);
  Tampered adapter;
  const Vocabulary vocabulary(adapter, {"floor", "ceil", "transpose", "mul"});
  Random random(1);
  for (int found = 0; found < 6;) {
    const std::string text = print_program(mutate({}, vocabulary, random));
    const std::optional<Finding> finding = run_on(fault, text).finding;
    if (!finding || finding->kind != Kind::wrong_value || text.size() > 800) continue;
    ++found;
    const Identity identity = reduced(text.substr(text.find('\n') + 1), fault).identity;
    EXPECT_EQ(identity.title, "floor, ceil: wrong value (strided input)") << text;
  }
}

TEST(Identity, IsNotOverlapWhereTheOpIsWrongWithoutIt) {
  const Reduction reduction = reduced(
      "x = tensor shape=[4] values=[1,2,3,4]\nu = narrow x dim=0 start=0 length=3\n"
      "v = narrow x dim=0 start=1 length=3\nabs u out=v",
      off_by_one({"abs"}, [](const Call&) { return true; }));
  EXPECT_EQ(reduction.steps[0].kind, Kind::wrong_overlap);
  EXPECT_EQ(reduction.identity.title, "abs: wrong value");
}

TEST(Identity, TellsTwoBugsInOneOpApart) {
  const Tampered::Apply fault = off_by_one(
      {"abs"}, [](const Call& call) { return has_strided_input(call) || is_half_input(call); });
  const Reduction strided = reduced("x = tensor shape=[5] strides=[3] fill=ints\nabs x", fault);
  const Reduction half = reduced("x = tensor dtype=bf16 shape=[5] fill=ints\nabs x", fault);
  EXPECT_EQ(strided.identity.title, "abs: wrong value (strided input)");
  EXPECT_EQ(half.identity.title, "abs: wrong value (f16 or bf16)");
  EXPECT_FALSE(is_same_bug(strided.identity, half.identity));
  EXPECT_TRUE(Unreduced(strided.steps[0]).may_be(strided.identity));
  EXPECT_FALSE(Unreduced(half.steps[0]).may_be(strided.identity));
}

TEST(Identity, JoinsACrashToAWrongValueUnlessItNeedsMore) {
  const auto of = [](Kind kind, const std::string& what,
                     const std::vector<std::string>& common_traits) {
    const Finding sign{
        .kind = kind, .what = what, .op = "roll", .signal = kind == Kind::crash ? "SIGSEGV" : ""};
    return Identity{sign.title(), sign, "roll", {"roll"}, {"strided input"}, common_traits};
  };
  const Identity wrong = of(Kind::wrong_value, "wrong value", {});
  EXPECT_TRUE(
      is_same_bug(wrong, of(Kind::crash, "crash with SIGSEGV", {"dims=", "many elements"})));
  EXPECT_FALSE(is_same_bug(wrong, of(Kind::crash, "crash with SIGSEGV", {"shifts="})));
  EXPECT_FALSE(is_same_bug(wrong, of(Kind::wrong_shape, "wrong shape", {})));
}

TEST(Identity, NamesAnOpAndStillJoinsTheOpsThatShareACause) {
  const auto of = [](Finding sign, const std::string& op, const std::vector<std::string>& trigger) {
    if (sign.op.empty()) sign.op = op;
    Identity identity{"", sign, op, {op}, trigger};
    identity.title = title_of(identity);
    return identity;
  };
  const auto check = [&](const Finding& sign, const std::vector<std::string>& trigger,
                         std::string_view title, std::string_view group_title) {
    const Identity sum = of(sign, "sum", trigger);
    EXPECT_EQ(sum.title, title);
    EXPECT_EQ(group_title_of(sum), group_title);
    EXPECT_TRUE(is_same_bug(sum, of(sign, "softmax", trigger)));
  };
  check({.kind = Kind::wrong_overlap, .what = "overlaps", .subject = "reductions"}, {},
        "sum: overlaps", "reductions: overlaps");
  check({.kind = Kind::sanitizer, .what = "data race", .site = "fill"}, {},
        "sum: data race in fill", "data race in fill");
  check({.kind = Kind::refused_valid, .what = "refuses"}, {"after another op"},
        "sum: refuses, after another op", "after another op: refuses");

  Identity many = of({.kind = Kind::wrong_value, .what = "wrong value"}, "exp", {"NaN"});
  many.ops = {"neg", "abs", "exp", "log", "sin"};
  EXPECT_EQ(title_of(many), "exp and 4 other unary ops: wrong value (NaN)");
  EXPECT_EQ(group_title_of(many), "unary ops: wrong value (NaN)");

  const Finding death{.kind = Kind::crash,
                      .what = "crash",
                      .op = std::string(kWholeProgram),
                      .input = "strain 1\nx = tensor shape=[1] value=1\nneg x\n"};
  EXPECT_EQ(unexamined(death).identity.title, "neg: crash, in a whole run");
}

TEST(Finding, IsReadBackFromTheTitleThatTheFirstReleaseStored) {
  const std::vector<Detail> stack = {{"stack", "operator() at a.cc:1\nfill at b.cc:2"}};
  const std::vector<Finding> findings = {
      {.kind = Kind::wrong_value, .what = "inaccurate value", .op = "exp", .dtypes = "f16 or bf16"},
      {.kind = Kind::wrong_gradient,
       .what = "wrong value",
       .op = "sin",
       .blames_gradient = true,
       .in_whole_run = true},
      {.kind = Kind::lost_precision,
       .what = "partial results are rounded to f16 or bf16",
       .op = "mm",
       .subject = "linear ops"},
      {.kind = Kind::wrong_value,
       .what = "a line changes an earlier result",
       .op = "add",
       .subject = "",
       .in_whole_run = true},
      {.kind = Kind::refused_valid,
       .what = "refuses a valid call",
       .op = "cat",
       .reason = "dim: N (bad)"},
      {.kind = Kind::crash,
       .what = "crash with SIGABRT",
       .op = "fill_",
       .reason = "free(): invalid pointer",
       .signal = "SIGABRT"},
      {.kind = Kind::sanitizer,
       .what = "data race",
       .details = stack,
       .site = "fill",
       .function = "fill"}};
  for (const Finding& finding : findings) {
    const Json now = finding;
    EXPECT_EQ(Json(now.get<Finding>()), now);
    Json then = now;
    then.erase("parts");
    then["title"] = finding.group_title();
    EXPECT_EQ(Json(then.get<Finding>()), now);
  }
  EXPECT_EQ(findings[1].title(), "gradient of sin: wrong value, in a whole run");
}

TEST(Identity, DoesNotTakeInAnOpThatFailsWithoutTheTrigger) {
  const Tampered::Apply fault = off_by_one(
      {"abs", "neg"}, [](const Call& call) { return call.op == "neg" || has_strided_input(call); });
  const Identity abs = reduced("x = tensor shape=[5] strides=[3] fill=ints\nabs x", fault).identity;
  const Identity neg = reduced("x = tensor shape=[5] strides=[3] fill=ints\nneg x", fault).identity;
  EXPECT_THAT(abs.ops, ElementsAre("abs"));
  EXPECT_EQ(neg.title, "neg: wrong value");
  EXPECT_FALSE(is_same_bug(abs, neg));
}

}  // namespace
}  // namespace strain::fuzz

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/kernels/rms_norm.h"

namespace strain::check::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using Kernel = std::function<void(const Call&)>;

Spec quick() { return {.seconds = 0.3, .seed = 1, .folder = ""}; }

Finding finding_of(const Kernel& kernel, std::string_view reference = kRmsNorm,
                   Spec spec = quick()) {
  // It ends at the first failure, however slow the machine is.
  spec.seconds = 60;
  try {
    ADD_FAILURE() << run(kernel, reference, spec).text;
  } catch (const Finding& finding) {
    return finding;
  }
  return Finding("");
}

void drops_tail(const Call& call) {
  const std::int64_t n = call.size("n");
  rms_norm_of(call, n < 16 ? n : n / 16 * 16, n);
}

TEST(Check, PassesACorrectKernelAndSaysWhatItTried) {
  const Report report = run(rms_norm, kRmsNorm, quick());
  EXPECT_GE(report.calls, 50);
  EXPECT_THAT(report.text,
              AllOf(HasSubstr("n from "), HasSubstr("not contiguous"), HasSubstr("f32 in")));
}

TEST(Check, GivesTheLeastFailingSizesAndTheirNeighbours) {
  const Finding finding = finding_of(drops_tail);
  EXPECT_EQ(finding.sizes, (Sizes{{"b", 1}, {"n", 17}}));
  EXPECT_EQ(finding.severity, "wrong-result");
  EXPECT_THAT(finding.what(), AllOf(HasSubstr("passes:   with n=16"),
                                    HasSubstr("y[0,0], the first of"), HasSubstr("kernel(call);")));
}

TEST(Check, KeepsToTheSizesThatTheKernelTakes) {
  Spec spec = quick();
  spec.sizes["n"] = {.multiple = 16};
  EXPECT_GT(run(drops_tail, kRmsNorm, spec).calls, 0);
  spec.sizes.clear();
  spec.where = [](const Sizes& sizes) { return sizes.at("n") <= 16; };
  EXPECT_GT(run(drops_tail, kRmsNorm, spec).calls, 0);
}

TEST(Check, FindsAForgottenStrideUnlessTheSpecRulesItOut) {
  const Kernel kernel = [](Call call) {
    call.tensors["w"].strides = {1};
    rms_norm(call);
  };
  EXPECT_THAT(finding_of(kernel).what(), HasSubstr("with w contiguous"));
  Spec spec = quick();
  spec.tensors["w"].layouts = Layouts::rows;
  EXPECT_GT(run(kernel, kRmsNorm, spec).calls, 0);
}

TEST(Check, AlignsWhatTheSpecAsksFor) {
  const Kernel kernel = [](const Call& call) {
    if (reinterpret_cast<std::uintptr_t>(call["x"].address) % 32 != 0) std::abort();
    rms_norm(call);
  };
  EXPECT_EQ(finding_of(kernel).title, "crashes with SIGABRT");
  Spec spec = quick();
  spec.alignment = 32;
  EXPECT_GT(run(kernel, kRmsNorm, spec).calls, 0);
}

TEST(Check, FindsStrayAccesses) {
  const auto with_extra = [](std::int64_t read, std::int64_t written) {
    return [=](const Call& call) {
      const std::int64_t n = call.size("n");
      if (n > 0) rms_norm_of(call, n + read, n + written);
    };
  };
  Spec spec = quick();
  spec.layouts = Layouts::contiguous;
  spec.sizes["b"] = {.choices = {1}};
  for (const Finding& finding :
       {finding_of(with_extra(1, 0), kRmsNorm, spec), finding_of(with_extra(0, 1), kRmsNorm, spec)})
    EXPECT_EQ(finding.severity, "memory") << finding.what();
}

TEST(Check, FindsAWriteBetweenTheElementsOfAResult) {
  const Kernel kernel = [](const Call& call) {
    const View& y = call["y"];
    if (y.shape[0] > 0 && y.shape[1] > 1 && y.strides[1] == 2 && y.strides[0] > 1)
      y.data<float>()[1] = 0;
    rms_norm(call);
  };
  EXPECT_EQ(finding_of(kernel).title, "writes between the elements of y");
}

TEST(Check, FindsAnUnwrittenElementAndAChangedInput) {
  const Kernel skips = [](const Call& call) {
    rms_norm_of(call, call.size("n"), call.size("n") / 2 * 2);
  };
  EXPECT_EQ(finding_of(skips).title, "an element is never written");
  const Kernel scribbles = [](const Call& call) {
    rms_norm(call);
    if (call.size("n") > 0) at(call["w"], 0) = 99;
  };
  EXPECT_EQ(finding_of(scribbles).title, "changes its input w");
  Spec spec = quick();
  spec.tensors["w"].written = true;
  EXPECT_GT(run(scribbles, kRmsNorm, spec).calls, 0);
}

TEST(Check, FindsAResultThatDiffersBetweenRunsUnlessThatIsPromised) {
  const Kernel kernel = [calls = 0](const Call& call) mutable {
    rms_norm(call);
    if (++calls % 2 == 0 && call.size("b") * call.size("n") > 0) at(call["y"], 0) *= 1 + 0x1p-23F;
  };
  EXPECT_EQ(finding_of(kernel).title, "the same call gives another result");
  Spec spec = quick();
  spec.promises["repeats_results"] = 0;
  EXPECT_GT(run(kernel, kRmsNorm, spec).calls, 0);
}

TEST(Check, SurvivesAHang) {
  const Kernel kernel = [](const Call& call) {
    while (call.size("n") == 5) pause();
    rms_norm(call);
  };
  Spec spec = quick();
  spec.timeout = 2;
  const Finding finding = finding_of(kernel, kRmsNorm, spec);
  EXPECT_EQ(finding.title, "hangs");
  EXPECT_EQ(finding.sizes.at("n"), 5);
}

TEST(Check, ShowsWhatTheUsersSanitizerReports) {
  const Kernel kernel = [](const Call& call) {
    std::vector<float> scratch(8);
    for (std::int64_t j = 0; j < std::min<std::int64_t>(call.size("n"), 9); ++j)
      scratch.begin()[j] = 1;
    rms_norm(call);
  };
  const Finding finding = finding_of(kernel);
  EXPECT_EQ(finding.title, "a sanitizer reports heap-buffer-overflow");
  EXPECT_EQ(finding.sizes.at("n"), 9);
  EXPECT_THAT(finding.what(), HasSubstr("check_test.cc"));
}

TEST(Check, OtherAlgebraIsMarginalAndFailsOnlyAStrictCheck) {
  constexpr const char* kTriple = "strain 1\nx = tensor shape=[n]\ny = mul x other=3";
  const Kernel kernel = [](const Call& call) {
    for (std::int64_t j = 0; j < call.size("n"); ++j) at(call["y"], j) = at(call["x"], j) / 7 * 21;
  };
  Spec spec = quick();
  EXPECT_GT(run(kernel, kTriple, spec).marginal, 0);
  spec.strict = true;
  EXPECT_EQ(finding_of(kernel, kTriple, spec).severity, "marginal");
}

TEST(Check, APromiseWidensOnlyWhatItNames) {
  constexpr const char* kExp = "strain 1\nx = tensor shape=[n]\ny = exp x";
  const auto off_by = [](float error) {
    return [=](const Call& call) {
      for (std::int64_t j = 0; j < call.size("n"); ++j)
        at(call["y"], j) = std::exp(at(call["x"], j)) * (1 + error);
    };
  };
  Spec spec = quick();
  EXPECT_EQ(finding_of(off_by(1e-4F), kExp, spec).title, "wrong value");
  spec.promises["function_relative_error"] = 1e-4;
  EXPECT_GT(run(off_by(1e-4F), kExp, spec).calls, 0);
  EXPECT_EQ(finding_of(off_by(1e-2F), kExp, spec).title, "wrong value");
}

TEST(Check, TakesIndicesScalarsArithmeticAndAWrittenInput) {
  constexpr const char* kScatter = R"(strain 1
    table = tensor shape=[2*n]
    index = tensor dtype=i32 shape=[m]
    terms = tensor shape=[m]
    half = slice table start=n end=2*n
    index_add_ half index terms dim=0 alpha=step)";
  const auto kernel = [](bool accumulates) {
    return [=](const Call& call) {
      for (std::int64_t j = 0; j < call.size("m"); ++j) {
        const std::int32_t index = call["index"].data<std::int32_t>()[j * call["index"].strides[0]];
        float& sum = at(call["table"], call.size("n") + index);
        sum = (accumulates ? sum : 0) +
              static_cast<float>(call.scalar("step")) * at(call["terms"], j);
      }
    };
  };
  Spec spec = quick();
  spec.tensors["index"].below = "n";
  spec.scalars["step"] = {1, -0.25};
  EXPECT_GT(run(kernel(true), kScatter, spec).calls, 0);
  EXPECT_THAT(finding_of(kernel(false), kScatter, spec).what(), HasSubstr("table[1]"));
}

TEST(Check, JudgesTheElementsBesideOneThatAMaskLeavesOpen) {
  // The model cannot tell whether exp(0) is over 1.
  constexpr const char* kGate =
      "strain 1\nx = tensor shape=[64]\ne = exp x\nm = gt e other=1\ny = where m e x";
  const auto kernel = [](float factor) {
    return [=](const Call& call) {
      for (std::int64_t j = 0; j < 64; ++j)
        at(call["y"], j) =
            at(call["x"], j) > 0 ? std::exp(at(call["x"], j)) * factor : at(call["x"], j);
    };
  };
  Spec spec = quick();
  spec.tensors["x"] = {.layouts = Layouts::contiguous, .choices = {-1, 1, 2}, .also = {0}};
  EXPECT_GT(run(kernel(1), kGate, spec).calls, 0);
  const Kernel wrong_beside_a_zero = [&](const Call& call) {
    const float* x = call["x"].data<float>();
    kernel(std::count(x, x + 64, 0.0F) > 0 ? 2 : 1)(call);
  };
  EXPECT_EQ(finding_of(wrong_beside_a_zero, kGate, spec).title, "wrong value");
}

TEST(Check, ChecksABackward) {
  constexpr const char* kProduct =
      "strain 1\na = tensor shape=[n]\nb = tensor shape=[n]\ny = mul a b";
  const auto kernel = [](const std::string& factor) {
    return [=](const Call& call) {
      for (std::int64_t j = 0; j < call.size("n"); ++j) {
        at(call["y"], j) = at(call["a"], j) * at(call["b"], j);
        at(call["grad_a"], j) = at(call["grad_y"], j) * at(call["b"], j);
        at(call["grad_b"], j) = at(call["grad_y"], j) * at(call[factor], j);
      }
    };
  };
  Spec spec = quick();
  spec.grad = true;
  EXPECT_THAT(run(kernel("a"), kProduct, spec).text, HasSubstr("gradients included"));
  EXPECT_THAT(finding_of(kernel("b"), kProduct, spec).what(),
              AllOf(HasSubstr("in a gradient"), HasSubstr("grad_b[0]")));
}

TEST(Check, CanRunInTheUsersOwnProcess) {
  std::int64_t calls = 0;
  Spec spec = quick();
  spec.in_process = true;
  const auto kernel = [&](const Call& call) {
    ++calls;
    rms_norm(call);
  };
  const Report report = run(kernel, kRmsNorm, spec);
  EXPECT_GE(calls, report.calls);
}

TEST(Check, TriesASavedFailureFirstAndNamesADamagedOne) {
  Spec spec = quick();
  spec.folder = ::testing::TempDir() + "strain-check-" + std::to_string(getpid());
  EXPECT_THAT(finding_of(drops_tail, kRmsNorm, spec).what(), Not(HasSubstr("by the saved case")));
  EXPECT_THAT(finding_of(drops_tail, kRmsNorm, spec).what(),
              AllOf(HasSubstr("by the saved case"), HasSubstr("n=17")));
  EXPECT_GT(run(rms_norm, kRmsNorm, spec).calls, 0);
  spec.sizes["n"] = {.multiple = 16};
  EXPECT_GT(run(drops_tail, kRmsNorm, spec).calls, 0);
  for (const auto& entry : std::filesystem::directory_iterator(spec.folder))
    std::ofstream(entry.path()) << "x =";
  EXPECT_THAT([&] { run(rms_norm, kRmsNorm, spec); },
              ThrowsMessage<SpecError>(HasSubstr(".strain:1:1")));
  std::filesystem::remove_all(spec.folder);
}

TEST(Check, ARefusalIsAFindingAndRefusingAllIsNoPass) {
  const auto refusing_from = [](std::int64_t least) {
    return [=](const Call& call) {
      if (call.size("n") >= least) throw std::invalid_argument("n is too large");
      rms_norm(call);
    };
  };
  const Finding finding = finding_of(refusing_from(100));
  EXPECT_EQ(finding.severity, "refusal");
  EXPECT_EQ(finding.sizes.at("n"), 100);
  EXPECT_THAT([&] { run(refusing_from(0), kRmsNorm, quick()); },
              ThrowsMessage<Inconclusive>(
                  AllOf(HasSubstr("refused every call"), HasSubstr("n is too large"))));
}

TEST(Check, AReferenceWithNoBoundsIsNoPass) {
  constexpr const char* kOverflows = "strain 1\nx = tensor shape=[n]\ne = exp x\ny = div e e";
  Spec spec = quick();
  spec.tensors["x"] = {.low = 100, .high = 200};
  const Kernel gives_ones = [](const Call& call) {
    for (std::int64_t j = 0; j < call.size("n"); ++j) at(call["y"], j) = 1;
  };
  EXPECT_THAT([&] { run(gives_ones, kOverflows, spec); },
              ThrowsMessage<Inconclusive>(HasSubstr("y had a useful bound in only 0")));
}

TEST(Check, AWrongSpecOrReferenceIsNamed) {
  const auto expect_error = [](const std::string& reference, const std::function<void(Spec&)>& edit,
                               const char* cause) {
    Spec spec = quick();
    edit(spec);
    EXPECT_THAT([&] { run(rms_norm, reference, spec); },
                ThrowsMessage<SpecError>(HasSubstr(cause)));
  };
  const auto as_it_is = [](Spec&) {};
  const std::string start = "strain 1\nx = tensor shape=[b,n]\n";
  expect_error(start + "y = exq x", as_it_is,
               "the reference:3:5: unknown op 'exq'; did you mean 'exp'?");
  expect_error(start + "y = exp z", as_it_is, "no earlier line makes 'z'");
  expect_error(start + "y = sum x dim=2", as_it_is, "the reference fails with b=");
  expect_error(start + "y = slice x end=n/1000", as_it_is, "n/1000 is not a whole number");
  expect_error(start, as_it_is, "gives no tensor");
  expect_error("strain 1\nx = tensor shape=[n%2]\ny = exp x", as_it_is, "'n%2' is not a size");
  expect_error("strain 1\nx = tensor shape=[9000,9000]\ny = exp x", as_it_is, "over the limit");
  expect_error(kRmsNorm, [](Spec& spec) { spec.tensors["z"].low = 0; }, "names the tensor 'z'");
  expect_error(kRmsNorm, [](Spec& spec) { spec.sizes["m"].min = 1; }, "sizes names 'm'");
  expect_error(kRmsNorm, [](Spec& spec) { spec.sizes["n"] = {9, 15, 8}; }, "has no value");
  expect_error(
      kRmsNorm, [](Spec& spec) { spec.promises["function_ulp"] = 9; },
      "did you mean 'function_ulps'");
  expect_error(
      kRmsNorm, [](Spec& spec) { spec.where = [](const Sizes&) { return false; }; },
      "no sizes were found");
}

}  // namespace
}  // namespace strain::check::testing

#include <gtest/gtest.h>

#include "fuzz/engines/libtorch/lacks.h"

namespace strain::fuzz::libtorch {
namespace {

TEST(LibtorchLacks, AFailureOfOneDnnIsOneOnlyForBf16ThatItWasHeldBelow) {
  constexpr std::string_view kMessage = "could not create a primitive descriptor iterator";
  EXPECT_TRUE(is_lack_of_kernel(kMessage, only(DType::bf16), true));
  EXPECT_FALSE(is_lack_of_kernel(kMessage, only(DType::bf16), false));
  EXPECT_FALSE(is_lack_of_kernel(kMessage, ~only(DType::bf16), true));
}

TEST(LibtorchLacks, AMissingKernelIsOneOnlyForADTypeThatTheLineHas) {
  constexpr std::string_view kMessage = R"("exp_vml_cpu" not implemented for 'Half')";
  EXPECT_TRUE(is_lack_of_kernel(kMessage, only(DType::f16) | only(DType::f32), false));
  EXPECT_FALSE(is_lack_of_kernel(kMessage, ~only(DType::f16), false));
  for (const char* bug : {"not implemented for 'Float'", "not implemented for 'ComplexHalf'"}) {
    EXPECT_FALSE(is_lack_of_kernel(bug, ~DTypeSet(), true)) << bug;
  }
}

}  // namespace
}  // namespace strain::fuzz::libtorch

#include <gmock/gmock.h>

#include "fuzz/ops/promises.h"
#include "tests/foreign/running.h"

namespace strain::fuzz {
namespace {

using testing::HasSubstr;

Declare promising(const std::vector<Promise>& promises) {
  return [=](EngineInfo& info) { info.promises = promises; };
}

std::string error_of(const Promise& promise) try {
  return opened(promising({promise}), "");
} catch (const std::runtime_error& error) {
  return error.what();
}

TEST(Promises, HoldForTheirOpAndDTypeAlone) {
  const Tampered::Apply coarse = [](Adapter& native, const Call& call) {
    return Handles{std::any_cast<Native>(native.apply(call)[0]) * (1 + 0x1p-18)};
  };
  const Declare declare = promising({{"function_ulps", 1e11, "exp", "f32"}});
  const std::string x = "x = tensor shape=[1] value=1 dtype=";
  EXPECT_EQ(opened(declare, x + "f32\ny = exp x", coarse), "pp");
  EXPECT_THAT(opened(declare, x + "f64\ny = exp x", coarse), HasSubstr("exp: wrong value"));
  EXPECT_THAT(opened(declare, x + "f32\ny = sin x", coarse), HasSubstr("sin: "));
}

TEST(Promises, LetTheNarrowestKeyWin) {
  EngineInfo info{"any", "1", {}};
  info.op_contracts["log"].takes_nan = false;
  info.promises = {{"function_ulps", 5, "exp", "f16"},
                   {"function_ulps", 4, "exp"},
                   {"function_ulps", 3, "", "f32"},
                   {"function_ulps", 2}};
  apply_promises(info);
  EXPECT_EQ(info.contract_of("exp", DType::f16).function_ulps, 5);
  EXPECT_EQ(info.contract_of("exp", DType::f32).function_ulps, 4);
  EXPECT_EQ(info.contract_of("log", DType::f32).function_ulps, 3);
  EXPECT_EQ(info.contract_of("log", DType::f64).function_ulps, 2);
  EXPECT_EQ(info.contract_of("sin", DType::f64).function_ulps, 2);
  EXPECT_FALSE(info.contract_of("log", DType::f32).takes_nan);
}

TEST(Promises, NameTheirMistakes) {
  EXPECT_THAT(error_of({"has_view", 0}), HasSubstr("'has_view'; did you mean 'has_views'"));
  EXPECT_THAT(error_of({"has_views", 0, "exq"}), HasSubstr("unknown op 'exq'"));
  EXPECT_THAT(error_of({"takes_nan", 0, "", "f33"}), HasSubstr("unknown dtype 'f33'"));
  EXPECT_THAT(error_of({"has_views", 0, "", "f32"}), HasSubstr("all dtypes or for none"));
  EXPECT_THAT(error_of({"keeps_gradients_in_f32", 0, "exp"}), HasSubstr("all ops or for none"));
  EXPECT_THAT(error_of({"has_views", 2}), HasSubstr("not 0 or 1"));
  EXPECT_THAT(error_of({"function_ulps", NAN}), HasSubstr("0 or more"));
}

TEST(DTypes, AreTheEightOfTheFirstReleaseByDefault) {
  EXPECT_THAT(EngineInfo().dtypes,
              testing::ElementsAre("f16", "bf16", "f32", "f64", "i32", "i64", "u8", "bool"));
}

TEST(DTypes, NeverReachAnAdapterThatDoesNotListThem) {
  const Declare declare = [](EngineInfo& info) { info.dtypes = {"f32"}; };
  const Tampered::Apply dies = [](Adapter&, const Call&) -> Handles { throw 0; };
  const std::string x = "x = tensor shape=[2] value=1";
  EXPECT_EQ(opened(declare, x + " dtype=u8"), "n");
  for (const char* line : {"to x dtype=u8", "eq x x", "sum x dim=[5] dtype=f64"})
    EXPECT_EQ(opened(declare, x + "\ny = " + line, dies), "pn") << line;
  EXPECT_THAT(opened(declare, x + "\ny = neg x", dies), HasSubstr("internal error"));
}

}  // namespace
}  // namespace strain::fuzz

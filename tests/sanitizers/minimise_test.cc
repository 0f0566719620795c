#include "sanitizers/base/minimise.h"

#include <gtest/gtest.h>

#include <string>

namespace strain {
namespace {

TEST(Minimise, KeepsOnlyWhatTheFailureNeedsInFewTries) {
  int tries = 0;
  const std::string text = std::string(300, '.') + "a" + std::string(700, '.') + "b.";
  const auto fails = [&](const std::string& rest) {
    ++tries;
    return rest.find('a') != rest.npos && rest.find('b') != rest.npos;
  };
  EXPECT_EQ(minimise(text, text.size() / 2, fails), "ab");
  EXPECT_LT(tries, 60);
}

TEST(Minimise, GoesOnFromTheEditsOfAnAcceptedCandidateOnly) {
  const auto fails = [](std::string& rest) {
    const bool has_a = rest.find('a') != rest.npos;
    rest = has_a ? "a" : "rejected";
    return has_a;
  };
  EXPECT_EQ(minimise(std::string("....a"), 0, fails), "a");
}

}  // namespace
}  // namespace strain

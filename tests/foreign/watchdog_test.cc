// The watchdog counts ticks and not the clock, so these tests take no time.

#include "fuzz/process/watchdog.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace strain::fuzz {
namespace {

/// Whether a worker is killed in a call that would take `seconds`.
bool is_hung(const Limits& limits, double seconds, std::uint64_t declared_ms = 0) {
  const SharedStatus status;
  Launch launch;
  launch.limits = limits;
  Watchdog watchdog(launch, status);
  status->slow_call_ms.set(declared_ms);
  status->running.set(1);
  status->heartbeat.add();
  for (int tick = 0; tick <= seconds * 10; ++tick) {
    if (watchdog.tick(getpid(), false)) return true;
  }
  return false;
}

TEST(Watchdog, GivesAFastEngineTenSeconds) {
  const Limits limits;
  EXPECT_FALSE(is_hung(limits, 0.2));
  EXPECT_TRUE(is_hung(limits, 11));
  EXPECT_TRUE(is_hung(limits, 11)) << "a hang is no measure of speed";
  EXPECT_TRUE(is_hung(limits.hasty(0.3), 1));
}

TEST(Watchdog, FollowsASlowEngine) {
  const Limits limits;
  EXPECT_FALSE(is_hung(limits.impatient(), 1));
  EXPECT_FALSE(is_hung(limits.hasty(0.3), 1.2));
  EXPECT_FALSE(is_hung(limits, 9));
  EXPECT_FALSE(is_hung(limits.hasty(3), 10));
  EXPECT_FALSE(is_hung(limits, 20));
}

TEST(Watchdog, StillFindsAHangInAnEngineThatGetsEverSlower) {
  const Limits limits;
  for (const double seconds : {9, 40, 110}) EXPECT_FALSE(is_hung(limits, seconds));
  EXPECT_TRUE(is_hung(limits, 125));
}

TEST(Watchdog, BelievesAnEngineThatSaysItIsSlow) {
  EXPECT_TRUE(is_hung(Limits(), 20));
  EXPECT_FALSE(is_hung(Limits(), 20, 9000));
}

TEST(Watchdog, KeepsToAGivenTimeout) {
  const Limits limits{.seconds = 10};
  EXPECT_FALSE(is_hung(limits, 9));
  EXPECT_TRUE(is_hung(limits, 11, 60'000));
  EXPECT_FALSE(is_hung({.seconds = 300}, 290));
}

}  // namespace
}  // namespace strain::fuzz

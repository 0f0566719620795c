#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "strain/explore/explore.h"
#include "strain/sync/mutex.h"
#include "strain/sync/thread.h"
#include "tests/engine/sync/outcomes.h"

namespace strain::explore {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

/// The child counts under a lock that another thread takes, or under one of its own.
Result count_in_child(bool shares_the_lock, const Options& options) {
  const auto test = [&] {
    Guarded<int> shared;
    Guarded<int> own;
    const Thread other([&] { shared.with([](int& count) { ++count; }); });
    in_forked_child([&] {
      Thread([&] { (shares_the_lock ? shared : own).with([](int& count) { ++count; }); }).join();
    });
    check(own.load() == 0, "the child has memory of its own");
  };
  return search(test, options);
}

TEST(ForkedChild, DeadlocksOnALockThatAnotherThreadHeldAndOnNoOther) {
  const Result found = count_in_child(true, {.schedules = 30});
  ASSERT_TRUE(found.failure);
  EXPECT_EQ(found.failure->kind, FailureKind::kDeadlock);
  EXPECT_THAT(found.failure->message, AllOf(HasSubstr("in a forked child, no thread can run"),
                                            HasSubstr("was left in the parent")));
  EXPECT_TRUE(count_in_child(true, {.token = found.failure->token}).failure);
  EXPECT_FALSE(count_in_child(false, {.schedules = 30}).failure);
}

TEST(ForkedChild, FailsTheScheduleHoweverItFails) {
  const auto message_of = [](void (*body)()) {
    const Result result = search([&] { in_forked_child(*body); }, {.schedules = 1});
    return result.failure ? result.failure->message : "it passed";
  };
  EXPECT_THAT(message_of([] { check(false, "planted"); }), HasSubstr("child, planted"));
  EXPECT_THAT(message_of([] { throw std::range_error("thrown"); }), HasSubstr("child, thrown"));
  EXPECT_THAT(message_of([] { std::_Exit(0); }), HasSubstr("exited with 0"));
  EXPECT_THAT(message_of([] { raise(SIGKILL); }), HasSubstr("died of signal 9"));
}

TEST(ForkedChild, ThrowsItsFailureOutsideASchedule) {
  EXPECT_NO_THROW(in_forked_child([] {}));
  EXPECT_THAT(thrown<ValueError>([] { in_forked_child([] { check(false, "planted"); }); }),
              HasSubstr("planted"));
}

}  // namespace
}  // namespace strain::explore

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "strain/base/error.h"
#include "strain/sync/function_ref.h"

/// Runs a test's threads one at a time, in many orders. It controls what goes through strain/sync:
/// Thread, Mutex, Guarded, Condition, Atomic and `yield`, and so the pool and the simulated device.
/// A test must build its state afresh on each call, and do the same thing given the same order.
namespace strain::explore {

enum class Strategy {
  /// Switches threads at random points.
  kRandom,
  /// Probabilistic concurrency testing: random priorities that change at a few random points.
  kPct,
  /// Every schedule with at most `preemptions` preemptions. For small tests.
  kExhaustive,
};

struct Options {
  Strategy strategy = Strategy::kPct;
  std::uint64_t seed = 0;
  /// The most schedules to try.
  std::size_t schedules = 1000;
  /// For kPct, the most priority changes in a schedule. For kExhaustive, the bound.
  std::size_t preemptions = 2;
  /// The most times in a schedule that a waiting thread is woken with no notify.
  std::size_t spurious_wakeups = 2;
  /// A schedule with more operations than this fails as a livelock.
  std::size_t max_steps = 200000;
  /// The most schedules to spend on simplifying a failure.
  std::size_t shrink_attempts = 500;
  /// If not empty, the one schedule to run. The environment's STRAIN_SCHEDULE overrides it.
  std::string token = {};
};

enum class FailureKind {
  kDeadlock,
  /// No thread can run, although a waiting thread's predicate is true.
  kLostWakeup,
  /// A mutex or condition was used after its destruction, or destroyed while in use.
  kDeadObject,
  /// Any other misuse of the sync layer, such as an unlock by the wrong thread.
  kMisuse,
  kLivelock,
  /// A `check` or a GoogleTest assertion failed.
  kCheck,
  /// An exception left the test.
  kException,
  /// A sanitizer printed a report and let the program carry on.
  kSanitizer,
};

/// "deadlock", "lost wake-up" and so on.
std::string_view to_string(FailureKind kind);

struct Failure {
  FailureKind kind;
  /// What went wrong, with who holds and who waits for what.
  std::string message;
  /// Replays the schedule through Options::token or STRAIN_SCHEDULE.
  std::string token;
  /// One line for each turn that a thread had.
  std::string trace;
};

/// The kind, message, trace and token, ready to print.
std::string to_string(const Failure& failure);

struct Result {
  /// How many schedules ran, up to and with the first that failed.
  std::size_t schedules = 0;
  /// Whether kExhaustive tried every schedule within its bounds.
  bool exhausted = false;
  /// Whether part of a token could not be followed, which means that the test has changed.
  bool diverged = false;
  std::optional<Failure> failure;
};

/// Calls `test` once for each schedule, until one fails, and then shrinks that one.
///
/// After a failed check or an exception, the schedule runs on to its end. After any other failure
/// its threads are abandoned where they stand: their destructors never run, and their memory is
/// leaked without a report. Either way the caller can carry on. If the process crashes instead, the
/// token is printed to standard error first.
///
/// Throws ValueError for a damaged token or no schedules, and SyncError inside another search.
[[nodiscard]] Result search(FunctionRef<void()> test, const Options& options = {});

/// Runs the one schedule that `choices` describes, for a fuzzer: any bytes are valid. Wherever more
/// than one thread could go next, a byte picks one. Zero, like the end of the bytes, means no
/// preemption. The bytes take the place of the strategy; all else is as for `search`.
[[nodiscard]] Result follow(std::span<const std::uint8_t> choices, FunctionRef<void()> test,
                            const Options& options = {});

/// Fails the current schedule unless `condition` holds, and returns. Outside a schedule, a false
/// condition throws ValueError.
void check(bool condition, std::string_view what, Site site = Site::current());

/// Lets the other threads have `turns` turns, forks, and waits while the child runs `body`. Each of
/// those turns ends as soon as its thread has taken a lock, so the child inherits locks that nobody
/// will release. A deadlock, a failed check, an exception or a crash in the child fails the
/// schedule. Outside a schedule, such a failure throws ValueError, and a child has a minute to end.
void in_forked_child(FunctionRef<void()> body, std::size_t turns = 1, Site site = Site::current());

namespace detail {

/// Fails the current schedule with a message that already says where.
void fail_check(std::string_view message);

}  // namespace detail
}  // namespace strain::explore

#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "sanitizers/explore/child_process.h"
#include "sanitizers/explore/chooser.h"
#include "sanitizers/explore/history.h"
#include "sanitizers/explore/world.h"

namespace strain::explore {

/// Passes the turn between one schedule's threads and keeps its history. Every member must be
/// called inside exactly one Unwatched.
///
/// Stored tokens depend on where decisions fall and on which choice is the usual one. A change to
/// either needs a new token version, with the old rules kept for old tokens.
class TurnTaker {
 public:
  TurnTaker(World& world, Chooser& chooser, std::size_t max_steps)
      : world_(world), chooser_(chooser), max_steps_(max_steps) {}

  /// Adds a thread that is ready to call `entry(argument)`.
  Actor& spawn(void (*entry)(void*), void* argument, const Site& site);

  /// Runs the threads, starting with the first, until all have ended or the schedule is abandoned.
  void run();

  Actor& current() const { return *current_; }

  /// Whether a waiter's predicate is being tried for a diagnosis, when operations must do nothing.
  bool probing() const { return probing_; }

  /// Lets other threads run until the current one, whose status says what it waits for, is picked
  /// again. The trace says `preempted` if it could have gone on.
  void pause(const char* preempted, const Site& site, bool yielding = false);

  /// Picks the waiter that a notify_one wakes. Null if there is none.
  Actor* pick_waiter(const Object& condition);

  /// For a new child process. The other threads never run again, each decision is the usual one,
  /// and the first failure ends the process.
  void continue_as(ChildProcess& child);

  /// Records a failure, unless there has been one already.
  void note_failure(FailureKind kind, const std::string& message, const Site& site);
  /// Records a failure and returns to `run`, leaving every thread where it stands.
  [[noreturn]] void abandon(FailureKind kind, const std::string& message, const Site& site);

  History history;

 private:
  static void fiber_main();
  std::size_t decide(Decision::Kind kind, std::size_t ready);
  void end_turn(const char* how, const Site& site);
  void switch_to(Actor* next);
  [[noreturn]] void diagnose_standstill();

  World& world_;
  Chooser& chooser_;
  std::size_t max_steps_;
  Fiber caller_;
  Actor* current_ = nullptr;
  std::size_t unended_ = 0;
  std::vector<std::size_t> candidates_;
  bool probing_ = false;
  ChildProcess* child_ = nullptr;
};

}  // namespace strain::explore

#include "sanitizers/explore/turn_taker.h"

#include <fmt/core.h>

#include <cstdlib>

#include "sanitizers/explore/annotations.h"

namespace strain::explore {
namespace {

using Status = Actor::Status;

/// A real scheduler takes the processor from a thread in the end. Without that, a loop that polls
/// under a lock would be called a livelock.
constexpr std::size_t kTimeSlice = 1000;

/// Fibers whose threads have ended, for later schedules: a sanitizer takes far longer to set one up
/// than a schedule takes to run. Reuse within a schedule would order the two threads for TSan.
struct IdleFibers {
  static constexpr std::size_t kMost = 64;
  std::vector<std::unique_ptr<Fiber>> fibers;

  ~IdleFibers() {
    const Unwatched unwatched;
    fibers.clear();
  }
};
thread_local IdleFibers idle;

thread_local TurnTaker* active = nullptr;

const char* blocked_phrase(Status status) {
  if (status == Status::kLocking) return "blocks on a lock";
  if (status == Status::kWaiting) return "waits on a condition";
  return status == Status::kJoining ? "blocks on a join" : "ends";
}

}  // namespace

Actor& TurnTaker::spawn(void (*entry)(void*), void* argument, const Site& site) {
  auto actor = std::make_unique<Actor>();
  actor->number = world_.actors.size();
  actor->entry = entry;
  actor->argument = argument;
  actor->started_at = site;
  if (idle.fibers.empty()) {
    actor->fiber = std::make_unique<Fiber>(fiber_main);
  } else {
    actor->fiber = std::move(idle.fibers.back());
    idle.fibers.pop_back();
  }
  order_before(actor.get());
  Actor& added = *world_.actors.emplace_back(std::move(actor));
  ++unended_;
  return added;
}

void TurnTaker::fiber_main() {
  for (;;) {
    TurnTaker& turns = *active;
    Actor& self = turns.current();
    order_after(&self);
    {
      const Watched watched;
      self.entry(self.argument);
    }
    order_before(&self);
    self.status = Status::kEnded;
    if (--turns.unended_ > 0) {
      turns.pause("", {});
    } else {
      turns.end_turn("ends", {});
      turns.switch_to(nullptr);
    }
  }
}

void TurnTaker::run() {
  active = this;
  current_ = world_.actors.front().get();
  history.turns.emplace_back();
  caller_.switch_to(*current_->fiber);
  order_after(this);
  active = nullptr;

  for (const auto& actor : world_.actors) {
    // A thread that failed in its last pause has ended, but its fiber is not where a new one
    // starts.
    const bool reusable =
        actor->status == Status::kEnded && (unended_ == 0 || actor.get() != current_);
    if (!reusable) {
      actor->fiber->excuse_leaks();
      excuse_leak(actor->argument);
    } else if (idle.fibers.size() < IdleFibers::kMost) {
      idle.fibers.push_back(std::move(actor->fiber));
    }
    actor->fiber.reset();
    for (const StateSlot& slot : actor->states) slot.type->destroy(slot.value);
  }
}

void TurnTaker::switch_to(Actor* next) {
  Fiber& from = *current_->fiber;
  if (next) current_ = next;
  // Only `run` acquires this, so it orders the caller after every thread and no thread after
  // another.
  order_before(this);
  from.switch_to(next ? *next->fiber : caller_);
}

std::size_t TurnTaker::decide(Decision::Kind kind, std::size_t ready) {
  if (child_) return 0;
  const std::size_t step = current_->steps++;
  const std::size_t index = chooser_.choose({kind, current_->number, step, candidates_, ready});
  if (index != 0) history.departures.push_back({current_->number, step, candidates_[index]});
  return index;
}

void TurnTaker::end_turn(const char* how, const Site& site) {
  if (history.failure) return;
  history.turns.back().end = how;
  history.turns.back().site = site;
}

void TurnTaker::pause(const char* preempted, const Site& site, bool yielding) {
  Actor& self = *current_;
  self.site = site;
  if (++history.steps > max_steps_) {
    abandon(FailureKind::kLivelock,
            fmt::format("the test has not ended after {} steps (Options::max_steps){}", max_steps_,
                        world_.describe_threads()),
            site);
  }
  yielding = yielding || history.steps % kTimeSlice == 0;

  // The usual choice is to carry on, and failing that the next thread round.
  const std::size_t count = world_.actors.size();
  candidates_.clear();
  for (std::size_t i = yielding ? 1 : 0; i < count; ++i) {
    const std::size_t number = (self.number + i) % count;
    if (world_.actors[number]->can_run()) candidates_.push_back(number);
  }
  const bool could_go_on = self.can_run();
  if (candidates_.empty() && could_go_on) candidates_.push_back(self.number);
  if (!could_go_on) end_turn(blocked_phrase(self.status), site);
  if (candidates_.empty()) diagnose_standstill();
  const std::size_t ready = candidates_.size();
  for (const auto& actor : world_.actors) {
    if (actor->can_wake()) candidates_.push_back(actor->number);
  }

  using Kind = Decision::Kind;
  const std::size_t index =
      decide(!could_go_on ? Kind::kBlocked : (yielding ? Kind::kYield : Kind::kPreemptible), ready);
  Actor& next = *world_.actors[candidates_[index]];
  next.status = Status::kReady;
  if (&next == &self && could_go_on) return;
  if (could_go_on) end_turn(preempted, site);
  if (!history.failure) history.turns.push_back({next.number, index >= ready, "fails", {}});
  if (&next != &self) switch_to(&next);
}

Actor* TurnTaker::pick_waiter(const Object& condition) {
  candidates_.clear();
  for (const auto& actor : world_.actors) {
    if (actor->status == Status::kWaiting && actor->condition == &condition) {
      candidates_.push_back(actor->number);
    }
  }
  if (candidates_.empty()) return nullptr;
  return world_.actors[candidates_[decide(Decision::Kind::kNotify, candidates_.size())]].get();
}

void TurnTaker::diagnose_standstill() {
  Actor* const last = current_;
  FailureKind kind = FailureKind::kDeadlock;
  std::string message = "no thread can run";
  probing_ = true;
  for (const auto& actor : world_.actors) {
    if (!actor->can_wake()) continue;
    current_ = actor.get();
    try {
      if (!(*actor->predicate)()) continue;
    } catch (...) {
      continue;
    }
    kind = FailureKind::kLostWakeup;
    message = fmt::format("what {} waits for has come true, and no thread is left to notify it",
                          thread_name(actor->number));
    break;
  }
  current_ = last;
  abandon(kind, message + world_.describe_threads(), last->site);
}

void TurnTaker::continue_as(ChildProcess& child) {
  child_ = &child;
  for (const auto& actor : world_.actors) {
    if (actor.get() != current_ && actor->status != Status::kEnded) {
      actor->status = Status::kLeftBehind;
    }
  }
}

void TurnTaker::note_failure(FailureKind kind, const std::string& message, const Site& site) {
  if (child_) child_->fail(kind, message);
  if (history.failure) return;
  history.turns.back().site = site;
  history.failure = kind;
  history.message = message;
}

void TurnTaker::abandon(FailureKind kind, const std::string& message, const Site& site) {
  note_failure(kind, message, site);
  excuse_leak(message.data());
  switch_to(nullptr);
  std::abort();
}

}  // namespace strain::explore

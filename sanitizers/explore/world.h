#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "sanitizers/explore/fiber.h"
#include "strain/sync/seam.h"

namespace strain::explore {

/// A mutex or a condition. The record outlasts the object, which is how a late use is caught.
struct Object {
  /// Line 0 if it was made outside the schedule.
  Site made_at;
  std::optional<std::size_t> holder;
  Site locked_at;
  std::optional<std::size_t> destroyed_by;
};

struct StateSlot {
  const strain::detail::StateType* type;
  void* value;
};

/// One of the test's threads.
struct Actor {
  enum class Status { kReady, kLocking, kWaiting, kJoining, kEnded, kLeftBehind };

  std::size_t number = 0;
  void (*entry)(void*) = nullptr;
  void* argument = nullptr;
  Site started_at;
  std::unique_ptr<Fiber> fiber;
  std::vector<StateSlot> states;
  std::size_t steps = 0;

  Status status = Status::kReady;
  /// Its latest operation, and what that waits for.
  Site site;
  Object* mutex = nullptr;
  Object* condition = nullptr;
  const FunctionRef<bool()>* predicate = nullptr;
  const Actor* joined = nullptr;

  bool can_run() const {
    if (status == Status::kLocking) return !mutex->holder;
    if (status == Status::kJoining) return joined->status == Status::kEnded;
    return status == Status::kReady;
  }
  bool can_wake() const { return status == Status::kWaiting && !mutex->holder; }
};

/// The threads and objects of one schedule. Records never move.
class World {
 public:
  /// The record of whatever is at `address`, or was there last.
  Object& find(const void* address);
  Object& add(const void* address, const Site& made_at);

  /// "the mutex made at queue.h:12".
  static std::string name(const char* type, const Object& object);
  /// A line for each thread that has not ended: where it is, and what it waits for and holds.
  std::string describe_threads() const;

  std::vector<std::unique_ptr<Actor>> actors;

 private:
  std::deque<Object> objects_;
  std::unordered_map<const void*, Object*> by_address_;
};

}  // namespace strain::explore

#pragma once

// What each thread holds and waits for.

#include <array>
#include <atomic>
#include <span>

#include "sanitizers/run/preload/session.h"
#include "sanitizers/run/preload/stack.h"

namespace strain::preload {

/// Tells a lock from every other, those that had its address before included.
using LockId = std::uint64_t;

/// What a thread asks for.
struct Claim {
  LockId id;
  /// As a reader of a read-write lock.
  bool is_shared;

  bool operator==(const Claim&) const = default;
  bool conflicts_with(const Claim& other) const {
    return id == other.id && !(is_shared && other.is_shared);
  }
};

struct Hold {
  /// Null in a free slot. Another thread may clear it, and may read the rest once it has seen it.
  std::atomic<const void*> lock;
  Claim claim;
  /// Null for a spin lock. That counts only as a gate, which keeps two orders of locks apart.
  const Stack* stack;
  Point point;
  std::uint32_t depth;
  /// Taken by the parent process, before a fork.
  bool is_inherited;
};

/// A call in progress that ends with a mutex locked: a lock, or a wait on a condition variable.
struct Wait {
  /// Null between such calls. The rest is set before it.
  std::atomic<const void*> mutex;
  const Stack* stack;
  /// Null for a lock.
  std::atomic<const void*> condition;
  bool is_timed;
  /// The condition variable's count of notifies when the wait began.
  std::atomic<std::uint32_t> notifies;
};

/// Records are reused and never freed, so any thread may walk them.
struct Thread {
  Thread* next;
  std::atomic<bool> is_taken;
  std::uint32_t number;
  Wait wait;
  /// Set while it needs a lock to go on, with no time limit, and holds another.
  std::atomic<LockId> awaited;
  bool is_awaited_shared;
  const Stack* awaited_stack;
  /// The dead mutex that it last used, whose unlock is no second finding.
  const void* last_dead;
  std::atomic<std::size_t> slots_used;
  std::array<Hold, 64> slots;
  /// Hashes of the nestings that the lock order already has.
  std::array<std::uint64_t, 256> nestings;
  /// By a hash of the stack.
  std::array<std::uint32_t, 512> visits;
  StackCache stacks;

  std::span<Hold> holds() { return {slots.data(), slots_used.load(std::memory_order_acquire)}; }
  /// A mutex stays among the holds during a wait, since it is held again however that ends. This
  /// is false for it, and for a free slot.
  bool is_holding(const Hold& hold) const {
    const void* lock = hold.lock.load(std::memory_order_acquire);
    return lock != nullptr && lock != wait.mutex.load(std::memory_order_acquire);
  }
  Hold* find(const void* lock);
  void add(const void* lock, Claim claim, const Stack* stack, Point point);
  void remove(Hold& hold);
  /// Removes its hold on the lock, if it has one.
  void drop_hold(const void* lock);

  void start_awaiting(Claim claim, const Stack* stack);
  /// Clears `wait` and `awaited`.
  void stop_waiting();
};

Thread* first_thread();

/// False if no thread has the lock as its `awaited`. It costs one load.
bool may_be_awaited(LockId id);

/// One interposed call. It converts to false if the call is to go unchecked.
class Call {
 public:
  /// `caller` is the interposed function's return address.
  explicit Call(const void* caller);

  explicit operator bool() const { return thread_ != nullptr; }
  Thread& thread() const { return *thread_; }
  /// May be null.
  const Stack* stack() {
    if (stack_ == nullptr) stack_ = thread_->stacks.capture(caller_);
    return stack_;
  }
  /// Counts the call as a visit to its stack. Ask once, before anything else takes the stack.
  Point visit();

 private:
  Guard guard_;
  const void* caller_;
  Thread* thread_ = nullptr;
  const Stack* stack_ = nullptr;
};

}  // namespace strain::preload

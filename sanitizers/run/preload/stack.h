#pragma once

// Call stacks. Hold a Guard while taking one.

#include <atomic>
#include <cstdint>
#include <span>

namespace strain::preload {

/// Equal stacks are one object, which lives as long as the process.
struct Stack {
  const Stack* next_in_bucket;
  std::uint64_t hash;
  /// Return addresses, innermost first, this library's own included.
  std::span<const std::uintptr_t> frames;

  /// What the thread checker has worked out about a stack at which it may disturb the program.
  mutable std::atomic<std::uint64_t> key = 0;
  mutable std::atomic<std::uint32_t> visits = 0;
  /// Those of a thread without company, which `visits` leaves out.
  mutable std::atomic<std::uint32_t> lone_visits = 0;
  mutable std::atomic<std::uint32_t> announced = 0;
};

/// Up to 64 frames, at some microseconds each. Null if memory has run out.
const Stack* capture_stack();

const Stack* keep_stack(std::span<const std::uintptr_t> frames);

/// A thread's recent stacks. A stack that recurs is recognised by its return addresses lying where
/// they lay before, which costs a load for each frame where unwinding costs a search.
class StackCache {
 public:
  /// Up to 20 frames. `caller` is the interposed function's return address.
  const Stack* capture(const void* caller);
  void clear() { ++epoch_; }

 private:
  static constexpr std::size_t kDepth = 20;
  static constexpr std::size_t kSets = 128;
  static constexpr std::size_t kWays = 8;

  struct Entry {
    const std::uintptr_t* base;
    const Stack* stack;
    std::uint32_t epoch;
    /// Where each return address lay, in words above `base`.
    std::uint32_t slots[kDepth];
  };

  Entry entries_[kSets][kWays];
  std::uint8_t next_way_[kSets];
  std::uint32_t epoch_;
};

/// Where an instruction is in its file. The path is null for code that no file holds.
struct Code {
  const char* path;
  std::uintptr_t offset;
  bool is_own;
};
Code locate(const void* address);
/// The call that returns to `frame`.
Code locate_call(std::uintptr_t frame);

const char* executable_path();

/// Called once, before any of the above.
void prepare_stacks();

}  // namespace strain::preload

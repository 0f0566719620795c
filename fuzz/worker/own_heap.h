#pragma once

// Judging a program makes thousands of small allocations. Under a sanitizer each costs as much as
// a line of the program, and in any build they would lie among the engine's, where its stray writes
// land. So a target may have its own code use a heap apart. The engine's allocations are untouched.
//
// It takes effect in the executables that link own_heap.cc, which replaces operator new.

#include <utility>

namespace strain::fuzz {

struct HeapChoice {
  bool is_wanted = false;
  bool is_in_engine = false;
  bool has_been_wanted = false;
};

inline constinit thread_local HeapChoice heap_choice;

/// While one lives, this thread allocates from the heap apart, except while it is in the engine.
/// Only one thread of a process may ever make one.
class OwnHeap {
 public:
  OwnHeap() : was_wanted_(std::exchange(heap_choice.is_wanted, true)) {
    heap_choice.has_been_wanted = true;
  }
  ~OwnHeap() { heap_choice.is_wanted = was_wanted_; }
  OwnHeap(const OwnHeap&) = delete;
  OwnHeap& operator=(const OwnHeap&) = delete;

 private:
  bool was_wanted_;
};

}  // namespace strain::fuzz

#pragma once

// What the kernel says of this process's threads.

#include <array>
#include <cstdint>

namespace strain::preload {

struct Task {
  /// It runs, or is ready to.
  bool is_running = false;
  /// The system call in which it sleeps, and its arguments. Negative if there is none.
  long call = -1;
  std::array<std::uint64_t, 4> arguments = {};
};

Task task_with(int id);
std::int64_t processor_microseconds_of(int id);

/// Gives false if the list could not be read to its end.
bool for_each_task(void (*visit)(int id, void* context), void* context);

template <typename Visit>
bool for_each_task(Visit visit) {
  return for_each_task([](int id, void* context) { (*static_cast<Visit*>(context))(id); }, &visit);
}

}  // namespace strain::preload

#pragma once

#include <cstdint>

/// The library of `strain run` defines this. From its first call on, the threads that the process
/// starts run one at a time, in an order that the latest seed decides.
extern "C" [[gnu::weak]] void strain_next_schedule(std::uint64_t seed);

namespace strain::fuzz {

inline bool controls_schedules() { return strain_next_schedule != nullptr; }

inline void choose_schedule(int round) {
  if (!controls_schedules()) return;
  // A strategy takes its measure from the schedule before, which must not be another program's.
  if (round == 0) strain_next_schedule(0);
  strain_next_schedule(round);
}

}  // namespace strain::fuzz

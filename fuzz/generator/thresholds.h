#pragma once

// For each op, the constants that the engine's code compares with. Some of them are the sizes at
// which it changes its kernel, starts another block or turns parallel.

#include <array>
#include <atomic>

#include "fuzz/model/random.h"

namespace strain::fuzz {

/// Processes may share one, in memory that starts as zeros.
class Thresholds {
 public:
  /// Smaller sizes are common in any program, and larger ones are over its budget.
  static constexpr std::uint32_t kLeast = 128;
  static constexpr std::uint32_t kGreatest = 1 << 17;

  /// `op` is an Op::index. A constant may take the place of an earlier one.
  void add(int op, std::uint32_t constant) {
    if (constant >= kLeast && constant <= kGreatest)
      rows_[op % kRows][Random::mix(constant) % kSlots] = constant;
  }

  /// A size at or beside one of the op's constants, or zero. The larger one is, the less often it
  /// is given, so that each takes about the same time in all.
  std::int64_t draw_size(int op, Random& random) const {
    std::int64_t constant = 0;
    std::int64_t seen = 0;
    for (const std::uint32_t each : rows_[op % kRows]) {
      if (each != 0 && random.below(++seen) == 0) constant = each;
    }
    if (constant == 0 || random.below(constant) >= 1024) return 0;
    return constant +
           random.pick<std::int64_t>({-1, 0, 1, 1, random.between(2, constant / 4), constant + 1});
  }

 private:
  static constexpr std::size_t kRows = 1024;
  static constexpr std::size_t kSlots = 128;

  std::array<std::array<std::atomic<std::uint32_t>, kSlots>, kRows> rows_;
};

}  // namespace strain::fuzz

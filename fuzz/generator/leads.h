#pragma once

// What a campaign has learnt about where to look. An op is given by its Op::index.

#include <array>
#include <atomic>
#include <optional>
#include <span>

#include "fuzz/model/random.h"

namespace strain::fuzz {

/// Processes may share one, in memory that starts as zeros.
class Leads {
 public:
  /// The op has reached new code, which compares with these constants. Some of them are the sizes
  /// at which it changes its kernel, starts another block or turns parallel.
  void add_code(int op, std::span<const std::uint32_t> constants);
  /// Bugs cluster, in the code of one op and of its derivatives.
  void add_failure(int op);

  /// One that has failed, or one that has lately reached new code. Empty if there is none.
  std::optional<int> draw_op(Random& random) const;
  /// A size at or beside one of the op's constants, or zero. The larger one is, the less often it
  /// is given, so that each takes about the same time in all.
  std::int64_t draw_size(int op, Random& random) const;

 private:
  static constexpr std::size_t kMostOps = 1024;
  /// Zero is an empty place.
  template <std::size_t kSize>
  using Places = std::array<std::atomic<std::uint32_t>, kSize>;

  /// A constant may take the place of an earlier one.
  std::array<Places<128>, kMostOps> constants_;
  /// These hold an op plus one.
  Places<kMostOps> failed_;
  Places<256> latest_;
  std::atomic<std::uint32_t> next_latest_;
};

}  // namespace strain::fuzz

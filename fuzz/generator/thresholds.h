#pragma once

// The constants that an engine's code compares with. Some of them are the sizes at which an op
// changes its kernel, starts another block or turns parallel.

#include <array>
#include <atomic>
#include <span>

#include "fuzz/model/random.h"
#include "fuzz/program/program.h"

namespace strain::fuzz {

struct Op;
class Vocabulary;

/// Processes may share one, in memory that starts as zeros.
class Thresholds {
 public:
  /// The op has reached new code, which compares with these constants.
  void add(const Op& op, std::span<const std::uint32_t> constants);
  /// One line with a size at or beside a constant. Any new program if that does not work out.
  Program aim(const Vocabulary& vocabulary, Random& random) const;

 private:
  /// Zero if there is none this time. The larger a size is, the less often it is given, so that
  /// each takes about the same time in all.
  std::int64_t draw_size(const Op& op, Random& random) const;

  static constexpr std::size_t kMostOps = 1024;
  /// By Op::index. Zero is an empty place, and a constant may take the place of an earlier one.
  std::array<std::array<std::atomic<std::uint32_t>, 128>, kMostOps> constants_;
};

}  // namespace strain::fuzz

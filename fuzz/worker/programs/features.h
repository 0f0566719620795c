#pragma once

// What kind of line a step is. A stock engine gives libFuzzer no edge coverage, and an instrumented
// one gives the same edges for many layouts and values, so these are fed to it as counters too.

#include <cstdint>

#include "fuzz/oracle/observer.h"

namespace strain::fuzz {

struct Features {
  explicit Features(const Step& step);

  /// Sets libFuzzer's counters: the op and its dtype, with each other feature in turn. The whole
  /// product would make a corpus of hundreds of thousands of programs.
  void count() const;

  /// Hashes of what most often decides a crash, of the op with its dtype, and of the op alone.
  std::uint64_t finest() const;
  std::uint64_t of_op_and_dtype() const;
  std::uint64_t of_op() const;

  std::uint64_t op;
  std::uint64_t form;
  std::uint64_t dtype;
  /// A bit for each kind of layout among the operands, and the destination's own kind.
  std::uint64_t layouts = 0;
  std::uint64_t destination = 0;
  std::uint64_t size = 0;
  std::uint64_t values;
  /// A bit for each kind of awkward attribute.
  std::uint64_t attributes = 0;
  std::uint64_t reason;
  std::uint64_t recorded;
};

}  // namespace strain::fuzz

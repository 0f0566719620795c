#pragma once

#include "fuzz/checking/judge.h"

namespace strain::fuzz::checking {

/// A failing case, and what the cases beside it do.
struct Shrunk {
  Case call;
  Failure failure;
  /// "n=64", "x contiguous", "bf16"
  std::vector<std::string> passes = {};
  std::vector<std::string> also_fails = {};
  /// Of a few more calls, the first of them in a new process.
  int runs = 0;
  int failures = 0;
};

/// For calls that are expected to hang.
double short_timeout(const check::Spec& spec, double usual_seconds);

/// Looks for the least sizes, and the plainest layouts and data, with which the kernel fails in the
/// same way. `usual_seconds` is about how long a call takes, or zero if none has returned.
Shrunk shrink(Judge& judge, Case call, Failure failure, double usual_seconds, bool is_least);

}  // namespace strain::fuzz::checking

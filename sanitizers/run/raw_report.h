#pragma once

// A finding as a process sent it, before its addresses are symbolised.

#include "fuzz/finding/finding.h"
#include "sanitizers/run/symbols.h"

namespace strain::fuzz::run {

struct RawStack {
  std::string label;
  std::vector<Address> addresses = {};
  /// An interpreter's stack has these instead.
  std::vector<Frame> frames = {};
};

struct RawReport {
  std::string checker;
  std::string kind;
  std::string title;
  std::vector<Detail> details = {};
  std::vector<RawStack> stacks = {};
  /// Its threads can never go on.
  bool is_stuck = false;
};

}  // namespace strain::fuzz::run

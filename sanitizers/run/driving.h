#pragma once

// Decides whether a possible lock cycle can deadlock. A gate or a flag that is made of atomics
// leaves no trace, so the only proof is a run that is driven into the deadlock.

#include "sanitizers/run/launcher.h"

namespace strain::fuzz::run {

struct Decision {
  /// From the run that deadlocked, if one did.
  std::optional<RawReport> deadlock = {};
  /// Why nothing is known. With neither, something keeps the cycle's steps apart.
  std::string doubt = {};
};

/// Runs the program once, unseen. Gives nothing if there is no time left for that.
using Rehearse = std::function<std::optional<Outcome>(const Attempt&)>;
/// Whether two cycles are at the same lines of the program.
using AreAlike = std::function<bool(const RawReport&, const RawReport&)>;

/// A thread was stopped at one nesting, and another thread did not get to any nesting that would
/// deadlock with it. That holds for each cycle of two locks which these threads have there.
struct Trial {
  std::uint64_t stopped_thread;
  preload::Point nesting;
  std::uint64_t other_thread;
  /// Where the other thread was held back until then, if it was.
  std::optional<preload::Point> held_back_at;

  auto operator<=>(const Trial&) const = default;
};

/// `disturbance` is that of the run in which the cycle was seen. It takes two runs, or up to nine
/// if the threads' roles change from run to run. It skips the trials in `made`, and adds its own.
Decision drive_into(const Cycle& cycle, const Disturbance& disturbance, const Rehearse& rehearse,
                    const AreAlike& are_alike, std::set<Trial>& made);

}  // namespace strain::fuzz::run

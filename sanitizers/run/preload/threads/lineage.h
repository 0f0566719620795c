#pragma once

// The order that starting and joining threads imposes in every schedule.

#include "sanitizers/run/preload/channel.h"

namespace strain::preload {

/// A time in one thread. The epoch counts the starts and joins in the whole process.
struct Moment {
  std::uint32_t thread;
  std::uint64_t epoch;
};

Moment this_moment();

/// Whether one thread, starts and joins, or a fork put `first` before `second`. False when in
/// doubt.
bool precedes(Moment first, Moment second);

/// Where the calling thread is, in terms that hold in the next run too.
struct Course {
  /// As in Stop.
  std::uint64_t thread;
  /// Its own start, or else the last start or join that it made.
  Point since;

  bool operator==(const Course&) const = default;
};

Course own_course();

/// Called in a forked child, where no thread of the parent's goes on but the caller.
void note_fork();

}  // namespace strain::preload

#pragma once

#include <optional>
#include <set>

#include "sanitizers/base/child.h"

namespace strain::fuzz::run {

/// The processes that descend from this one. It adopts their orphans, so a daemon stays in sight.
class Family {
 public:
  Family();

  /// Collects every child that has ended, and says how `process` did if it is one.
  static std::optional<ChildExit> reap(int process);

  /// Those that are alive, less the ones let go and their descendants.
  std::set<int> members() const;
  void kill_members() const;
  /// Leaves the present members running, and gives their number.
  std::size_t let_go();

 private:
  std::set<int> let_go_;
};

}  // namespace strain::fuzz::run

#pragma once

#include <deque>
#include <map>
#include <string>

#include "fuzz/selftest/script/explored_target.h"
#include "fuzz/selftest/script/modes.h"
#include "strain/pool/future.h"
#include "strain/sync/mutex.h"

namespace strain::fuzz {

/// One thread's use of the default pool: runs its lines, and checks the pool's promises. It must
/// outlive the pool's work even on a faulty engine, so that a late task is seen to be late.
class PoolLines {
 public:
  /// Looking at the modes adds sync operations, so only a script that sets them `checks_modes`.
  PoolLines(Referee& referee, bool checks_modes) : referee_(referee), checks_modes_(checks_modes) {}

  static Grammar verbs();

  void run(const Instruction& line);
  /// Drops the futures that are left.
  void finish();

 private:
  /// Plain memory, so that TSan objects if a join does not order it.
  struct Progress {
    int starts = 0;
    int ends = 0;
    bool is_joined = false;
  };

  struct Task {
    const Instruction* line = nullptr;
    Progress progress;
    Guarded<bool> has_ended;
    Condition ended;
    Future<int> future;
  };

  using Modes = std::optional<SeenModes>;

  Modes seen_modes() const { return checks_modes_ ? Modes(std::in_place) : std::nullopt; }
  void run_in_modes(const Instruction& line);
  void loop(const Instruction& line);
  void submit(const Instruction& line);
  void get(const Instruction& line, Task& task);
  void work(const Instruction& line, Progress& progress, const Modes& starters);
  void inner_work(const Instruction& line);
  void expect_joined(const Instruction& line, Progress& progress, bool must_have_run);
  void require(bool condition, const Instruction& line, const char* what);

  Referee& referee_;
  bool checks_modes_;
  /// The latest `modes` line, if there has been one.
  const Instruction* modes_ = nullptr;
  std::deque<std::vector<Progress>> loops_;
  std::deque<Task> tasks_;
  std::map<std::string, Task*> named_;
};

}  // namespace strain::fuzz

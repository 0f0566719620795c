#pragma once

// Keeps one worker fuzzing. The engine is loaded once, and each worker is a fork of that process.
// When one dies the next starts at once, and the death waits here for another thread's triage.

#include <condition_variable>
#include <deque>

#include "fuzz/campaign/reach.h"
#include "fuzz/campaign/steering.h"
#include "fuzz/process/process.h"

namespace strain::fuzz {

struct DeadWorker {
  Ending ending;
  /// For `explain_death`.
  bool was_in_engine;
  Finding suspect;
  /// As Status had them.
  std::array<std::uint64_t, 3> keys;
  std::uint64_t input_key;
  /// It had breakpoints, and died of their signal.
  bool may_be_breakpoint;
};

class Job {
 public:
  /// What the jobs of a campaign have in common.
  struct Setting {
    const Fuzzer& fuzzer;
    bool has_sanitizer;
    /// For the worker, besides libFuzzer's.
    std::vector<std::string> flags;
    Limits limits;
    const SharedMemory<SharedSearch>& search;
    const LibraryReach& reach;
    Steering& steering;
    std::function<void(Message)> on_message;
    std::function<bool()> should_stop;
  };

  const SharedStatus& status() const { return status_; }

  /// Until `should_stop`. Throws std::runtime_error if a worker cannot start.
  void fuzz(const Setting& setting, std::uint64_t seed);
  /// For another thread. It gives each death to `examine`, and returns when `fuzz` has and none is
  /// left. Until a death has been examined, workers skip its op.
  void examine_deaths(Steering& steering, const std::function<void(const DeadWorker&)>& examine);

 private:
  void run_workers(const Setting& setting, std::uint64_t seed);
  void add_death(Steering& steering, Ending ending, bool may_be_breakpoint);

  SharedStatus status_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<DeadWorker> deaths_;
  bool has_ended_ = false;
};

}  // namespace strain::fuzz

#pragma once

// A target whose inputs are scripts, each run once under the schedule explorer. The script gives
// the interleaving too, in `switch` and `shuffle` lines, so an input always fails in the same way.

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "fuzz/selftest/script/grammar.h"
#include "fuzz/worker/target.h"

namespace strain::fuzz {

/// Hears of the promises that the engine broke, on any thread, and remembers the first.
class Referee {
 public:
  struct Breach {
    Kind kind;
    /// The same for each occurrence. Numbers belong in `detail`.
    std::string what;
    std::string detail;
    /// Zero if no one line is to blame.
    int line = 0;
  };

  explicit Referee(bool is_explored) : is_explored_(is_explored) {}

  /// False when the script runs on the system's threads, with the process's own pool and devices.
  bool is_explored() const { return is_explored_; }

  /// Fails the run, and returns.
  void report(const Breach& breach);

  /// For after the run.
  const std::optional<Breach>& first() const { return first_; }

 private:
  bool is_explored_;
  std::mutex mutex_;
  std::optional<Breach> first_;
};

/// Runs a script whose fields are all filled in, and from which the interleaving has been removed.
using Workload = void (*)(const Program& script, Referee& referee);

/// If the environment sets STRAIN_FREE_RUNNING to 1, the target ignores the interleaving and uses
/// the system's threads. Throws std::runtime_error if the host names ops.
std::unique_ptr<Target> make_explored_target(Host& host, std::string name, Grammar grammar,
                                             Workload workload);

}  // namespace strain::fuzz

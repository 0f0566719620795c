#pragma once

#include <sys/types.h>

#include <chrono>

#include "fuzz/process/process.h"

namespace strain::fuzz {

inline constexpr auto kTick = std::chrono::milliseconds(100);

/// Decides when a worker must be killed. It counts ticks and not the clock, so that a suspended
/// machine or supervisor is not taken for a hang. It borrows both arguments.
class Watchdog {
 public:
  /// Before the worker gets its input, since this tells it the memory limit.
  Watchdog(const Launch& launch, const SharedStatus& status);
  ~Watchdog() { end_call(); }

  /// `is_reporting` says that a sanitizer has begun its report.
  std::optional<Ending> tick(pid_t worker, bool is_reporting);

  bool is_stopping() const { return stopping_ticks_ > 0; }

 private:
  /// The process that runs the inputs: the worker, or its child under `--serve`.
  pid_t runner(pid_t worker) const;
  /// Takes the engine's latest call as a measure of its speed.
  void end_call();
  std::optional<Ending> check_memory(pid_t worker, bool has_begun);

  const Launch& launch_;
  const SharedStatus& status_;
  std::uint64_t first_beat_;
  std::uint64_t beat_;
  double silence_ = 0;
  /// How long the running call has taken beyond what its work allows. Zero once it is to be killed.
  double call_seconds_ = 0;
  int stopping_ticks_ = 0;
  /// At the last tick: how many inputs had run, and what the worker held.
  std::uint64_t programs_;
  long resident_ = 0;
  /// What it held at the last tick before the running input.
  long resident_before_ = 0;
};

}  // namespace strain::fuzz

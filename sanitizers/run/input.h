#pragma once

#include <poll.h>

#include <string>

#include "fuzz/process/descriptor.h"

namespace strain::fuzz::run {

/// Gives every run the same standard input, and takes no more of it than the program does: the rest
/// may be meant for the next command. A file is rewound. Of a pipe or a socket, what a run has read
/// is kept for the later runs. A terminal is left alone.
class RepeatedInput {
 public:
  /// With a single run, the program simply inherits the input.
  explicit RepeatedInput(bool is_repeated);

  /// What the next run is to read, unless it is to inherit the input.
  Descriptor start_run();
  /// What `pump` is waiting for. The descriptor is negative if there is nothing.
  pollfd awaited() const;
  /// Call when that has come. SIGPIPE must be blocked.
  void pump(short events);
  void end_run();

  /// For a run that must leave the input alone: a file from where it began, or as much of a pipe as
  /// is known.
  Descriptor copy() const;

 private:
  /// Takes from the input what the program has read of the bytes that it was offered. True if
  /// that is all of them.
  bool catch_up();

  bool is_repeated_;
  /// Negative unless it is a file.
  off_t start_ = -1;
  off_t furthest_ = -1;
  bool is_stream_ = false;
  bool has_ended_ = false;
  /// The input from its start. Only the first `taken_` bytes have been taken out of it.
  std::string seen_;
  std::size_t taken_ = 0;
  /// To this run, through `pipe_`.
  std::size_t sent_ = 0;
  bool is_drained_ = false;
  Descriptor pipe_;
};

}  // namespace strain::fuzz::run

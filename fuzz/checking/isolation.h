#pragma once

#include "fuzz/checking/subject.h"
#include "fuzz/process/descriptor.h"

namespace strain::fuzz::checking {

/// Keeps a process in which the kernel runs, and starts another when that one dies or hangs. It
/// borrows the subject.
class Isolation {
 public:
  Isolation(Subject& subject, bool in_process);
  ~Isolation() { stop(); }
  Isolation(const Isolation&) = delete;
  Isolation& operator=(const Isolation&) = delete;

  /// The caller can do its own work between these two. It keeps `request` alive until then.
  void begin(const Request& request);
  /// The first call of a process gets longer than `seconds`, since it may compile the kernel.
  Reply finish(double seconds);
  /// The next call gets a new process.
  void stop();

 private:
  void start();
  bool wait_for_reply(double seconds);
  /// How the process ended, once it has had `seconds` to do so by itself.
  std::string reap(double seconds);
  std::string take_output() const;

  Subject& subject_;
  std::optional<Caller> in_process_;
  const Request* request_ = nullptr;
  pid_t child_ = 0;
  Descriptor socket_;
  Descriptor log_;
  bool is_first_call_ = true;
  /// The longest that the first call of a process has taken to return.
  std::optional<double> first_seconds_;
};

}  // namespace strain::fuzz::checking

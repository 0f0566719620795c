#pragma once

// Lets Strain repeat a program without repeating what the program does to the world. It guards
// against a program's ordinary effects, and is no defence against one that means to escape.

#include <poll.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "fuzz/process/descriptor.h"

struct seccomp_notif;

namespace strain::fuzz::run {

/// For one run. The program may compute, read files, and start and signal processes of its own. A
/// file that it opens for writing is a private copy. Other changes to files seem to succeed and do
/// nothing. Any other system call fails, so there is no network. Needs Linux 5.11.
class Confinement {
 public:
  /// `channel` is the one path that the program may really write to.
  explicit Confinement(std::string channel);

  /// Call in the new process, just before exec. False, with `errno`, if the system refuses.
  bool enter() const;
  /// Call in this process once that has succeeded.
  void attach(int process);

  /// What `answer` is waiting for.
  pollfd awaited() const { return {requests_.get(), POLLIN, 0}; }
  /// Call when that has come.
  void answer(short events);

  /// "open a socket", or whatever else the program was first refused. Empty if nothing.
  const std::string& refusal() const { return refusal_; }

 private:
  /// The system call's result, or its error negated. Empty to let the kernel make the call.
  using Answer = std::optional<long>;

  Answer decide(const seccomp_notif& request);
  Answer open_file(const seccomp_notif& request, const std::filesystem::path& path, int flags);
  long refuse(std::string what);
  void rename(const std::filesystem::path& from, const std::filesystem::path& to);

  std::string channel_;
  Descriptor own_end_;
  Descriptor programs_end_;
  Descriptor requests_;
  int session_ = 0;
  std::map<std::filesystem::path, Descriptor> copies_;
  std::string refusal_;
};

}  // namespace strain::fuzz::run

#pragma once

// Starts another program: a worker, a reproducer, or the command that `strain run` checks.

#include <functional>
#include <map>
#include <vector>

#include "fuzz/process/descriptor.h"
#include "sanitizers/base/child.h"

namespace strain::fuzz {

using Environment = std::map<std::string, std::string>;

struct Spawn {
  /// The executable, and then its arguments.
  std::vector<std::string> command;
  /// Finds and runs the executable as a shell does. Otherwise it is a path.
  bool searches_path = false;
  /// These replace the caller's variables of the same names.
  Environment environment;
  /// They become the child's 0, 1, 2 and so on. For a negative one it inherits the caller's.
  std::vector<int> descriptors;
  /// Runs in the child just before exec, and must not allocate. False, with `errno`, if it fails.
  std::function<bool()> set_up;
};

struct SetUpError : std::system_error {
  using std::system_error::system_error;
};

/// The child dies with the calling thread, and the caller reaps it. Throws SetUpError if `set_up`
/// fails, and std::system_error if the executable cannot be run.
pid_t spawn(Spawn request);

/// The value of an environment variable.
std::string variable(const std::string& name, const char* if_unset = "");

/// "SIGSEGV", or "signal 40" for one without a name.
std::string signal_name(int number);

}  // namespace strain::fuzz

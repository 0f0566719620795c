#pragma once

// Forking and waiting, for the explorer and the harness alike. It depends on neither.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <system_error>

namespace strain {

struct ChildExit {
  pid_t id;
  bool by_signal;
  /// The exit status, or the signal.
  int code;
};

/// As `fork`, but the child is killed when the calling thread ends. Throws std::system_error.
inline pid_t fork_child() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) prctl(PR_SET_PDEATHSIG, long{SIGKILL});
  if (child == 0 && getppid() != parent) _exit(2);
  return child;
}

/// As `waitpid`. Empty if no child has ended under WNOHANG, or on a failure, which sets `errno`.
inline std::optional<ChildExit> reap_child(pid_t child, int flags = 0) {
  int how = 0;
  const auto id = static_cast<pid_t>(TEMP_FAILURE_RETRY(waitpid(child, &how, flags)));
  if (id <= 0) return std::nullopt;
  return ChildExit{id, WIFSIGNALED(how), WIFSIGNALED(how) ? WTERMSIG(how) : WEXITSTATUS(how)};
}

}  // namespace strain

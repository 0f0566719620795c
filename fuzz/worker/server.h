#pragma once

// A worker's side of `--serve`, and the plumbing that it shares with its children.

#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <system_error>

#include "fuzz/finding/messages.h"
#include "fuzz/worker/leftovers.h"
#include "fuzz/worker/status.h"
#include "sanitizers/base/child.h"

namespace strain::fuzz {

inline constexpr std::string_view kServe = "--serve";
/// What stands for that in a child that is a new process, and not a fork.
inline constexpr std::string_view kServeAsChild = "--serve-as-child";

[[noreturn]] inline void leave(int status) {
  std::fflush(nullptr);
  std::_Exit(status);
}

inline void write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) leave(2);
    if (written > 0) bytes.remove_prefix(written);
  }
}

inline void end_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

/// Runs this process's command again, without the handlers that a runtime runs at a fork. Gives -1
/// if it cannot.
inline pid_t spawn_child() {
  std::vector<std::string> arguments;
  std::ifstream command("/proc/self/cmdline");
  for (std::string word; std::getline(command, word, '\0');) arguments.push_back(word);
  std::vector<char*> pointers;
  for (std::string& argument : arguments) {
    if (argument == kServe) argument = kServeAsChild;
    pointers.push_back(argument.data());
  }
  pointers.push_back(nullptr);
  pid_t child = 0;
  errno = posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, pointers.data(), environ);
  return errno == 0 ? child : -1;
}

/// Starts a child whenever a request waits and none lives. Returns in a forked child alone. Loading
/// the engine is what makes a new worker slow, and that is done by now.
inline void start_each_child(Status& status, bool can_fork,
                             const std::function<void()>& before_each) {
  for (;;) {
    pollfd requests{STDIN_FILENO, POLLIN, 0};
    while (poll(&requests, 1, -1) < 0 && errno == EINTR) {
    }
    if ((requests.revents & POLLHUP) != 0) leave(2);
    before_each();
    // What the engine printed as it loaded would be printed again by each fork.
    std::fflush(nullptr);
    const pid_t child = can_fork ? fork_child() : spawn_child();
    if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a child");
    if (child == 0) return;
    status.child.set(child);
    const ChildExit exit = reap_child(child).value();
    remove_leftovers_of(child);
    status.child.set(0);
    // The child may have died halfway through a message.
    write_all(kMessageDescriptor, "\n" + encode(Ended{exit.by_signal, exit.code}));
  }
}

}  // namespace strain::fuzz

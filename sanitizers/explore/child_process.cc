#include "sanitizers/explore/child_process.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <string>
#include <system_error>

namespace strain::explore {

/// It lies in memory that both processes see.
struct ChildProcess::Report {
  bool has_finished = false;
  std::optional<FailureKind> kind;
  std::array<char, 16384> message{};
};

namespace {

/// The explorer cannot see a child that blocks outside the sync layer.
constexpr unsigned kMostSeconds = 60;

[[noreturn]] void throw_errno(const char* call) {
  throw std::system_error(errno, std::generic_category(), call);
}

Failure failure_in_child(FailureKind kind, const std::string& message) {
  return {kind, "in a forked child, " + message, "", ""};
}

}  // namespace

std::optional<Failure> ChildProcess::run(FunctionRef<void(const ChildProcess&)> body) {
  void* const shared =
      mmap(nullptr, sizeof(Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw_errno("mmap");
  const std::unique_ptr<Report, void (*)(Report*)> report(
      new (shared) Report, [](Report* mapped) { munmap(mapped, sizeof(Report)); });

  const pid_t id = fork();
  if (id < 0) throw_errno("fork");
  if (id == 0) {
    const ChildProcess child(*report);
    std::signal(SIGALRM, SIG_DFL);
    alarm(kMostSeconds);
    try {
      body(child);
    } catch (const std::exception& error) {
      child.fail(FailureKind::kException, error.what());
    } catch (...) {
      child.fail(FailureKind::kException, "something that is not a std::exception");
    }
    report->has_finished = true;
    _exit(0);
  }

  int status = 0;
  while (waitpid(id, &status, 0) < 0) {
    if (errno != EINTR) throw_errno("waitpid");
  }
  if (report->kind) return failure_in_child(*report->kind, report->message.data());
  if (report->has_finished && status == 0) return std::nullopt;
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) {
    return failure_in_child(FailureKind::kDeadlock, "the work has not ended after a minute");
  }
  return failure_in_child(FailureKind::kCheck,
                          WIFSIGNALED(status)
                              ? "the process died of signal " + std::to_string(WTERMSIG(status))
                              : "the process exited with " + std::to_string(WEXITSTATUS(status)));
}

void ChildProcess::fail(FailureKind kind, std::string_view message) const {
  message.copy(report_.message.data(), report_.message.size() - 1);
  report_.kind = kind;
  _exit(1);
}

}  // namespace strain::explore

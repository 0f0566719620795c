#include "sanitizers/explore/child_process.h"

#include <sys/mman.h>

#include <memory>
#include <string>

#include "sanitizers/base/child.h"

namespace strain::explore {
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

std::optional<Failure> ChildProcess::run(FunctionRef<void(ChildProcess&)> body) {
  void* const shared = mmap(nullptr, sizeof(ChildProcess), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw_errno("mmap");
  const std::unique_ptr<ChildProcess, void (*)(ChildProcess*)> child(
      new (shared) ChildProcess,
      [](ChildProcess* mapped) { munmap(mapped, sizeof(ChildProcess)); });

  const pid_t id = fork_child();
  if (id == 0) {
    std::signal(SIGALRM, SIG_DFL);
    alarm(kMostSeconds);
    try {
      body(*child);
    } catch (const std::exception& error) {
      child->fail(FailureKind::kException, error.what());
    } catch (...) {
      child->fail(FailureKind::kException, "something that is not a std::exception");
    }
    child->has_finished_ = true;
    _exit(0);
  }

  const std::optional<ChildExit> ended = reap_child(id);
  if (!ended) throw_errno("waitpid");
  if (child->kind_) return failure_in_child(*child->kind_, child->message_.data());
  if (child->has_finished_ && ended->code == 0) return std::nullopt;
  if (ended->by_signal && ended->code == SIGALRM) {
    return failure_in_child(FailureKind::kDeadlock, "the work has not ended after a minute");
  }
  const std::string how = ended->by_signal ? "died of signal " : "exited with ";
  return failure_in_child(FailureKind::kCheck, "the process " + how + std::to_string(ended->code));
}

void ChildProcess::fail(FailureKind kind, std::string_view message) {
  message.copy(message_.data(), message_.size() - 1);
  kind_ = kind;
  _exit(1);
}

}  // namespace strain::explore

// Py_FatalError is the one public function that prints the stacks without the GIL. It also flushes
// files and aborts, so it is called in a copy of the process that has no files and can open none.

#include "sanitizers/run/preload/crash/python.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string_view>
#include <utility>

#include "sanitizers/run/preload/crash/signals.h"
#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/message.h"

// NOLINTBEGIN(readability-identifier-naming)
#define STRAIN_PYTHON extern "C" [[gnu::weak, gnu::visibility("default")]]
STRAIN_PYTHON int Py_IsInitialized();
STRAIN_PYTHON void Py_FatalError(const char* message);
STRAIN_PYTHON void* PyGILState_GetThisThreadState();
STRAIN_PYTHON void* PyInterpreterState_Main();
STRAIN_PYTHON void* PyInterpreterState_ThreadHead(void* interpreter);
STRAIN_PYTHON void* PyThreadState_Next(void* thread);
STRAIN_PYTHON void PyThreadState_Delete(void* thread);
// NOLINTEND(readability-identifier-naming)

namespace strain::preload::crash {
namespace {

constexpr std::size_t kMostBytes = 4 << 20;
/// The copy may wait for a lock whose holder did not come along.
constexpr unsigned kMostSeconds = 2;

/// Leaves the process with one descriptor, which is standard error and leads to memory.
bool isolate() {
  const rlimit no_files = {0, 0};
  return syscall(SYS_close_range, 0L, long{~0U}, 0L) == 0 &&
         syscall(SYS_memfd_create, "python", 0L) == 0 &&
         syscall(SYS_dup3, 0L, long{STDERR_FILENO}, 0L) >= 0 && syscall(SYS_close, 0L) == 0 &&
         setrlimit(RLIMIT_NOFILE, &no_files) == 0;
}

/// Python prints the newest thread first, and gives up at one that has yet to start.
void drop_newer_threads(void* own) {
  void* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
  while (thread != own && PyThreadState_Next(thread) != nullptr)
    PyThreadState_Delete(std::exchange(thread, PyThreadState_Next(thread)));
}

std::string_view printed_stacks(void* own) {
  auto* text = static_cast<char*>(map_pages(kMostBytes));
  if (text == nullptr || !isolate()) return {};
  survive(drop_newer_threads, own, kMostSeconds);
  survive([](void* /*context*/) { Py_FatalError("strain"); }, nullptr, kMostSeconds);
  const long size = syscall(SYS_pread64, long{STDERR_FILENO}, text, kMostBytes, 0L);
  return {text, static_cast<std::size_t>(std::max(size, 0L))};
}

/// A thread that Python does not know works for one that it does. The main one is printed last.
void add_stack(Message& message) {
  void* own = PyGILState_GetThisThreadState();
  message.add("own", "%s", own == nullptr ? "" : "yes");
  const std::string_view text = printed_stacks(own);
  // It starts with "Thread" or with "Current thread".
  char heading[32];
  std::snprintf(heading, sizeof heading, "hread 0x%016lx", pthread_self());
  std::size_t start = text.rfind(own == nullptr ? "hread 0x" : heading);
  if (start == std::string_view::npos) return;
  while ((start = text.find('\n', start + 1)) != std::string_view::npos) {
    const std::string_view rest(text.begin() + start + 1, text.end());
    if (!rest.starts_with("  ")) return;
    message.add("line", "%.*s", static_cast<int>(std::min(rest.find('\n'), rest.size())),
                rest.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
  }
}

}  // namespace

bool runs_python() {
  return Py_IsInitialized != nullptr && Py_FatalError != nullptr && Py_IsInitialized() != 0;
}

void send_python_stack() {
  const int crashed = getpid();
  // Unlike fork, this runs no handler of the program's, and the child's end raises no SIGCHLD.
  const long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
  if (child > 0) return;
  Message message("python-stack");
  message.add("of", "%d", crashed);
  if (child == 0) add_stack(message);
  message.send();
  if (child == 0) syscall(SYS_exit_group, 0L);
}

}  // namespace strain::preload::crash

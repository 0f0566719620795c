#include "sanitizers/run/preload/tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "sanitizers/run/preload/session.h"

namespace strain::preload {

// The file holds "running", or else a system call's number and its arguments.
Task task_with(int id) {
  char path[48] = "/proc/self/task/";
  std::ranges::copy(std::string_view("/syscall"),
                    std::to_chars(path + sizeof "/proc/self/task", std::end(path), id).ptr);
  char text[160] = {};
  const long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  syscall(SYS_read, file, text, sizeof text - 1);
  syscall(SYS_close, file);

  Task task{text[0] == 'r'};
  const char* at = std::from_chars(text, std::end(text), task.call).ptr;
  for (std::size_t i = 0; i < task.arguments.size() && *at == ' '; ++i)
    at = std::from_chars(at + sizeof " 0x" - 1, std::end(text), task.arguments[i], 16).ptr;
  return task;
}

// This is how Linux numbers the clock of a thread's processor time.
std::int64_t processor_microseconds_of(int id) { return microseconds_on((~id * 8) | 6); }

bool for_each_task(void (*visit)(int id, void* context), void* context) {
  const long folder = syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC);
  alignas(dirent64) char entries[1024];
  long size = 0;
  while ((size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0) {
    for (long at = 0; at < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(entries + at);
      int id = 0;
      std::from_chars(entry.d_name, entries + at + entry.d_reclen, id);
      at += entry.d_reclen;
      if (id != 0) visit(id, context);
    }
  }
  syscall(SYS_close, folder);
  return size == 0;
}

}  // namespace strain::preload

// Follows the program into others. Each gets the checkers even if its environment was cleared, and
// is announced, so that the command can tell which of them never loaded. This may run after vfork,
// so it keeps what it builds on the stack.

#include <alloca.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdarg>
#include <cstring>

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/session.h"

namespace strain::preload {
namespace {

using Words = char* const*;

std::size_t length_of(Words words) {
  std::size_t length = 0;
  while (words != nullptr && words[length] != nullptr) ++length;
  return length;
}

bool defines(std::string_view entry, std::string_view name) {
  return entry.size() > name.size() && entry.starts_with(name) && entry[name.size()] == '=';
}

/// Empty if it is not set.
const char* value_in(Words environment, std::string_view name) {
  for (const char* entry : std::span(environment, length_of(environment)))
    if (defines(entry, name)) return entry + name.size() + 1;
  return "";
}

/// A variable, whose value is a list, and an item that the list must have.
struct Need {
  const char* name;
  const char* item;

  bool is_met(Words environment) const {
    return std::string_view(value_in(environment, name)).find(item) != std::string_view::npos;
  }
};

std::array<Need, 3> needs() {
  return {{{kChannelVariable, channel_path()},
           {"LD_PRELOAD", locate(kAsanOption).path},
           {"ASAN_OPTIONS", kAsanOption}}};
}

/// Not what a `strain run` within this run starts.
bool is_ours(Words environment) {
  if (channel() == nullptr || is_alone()) return false;
  const std::string_view path = value_in(environment, kChannelVariable);
  return path.empty() || path == channel_path();
}

/// Calls `start` with a copy of the environment that meets the needs.
template <typename Start>
int with_checkers(Words environment, Start start) {
  const std::size_t length = length_of(environment);
  auto** copy = static_cast<char**>(alloca((length + needs().size() + 1) * sizeof(char*)));
  char** end = std::copy_n(environment, length, copy);
  for (const Need& need : needs()) {
    if (need.is_met(environment)) continue;
    end = std::remove_if(copy, end, [&](const char* entry) { return defines(entry, need.name); });
    const char* rest = value_in(environment, need.name);
    const std::size_t size =
        std::strlen(need.name) + std::strlen(need.item) + std::strlen(rest) + 3;
    *end = static_cast<char*>(alloca(size));
    std::snprintf(*end++, size, "%s=%s%s%s", need.name, need.item, *rest == 0 ? "" : ":", rest);
  }
  *end = nullptr;
  return start(copy);
}

void announce(const char* type, const char* program, bool is_searched, int child = 0) {
  const Guard guard;
  char folder[1024] = {};
  syscall(SYS_getcwd, folder, sizeof folder);
  Message(type)
      .add("program", "%s", program)
      .add("folder", "%s", folder)
      .add("search", "%s", is_searched ? value_in(environ, "PATH") : "")
      .add("child", "%d", child)
      .send();
}

template <typename Start>
int execute(const char* program, bool is_searched, Words environment, Start start) {
  if (!is_ours(environment)) return start(environment);
  announce("exec", program, is_searched);
  const int result = with_checkers(environment, start);
  const Guard guard;
  Message("exec-failed").send();
  return result;
}

template <typename Start>
int spawn(pid_t* process, const char* program, bool is_searched, Words environment, Start start) {
  if (!is_ours(environment)) return start(process, environment);
  pid_t child = 0;
  const int error = with_checkers(environment, [&](Words full) { return start(&child, full); });
  if (error != 0) return error;
  announce("spawned", program, is_searched, child);
  if (process != nullptr) *process = child;
  return 0;
}

/// libc starts the shell of system and popen by a call that cannot be interposed.
void check_shell() {
  const auto is_met = [](const Need& need) { return need.is_met(environ); };
  if (is_ours(environ) && !(is_met(needs()[0]) && is_met(needs()[1])))
    announce("spawned", "/bin/sh", false, -1);
}

/// Calls `start` with the words up to the null one. `rest` is left just after that.
template <typename Start>
int with_words(const char* first, std::va_list& rest, Start start) {
  std::va_list counted;
  va_copy(counted, rest);
  std::size_t length = 0;
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++length;
  va_end(counted);
  auto** words = static_cast<char**>(alloca((length + 1) * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i <= length; ++i) words[i] = va_arg(rest, char*);
  return start(words);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

STRAIN_INTERPOSE int execve(const char* path, Words words, Words environment) noexcept {
  return execute(path, false, environment,
                 [&](Words full) { return next().execve(path, words, full); });
}

STRAIN_INTERPOSE int execvpe(const char* name, Words words, Words environment) noexcept {
  return execute(name, true, environment,
                 [&](Words full) { return next().execvpe(name, words, full); });
}

STRAIN_INTERPOSE int fexecve(int file, Words words, Words environment) noexcept {
  char link[32];
  char path[1024] = {};
  std::snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  syscall(SYS_readlinkat, 0L, link, path, sizeof path - 1);
  return execute(path, false, environment,
                 [&](Words full) { return next().fexecve(file, words, full); });
}

STRAIN_INTERPOSE int execv(const char* path, Words words) noexcept {
  return execve(path, words, environ);
}

STRAIN_INTERPOSE int execvp(const char* name, Words words) noexcept {
  return execvpe(name, words, environ);
}

STRAIN_INTERPOSE int execl(const char* path, const char* first, ...) noexcept {
  std::va_list rest;
  va_start(rest, first);
  const int result = with_words(first, rest, [&](Words words) { return execv(path, words); });
  va_end(rest);
  return result;
}

STRAIN_INTERPOSE int execlp(const char* name, const char* first, ...) noexcept {
  std::va_list rest;
  va_start(rest, first);
  const int result = with_words(first, rest, [&](Words words) { return execvp(name, words); });
  va_end(rest);
  return result;
}

STRAIN_INTERPOSE int execle(const char* path, const char* first, ...) noexcept {
  std::va_list rest;
  va_start(rest, first);
  const int result = with_words(
      first, rest, [&](Words words) { return execve(path, words, va_arg(rest, Words)); });
  va_end(rest);
  return result;
}

STRAIN_INTERPOSE int posix_spawn(pid_t* process, const char* path,
                                 const posix_spawn_file_actions_t* actions,
                                 const posix_spawnattr_t* attributes, Words words,
                                 Words environment) {
  return spawn(process, path, false, environment, [&](pid_t* child, Words full) {
    return next().posix_spawn(child, path, actions, attributes, words, full);
  });
}

STRAIN_INTERPOSE int posix_spawnp(pid_t* process, const char* name,
                                  const posix_spawn_file_actions_t* actions,
                                  const posix_spawnattr_t* attributes, Words words,
                                  Words environment) {
  return spawn(process, name, true, environment, [&](pid_t* child, Words full) {
    return next().posix_spawnp(child, name, actions, attributes, words, full);
  });
}

STRAIN_INTERPOSE int system(const char* command) {
  check_shell();
  return next().system(command);
}

STRAIN_INTERPOSE std::FILE* popen(const char* command, const char* mode) {
  check_shell();
  return next().popen(command, mode);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload

#include "fuzz/process/spawn.h"

#include <cstdlib>
#include <cstring>

namespace strain::fuzz {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t at = 0; at < words.size(); ++at) pointers[at] = words[at].data();
  return pointers;
}

}  // namespace

pid_t spawn(Spawn request) {
  std::vector<std::string> settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!request.environment.contains({*entry, std::strcspn(*entry, "=")}))
      settings.emplace_back(*entry);
  }
  for (const auto& [name, value] : request.environment)
    settings.emplace_back(name).append("=").append(value);
  const std::vector<char*> arguments = pointers_to(request.command);
  const std::vector<char*> variables = pointers_to(settings);
  auto [from_child, to_parent] = make_pipe();
  struct {
    int error;
    bool is_set_up;
  } failure = {};

  const pid_t child = fork_child();
  if (child == 0) {
    // Other threads may have held locks at the fork, so nothing here allocates. Every descriptor
    // first moves out of the way of the numbers that are to be filled.
    const int count = static_cast<int>(request.descriptors.size());
    const int report = fcntl(to_parent.get(), F_DUPFD_CLOEXEC, count);
    for (int& each : request.descriptors) each = fcntl(each, F_DUPFD_CLOEXEC, count);
    for (int number = 0; number < count; ++number) dup2(request.descriptors[number], number);
    failure.is_set_up = request.set_up();
    if (failure.is_set_up)
      (request.searches_path ? execvpe : execve)(arguments[0], arguments.data(), variables.data());
    failure.error = errno;
    _exit(write(report, &failure, sizeof failure) > 0 ? 127 : 126);
  }
  to_parent = {};
  if (TEMP_FAILURE_RETRY(read(from_child.get(), &failure, sizeof failure)) <= 0) return child;
  reap_child(child);
  const std::error_code error(failure.error, std::generic_category());
  if (!failure.is_set_up) throw SetUpError(error);
  throw std::system_error(error, "cannot run '" + request.command[0] + "'");
}

std::string variable(const std::string& name, const char* if_unset) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? if_unset : value;
}

std::string signal_name(int number) {
  const char* name = sigabbrev_np(number);
  return name != nullptr ? std::string("SIG") + name : "signal " + std::to_string(number);
}

}  // namespace strain::fuzz

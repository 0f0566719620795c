#include "fuzz/worker/memory.h"

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

#include "fuzz/program/program.h"

extern "C" {
[[gnu::weak]] void __asan_init();
[[gnu::weak]] void __tsan_init();
}

namespace strain::fuzz {
namespace {

/// With the sanitizer's shadow memory and the margins of its blocks.
std::int64_t with_overhead(std::int64_t bytes) {
  if (__tsan_init != nullptr) return 3 * bytes;
  return __asan_init != nullptr ? bytes + bytes / 3 : bytes;
}

}  // namespace

long resident_mib(pid_t process) {
  long size = 0;
  long resident = 0;
  std::ifstream(fmt::format("/proc/{}/statm", process)) >> size >> resident;
  return (resident * sysconf(_SC_PAGESIZE)) >> 20;
}

bool has_grown(const Status& status, std::uint64_t inputs) {
  constexpr std::uint64_t kLeastInputs = 4096;
  constexpr std::uint64_t kInputsBetweenChecks = 256;
  constexpr std::uint64_t kMostMib = 640;
  if (inputs < kLeastInputs || inputs % kInputsBetweenChecks != 0) return false;
  const std::uint64_t most = std::min(kMostMib, status.memory_limit.get() * 3 / 4);
  const std::uint64_t resident = resident_mib(getpid());
  return resident > most && resident > status.idle_memory.get() + kEngineSlackMib;
}

void claim_memory(Status& status, std::int64_t bytes, int line) {
  const std::uint64_t needed = with_overhead(bytes) >> 20;
  const std::uint64_t total = status.idle_memory.get() + needed;
  const std::uint64_t limit = status.memory_limit.get();
  if (limit != 0 && total > limit) {
    status.over_memory.add();
    throw ProgramError(line, 1,
                       fmt::format("judging the program needs about {} MiB, and --memory is {}; "
                                   "give --memory {}, or make its tensors smaller",
                                   total, limit, total + kEngineSlackMib));
  }
  status.needed_memory.set(std::max(status.needed_memory.get(), needed));
}

}  // namespace strain::fuzz

// Sends SIGSEGV to a running campaign's worker, several times. It prints two medians, in
// milliseconds: from the signal, and from the worker's end, until the next worker has checked a
// program. Usage: crash_cost PID, where that is the process which forks the workers.

#include <fcntl.h>
#include <sys/mman.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>
#include <vector>

#include "fuzz/worker/status.h"

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int kCrashes = 9;

Clock::time_point wait_until(const auto& holds) {
  for (const auto start = Clock::now(); !holds(); std::this_thread::sleep_for(200us)) {
    if (Clock::now() - start > 60s) throw std::runtime_error("the campaign has stalled");
  }
  return Clock::now();
}

/// A process that is ending has no pages, although it has yet to free them.
bool has_ended(pid_t process) {
  long pages = 0;
  std::ifstream("/proc/" + std::to_string(process) + "/statm") >> pages;
  return pages == 0;
}

long median_ms(std::vector<Clock::duration> times) {
  std::ranges::sort(times);
  return times[times.size() / 2] / 1ms;
}

}  // namespace

int main(int count, char** arguments) try {
  using strain::fuzz::Status;
  if (count != 2) throw std::runtime_error("usage: crash_cost PID");
  const std::string path = std::string("/proc/") + arguments[1] + "/fd/" +
                           std::to_string(strain::fuzz::kStatusDescriptor);
  const void* memory =
      mmap(nullptr, sizeof(Status), PROT_READ, MAP_SHARED, open(path.c_str(), O_RDONLY), 0);
  if (memory == MAP_FAILED) throw std::runtime_error("cannot map " + path);
  const Status& status = *static_cast<const Status*>(memory);
  const auto run_programs = [&](std::uint64_t more) {
    return wait_until(
        [&, end = status.programs.get() + more] { return status.programs.get() >= end; });
  };

  std::vector<Clock::duration> from_fault;
  std::vector<Clock::duration> from_death;
  while (from_fault.size() < kCrashes) {
    run_programs(1000);
    const auto worker = static_cast<pid_t>(status.child.get());
    const auto fault = Clock::now();
    if (worker == 0 || kill(worker, SIGSEGV) != 0) continue;
    const auto death = wait_until([&] { return has_ended(worker); });
    const auto next = run_programs(1);
    from_fault.push_back(next - fault);
    from_death.push_back(next - death);
  }
  std::printf("%ld %ld\n", median_ms(from_fault), median_ms(from_death));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "crash_cost: %s\n", error.what());
  return 2;
}

#include "fuzz/campaign/job.h"

#include <fmt/core.h>

#include <csignal>

#include "fuzz/campaign/seeds.h"
#include "fuzz/process/frame_names.h"
#include "fuzz/process/watchdog.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

/// With this many deaths not yet examined, the next worker waits. Skipping an op does not keep
/// every crash away.
constexpr std::size_t kMostWaiting = 4;
/// Keeping a long stack for each allocation takes a tenth of a worker's time. A finding gets its
/// stacks from a replay.
constexpr const char* kWithSanitizer = "malloc_context_size=4";
/// A dying worker takes ten times as long to look up its stack as the next takes to start. Only a
/// sanitizer's report needs source lines, so otherwise triage adds the names.
constexpr const char* kWithoutSanitizer = "symbolize=0";

std::vector<std::string> command_for(const Job::Setting& setting, std::uint64_t seed) {
  // The supervisor keeps the limits and the failing inputs, and leaves signals to the sanitizer.
  std::vector<std::string> words = {
      std::string(kSearchFlag), "-timeout=0", "-rss_limit_mb=0", "-handle_segv=0", "-handle_bus=0",
      "-handle_abrt=0", "-handle_ill=0", "-handle_fpe=0", "-handle_int=0", "-handle_term=0",
      "-exact_artifact_path=/dev/null", "-print_funcs=0",
      fmt::format("-max_len={}", kLongestFuzzed),
      // libFuzzer takes a seed of zero to mean the time of day.
      fmt::format("-seed={}", static_cast<std::uint32_t>(seed >> 33) | 1U)};
  words.insert(words.end(), setting.flags.begin(), setting.flags.end());
  return setting.fuzzer.command(words);
}

}  // namespace

void Job::fuzz(const Setting& setting, std::uint64_t seed) {
  const auto end = [](Job* job) {
    const std::scoped_lock lock(job->mutex_);
    job->has_ended_ = true;
    job->changed_.notify_all();
  };
  const std::unique_ptr<Job, decltype(end)> until_the_end(this, end);
  run_workers(setting, seed);
}

void Job::run_workers(const Setting& setting, std::uint64_t seed) {
  const auto should_stop = [&] {
    setting.steering.pass_on(*status_);
    return setting.should_stop();
  };
  // A worker that has grown says that it is done, and makes way for a new one.
  bool is_done = false;
  const auto on_message = [&](Message message) {
    is_done = is_done || std::holds_alternative<Done>(message);
    setting.on_message(std::move(message));
  };
  const Launch launch{{}, {}, setting.limits.impatient(), on_message, should_stop};
  std::optional<Server> server;
  while (!should_stop()) {
    if (std::unique_lock lock(mutex_); deaths_.size() >= kMostWaiting) {
      changed_.wait_for(lock, kTick);
      continue;
    }
    if (!server || !server->is_usable())
      server.emplace(command_for(setting, seed), status_, setting.search.file(),
                     setting.has_sanitizer ? kWithSanitizer : kWithoutSanitizer);
    const std::uint64_t beat = status_->heartbeat.get();
    const bool has_breakpoints = setting.reach.has_breakpoints();
    Ending ending = server->serve(Request::fuzz, launch).value();
    if (ending.cause == Ending::Cause::stopped) return;
    if (std::exchange(is_done, false)) continue;
    const bool is_trap = ending.cause == Ending::Cause::signalled && ending.code == SIGTRAP;
    if (status_->heartbeat.get() == beat && !(has_breakpoints && is_trap)) {
      throw std::runtime_error(fmt::format("{} ended before its first input:\n{}",
                                           setting.fuzzer.path.string(), trimmed(ending.log)));
    }
    add_death(setting.steering, std::move(ending), has_breakpoints && is_trap);
  }
}

void Job::add_death(Steering& steering, Ending ending, bool may_be_breakpoint) {
  Status& status = *status_;
  const bool is_running = status.running.get() != 0;
  steering.hold_back(status.keys.back());
  const std::scoped_lock lock(mutex_);
  deaths_.push_back({std::move(ending),
                     is_running && status.outside_engine.get() == 0,
                     {.op = std::string(is_running ? status.op.get() : ""),
                      .dtype = std::string(is_running ? status.dtype.get() : ""),
                      .input = std::string(status.input_as_run())},
                     status.keys,
                     status.input_key,
                     may_be_breakpoint});
  changed_.notify_all();
}

void Job::examine_deaths(Steering& steering,
                         const std::function<void(const DeadWorker&)>& examine) {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return has_ended_ || !deaths_.empty(); });
    if (deaths_.empty()) return;
    DeadWorker& dead = deaths_.front();
    lock.unlock();
    dead.ending.log = with_frame_names(dead.ending.log);
    examine(dead);
    steering.release(dead.keys.back());
    lock.lock();
    deaths_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace strain::fuzz

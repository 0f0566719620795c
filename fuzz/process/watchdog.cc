#include "fuzz/process/watchdog.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "fuzz/worker/memory.h"

namespace strain::fuzz {
namespace {

constexpr double kTickSeconds = std::chrono::duration<double>(kTick).count();
constexpr int kTicksToLeave = 10;
constexpr double kLeastSecondsOutsideEngine = 10;
/// What a worker may gather over a campaign, in its corpus and its heaps. More is a leak.
constexpr long kMostGatheredMib = 512;

}  // namespace

Watchdog::Watchdog(const Launch& launch, const SharedStatus& status)
    : launch_(launch),
      status_(status),
      first_beat_(status->heartbeat.get()),
      beat_(first_beat_),
      programs_(status->programs.get()) {
  status->memory_limit.set(launch.limits.memory_mib);
}

void Watchdog::end_call() { launch_.limits.slowest->note(std::exchange(call_seconds_, 0)); }

pid_t Watchdog::runner(pid_t worker) const {
  const auto child = static_cast<pid_t>(status_->child.get());
  return child != 0 ? child : worker;
}

std::optional<Ending> Watchdog::tick(pid_t worker, bool is_reporting) {
  const std::uint64_t beat = status_->heartbeat.get();
  if (beat != beat_) end_call();
  const double call_before = std::exchange(call_seconds_, 0);
  if (is_stopping() || launch_.should_stop()) {
    // libFuzzer takes this signal as a request to exit after the current input.
    if (stopping_ticks_++ == 0) kill(runner(worker), SIGUSR1);
    return stopping_ticks_ > kTicksToLeave ? std::optional(Ending{Ending::Cause::stopped})
                                           : std::nullopt;
  }
  silence_ = beat == std::exchange(beat_, beat) ? silence_ + kTickSeconds : 0;
  if (std::optional<Ending> ending = check_memory(worker, beat != first_beat_)) return ending;
  const bool in_engine = beat != first_beat_ && status_->running.get() != 0 &&
                         status_->outside_engine.get() == 0 && !is_reporting;
  const Limits& limits = launch_.limits;
  limits.slowest->note(1e-3 * static_cast<double>(status_->slow_call_ms.get()));
  const double for_work = 1e-6 * static_cast<double>(status_->work.get());
  // Loading takes as long for a candidate of a reduction as for any other input.
  const double limit =
      (beat != first_beat_ ? limits.seconds_to_stop() : limits.seconds_to_hang()) + for_work;
  const double longer = std::max(limits.patience * limit, kLeastSecondsOutsideEngine);
  if (silence_ > (in_engine ? limit : longer)) return Ending{Ending::Cause::hung};
  call_seconds_ = in_engine ? silence_ - for_work : call_before;
  return std::nullopt;
}

std::optional<Ending> Watchdog::check_memory(pid_t worker, bool has_begun) {
  const std::uint64_t programs = status_->programs.get();
  if (programs != std::exchange(programs_, programs)) resident_before_ = resident_;
  resident_ = resident_mib(runner(worker));
  const long limit = launch_.limits.memory_mib;
  // The need is an estimate, so the engine is blamed only if it had as much again to itself.
  const auto idle = static_cast<long>(status_->idle_memory.get());
  const long gathered = std::clamp(resident_before_ - idle, 0L, kMostGatheredMib);
  const long needed = gathered + static_cast<long>(status_->needed_memory.get());
  if (has_begun && resident_ > idle + 2 * needed + launch_.limits.hasty_mib)
    return Ending{Ending::Cause::out_of_memory};
  if (resident_ <= limit) return std::nullopt;
  if (has_begun && limit - idle - needed >= std::max(needed, kEngineSlackMib))
    return Ending{Ending::Cause::out_of_memory};
  return Ending{
      Ending::Cause::short_of_memory, 0,
      fmt::format("the worker needs more than --memory {}: it held {} MiB {}; raise that", limit,
                  resident_, has_begun ? "for Strain and the engine together" : "as it started")};
}

}  // namespace strain::fuzz

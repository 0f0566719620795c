#include "sanitizers/run/preload/threads/disturb.h"

#include <algorithm>
#include <optional>

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/threads/company.h"
#include "sanitizers/run/preload/turns/turns.h"

namespace strain::preload {
namespace {

/// The low bits of a stack's key say which injections the settings allow there.
constexpr int kKeyShift = 8;
constexpr std::uint64_t kIsKnown = 1 << (kKeyShift - 1);

/// Delays grow rarer and shorter as they add up, so that a long run stays affordable.
struct Thinning {
  std::uint64_t rarity;
  std::uint32_t halvings;
};

/// Past this many, a thread's delays are as short as they get.
constexpr std::uint32_t kLongDelays = 1024;

// Those in company are counted for each thread, and anew when it starts another. So a busy thread
// or an earlier phase leaves the later ones their share. Only the long ones count for the process.
thread_local constinit std::uint32_t own_delays = 0;
constinit std::atomic<std::uint32_t> long_delays = 0;
constinit std::atomic<std::uint32_t> lone_delays = 0;

Thinning thinning_in_company() {
  const std::uint32_t made = own_delays + (long_delays.load(std::memory_order_relaxed) / 4);
  return {1 + (made / kLongDelays), std::min(4 * made / kLongDelays, 4U)};
}

/// A lone thread gets a few, since it may race with a process, or a thread that takes no lock.
Thinning thinning_alone() {
  const std::uint32_t steps = std::min(lone_delays.load(std::memory_order_relaxed) / 12, 24U);
  return {std::uint64_t{1} << steps, std::min(steps, 4U)};
}

std::uint32_t bit_of(Injection injection) { return 1U << static_cast<unsigned>(injection); }

std::uint64_t key_of(const Stack& stack, const Settings& settings) {
  if (const std::uint64_t known = stack.key.load(std::memory_order_relaxed)) return known;
  const std::span sites(settings.sites.data(), settings.site_count);
  std::uint64_t hash = 0;
  std::uint64_t allowed = sites.empty() ? kIsKnown - 1 : 0;
  for (const std::uintptr_t frame : stack.frames) {
    const Code code = locate_call(frame);
    if (code.is_own || code.path == nullptr) continue;
    const std::uint64_t place = code_key(code.path, code.offset);
    hash = mix(hash, place);
    for (std::size_t i = 0; i < kInjectionNames.size(); ++i) {
      const auto injection = static_cast<Injection>(i);
      if (std::ranges::count(sites, site_key(injection, place)) > 0) allowed |= bit_of(injection);
    }
  }
  return stack.key = (hash << kKeyShift) | kIsKnown | allowed;
}

struct Draw {
  std::uint32_t visit;
  std::uint64_t random;
};

std::optional<Draw> draw(Call& call, Injection injection, bool is_alone = false) {
  const Stack* stack = call.stack();
  if (stack == nullptr) return std::nullopt;
  const Settings& settings = channel()->settings;
  const std::uint64_t key = key_of(*stack, settings);
  const std::uint32_t visit =
      (is_alone ? stack->lone_visits : stack->visits).fetch_add(1, std::memory_order_relaxed);
  if ((key & bit_of(injection)) == 0) return std::nullopt;
  return Draw{visit, mix(mix(settings.seed, key >> kKeyShift), visit)};
}

void record(Call& call, Injection injection) {
  count(injection == Injection::wake ? Counter::wake_ups : Counter::delays);
  // The log's second half is kept for reports.
  if ((call.stack()->announced.fetch_or(bit_of(injection)) & bit_of(injection)) != 0 ||
      channel()->log_used > Channel::kLogBytes / 2)
    return;
  Message("injected")
      .add("injection", "%s", kInjectionNames[static_cast<std::size_t>(injection)])
      .add_frames(call.stack())
      .send();
}

}  // namespace

bool wakes_spuriously(Call& call) {
  if (!channel()->settings.wakes) return false;
  const std::optional<Draw> drawn = draw(call, Injection::wake);
  if (!drawn || drawn->random % (drawn->visit < 64 ? 2 : 8) != 0) return false;
  record(call, Injection::wake);
  return true;
}

void Pause::take() const {
  constexpr std::array kPlaces = {"",
                                  "before a wait",
                                  "at a notify",
                                  "after starting a thread",
                                  "before a lock",
                                  "after an unlock"};
  pause_for(microseconds);
  if (stack != nullptr) turns::offer(kPlaces[static_cast<std::size_t>(injection)], stack);
}

Pause draw_delay(Call& call, Injection injection, const void* object) {
  if (turns::is_exploring()) return {0, call.stack(), injection};
  if (!channel()->settings.delays) return {};
  const bool is_alone = !has_company(call.thread(), injection, object);
  if (injection == Injection::start) own_delays = 0;
  const auto [rarity, halvings] = is_alone ? thinning_alone() : thinning_in_company();
  const std::optional<Draw> drawn = draw(call, injection, is_alone);
  // They also thin out as a stack recurs.
  if (!drawn || drawn->random % (std::max(3U, drawn->visit / 4) * rarity) != 0) return {};
  record(call, injection);
  if (is_alone) {
    count(Counter::lone_delays);
    ++lone_delays;
  } else if (own_delays++ < kLongDelays) {
    ++long_delays;
  }
  return {(16L << ((drawn->random >> 32) % 9)) >> halvings};
}

std::uint64_t stable_key(const Stack& stack) {
  return key_of(stack, channel()->settings) >> kKeyShift;
}

}  // namespace strain::preload

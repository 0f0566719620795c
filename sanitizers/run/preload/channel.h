#pragma once

// The memory that `strain run` shares with every process of one run. A process maps it and keeps no
// descriptor, so what it has written outlasts a crash, and closing every file does no harm.

#include <array>
#include <atomic>
#include <compare>
#include <csignal>
#include <cstdint>
#include <string_view>

namespace strain::preload {

/// The environment variable that holds the channel's path.
inline constexpr const char* kChannelVariable = "STRAIN_RUN_CHANNEL";
/// GCC's ASan refuses to start behind a preloaded library without this option.
inline constexpr const char* kAsanOption = "verify_asan_link_order=0";

/// A process that dies of one of these sends its stack first.
inline constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

enum class Checker : std::uint8_t { threads, device };
inline constexpr std::array<const char*, 2> kCheckerNames = {"threads", "device"};

enum class Counter : std::uint8_t {
  locks,
  waits,
  notifies,
  thread_starts,
  wake_ups,
  delays,
  /// The delays of threads that had no company.
  lone_delays,
  device_calls,
  /// Those of an explored run at which there was a choice, and those that changed the thread.
  decisions,
  switches
};
inline constexpr std::size_t kCounters = 10;

/// A spurious wake-up, or a delay at one kind of call.
enum class Injection : std::uint8_t { wake, wait, notify, start, lock, unlock };
inline constexpr std::array<const char*, 6> kInjectionNames = {"wake",  "wait", "notify",
                                                               "start", "lock", "unlock"};

constexpr std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  std::uint64_t x = (a * 0x9e3779b97f4a7c15) + b + 1;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// Names an instruction alike in every run, by its file's name and its offset there.
constexpr std::uint64_t code_key(std::string_view path, std::uint64_t offset) {
  std::uint64_t key = 0;
  for (const char letter : path) key = letter == '/' ? 0 : (key * 131) + letter;
  return mix(key, offset);
}

constexpr std::uint64_t site_key(Injection injection, std::uint64_t code) {
  return mix(code, static_cast<std::uint64_t>(injection));
}

/// Names one of a thread's calls alike in every run: its stack, and how many of the thread's calls
/// had that stack before.
struct Point {
  std::uint64_t stack;
  std::uint64_t visit;

  auto operator<=>(const Point&) const = default;
};

/// Where a thread is held back, to drive a run into a lock cycle.
struct Stop {
  enum class Kind : std::uint8_t {
    /// With one lock of the cycle held and the next one wanted, until the others are too.
    nesting,
    /// Before it holds any, until another thread has reached a nesting.
    early
  };
  static constexpr std::uint64_t kAnyThread = 0;

  Kind kind;
  /// A hash of the points at which the thread and its ancestors were started.
  std::uint64_t thread;
  Point point;
};

/// At its `step`th decision, `thread` picks `chosen` in place of the usual one. Threads are
/// numbered from 0 over all the processes of a run.
struct Departure {
  std::uint32_t thread;
  std::uint32_t step;
  std::uint32_t chosen;

  auto operator<=>(const Departure&) const = default;
};

/// With any but `none`, a process runs its threads one at a time.
enum class Strategy : std::uint8_t { none, follow, pct, random };

/// How the threads of an explored run take their turns.
struct Schedule {
  /// A run that has made this many goes on in the usual order.
  static constexpr std::size_t kMostDepartures = 8192;

  Strategy strategy;
  /// Each switch is sent as a message.
  bool is_traced;
  /// How many decisions the run is likely to have.
  std::uint64_t length;
  /// How long threads that a signal or another process could wake must be stuck, for a deadlock.
  std::int64_t patience_microseconds;
  /// Those to follow, in ascending order.
  std::uint32_t departure_count;
  std::array<Departure, kMostDepartures> departures;
};

/// What an explored run did.
struct Turns {
  static constexpr std::size_t kMostDecisions = 4096;

  /// As explore::Decision, with its first candidates.
  struct Decision {
    std::uint8_t kind;
    std::uint8_t count;
    std::uint8_t ready;
    std::uint32_t thread;
    std::uint32_t step;
    std::array<std::uint32_t, 16> candidates;
  };

  std::atomic<std::uint32_t> threads;
  std::atomic<std::uint32_t> departure_count;
  std::array<Departure, Schedule::kMostDepartures> departures;
  /// It goes on counting when the list is full.
  std::atomic<std::uint64_t> decision_count;
  std::array<Decision, kMostDecisions> decisions;
};

/// Written before the program starts.
struct Settings {
  static constexpr std::size_t kMostSites = 4096;
  static constexpr std::size_t kMostStops = 1024;

  std::array<bool, kCheckerNames.size()> is_on;
  bool wakes;
  bool delays;
  std::uint64_t seed;
  /// If there are any, only a call with one of these `site_key`s on its stack is disturbed.
  std::uint32_t site_count;
  std::array<std::uint64_t, kMostSites> sites;
  std::uint32_t stop_count;
  std::array<Stop, kMostStops> stops;
  /// How long a stop lasts. It ends sooner if every other thread is blocked, though the first stop
  /// at a nesting lasts for the shorter time even so.
  std::int64_t shortest_stop_microseconds;
  std::int64_t longest_stop_microseconds;
  Schedule schedule;
};

/// Starts each message in the log. Pairs of a key and a value follow, each ending in a zero byte.
struct alignas(8) Envelope {
  std::atomic<std::uint32_t> size;
  std::atomic<bool> is_complete;
};

struct Channel {
  static constexpr std::uint64_t kMagic = 0x316e'6961'7274'53ff;
  static constexpr std::size_t kLogBytes = std::size_t{32} << 20;

  /// Threads count in separate cache lines.
  struct alignas(64) Tally {
    std::array<std::atomic<std::uint64_t>, kCounters> counts;
  };

  std::uint64_t magic;
  Settings settings;
  std::atomic<std::uint32_t> tallies_taken;
  std::array<Tally, 128> tallies;
  Turns turns;
  /// Past kLogBytes, messages were lost.
  std::atomic<std::uint64_t> log_used;
  alignas(Envelope) std::array<char, kLogBytes> log;
};

constexpr std::size_t room_for_message(std::size_t size) {
  return sizeof(Envelope) + ((size + alignof(Envelope) - 1) & ~(alignof(Envelope) - 1));
}

}  // namespace strain::preload

#pragma once

// The command's end of the channel to the preloaded checkers.

#include <chrono>
#include <filesystem>
#include <set>

#include "fuzz/process/descriptor.h"
#include "sanitizers/run/crash.h"
#include "sanitizers/run/preload/channel.h"

namespace strain::fuzz::run {

using preload::Checker;
using preload::Counter;
using preload::Injection;

/// One kind of injection at the calls that are made from one instruction.
struct Site {
  Injection injection = Injection::wake;
  /// Of the module, only the file's name counts.
  Address address = {};

  auto operator<=>(const Site&) const = default;
};

/// "wake@pool+0x1a2b", as `--site` takes it.
std::string describe(const Site& site);
/// Throws std::runtime_error if it is not of that form.
Site parse_site(const std::string& text);

/// Where threads are held back, and for how long, as in preload::Settings.
struct Drive {
  std::vector<preload::Stop> stops = {};
  double shortest_seconds = 0;
  double longest_seconds = 0;
};

using preload::Departure;
using preload::Strategy;

/// As preload::Schedule.
struct Schedule {
  Strategy strategy = Strategy::none;
  std::vector<Departure> departures = {};
  std::uint64_t length = 0;
  double patience_seconds = 0;
  bool is_traced = false;
};

/// What is done to one run.
struct Disturbance {
  std::uint64_t seed = 0;
  bool wakes = false;
  bool delays = false;
  /// Empty for every site.
  std::vector<Site> sites = {};
  Drive drive = {};
  Schedule schedule = {};
};

/// One thread's part in a lock cycle.
struct Step {
  /// Since the run began.
  double seconds = 0;
  /// As in preload::Stop.
  std::uint64_t thread = 0;
  /// The thread's start, or its last start or join of another.
  preload::Point since = {};
  /// The first of the locks that it held, and the one that it wanted.
  preload::Point outermost = {};
  preload::Point nesting = {};
};

/// Orders of locks that would deadlock, unless something that the checker cannot see prevents it.
struct Cycle {
  RawReport report;
  /// The first is the latest.
  std::vector<Step> steps = {};
  /// In a driven run: one thread was stopped at its step, and another came only once it went on.
  bool is_kept_apart = false;

  double seconds() const { return steps[0].seconds; }
};

/// In a traced run, the turn goes from one thread to another.
struct Switch {
  std::string text;
  std::string then;
  /// It is a departure from the usual order.
  bool is_chosen = false;
  std::vector<Address> stack = {};
};

/// A checker's name, and what it has to say.
using Remark = std::pair<std::string, std::string>;

using Counts = std::array<std::uint64_t, preload::kCounters>;

/// What the processes of one run have said.
struct CheckerOutput {
  std::vector<RawReport> reports;
  std::vector<Cycle> cycles;
  /// That of the command's own process.
  std::optional<Crash> crash;
  std::vector<Crash> child_crashes;
  /// The stacks at which something was injected.
  std::set<std::pair<Injection, std::vector<Address>>> injections;
  std::set<Remark> notes;
  std::set<Remark> blind_spots;
  /// These count as blind spots if the checker saw no call, and otherwise as notes.
  std::set<Remark> partial_views;
  /// By process, the programs that were started and have not loaded the checkers.
  std::map<int, std::filesystem::path> unseen;
  /// The programs that have.
  int programs = 0;
  Counts counts = {};
  /// Of an explored run. The decisions are its first few thousand.
  std::vector<Departure> departures;
  std::vector<preload::Turns::Decision> decisions;
  std::vector<Switch> switches;
  std::set<std::string> escapes;
  bool is_stuck = false;
  /// A checker has asked for that, after a finding.
  bool is_to_be_ended = false;
  bool has_stop_ended = false;
  bool has_lost_messages = false;
};

class Listener {
 public:
  Listener(const std::set<Checker>& checkers, const Disturbance& disturbance);

  /// Where another process finds the channel.
  std::string path() const;
  /// `process` is the command's own.
  void expect_command(int process, const std::filesystem::path& program);
  /// Whether the Python stack of a crash is still to come.
  bool awaits_stack() const { return !unfinished_crashes_.empty(); }
  /// Takes in what has arrived. Once the run `is_over`, a message that was cut short is skipped.
  const CheckerOutput& read(bool is_over);

 private:
  void take(std::string_view message);
  void take_crash(int process, const Crash& crash);

  SharedMemory<preload::Channel> channel_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::uint64_t read_ = 0;
  std::set<int> loaded_;
  int command_ = 0;
  /// By process.
  std::map<int, Crash> unfinished_crashes_;
  CheckerOutput reported_;
};

/// The path at which other processes can open one of this process's descriptors.
std::string path_for_others(const Descriptor& file);

}  // namespace strain::fuzz::run

#pragma once

// All the runs of one `strain run`, and what they show.

#include <optional>

#include "sanitizers/run/launcher.h"

namespace strain::fuzz::run {

struct Request {
  std::vector<std::string> command;
  /// Empty for all of them.
  std::optional<Checker> checker;
  /// The seeded runs. Their seeds count up from the disturbance's.
  long runs = 0;
  /// The schedules to explore after those, with seeds from the same one on.
  long schedules = 0;
  /// "pct", "random" or "exhaustive". Empty for the first two in turn.
  std::string strategy;
  /// A token, for that one schedule in place of all other runs.
  std::optional<std::string> token;
  /// Leaves out the undisturbed run and the narrowing.
  bool is_replay = false;
  Disturbance disturbance;
  /// Zero for no limit on the first run, and one in proportion to it on the others.
  double timeout_seconds = 0;
  double linger_seconds = 2;
  bool allows_unseen = false;
  bool is_output_diverted = false;
  /// A run fails if its output differs from the undisturbed run's, which even a replay then makes.
  bool compares_output = false;
  /// Expressions for the lines that are left out of that.
  std::vector<std::string> ignored_lines;

  /// Whether the user has asked for seeded runs after the first, and so vouches for repeating it.
  bool is_repeatable() const { return runs > 0 && !is_replay; }
  std::set<Checker> checkers() const {
    return checker ? std::set{*checker} : std::set{Checker::threads, Checker::device};
  }
};

struct Stack {
  std::string label;
  std::vector<Frame> frames;
};

/// A finding of a checker's, or a failure of the program.
struct Report {
  std::string checker;
  std::string kind;
  std::string title;
  std::vector<Detail> details = {};
  std::vector<Stack> stacks = {};
  std::string replay = {};
  /// For one schedule: where its threads switch.
  std::vector<std::string> trace = {};
};

struct Unseen {
  std::string program;
  std::string reason;

  auto operator<=>(const Unseen&) const = default;
};

/// What came of comparing the runs' output.
struct Comparison {
  /// `unsteady` if it varies by itself, and `uncompared` if no run followed a passing first one.
  enum class State : std::uint8_t { off, same, differs, unsteady, empty, uncompared };

  State state = State::off;
  /// Those of the first run that are not ignored.
  std::uint64_t lines = 0;
  /// Where an unsteady output varies.
  std::optional<Difference> variation;
};

struct Diagnosis {
  /// An idle checker was loaded and saw no call. A blind one could not see some or all of them.
  enum class State : std::uint8_t { off, idle, active, blind };
  /// `idle` if no checker saw a call, and `incomplete` if one was kept from what it was to check.
  enum class Verdict : std::uint8_t { clean, idle, found, incomplete, interrupted };

  Verdict verdict = Verdict::clean;
  std::vector<Report> findings;
  /// Lock cycles that were neither driven into a deadlock nor shown to be kept apart.
  std::vector<Report> undecided;
  /// The extra runs that were made to decide lock cycles.
  int driven_runs = 0;
  /// How the undisturbed run ended, if there was one.
  std::optional<Outcome> undisturbed;
  /// The seeded runs that were finished.
  long runs = 0;
  std::vector<std::uint64_t> failing_seeds;
  /// The schedules that were explored, and whether the strategy has no more.
  long schedules = 0;
  bool is_exhausted = false;
  /// How the program left the explorer's control.
  std::set<std::string> escapes;
  Comparison output;
  /// These two add up the undisturbed, the seeded and the explored runs.
  Counts counts = {};
  int programs = 0;
  std::array<State, preload::kCheckerNames.size()> states = {};
  std::set<Unseen> unseen;
  /// Why the run cannot be called clean.
  std::set<std::string> gaps;
  std::set<std::string> notes;
  int stop_signal = 0;

  std::uint64_t count(Counter counter) const { return counts[static_cast<std::size_t>(counter)]; }
  std::uint64_t calls(Checker checker) const;
};

/// Is told of each finding as soon as it is made, and of each stage.
struct Observer {
  std::function<void(const Report&)> on_finding;
  std::function<void(const std::string&)> on_progress;
};

/// Throws std::runtime_error if the command cannot be started.
Diagnosis diagnose(const Request& request, const Observer& observer);

}  // namespace strain::fuzz::run

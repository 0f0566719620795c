#pragma once

// Runs a program's threads one at a time, in many orders, and shrinks one that fails.

#include "sanitizers/run/coverage.h"
#include "sanitizers/run/steadiness.h"

namespace strain::fuzz::run {

/// Throws std::runtime_error if it is no token.
std::vector<Departure> departures_in(const std::string& token);

class Exploration {
 public:
  /// What the inquiry does for it.
  struct Host {
    /// One run, which is silent unless it is traced. It may throw, to end the exploration.
    std::function<Outcome(const Disturbance&)> run;
    /// The identities of what the undisturbed run found.
    const std::set<std::string>& undisturbed;
    Coverage& coverage;
    Steadiness& steadiness;
    /// The identity is that of the checker's report, whatever has been added to it.
    std::function<void(const Report&, const std::string& identity)> on_finding;
    std::function<void(const std::string&)> on_progress;
  };

  Exploration(const Request& request, Host host, Symbols& symbols, Diagnosis& result);

  /// Stops at the first schedule that fails. It goes on past a finding of the undisturbed run's
  /// that needs no switch, since that would hide every other.
  void search();
  void replay(const std::string& token);

 private:
  Outcome run(Schedule schedule, std::uint64_t seed = 0);
  Outcome follow(std::vector<Departure> departures, bool is_traced = false);
  /// Counts a schedule of the search. Gives whether the search ends with it.
  bool settle(const Outcome& outcome);
  void search_randomly();
  void search_exhaustively();
  /// The same for two runs that fail alike, and empty for one that passes.
  std::string failure_of(const Outcome& outcome);
  std::vector<Departure> shrink(std::vector<Departure> departures, const std::string& failure);
  /// Gives whether the search ends with it.
  bool explain(const Outcome& first);
  void report(const Outcome& outcome, const std::vector<Departure>& departures,
              const std::vector<Detail>& more);
  std::vector<std::string> trace_of(const std::vector<Switch>& switches);

  const Request& request_;
  Host host_;
  Symbols& symbols_;
  Diagnosis& result_;
  double patience_seconds_;
  /// The identities of the findings that the search has gone on past.
  std::set<std::string> passed_;
};

}  // namespace strain::fuzz::run

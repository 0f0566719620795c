#pragma once

// The possible lock cycles of one `strain run`, and what becomes of each.

#include "sanitizers/run/diagnosis.h"
#include "sanitizers/run/driving.h"

namespace strain::fuzz::run {

/// In its functions, `found` holds the identities of the findings so far.
class CycleInquiry {
 public:
  CycleInquiry(const Request& request, Launcher& launcher, Symbols& symbols)
      : request_(request), launcher_(launcher), symbols_(symbols) {}

  /// Takes those of one run, less the ones that an earlier run had.
  void collect(const std::vector<Cycle>& cycles, const Disturbance& disturbance);
  /// Drives extra runs into each, and tells the observer of the deadlocks. False if interrupted.
  /// `whole_run_seconds` is the time limit of a seeded run.
  bool decide(const std::set<std::string>& found, double whole_run_seconds,
              const Observer& observer);
  /// Adds the cycles that were kept apart or are undecided.
  void sum_up(const std::set<std::string>& found, Diagnosis& diagnosis);

 private:
  struct Entry {
    Cycle cycle;
    Disturbance disturbance;
    Decision decision = {.doubt = "Strain was interrupted before it could make an extra run"};
  };

  Decision decide(const Entry& entry, bool is_confined);

  const Request& request_;
  Launcher& launcher_;
  Symbols& symbols_;
  std::vector<Entry> entries_;
  /// By the stacks, how many of the entries have them.
  std::map<std::multiset<std::vector<Address>>, int> counts_;
  std::set<Trial> trials_;
  int runs_ = 0;
  double seconds_ = 0;
  double whole_run_seconds_ = 0;
};

}  // namespace strain::fuzz::run

#pragma once

// Adds up what the checkers saw and missed in all the runs, and gives the verdict.

#include "sanitizers/run/diagnosis.h"

namespace strain::fuzz::run {

class Coverage {
 public:
  Coverage(const Request& request, Diagnosis& result) : request_(request), result_(result) {}

  /// Takes in what the checkers have counted and remarked.
  void absorb(const Outcome& outcome);
  /// `own_failures` of the findings only say that the program fails undisturbed.
  void judge(bool is_finished, std::size_t own_failures);

 private:
  const Request& request_;
  Diagnosis& result_;
  std::set<std::string> blind_checkers_;
  std::set<Remark> partial_views_;
  bool has_unseen_program_ = false;
  bool has_hidden_program_ = false;
};

}  // namespace strain::fuzz::run

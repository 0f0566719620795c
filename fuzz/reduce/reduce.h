#pragma once

// Makes a failing program small, and finds out what its bug needs.

#include "fuzz/reduce/identity.h"
#include "fuzz/reduce/search.h"

namespace strain::fuzz {

struct Reduction {
  /// Those of ever smaller programs, from the one that was given to the reduced one.
  std::vector<Finding> steps;
  Identity identity;
  /// "needs a non-contiguous input; passes when contiguous". Each has been tried.
  std::vector<std::string> needs = {};
  /// A finding on the way that may be the same bug with a plainer symptom.
  std::optional<Finding> plainer = {};
  /// No edit is left to try. Otherwise the trigger may hold traits that are not needed.
  bool is_complete = false;
  /// What the identity's other ops gave for the reduced program.
  std::vector<Finding> in_other_ops = {};
};

/// `finding` is what its own input gives. Throws ProgramError unless that is a program.
Reduction reduce(const Finding& finding, const Trials& trials);

}  // namespace strain::fuzz

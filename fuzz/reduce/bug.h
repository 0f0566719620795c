#pragma once

// A finding with all that triage has learnt of it.

#include "fuzz/finding/messages.h"
#include "fuzz/reduce/identity.h"

namespace strain::fuzz {

/// How often an input shows its bug, each time in a new process.
struct Rate {
  int failed = 0;
  int runs = 0;
};

struct Bug {
  /// Under the oracle's own title, which says the symptom alone.
  Finding finding;
  Identity identity;
  std::vector<std::string> needs = {};
  Rate rate = {};
  bool is_reduced = false;
  /// What the worker printed, if it died.
  std::string log = {};
  std::vector<LineNote> notes = {};
  /// Its report in Markdown, if that was written elsewhere. A report describes its machine.
  std::string report = {};
  /// What the other ops of its title gave for the same program.
  std::vector<Finding> in_other_ops = {};
};

/// A bug that nothing is known of but its finding.
Bug unexamined(Finding finding, std::string log = {});

/// The finding with what it needs and its rate among the details.
Finding with_triage_details(const Bug& bug);

}  // namespace strain::fuzz

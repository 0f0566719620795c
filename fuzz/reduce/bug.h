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

/// The entry of the catalogue, repro/findings, that a bug is.
struct Catalogued {
  /// "libtorch/triu-strided-out". Empty if the catalogue does not have the bug.
  std::string name = {};
  /// These are as its header has them.
  std::string bug = {};
  std::string upstream = {};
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
  Catalogued catalog = {};

  /// Its identity holds the grading.
  Severity severity() const { return severity_of(identity.sign); }
};

/// A bug that nothing is known of but its finding.
Bug unexamined(Finding finding, std::string log = {});

/// The lines on a bug's severity and on its entry in the catalogue.
std::vector<Detail> heading_of(const Bug& bug);

/// The finding with what it needs and its rate among the details.
Finding with_triage_details(const Bug& bug);

/// The bug as it is printed, with both of those.
std::string render(const Bug& bug, std::string_view engine, std::string_view replay);

}  // namespace strain::fuzz

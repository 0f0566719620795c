#pragma once

// Makes findings of what the checkers sent and of how the runs ended.

#include "sanitizers/run/diagnosis.h"
#include "sanitizers/run/narrowing.h"

namespace strain::fuzz::run {

Report symbolised(const RawReport& raw, Symbols& symbols);

/// The same for two reports of one kind at the same lines of the program.
std::string identity_of(const Report& report);

/// The run's reports, less those whose identities are `known`.
std::vector<Report> reports_of(const Outcome& outcome, const std::set<std::string>& known,
                               Symbols& symbols);

/// If the command's own process crashed in the run, adds the stacks, or says why there are none.
void add_crash(Report& report, const Outcome& outcome, Symbols& symbols);

/// The failure of a run that passes but for its output.
inline constexpr const char* kPrintsDifferently = "prints different output";
void add_difference(Report& report, const Difference& difference);
/// The line's number, and its text in both runs.
std::vector<Detail> details_of(const Difference& difference);

/// The program's own line in each stack, whoever called it.
std::multiset<std::string> places_of(const Report& report);

/// The command that runs the program once with this disturbance. If it `is_repeated`, the program
/// may also be run again.
std::string replay_command(const Request& request, const Disturbance& disturbance,
                           bool is_repeated = false);

/// `failure` is what the program does: "exits with status 1".
Report blame(const Narrowed& narrowed, Symbols& symbols, const std::string& failure);

/// How often the program failed with the narrowed injections, and how often without.
std::string evidence_of(const Narrowed& narrowed);

}  // namespace strain::fuzz::run

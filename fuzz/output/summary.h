#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "fuzz/process/catalog.h"
#include "fuzz/reduce/bug.h"
#include "fuzz/worker/coverage/breakdown.h"

namespace strain::fuzz {

/// What became of one op's lines. Those that `ran` include the undecided.
struct OpTotals {
  std::string op;
  std::uint64_t ran = 0;
  std::uint64_t undecided = 0;
  std::uint64_t refused = 0;
  std::uint64_t unsupported = 0;
  /// Of those that ran, by the names of their dtypes and layouts.
  std::map<std::string, std::uint64_t> dtypes = {};
  std::map<std::string, std::uint64_t> layouts = {};
};

/// The counters of Status, over all workers.
struct Totals {
  std::uint64_t programs = 0;
  std::uint64_t instructions = 0;
  std::uint64_t meant_valid = 0;
  std::uint64_t accepted = 0;
  std::uint64_t undecided = 0;
  std::uint64_t unsupported = 0;
  std::uint64_t avoided = 0;
  std::uint64_t whole_runs = 0;
  /// For each op that is generated, and for any other that some line had.
  std::vector<OpTotals> ops = {};
};

void operator+=(Totals& sum, const Totals& more);

/// The same bug, as it shows with another symptom, op, dtype or trigger.
struct Variant {
  Identity identity;
  std::string input;
  std::string path = {};
};

struct SavedFinding {
  Bug bug;
  /// Of its input, from the campaign's folder.
  std::string path = {};
  /// When it was first seen.
  double seconds = 0;
  /// `--known` accepts it.
  bool is_known = false;
  std::vector<Variant> variants = {};
  /// The command that replays it, as of when it was saved.
  std::string replay = {};
  /// False for one that was read from a folder in which it has no severity.
  bool is_graded = true;

  const std::string& title() const { return bug.identity.title; }
  /// Its own or a variant's, whichever is the most severe. That is the severity of the whole.
  const Identity& worst() const;
  Severity severity() const { return severity_of(worst().sign); }
  /// Neither `--known` nor the catalogue has it.
  bool is_new() const { return !is_known && bug.catalog.name.empty(); }
  /// The titles of the variants, each once and without its own.
  std::vector<std::string> other_titles() const;
};

bool any_identity(const SavedFinding& saved, const std::function<bool(const Identity&)>& holds);

/// Work that a campaign did not do.
struct Blocked {
  /// Empty if it is not about ops.
  std::vector<std::string> ops;
  std::string why;
  /// No line of these ops was judged.
  bool is_total = false;

  bool operator==(const Blocked&) const = default;
};

/// How far a campaign had come at some time. `coverage` is the number of edges, semantic counters
/// and library functions that the run had reached.
struct Moment {
  double seconds = 0;
  std::uint64_t programs = 0;
  std::size_t corpus = 0;
  std::uint64_t coverage = 0;
  std::size_t findings = 0;
};

/// An entry of `--known` that the campaign has not seen.
struct Stale {
  std::string title;
  bool has_input = false;
};

struct Summary {
  Fuzzer fuzzer;
  TargetInfo info;
  std::filesystem::path folder = {};
  std::uint64_t seed = 0;
  long jobs = 1;
  double seconds = 0;
  Totals totals = {};
  std::size_t corpus = 0;
  std::vector<SavedFinding> findings = {};
  /// Deaths of a worker that could not be laid at the engine's door.
  std::vector<SavedFinding> unexplained = {};
  std::vector<Moment> history = {};
  std::vector<Stale> stale = {};
  /// What was left out, besides the ops of which the totals have no judged line.
  std::vector<Blocked> left_out = {};
  /// Why it ended before its work was done, unless that was the user's Ctrl-C.
  std::string cut_short = {};
  bool was_interrupted = false;
  /// The names of the runs that the totals are of: one, unless they were merged.
  std::vector<std::string> runs = {};
  /// The paths of the findings that are still in the folder, and no longer count.
  std::vector<std::string> set_aside = {};
  /// The name of the file in the folder that lists the findings for `--known`.
  std::string list = {};
  /// Some campaign's summary was lost, so more was checked than the totals say.
  bool has_lost_totals = false;
  /// The mildest finding that fails the run.
  Severity fail_on = Severity::marginal;
  bool is_guided = true;
  /// The engine's shared libraries, over all the runs in the folder.
  std::vector<LibraryCoverage> libraries = {};

  std::size_t new_findings() const;
  bool fails_for(const SavedFinding& saved) const {
    return !saved.is_known && saved.severity() <= fail_on;
  }
  bool has_failing_finding() const;
};

/// The command that replays the file on that fuzzer.
std::string replay_command(const Fuzzer& fuzzer, const std::filesystem::path& file);

/// "12 s: 34,567 programs (2,881 a second), 1,203 in the corpus, 2 findings"
std::string progress_line(const Summary& summary);

std::string render(const Stale& entry);

/// "found: gelu: wrong value (strided destination)  [wrong-result, new]"
std::string one_line(const SavedFinding& saved);
std::string one_line(const Bug& bug);

/// The lines on its severity and on its entry in the catalogue.
std::vector<Detail> heading_of(const SavedFinding& saved);

/// The finding as it is printed.
std::string render(const SavedFinding& saved, const Summary& summary);
std::string render_with_program(const SavedFinding& saved, const Summary& summary);

/// What was not checked, each finding that is neither known nor marginal, the totals, and then a
/// line for every finding.
std::string render(const Summary& summary);

}  // namespace strain::fuzz

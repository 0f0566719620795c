#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <deque>

#include "fuzz/campaign/inputs.h"
#include "fuzz/campaign/judge.h"
#include "fuzz/campaign/remainder.h"
#include "fuzz/command/subcommand.h"
#include "fuzz/ops/check.h"
#include "fuzz/output/json.h"
#include "fuzz/output/junit.h"
#include "fuzz/output/order.h"
#include "fuzz/process/python.h"
#include "fuzz/process/stopwatch.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

using Verdict = TestCase::Verdict;

struct ReplayOptions {
  std::vector<std::string> files;
  /// Each in turn takes the place of the choice's engine.
  std::vector<std::string> engines;
  /// Likewise for its interpreter.
  std::vector<std::string> pythons;
  Choice choice;
  Limits limits;
  std::string known;
  Ranking ranking;
  std::string junit;
  bool skips_reduction = false;
};

/// A marginal finding is one line if it `folds`.
std::string render(const ReplayEntry& entry, bool folds = false) {
  const std::string engine = label_of(entry.info);
  std::string text;
  for (const Bug& bug : entry.known_lines) {
    text += fmt::format("{}: known on {}: {}{}\n", entry.file, engine, bug.identity.title,
                        bug.finding.line > 0 ? fmt::format(", at line {}", bug.finding.line) : "");
  }
  if (entry.bug && !entry.is_known) {
    const bool is_folded = folds && entry.bug->severity() == Severity::marginal;
    const auto add_line = [&](const Bug& bug) {
      text += fmt::format("{}: {} on {}: {}, at line {}{}\n", entry.file, name_of(bug.severity()),
                          engine, bug.identity.title, bug.finding.line,
                          bug.catalog.name.empty() ? "" : "  [" + bug.catalog.name + "]");
    };
    if (is_folded) add_line(*entry.bug);
    for (const Bug& bug : entry.tolerated_lines) {
      if (bug.finding.line != entry.bug->finding.line) add_line(bug);
    }
    if (is_folded) return printable(text);
    std::string command = replay_command(entry.fuzzer, entry.file);
    if (!entry.known_lines.empty()) command += " --known " + shell_word(entry.list);
    if (!entry.tolerated_lines.empty() &&
        entry.bug->finding.line != entry.tolerated_lines[0].finding.line)
      command += fmt::format(" --fail-on {}", name_of(entry.bug->severity()));
    return printable(text) + render(*entry.bug, engine, command);
  }
  if (const std::string why = why_unchecked(entry); !entry.bug) {
    text = why.empty() ? fmt::format("{}: passed on {}\n", entry.file, engine)
                       : fmt::format("{}: not checked on {}: {}\n", entry.file, engine, why);
  }
  for (const LineNote& note : entry.all_notes()) {
    if (note.outcome == "passed") continue;
    const std::string why = joined(split(trimmed(note.why), '\n'), "\n  ");
    text +=
        fmt::format("  line {} {}{}{}\n", note.line, note.outcome, why.empty() ? "" : ": ", why);
  }
  return printable(text);
}

TestCase case_of(const ReplayEntry& entry, Severity fail_on) {
  const std::string name = fmt::format("{} on {}", entry.file, entry.fuzzer.engine);
  if (entry.bug) {
    const Severity severity = entry.bug->severity();
    return {name, entry.is_known || severity > fail_on ? Verdict::skipped : Verdict::failure,
            entry.bug->identity.title, render(entry), std::string(name_of(severity))};
  }
  const std::string why = why_unchecked(entry);
  return why.empty() ? TestCase{name} : TestCase{name, Verdict::skipped, why, render(entry)};
}

/// Replays files on one engine.
class Player {
 public:
  Player(Fuzzer fuzzer, const ReplayOptions& options)
      : options_(options),
        fuzzer_(std::move(fuzzer)),
        info_(describe(fuzzer_)),
        catalog_(options.ranking.catalog, info_),
        triage_(
            fuzzer_, options.limits, [] { return false; }, &catalog_),
        known_(options.known, fuzzer_),
        judge_(
            fuzzer_, info_, options.limits, known_, options.ranking.fail_on(),
            [this](const Replay& failed) { return diagnose(*failed.finding); },
            [] { return false; }) {
    if (options.engines.size() > 1 || options.pythons.size() > 1) judge_.keep_tensors();
    known_.examine(triage_, Triage::for_the_title());
    known_.probe_as_given(judge_.bench(), options.limits);
  }

  ReplayEntry play(const std::string& file, const std::string& input, bool tries_the_bench) {
    ReplayEntry entry = judge_.judge(file, input, tries_the_bench);
    entry.list = options_.known;
    if (entry.bug && options_.skips_reduction)
      entry.bug->identity.title = entry.bug->finding.title();
    has_checked_ = has_checked_ || why_unchecked(entry).empty();
    return entry;
  }

  std::vector<Stale> stale() const { return known_.stale(); }
  /// Empty once some file has been checked.
  std::string complaint() const {
    return has_checked_
               ? ""
               : fmt::format("nothing was checked on {}: no input gave the engine an op to run",
                             label_of(info_));
  }

 private:
  Bug diagnose(const Finding& finding) {
    Bug plain = unexamined(finding);
    const Catalogued entry = catalog_.find_program(finding);
    bool reduces = !options_.skips_reduction || (entry.name.empty() && catalog_.may_have(finding));
    if (options_.skips_reduction) {
      plain.identity.title = finding.title();
      // Only an entry without a program can accept a finding that is not reduced.
      if (!options_.known.empty())
        reduces = !known_.accepts(plain.identity, {plain.identity, finding.input});
    }
    std::vector<Bug> bugs;
    if (reduces) bugs = triage_.diagnose(up_to_failure(finding), Triage::for_the_title());
    if (bugs.empty()) triage_.grade(bugs.emplace_back(std::move(plain)));
    if (!entry.name.empty()) bugs.back().catalog = entry;
    return bugs.back();
  }

  const ReplayOptions& options_;
  Fuzzer fuzzer_;
  TargetInfo info_;
  BugCatalog catalog_;
  Triage triage_;
  Known known_;
  Judge judge_;
  bool has_checked_ = false;
};

/// What became of one file on all the engines.
struct Played {
  std::vector<ReplayEntry> entries = {};
  std::optional<SideBySide> comparison = {};
  std::vector<TestCase> cases = {};

  /// That of its worst finding, if it has one.
  std::optional<int> rank() const {
    std::optional<int> worst;
    for (const ReplayEntry& entry : entries) {
      if (entry.bug) worst = std::min(worst.value_or(INT_MAX), rank_of(entry.bug->identity.sign));
    }
    return worst;
  }
};

/// Puts the files with findings in order of severity. The others keep their places.
void put_worst_first(std::vector<Played>& files) {
  std::vector<Played*> places;
  std::vector<Played> failing;
  for (Played& file : files) {
    if (file.rank()) failing.push_back(std::move(*places.emplace_back(&file)));
  }
  sort_stably(failing, &Played::rank);
  for (std::size_t k = 0; k < places.size(); ++k) *places[k] = std::move(failing[k]);
}

/// Prints files, with a blank line around each that takes a block of lines.
class Printer {
 public:
  explicit Printer(bool folds) : folds_(folds) {}

  void print(const Played& file) {
    for (const ReplayEntry& entry : file.entries) {
      const bool is_folded = folds_ && entry.bug && entry.bug->severity() == Severity::marginal;
      add(render(entry, folds_), entry.bug && !is_folded);
    }
    if (file.comparison) add(render(*file.comparison), true);
    std::fflush(stdout);
  }

 private:
  void add(const std::string& text, bool is_block) {
    fmt::print("{}{}", was_block_ && (*was_block_ || is_block) ? "\n" : "", text);
    was_block_ = is_block;
  }

  bool folds_;
  std::optional<bool> was_block_;
};

/// The entries that no engine has seen.
std::vector<Stale> stale_for(const std::deque<Player>& players) {
  std::vector<Stale> stale = players[0].stale();
  for (const Player& player : players) {
    std::erase_if(stale, [others = player.stale()](const Stale& entry) {
      return std::ranges::count(others, entry.title, &Stale::title) == 0;
    });
  }
  return stale;
}

/// Several interpreters go to the engines in order, or all to the one engine.
std::vector<Fuzzer> fuzzers_for(const ReplayOptions& options) {
  const std::vector<std::string>& pythons = options.pythons;
  std::vector<std::string> engines = options.engines;
  if (engines.empty()) engines = {pythons.size() > 1 ? "torch" : options.choice.engine};
  if (pythons.size() > 1) {
    if (engines.size() == 1) engines.resize(pythons.size(), engines[0]);
    if (engines.size() != pythons.size() || !std::ranges::all_of(engines, is_python_engine)) {
      throw std::runtime_error(
          "with several of --python, give one engine in Python, or one for each interpreter");
    }
  }
  const std::vector<Fuzzer> built = list_fuzzers(own_target_folder());
  std::vector<Fuzzer> fuzzers;
  Choice choice = options.choice;
  for (const std::string& engine : engines) {
    choice.engine = engine;
    if (!pythons.empty()) choice.python = pythons[std::min(fuzzers.size(), pythons.size() - 1)];
    fuzzers.push_back(choose(built, choice));
  }
  return fuzzers;
}

int replay_files_command(const ReplayOptions& options, JUnit& junit, bool json) {
  const Stopwatch watch;
  const std::vector<Fuzzer> fuzzers = fuzzers_for(options);
  const Inputs found = inputs_under(options.files);
  const std::vector<std::string>& files = found.files;
  std::vector<std::string> inputs;
  read_checked(files, [&](const std::string& /*file*/, std::string text) {
    if (fuzzers[0].target == "programs") load_program(text);
    inputs.push_back(std::move(text));
  });
  if (!found.others.empty()) fmt::print(stderr, "{}\n", printable(describe_others(found)));
  std::deque<Player> players;
  for (const Fuzzer& fuzzer : fuzzers) players.emplace_back(fuzzer, options);

  std::vector<Played> played(inputs.size());
  std::vector<std::string> errors;
  std::vector<SideBySide> calls;
  Printer printer(inputs.size() > 1);
  const Severity fail_on = options.ranking.fail_on();
  const bool tries_the_bench = inputs.size() > 1 && (!json || players.size() > 1);
  for (std::size_t file = 0; file < inputs.size(); ++file) {
    Played& now = played[file];
    for (Player& player : players) {
      ReplayEntry entry = player.play(files[file], inputs[file], tries_the_bench);
      try {
        throw_if_failed(entry);
      } catch (const std::runtime_error& error) {
        // The other files still get their turn.
        if (players.size() > 1) throw;
        errors.emplace_back(error.what());
        now.cases.push_back(
            {case_of(entry, fail_on).name, Verdict::error, "it could not be judged", error.what()});
        continue;
      }
      // The finding itself is printed only when its place in the order is known.
      if (entry.bug && !entry.is_known && inputs.size() > 1 && !json)
        fmt::print(stderr, "{}\n", printable(entry.file + ": " + one_line(*entry.bug)));
      now.cases.push_back(case_of(entry, fail_on));
      now.entries.push_back(std::move(entry));
    }
    if (fuzzers.size() > 1 && fuzzers[0].target == "programs")
      now.comparison = side_by_side(now.entries, inputs[file]);
    // A script makes hundreds of calls, and most of them agree.
    const bool is_call = now.comparison && !now.comparison->from.empty() && inputs.size() > 1;
    if (is_call) calls.push_back(*now.comparison);
    if (!json && !now.rank() && (!is_call || now.comparison->differs())) printer.print(now);
  }
  put_worst_first(played);
  std::vector<ReplayEntry> entries;
  std::vector<SideBySide> comparisons;
  std::vector<TestCase> cases;
  for (Played& file : played) {
    if (!json && file.rank()) printer.print(file);
    std::ranges::move(file.entries, std::back_inserter(entries));
    std::ranges::move(file.cases, std::back_inserter(cases));
    if (file.comparison) comparisons.push_back(*std::move(file.comparison));
  }
  if (!json && !calls.empty()) fmt::print("\n{}", render_calls(calls));
  const std::vector<Stale> stale = stale_for(players);
  for (const Stale& entry : json ? std::vector<Stale>() : stale)
    fmt::print("{}", printable(render(entry)));

  bool is_conclusive = true;
  for (const Player& player : players) {
    const std::string complaint = player.complaint();
    if (complaint.empty()) continue;
    is_conclusive = false;
    fmt::print(stderr, "{}\n", printable(complaint));
    cases.push_back({"something is checked", Verdict::error, complaint});
  }
  junit.finish(cases, watch.seconds());
  if (!errors.empty()) throw std::runtime_error(joined(errors, "\n"));
  if (json) fmt::print("{}", json_of(entries, comparisons, stale));
  if (std::ranges::count(cases, Verdict::failure, &TestCase::verdict) > 0) return kFound;
  return is_conclusive ? kNothingFound : kFailed;
}

Action declare(Options& options) {
  static ReplayOptions replays;
  options.texts("FILE", replays.files, "The programs, or folders of them", Options::Need::required);
  options.texts("--engine", replays.engines,
                "The engine (default: native); give it again to compare engines",
                Options::Need::optional);
  options.build(replays.choice);
  options.texts("--python", replays.pythons,
                "The interpreter for an engine in Python; give it again to compare interpreters",
                Options::Need::optional);
  options.known(replays.known);
  options.ranking(replays.ranking);
  options.junit(replays.junit);
  options.flag("--no-reduce", replays.skips_reduction,
               "Title a finding by its symptom alone, which is quicker");
  options.limits(replays.limits);
  return [](bool json) {
    JUnit junit(replays.junit, "strain replay");
    return junit.around([&] { return replay_files_command(replays, junit, json); });
  };
}

const Subcommand kReplay("replay", "Run programs from files, and judge them",
                         "strain replay out/findings --engine libtorch", declare);

}  // namespace
}  // namespace strain::fuzz

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "fuzz/campaign/inputs.h"
#include "fuzz/campaign/judge.h"
#include "fuzz/campaign/remainder.h"
#include "fuzz/command/subcommand.h"
#include "fuzz/ops/check.h"
#include "fuzz/output/json.h"
#include "fuzz/output/junit.h"
#include "fuzz/process/stopwatch.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

using Verdict = TestCase::Verdict;

struct ReplayOptions {
  std::vector<std::string> files;
  /// Each in turn takes the place of the choice's engine.
  std::vector<std::string> engines;
  Choice choice;
  Limits limits;
  std::string known;
  std::string junit;
  bool skips_reduction = false;
};

std::string render(const ReplayEntry& entry) {
  const std::string engine = label_of(entry.info);
  std::string text;
  for (const Bug& bug : entry.known_lines) {
    text += fmt::format("{}: known on {}: {}{}\n", entry.file, engine, bug.identity.title,
                        bug.finding.line > 0 ? fmt::format(", at line {}", bug.finding.line) : "");
  }
  if (entry.bug && !entry.is_known) {
    std::string command = replay_command(entry.fuzzer, entry.file);
    if (!entry.known_lines.empty()) command += " --known " + shell_word(entry.list);
    return printable(text) +
           render(with_triage_details(*entry.bug), engine, command, entry.bug->identity.title);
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

TestCase case_of(const ReplayEntry& entry) {
  const std::string name = fmt::format("{} on {}", entry.file, entry.fuzzer.engine);
  if (entry.bug) {
    return {name, entry.is_known ? Verdict::skipped : Verdict::failure, entry.bug->identity.title,
            render(entry)};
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
        triage_(fuzzer_, options.limits),
        known_(options.known, fuzzer_),
        judge_(
            fuzzer_, info_, options.limits, known_,
            [this](const Replay& failed) { return diagnose(*failed.finding); },
            [] { return false; }) {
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
    if (options_.skips_reduction) {
      plain.identity.title = finding.title();
      // Only an entry without a program can accept a finding that is not reduced.
      if (options_.known.empty() || known_.accepts(plain.identity, {plain.identity, finding.input}))
        return plain;
    }
    const std::vector<Bug> bugs = triage_.diagnose(up_to_failure(finding), Triage::for_the_title());
    return bugs.empty() ? plain : bugs.back();
  }

  const ReplayOptions& options_;
  Fuzzer fuzzer_;
  TargetInfo info_;
  Triage triage_;
  Known known_;
  Judge judge_;
  bool has_checked_ = false;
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

int replay_files_command(const ReplayOptions& options, JUnit& junit, bool json) {
  const Stopwatch watch;
  const std::vector<Fuzzer> built = list_fuzzers(own_target_folder());
  std::vector<Fuzzer> fuzzers;
  Choice choice = options.choice;
  for (const std::string& engine :
       options.engines.empty() ? std::vector{choice.engine} : options.engines) {
    choice.engine = engine;
    fuzzers.push_back(choose(built, choice));
  }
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

  std::vector<ReplayEntry> entries;
  std::vector<SideBySide> comparisons;
  std::vector<TestCase> cases;
  std::vector<std::string> errors;
  const bool needs_tensors = json || players.size() > 1;
  for (std::size_t file = 0; file < inputs.size(); ++file) {
    for (std::size_t k = 0; k < players.size(); ++k) {
      ReplayEntry entry =
          players[k].play(files[file], inputs[file], !needs_tensors && inputs.size() > 1);
      try {
        throw_if_failed(entry);
      } catch (const std::runtime_error& error) {
        // The other files still get their turn.
        if (players.size() > 1) throw;
        errors.emplace_back(error.what());
        cases.push_back(
            {case_of(entry).name, Verdict::error, "it could not be judged", error.what()});
        continue;
      }
      const bool needs_gap =
          !entries.empty() && (entries.back().bug || entry.bug || (k == 0 && !comparisons.empty()));
      if (!json) fmt::print("{}{}", needs_gap ? "\n" : "", render(entry));
      std::fflush(stdout);
      cases.push_back(case_of(entry));
      entries.push_back(std::move(entry));
    }
    if (fuzzers.size() == 1 || fuzzers[0].target != "programs") continue;
    comparisons.push_back(side_by_side(std::span(entries).last(fuzzers.size())));
    if (!json) fmt::print("\n{}", render(comparisons.back()));
  }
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
  options.known(replays.known);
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

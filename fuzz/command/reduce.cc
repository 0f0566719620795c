#include <fmt/core.h>

#include "fuzz/campaign/triage.h"
#include "fuzz/command/subcommand.h"
#include "fuzz/output/files.h"
#include "fuzz/output/json.h"
#include "fuzz/program/file.h"

namespace strain::fuzz {
namespace {

/// How long the command may go on after `--time`, for the engine's start, the rate and the stack.
constexpr double kSecondsAfterEnd = 2;

struct ReduceOptions {
  std::string file;
  std::string out;
  Choice choice;
  Limits limits;
  Ranking ranking;
  Triage::Effort effort = {.seconds = 300, .runs = 20};
};

/// The comments come last, so that the lines keep the numbers that the finding gives them.
std::string commented(const Bug& bug) {
  std::vector<std::string> comments = {bug.identity.title};
  comments.insert(comments.end(), bug.needs.begin(), bug.needs.end());
  if (bug.rate.runs > 0)
    comments.push_back(fmt::format("reproduces in {} of {} runs", bug.rate.failed, bug.rate.runs));
  std::string text = bug.finding.input + (bug.finding.input.ends_with('\n') ? "" : "\n");
  for (const std::string& comment : comments) text += fmt::format("# {}\n", printable(comment));
  return text;
}

int reduce_command(const ReduceOptions& options, bool json) {
  const Stopwatch watch;
  const auto is_late = [&] { return watch.seconds() > options.effort.seconds + kSecondsAfterEnd; };
  const Fuzzer fuzzer = choose(list_fuzzers(own_target_folder()), options.choice);
  const std::string input = read_input(options.file);
  check_writable(options.out);
  if (std::error_code absent; std::filesystem::equivalent(options.file, options.out, absent))
    throw std::runtime_error(options.out +
                             ": --out would overwrite the input; choose another file");
  const TargetInfo info = describe(fuzzer);
  BugCatalog catalog(options.ranking.catalog, info);
  Triage triage(fuzzer, options.limits, is_late, &catalog);
  const Finding unseen{.input = input};
  // A program's finding is named by its op, so it needs no run of its own for a stack with symbols.
  const bool is_program = fuzzer.target == "programs";
  std::vector<Bug> bugs = is_program ? triage.diagnose(unseen, options.effort) : std::vector<Bug>();
  const ReplayEntry first{options.file, fuzzer, info,
                          bugs.empty() ? replay(fuzzer, input, options.limits, is_late) : Replay()};
  throw_if_failed(first);
  if (first.replay.was_stopped && !first.replay.finding) {
    throw std::runtime_error(fmt::format("{}: no run failed within --time {}; give it more",
                                         options.file, options.effort.seconds));
  }
  if (first.replay.finding || !is_program)
    bugs = triage.diagnose(first.replay.finding.value_or(unseen), options.effort);
  const bool is_out_of_time = bugs.empty() && is_late();
  if (bugs.empty() && !first.replay.finding) {
    if (const std::string why = why_unchecked(first); !why.empty())
      throw std::runtime_error(fmt::format("{}: nothing was checked, as {}", options.file, why));
    fmt::print(stderr, "{}\n",
               printable(fmt::format("{} passes on {}, so there is nothing to reduce", options.file,
                                     label_of(first.info))));
    if (json) fmt::print("{}", json_of(std::nullopt, fuzzer));
    return kNothingFound;
  }
  Bug bug = bugs.empty() ? unexamined(*first.replay.finding) : bugs.back();
  if (bugs.empty()) bug.rate = {1, is_out_of_time ? 1 : Triage::kTries + 1};
  if (!bug.is_reduced) {
    fmt::print(stderr, "{}\n",
               is_out_of_time ? "The time ran out before a second run, so it is left as it is."
               : bugs.empty() ? "It failed once and not again, so it is left as it is."
                              : "The reduction was cut short. Reduce its result to go on.");
  }
  const std::string text = fuzzer.target == "parsers" ? bug.finding.input : commented(bug);
  if (!options.out.empty()) write_whole(options.out, text);
  fmt::print(stderr, "{}",
             render(bug, label_of(first.info),
                    options.out.empty() ? "" : replay_command(fuzzer, options.out)));
  if (json || options.out.empty()) fmt::print("{}", json ? json_of(bug, fuzzer) : text);
  return bug.severity() <= options.ranking.fail_on() ? kFound : kNothingFound;
}

Action declare(Options& options) {
  static ReduceOptions reduce;
  options.text("FILE", reduce.file, "A program that fails", Options::Need::required);
  options.engine(reduce.choice);
  options.text("--out", reduce.out, "The file to write (default: standard output)",
               Options::Need::optional);
  options.number("--time", reduce.effort.seconds, "Seconds after which it keeps what it has", 0.1,
                 1e9);
  options.whole("--runs", reduce.effort.runs, "Runs that measure the rate", 1, 100000);
  options.ranking(reduce.ranking);
  options.limits(reduce.limits);
  return [](bool json) { return reduce_command(reduce, json); };
}

const Subcommand kReduce("reduce", "Make a failing program small, and say what its bug needs",
                         "strain reduce crash.strain --engine libtorch --out small.strain",
                         declare);

}  // namespace
}  // namespace strain::fuzz

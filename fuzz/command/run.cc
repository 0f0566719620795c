#include <fmt/core.h>

#include <charconv>
#include <random>

#include "fuzz/command/subcommand.h"
#include "sanitizers/run/exploration.h"
#include "sanitizers/run/render.h"

namespace strain::fuzz {
namespace {

using Verdict = run::Diagnosis::Verdict;

struct Given {
  run::Request request;
  std::string checker = "all";
  std::string seed;
  std::string token;
  Options::Words sites;
  bool has_no_delays = false;
};

std::uint64_t seed_in(const std::string& text) {
  if (text.empty()) return std::random_device()();
  std::uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || end != text.data() + text.size())
    throw std::runtime_error(
        fmt::format("--seed: '{}' is not a whole number from 0 to {}", text, UINT64_MAX));
  return seed;
}

run::Request request_of(const Given& given, bool json) {
  run::Request request = given.request;
  if (request.command.empty())
    throw std::runtime_error("give the command to run after --\nsee strain run --help");
  request.is_output_diverted = json;
  if (given.checker != "all")
    request.checker = given.checker == "threads" ? run::Checker::threads : run::Checker::device;
  request.disturbance = {seed_in(given.seed), true, !given.has_no_delays};
  for (const std::string& site : given.sites)
    request.disturbance.sites.push_back(run::parse_site(site));
  request.is_replay = request.runs == 0 && request.schedules == 0 && !given.seed.empty();
  if (request.is_replay) request.runs = 1;
  if (!given.token.empty()) {
    if (request.runs > 0 || request.schedules > 0)
      throw std::runtime_error(
          "--schedule is one run, and takes none of --runs, --seed and --explore");
    run::departures_in(given.token);
    request.token = given.token;
    request.is_replay = true;
  }
  if (!request.strategy.empty() && request.schedules == 0)
    throw std::runtime_error("--strategy needs --explore");
  if (request.compares_output && request.runs == 0 && request.schedules == 0 && !request.token)
    throw std::runtime_error("--same-output needs --runs, --explore, --seed or --schedule");
  if (!request.ignored_lines.empty() && !request.compares_output)
    throw std::runtime_error("--ignore-lines needs --same-output");
  if (request.runs == 0 && !given.sites.empty())
    throw std::runtime_error("--site needs --seed or --runs");
  if ((request.runs > 0 || request.schedules > 0 || request.token) &&
      request.checker == run::Checker::device)
    throw std::runtime_error(
        "--explore, --schedule, --runs and --seed need the thread checker, which --checker device "
        "turns off");
  return request;
}

void tell(const std::string& text) { std::fputs(text.c_str(), stderr); }

int run_command(const Given& given, bool json) {
  const run::Diagnosis diagnosis =
      run::diagnose(request_of(given, json),
                    {[](const run::Report& report) { tell(run::render(report)); },
                     [](const std::string& stage) { tell("strain run: " + stage + "\n"); }});
  tell(run::render_summary(diagnosis));
  if (json) fmt::print("{}", run::json_of(diagnosis));
  if (diagnosis.verdict == Verdict::interrupted) {
    // A shell stops its loop only for a command that dies of the signal.
    std::fflush(stdout);
    std::raise(diagnosis.stop_signal);
  }
  if (diagnosis.verdict == Verdict::found) return kFound;
  return diagnosis.verdict == Verdict::clean ? kNothingFound : kFailed;
}

Action declare(Options& options) {
  static Given given;
  run::Request& request = given.request;
  options.rest("COMMAND", request.command, "After --, the program and its arguments");
  options.whole("--runs", request.runs,
                "Runs with spurious wake-ups and delays, after the undisturbed one", 0, 1'000'000);
  options.whole("--explore", request.schedules,
                "Runs with one thread at a time, each in another order, until one fails", 0,
                1'000'000);
  options.one_of("--strategy", request.strategy,
                 "How --explore picks threads (default: pct and random in turn)",
                 {"pct", "random", "exhaustive"});
  options.text("--schedule", given.token, "Replay the one schedule that has this token",
               Options::Need::optional);
  options.text("--seed", given.seed,
               "The first seed (default: a new one). Without --runs, replays that one run",
               Options::Need::optional);
  options.texts("--site", given.sites, "Disturb only this call site, as a finding prints it",
                Options::Need::optional);
  options.flag("--no-delays", given.has_no_delays, "Inject spurious wake-ups only");
  options.flag("--same-output", request.compares_output,
               "Fail a run whose standard output differs from the undisturbed run's");
  options.texts("--ignore-lines", request.ignored_lines,
                "Leave lines that match this expression, as in grep -E, out of --same-output",
                Options::Need::optional);
  options.one_of("--checker", given.checker, "Use one checker, and insist that it sees calls",
                 {"all", "threads", "device"});
  options.number("--timeout", request.timeout_seconds,
                 "Seconds for each run. With 0, later runs get 10 s and 20 times the first's time",
                 0, 1e7);
  options.number("--linger", request.linger_seconds,
                 "Seconds to wait for processes that outlive the command", 0, 1e7);
  options.flag("--allow-unseen", request.allows_unseen,
               "Give a verdict even if a child process could not be checked");
  return [](bool json) { return run_command(given, json); };
}

const Subcommand kRun("run", "Check an unmodified program's threads and device memory",
                      "strain run --runs 20 -- ./my_program --its-option", declare);

}  // namespace
}  // namespace strain::fuzz

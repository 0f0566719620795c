#include "fuzz/trace/trace.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/command/subcommand.h"

namespace strain::fuzz {
namespace {

constexpr int kSignalled = 128;

struct Given {
  trace::Request request;
  Ranking ranking;
};

/// With nothing to add to it, the status is the command's own.
int status_of(const trace::Trace& result, Severity fail_on) {
  const auto fails = [&](const trace::MetBug& met) { return met.bug.severity() <= fail_on; };
  if (!std::ranges::all_of(result.findings, &trace::Blame::is_unknown) ||
      (result.check && std::ranges::any_of(result.check->bugs, fails)))
    return kFound;
  const run::Outcome& outcome = result.outcome;
  if (outcome.has_failed())
    return outcome.code + (outcome.end == run::Outcome::End::exited ? 0 : kSignalled);
  return result.problems.empty() ? kNothingFound : kFailed;
}

int trace_command(const Given& given, bool json) {
  trace::Request request = given.request;
  if (request.command.empty())
    throw std::runtime_error("give the command to trace after --\nsee strain trace --help");
  if (request.saves_data && request.out.empty())
    throw std::runtime_error("--with-data needs --out");
  request.is_output_diverted = json;
  request.check.catalog = given.ranking.catalog;
  const trace::Trace result = trace::trace(request);
  std::fputs(trace::render(result).c_str(), stderr);
  if (json) fmt::print("{}", trace::json_of(result));
  if (result.stop_signal != 0 && result.outcome.end == run::Outcome::End::signalled) {
    // A shell stops its loop only for a command that dies of the signal.
    std::fflush(stdout);
    std::raise(result.stop_signal);
  }
  return status_of(result, given.ranking.fail_on());
}

Action declare(Options& options) {
  static Given given;
  trace::Request& request = given.request;
  options.rest("COMMAND", request.command,
               "After --, the interpreter, the script and its arguments");
  options.flag("--check", request.checks, "Also judge each distinct call, to find bugs in PyTorch");
  options.number("--time", request.check.seconds, "Seconds that --check may take", 0.1, 1e9);
  options.text("--out", request.out, "Save each distinct call in this folder, as a program",
               Options::Need::optional);
  options.flag("--with-data", request.saves_data, "Put the script's own data into those programs");
  options.ranking(given.ranking);
  options.limits(request.check.limits);
  return [](bool json) { return trace_command(given, json); };
}

const Subcommand kTrace("trace", "Run a PyTorch script, and find the line that made it fail",
                        "strain trace -- python train.py", declare);

}  // namespace
}  // namespace strain::fuzz

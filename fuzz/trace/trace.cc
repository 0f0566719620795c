#include "fuzz/trace/trace.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/process/python.h"
#include "fuzz/process/scratch.h"
#include "fuzz/process/temporary_folder.h"
#include "fuzz/program/text.h"
#include "fuzz/trace/crash.h"

namespace strain::fuzz::trace {
namespace {

namespace fs = std::filesystem;

constexpr double kLingerSeconds = 1;
constexpr std::size_t kMostFindings = 5;

/// The traced processes write into `mailbox`, and what they write may hold the script's data.
Environment environment_for(const Request& request, const TemporaryFolder& mailbox) {
  fs::path startup = python_package() / "tracing/startup";
  // PYTHONPATH has no way to quote a colon.
  if (startup.string().find(':') != std::string::npos) {
    fs::create_directory_symlink(startup, mailbox / "startup");
    startup = mailbox / "startup";
  }
  const std::string others = variable("PYTHONPATH");
  const bool wants_data = request.checks || request.saves_data;
  return {{"PYTHONPATH", startup.string() + (others.empty() ? "" : ":") + others},
          {"STRAIN_TRACE", mailbox.path()},
          {"STRAIN_TRACE_CALLS", wants_data            ? fmt::format("{}", request.check.seconds)
                                 : request.out.empty() ? ""
                                                       : "0"}};
}

std::vector<Blame> crashes_in(const run::Outcome& outcome) {
  std::vector<Blame> crashes;
  for (const run::RawReport& report : outcome.reported.reports) {
    // Each of a DataLoader's workers may crash in the same way.
    if (report.kind == "crash" && crashes.empty()) crashes.push_back(blame_crash(report));
  }
  if (const std::optional<run::Crash>& crash = outcome.reported.crash) {
    run::RawReport report = run::report_of(*crash);
    report.title = "the script is killed by " + signal_name(crash->signal);
    crashes.push_back(blame_crash(report));
  }
  return crashes;
}

std::vector<Blame> findings_in(const Events& events, const run::Outcome& outcome) {
  std::vector<Blame> all = events.findings;
  const auto add = [&](const std::vector<Blame>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  const auto has_known = [&] { return !std::ranges::all_of(all, &Blame::is_unknown); };
  if (outcome.has_failed()) {
    add(events.failures);
    add(crashes_in(outcome));
    if (all.empty()) add(events.suspects);
  }
  // An error without a diagnosis mostly follows from one that has one.
  if (has_known() || !outcome.has_failed()) std::erase_if(all, std::mem_fn(&Blame::is_unknown));
  std::vector<Blame> distinct;
  const auto key = [](const Blame& each) {
    return each.kind + (each.cause ? each.cause->place : "");
  };
  for (const Blame& blame : all) {
    if (distinct.size() < kMostFindings && std::ranges::count(distinct, key(blame), key) == 0)
      distinct.push_back(blame);
  }
  return distinct;
}

void add_gaps(const Events& events, Trace& trace) {
  std::vector<std::string> ops;
  std::uint64_t calls = 0;
  for (const auto& [op, count] : events.lacking) {
    ops.push_back(op);
    calls += count;
  }
  if (calls > 0) {
    trace.notes.push_back(
        fmt::format("left out {} that no program can express, or that are too large: {}",
                    counted(calls, "call"), joined(ops, ", ")));
  }
  if (events.most_calls > 0)
    trace.notes.push_back(
        fmt::format("only the first {} distinct calls were kept", grouped(events.most_calls)));
}

void use_calls(const Request& request, Events& events, Trace& trace) {
  keep_valid_calls(events);
  add_gaps(events, trace);
  if (events.calls.empty()) {
    trace.problems.emplace_back("no program can express any of the script's calls");
    return;
  }
  if (!request.out.empty()) {
    const std::size_t with_data = save_calls(events.calls, request.out, request.saves_data);
    trace.notes.push_back(fmt::format("saved {} in {}, {} with the script's data",
                                      counted(events.calls.size(), "program"), request.out,
                                      with_data == 0 ? "none" : grouped(with_data)));
  }
  if (!request.checks) return;
  if (trace.stop_signal != 0) {
    trace.notes.emplace_back("the run was interrupted, so no call was checked");
    return;
  }
  trace.check = check_calls(events, request.check);
  if (trace.check->judged == 0) trace.problems.emplace_back("--check has judged no call");
}

}  // namespace

Trace trace(const Request& request) {
  if (!request.out.empty()) prepare_folder(request.out);
  const TemporaryFolder mailbox(scratch_folder() / "trace");
  Trace trace;
  {
    run::Launcher launcher({.command = request.command,
                            .checkers = {},
                            .linger_seconds = kLingerSeconds,
                            .is_output_diverted = request.is_output_diverted,
                            .environment = environment_for(request, mailbox)});
    trace.outcome = launcher.run({});
    trace.stop_signal = launcher.stop_signal();
  }
  Events events = read_events(mailbox / "events");
  trace.findings = findings_in(events, trace.outcome);
  for (const std::string& error : events.errors) {
    if (std::ranges::count(trace.problems, error) == 0) trace.problems.push_back(error);
  }
  if (!events.withdrawn.empty()) {
    const Blame& first = events.withdrawn[0];
    trace.notes.push_back(
        fmt::format("the script met NaN or inf {}, and dealt with it{}",
                    counted(events.withdrawn.size(), "time"),
                    first.cause ? "; the first came from " + first.cause->place : ""));
  }
  if (events.python.empty()) {
    if (events.errors.empty()) {
      trace.problems.emplace_back(
          "nothing was traced: the command ran no op of PyTorch in a Python that reads PYTHONPATH");
    }
  } else if (request.checks || !request.out.empty()) {
    use_calls(request, events, trace);
  }
  return trace;
}

}  // namespace strain::fuzz::trace

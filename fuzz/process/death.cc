#include "fuzz/process/death.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "fuzz/finding/crash_report.h"
#include "fuzz/process/spawn.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

/// Gives the finding its kind and its words, and gives what was seen.
std::string classify(Finding& finding, const Ending& ending, const Limits& limits,
                     const CrashReport& report) {
  const auto call_it = [&](Kind kind, std::string what) {
    finding.kind = kind;
    finding.what = std::move(what);
  };
  if (!report.error.empty()) {
    call_it(Kind::sanitizer, constant_part(report.error));
    return report.message;
  }
  if (ending.cause == Ending::Cause::hung) {
    call_it(Kind::hang, "hang");
    return fmt::format("no answer in {} s", finding.limit = limits.seconds_to_hang());
  }
  if (ending.cause == Ending::Cause::out_of_memory) {
    call_it(Kind::out_of_memory, "runaway memory");
    finding.limit = static_cast<double>(limits.memory_mib);
    return fmt::format("over {} MiB in use", limits.memory_mib);
  }
  const std::string& signal = finding.signal =
      ending.cause == Ending::Cause::signalled ? signal_name(ending.code) : report.signal;
  call_it(Kind::crash, signal.empty() ? fmt::format("exit with status {}", ending.code)
                                      : std::string(kCrashWith) + signal);
  // Only an abort or an exit comes with a reason. Before any other signal, a message is chance.
  if (report.message.empty() || !(signal.empty() || signal == "SIGABRT"))
    return signal.empty() ? finding.what : "the process dies of " + signal;
  finding.reason = constant_part(report.message);
  return report.message;
}

/// The log without the reports of UBSan after which the worker went on.
std::string_view without_survived_reports(const Ending& ending) {
  // UBSan ends a process by an exit, or by an abort if it is told to.
  const bool may_be_fatal = ending.cause == Ending::Cause::exited ||
                            (ending.cause == Ending::Cause::signalled && ending.code == SIGABRT);
  std::string_view log = ending.log;
  for (std::size_t end = 0;
       (end = log.find("SUMMARY: UndefinedBehaviorSanitizer")) != std::string_view::npos;) {
    const std::string_view rest = log.substr(std::min(log.find('\n', end), log.size()));
    if (may_be_fatal && std::ranges::none_of(split(rest, '\n'), starts_sanitizer_report)) break;
    log = rest;
  }
  return log;
}

bool shows_both_accesses(const CrashReport& report) {
  return report.error == "data race" && report.stacks.size() > 1;
}

/// Either access of a race may come second, and be the report's first. So a race goes by the
/// innermost function in which both were, or else by the lesser of their sites.
std::string site_of(const CrashReport& report) {
  constexpr std::size_t kDeepest = 4;
  const auto sites_in = [](const std::vector<std::string>& frames) {
    std::vector<std::string> sites;
    for (const std::string_view frame : frames) {
      if (std::string site = site_in({&frame, 1}); !site.empty() && sites.size() < kDeepest)
        sites.push_back(std::move(site));
    }
    return sites;
  };
  const std::vector<std::string> one = sites_in(report.frames);
  const std::vector<std::string> other =
      shows_both_accesses(report) ? sites_in(report.stacks[1].frames) : one;
  if (one.empty() || other.empty()) return !one.empty() ? one[0] : other.empty() ? "" : other[0];
  const auto common = std::ranges::find_first_of(one, other);
  return common != one.end() ? *common : std::min(one[0], other[0]);
}

}  // namespace

Death explain_death(const Ending& ending, const Limits& limits, bool in_engine, Finding suspect) {
  if (ending.cause == Ending::Cause::short_of_memory) throw std::runtime_error(ending.log);
  const CrashReport report = read_crash_report(without_survived_reports(ending));
  suspect.details.push_back({"got", classify(suspect, ending, limits, report)});
  suspect.site = site_of(report);
  if (suspect.op.empty()) suspect.function = report.function;
  if (!report.frames.empty()) suspect.details.push_back({"stack", joined(report.frames, "\n")});
  if (shows_both_accesses(report))
    suspect.details.push_back(
        {"other", report.stacks[1].label + ":\n" + joined(report.stacks[1].frames, "\n")});
  const bool is_proven = !report.error.empty();
  // These come from outside: from a user, or from a kernel that is short of memory.
  const bool was_killed = ending.cause == Ending::Cause::signalled &&
                          (ending.code == SIGKILL || ending.code == SIGTERM ||
                           ending.code == SIGINT || ending.code == SIGHUP);
  return {std::move(suspect), is_proven, is_proven || (in_engine && !was_killed)};
}

}  // namespace strain::fuzz

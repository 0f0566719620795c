#include "fuzz/process/death.h"

#include <fmt/core.h>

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

}  // namespace

Death explain_death(const Ending& ending, const Limits& limits, bool in_engine, Finding suspect) {
  if (ending.cause == Ending::Cause::short_of_memory) throw std::runtime_error(ending.log);
  const CrashReport report = read_crash_report(ending.log);
  suspect.details.push_back({"got", classify(suspect, ending, limits, report)});
  suspect.site = site_in(std::vector<std::string_view>(report.frames.begin(), report.frames.end()));
  if (suspect.op.empty()) suspect.function = report.function;
  if (!report.frames.empty()) suspect.details.push_back({"stack", joined(report.frames, "\n")});
  const bool is_proven = !report.error.empty();
  // These come from outside: from a user, or from a kernel that is short of memory.
  const bool was_killed = ending.cause == Ending::Cause::signalled &&
                          (ending.code == SIGKILL || ending.code == SIGTERM ||
                           ending.code == SIGINT || ending.code == SIGHUP);
  return {std::move(suspect), is_proven, is_proven || (in_engine && !was_killed)};
}

}  // namespace strain::fuzz

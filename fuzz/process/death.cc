#include "fuzz/process/death.h"

#include <fmt/core.h>

#include <csignal>
#include <cstring>

#include "fuzz/finding/crash_report.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

struct Wording {
  std::string kind;
  std::string what;
  std::string got;
};

Wording wording_of(const Ending& ending, const Limits& limits, const CrashReport& report) {
  if (!report.error.empty()) return {"sanitizer", constant_part(report.error), report.message};
  if (ending.cause == Ending::Cause::hung) {
    return {"hang", "hang", fmt::format("no answer in {} s", limits.seconds)};
  }
  if (ending.cause == Ending::Cause::out_of_memory) {
    return {"out-of-memory", "runaway memory",
            fmt::format("over {} MiB in use", limits.memory_mib)};
  }
  const std::string signal =
      ending.cause == Ending::Cause::signalled ? signal_name(ending.code) : report.signal;
  const std::string how =
      signal.empty() ? fmt::format("exit with status {}", ending.code) : "crash with " + signal;
  // Only an abort or an exit comes with a reason. Before any other signal, a message is chance.
  if (report.message.empty() || !(signal.empty() || signal == "SIGABRT")) {
    return {"crash", how, signal.empty() ? how : "the process dies of " + signal};
  }
  return {"crash", fmt::format("{}: {}", how, constant_part(report.message)), report.message};
}

}  // namespace

std::string signal_name(int number) {
  const char* name = sigabbrev_np(number);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", number);
}

Death explain_death(const Ending& ending, const Limits& limits, bool in_engine, Finding suspect) {
  if (ending.cause == Ending::Cause::short_of_memory) throw std::runtime_error(ending.log);
  const CrashReport report = read_crash_report(ending.log);
  const Wording wording = wording_of(ending, limits, report);
  suspect.kind = wording.kind;
  suspect.title = !suspect.op.empty() ? fmt::format("{}: {}", suspect.op, wording.what)
                  : !report.function.empty()
                      ? fmt::format("{} in {}", wording.what, report.function)
                      : wording.what;
  suspect.details.push_back({"got", wording.got});
  if (!report.frames.empty()) suspect.details.push_back({"stack", joined(report.frames, "\n")});
  const bool is_proven = !report.error.empty();
  // These come from outside: from a user, or from a kernel that is short of memory.
  const bool was_killed = ending.cause == Ending::Cause::signalled &&
                          (ending.code == SIGKILL || ending.code == SIGTERM ||
                           ending.code == SIGINT || ending.code == SIGHUP);
  return {std::move(suspect), is_proven, is_proven || (in_engine && !was_killed)};
}

}  // namespace strain::fuzz

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/text.h"
#include "fuzz/trace/trace.h"

namespace strain::fuzz::trace {
namespace {

constexpr std::size_t kLongestError = 400;

/// Later lines of the text stand under its first.
std::string row(std::string_view label, std::string_view text) {
  const std::string head = label.empty() ? "" : std::string(label) + ":";
  return text.empty()
             ? ""
             : fmt::format("{:<9}{}\n", head, joined(split(trimmed(text), '\n'), "\n         "));
}

std::string row(std::string_view label, const Line& line) {
  return row(label, line.place + (line.source.empty() ? "" : ": ") + line.source) +
         row("", line.within.empty() ? "" : "within " + line.within) + row("", line.why);
}

std::string render(const std::vector<Hop>& hops) {
  std::size_t places = 0;
  std::size_t ops = 0;
  for (const Hop& hop : hops) {
    places = std::max(places, hop.place.size());
    ops = std::max(ops, hop.op.size());
  }
  std::string text;
  for (const Hop& hop : hops) {
    text += row(text.empty() ? "tensors" : "",
                fmt::format("{:<{}}  {:<{}}  {}", hop.place, places, hop.op, ops, hop.tensor));
  }
  return text;
}

std::string render(const Blame& blame) {
  std::string text = fmt::format("\nstrain trace: {}\n", blame.title);
  if (blame.failed) text += row("failed", *blame.failed);
  const std::string_view error = split(blame.error, '\n').front();
  text += row("error", std::string(error.substr(0, kLongestError)) +
                           (error.size() > kLongestError ? " ..." : ""));
  text += blame.cause ? row("cause", *blame.cause) : row("cause", "unknown");
  text += row("", blame.why);
  for (const Line& other : blame.others) text += row("also", other);
  text += render(blame.tensors);
  for (const CrashStack& stack : blame.stacks) text += row(stack.label, joined(stack.frames, "\n"));
  return text + (blame.is_unknown() ? row("next", "strain explain may know the message; pipe it in")
                                    : row("fix", blame.fix));
}

std::string render(const Check& check) {
  std::string text;
  for (const MetBug& met : check.bugs) {
    text += fmt::format("\nstrain trace: the script meets a bug in {}\n", check.engine);
    text += row("cause", joined(met.places, ", ")) + fuzz::render(met.bug, check.engine, "");
    text += row("program", met.bug.finding.input);
  }
  text += fmt::format("\nstrain trace: judged {} on {}, {} on the script's data, and found {}\n",
                      counted(check.judged, "call"), check.engine, grouped(check.with_data),
                      check.bugs.empty() ? "no bug" : counted(check.bugs.size(), "bug"));
  for (const auto& [why, count] : check.unjudged)
    text += fmt::format("strain trace: did not judge {}, as {}\n", grouped(count), why);
  return text;
}

}  // namespace

std::string render(const Trace& trace) {
  std::string text;
  for (const Blame& blame : trace.findings) text += render(blame);
  if (trace.check) text += render(*trace.check);
  for (const std::string& note : trace.notes) text += fmt::format("strain trace: {}\n", note);
  for (const std::string& problem : trace.problems)
    text += fmt::format("strain trace: {}\n", problem);
  return printable(text);
}

}  // namespace strain::fuzz::trace

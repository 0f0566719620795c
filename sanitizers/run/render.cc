#include "sanitizers/run/render.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/text.h"
#include "sanitizers/run/reports.h"

namespace strain::fuzz::run {
namespace {

using State = Diagnosis::State;
using Verdict = Diagnosis::Verdict;

constexpr std::size_t kMostFramesShown = 24;
/// A longer recursion is folded into one line.
constexpr std::ptrdiff_t kMostRepeats = 3;

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("  {:<12} {}\n", std::string(label) + ":", text);
}

/// The program's own frames, under the library function that it called. The numbers show the gaps.
std::string render(const Stack& stack) {
  std::string text = fmt::format("  {}:\n", stack.label);
  const Frame* own = own_frame(stack.frames);
  if (own == nullptr) return text + "    (the stack is not known)\n";
  std::size_t shown = 0;
  for (auto at = stack.frames.begin(); at != stack.frames.end(); ++at) {
    const Frame& frame = *at;
    const bool is_called = &frame + 1 == own;
    if (is_runtime(frame) && &frame != own && !is_called) continue;
    if (shown++ == kMostFramesShown) return text + "    ...\n";
    text += fmt::format("    #{} {}\n", &frame - stack.frames.data(),
                        is_called && !frame.function.empty() ? frame.function : describe(frame));
    const auto other = std::find_if(at, stack.frames.end(), [&](const Frame& each) {
      return describe(each) != describe(frame);
    });
    if (other - at <= kMostRepeats) continue;
    text += fmt::format("    #{} to #{} are the same\n", at + 1 - stack.frames.begin(),
                        other - 1 - stack.frames.begin());
    at = other - 1;
  }
  return text;
}

std::string activity_of(const Diagnosis& diagnosis, Checker checker) {
  const State state = diagnosis.states[static_cast<std::size_t>(checker)];
  const bool is_device = checker == Checker::device;
  if (state == State::off) return "off";
  if (state == State::idle)
    return fmt::format("not active: it saw no {} call", is_device ? "CUDA runtime" : "pthread");
  if (diagnosis.calls(checker) == 0) return "not active: it cannot see the program";
  const std::string_view reach = state == State::blind ? "could not see everything, but " : "";
  if (is_device)
    return fmt::format("{}checked {}", reach, counted(diagnosis.calls(checker), "call"));
  return fmt::format("{}checked {}, {}, {} and {}", reach,
                     counted(diagnosis.count(Counter::locks), "lock"),
                     counted(diagnosis.count(Counter::waits), "wait"),
                     counted(diagnosis.count(Counter::notifies), "notify", "notifies"),
                     counted(diagnosis.count(Counter::thread_starts), "thread start"));
}

std::string render(const Comparison& output) {
  switch (output.state) {
    case Comparison::State::off:
      return "";
    case Comparison::State::same:
      return row("output", fmt::format("{}, the same in every run that passed",
                                       counted(output.lines, "line")));
    case Comparison::State::differs:
      return row("output", "it depends on the disturbance");
    case Comparison::State::empty:
      return row("output", "there is none to compare");
    case Comparison::State::uncompared:
      return row("output", "not compared, since that needs a first run that passes and a second");
    case Comparison::State::unsteady:
      break;
  }
  std::string text = row("output", "it is not steady");
  if (!output.variation) return text;
  for (const Detail& detail : details_of(*output.variation)) text += row(detail.label, detail.text);
  return text;
}

std::string verdict_of(const Diagnosis& diagnosis) {
  switch (diagnosis.verdict) {
    case Verdict::clean:
      return diagnosis.unseen.empty() ? "nothing found by the active checkers"
                                      : "nothing found in the programs that were seen";
    case Verdict::idle:
      return "no verdict, since nothing was checked";
    case Verdict::found:
      return counted(diagnosis.findings.size(), "finding");
    case Verdict::incomplete:
      return "no verdict, since the program could not be checked in full";
    case Verdict::interrupted:
      return "interrupted";
  }
  return "";
}

}  // namespace

std::string render(const Report& report) {
  std::string text = fmt::format("\nstrain run: {}: {}\n", report.kind, report.title);
  for (const Detail& detail : report.details) text += row(detail.label, detail.text);
  for (const Stack& stack : report.stacks) text += render(stack);
  if (!report.trace.empty())
    text += "  the threads switch here, and * marks what the failure needs:\n";
  for (const std::string& line : report.trace) text += fmt::format("  {}\n", line);
  const auto lacks_line = [](const Stack& stack) {
    return !stack.frames.empty() && own_frame(stack.frames)->line == 0;
  };
  if (std::ranges::any_of(report.stacks, lacks_line))
    text += row("lines", "code that is built with -g shows its source lines");
  if (!report.replay.empty()) text += row("replay", report.replay);
  return printable(text);
}

std::string render_summary(const Diagnosis& diagnosis) {
  std::string text;
  for (const Report& report : diagnosis.undecided) text += render(report);
  text += fmt::format("\nstrain run: {}\n", verdict_of(diagnosis));
  if (diagnosis.undisturbed) text += row("undisturbed", "it " + describe(*diagnosis.undisturbed));
  if (diagnosis.runs > 0) {
    text +=
        row("seeded", fmt::format("{} of {} failed, with {} and {} in all",
                                  diagnosis.failing_seeds.size(), counted(diagnosis.runs, "run"),
                                  counted(diagnosis.count(Counter::wake_ups), "spurious wake-up"),
                                  counted(diagnosis.count(Counter::delays), "delay")));
  } else if (diagnosis.count(Counter::thread_starts) > 0 && diagnosis.schedules == 0) {
    text += row("seeded", "no runs; --runs 20 tries spurious wake-ups and delays");
  }
  if (diagnosis.schedules > 0) {
    text += row("explored",
                fmt::format("{}{}, with {} in all", counted(diagnosis.schedules, "schedule"),
                            diagnosis.is_exhausted ? ", which is all that the strategy has" : "",
                            counted(diagnosis.count(Counter::switches), "switch", "switches")));
  }
  for (const std::string& escape : diagnosis.escapes) text += row("escaped", escape);
  text += render(diagnosis.output);
  if (diagnosis.driven_runs > 0)
    text += row("driven", counted(diagnosis.driven_runs, "extra run") + ", to decide lock cycles");
  text += row("threads", activity_of(diagnosis, Checker::threads));
  text += row("device", activity_of(diagnosis, Checker::device));
  for (const Unseen& unseen : diagnosis.unseen)
    text += row("cannot see", fmt::format("{}: {}", unseen.program, unseen.reason));
  for (const std::string& gap : diagnosis.gaps) text += row("unchecked", gap);
  for (const std::string& note : diagnosis.notes) text += row("note", note);
  return printable(text);
}

}  // namespace strain::fuzz::run

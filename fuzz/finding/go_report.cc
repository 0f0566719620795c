#include "fuzz/finding/go_report.h"

#include <algorithm>

#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

using Lines = std::span<const std::string_view>;
constexpr auto kNowhere = std::string_view::npos;
constexpr std::size_t kMostFrames = 6;

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Under its label, a stack has two lines for each frame: "main.f(0x1)", and "/src/f.go:12 +0x4f".
CrashStack stack_at(Lines lines) {
  std::string_view label = lines[0];
  label.remove_suffix(1);
  CrashStack stack{std::string(label)};
  if (const std::size_t address = label.find(" at 0x"); address != kNowhere)
    stack.label.erase(address, label.find(' ', address + 4) - address);
  for (std::size_t at = 1; at + 1 < lines.size() && stack.frames.size() < kMostFrames; at += 2) {
    const std::string_view call = trimmed(lines[at]);
    const std::string_view place = trimmed(lines[at + 1]);
    if (!call.ends_with(')')) break;
    const std::string_view function = last_part(call.substr(0, call.rfind('(')));
    if (function.starts_with("strain.")) break;
    if (function == "panic" || function.starts_with("runtime.")) continue;
    stack.frames.push_back(std::string(function) + " at " +
                           std::string(last_part(place.substr(0, place.rfind(" +0x")))));
  }
  return stack;
}

}  // namespace

std::optional<CrashReport> read_go_report(Lines lines) {
  const auto headline = std::ranges::find_if(lines, [](std::string_view line) {
    return line == "WARNING: DATA RACE" || line.starts_with("panic: ") ||
           line.starts_with("fatal error: ");
  });
  if (headline == lines.end()) return std::nullopt;
  const bool is_race = headline->starts_with("WARNING");
  CrashReport report;
  report.error = is_race ? "data race" : "";
  report.message = is_race ? report.error : std::string(*headline);
  for (auto line = headline; line != lines.end() && report.stacks.size() < (is_race ? 2U : 1U);
       ++line) {
    const bool is_label =
        is_race ? line->find(" at 0x") != kNowhere : line->starts_with("goroutine ");
    if (is_label && line->ends_with(':')) report.stacks.push_back(stack_at({line, lines.end()}));
  }
  if (report.stacks.empty()) return std::nullopt;
  report.frames = report.stacks[0].frames;
  if (!report.frames.empty())
    report.function = report.frames[0].substr(0, report.frames[0].find(" at "));
  return report;
}

}  // namespace strain::fuzz

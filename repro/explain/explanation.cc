#include "repro/explain/explanation.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "fuzz/finding/finding.h"
#include "fuzz/program/json_text.h"
#include "fuzz/program/text.h"
#include "repro/explain/log.h"

namespace strain::fuzz::explaining {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t kProseWidth = 80;

std::string row(std::string_view label, std::string_view body) {
  if (body.empty()) return "";
  const std::string next = fmt::format("\n{:18}", "");
  return fmt::format("  {:<15} {}\n", std::string(label) + ":", joined(split(body, '\n'), next));
}

std::string wrapped(std::string_view prose) {
  std::string text;
  std::size_t column = 0;
  for (const std::string_view word : split(prose, ' ')) {
    if (column > 0) text += column + word.size() > kProseWidth ? '\n' : ' ';
    if (text.ends_with('\n')) column = 0;
    text += word;
    column += word.size() + 1;
  }
  return text;
}

std::string render(const LoggedReport& logged) {
  const CrashReport& report = logged.report;
  std::string text = logged.title + "\n" +
                     row(fmt::format("line {}", logged.line), report.message) +
                     row("memory", report.memory);
  if (logged.count > 1) text += row("seen", fmt::format("{} times", logged.count));
  for (const CrashStack& stack : report.stacks) {
    text += fmt::format("  {}:\n", stack.label.empty() ? "stack" : stack.label);
    for (const std::string& frame : stack.frames) text += "    " + frame + "\n";
  }
  if (report.stacks.empty()) {
    text += row("stack", report.place.empty() ? "the log has no frame of the program's own"
                                              : "set UBSAN_OPTIONS=print_stacktrace=1 to get one");
  } else if (report.function.empty()) {
    text += row("symbols", "build with -g, and put llvm-symbolizer on the PATH");
  }
  return text;
}

constexpr std::string_view kNoEvidence = "The log does not show which of these it is.";

std::string_view name_of(DocumentedError::Kind kind) {
  if (kind == DocumentedError::Kind::message) return "message";
  return kind == DocumentedError::Kind::finding ? "finding" : "case";
}

/// With no evidence for a finding, its title would blame the engine.
std::string title_of(const Match& match) {
  const DocumentedError& known = match.error;
  if (match.cause || known.kind != DocumentedError::Kind::finding) return known.title;
  return fmt::format("A message of {} that has several causes", engine_of(known));
}

const std::vector<std::string>& confirm_of(const Match& match) {
  return match.cause && !match.cause->confirm.empty() ? match.cause->confirm : match.error.confirm;
}

std::vector<std::string> numbered(std::vector<std::string> items) {
  for (std::size_t index = 0; index < items.size(); ++index)
    items[index] = fmt::format("{}. {}", index + 1, items[index]);
  return items;
}

std::string render(const Match& match) {
  const DocumentedError& known = match.error;
  std::string text =
      fmt::format("{}{} ({} {})\n", match.cause && match.is_generic ? "Possibly: " : "",
                  title_of(match), name_of(known.kind), known.name);
  for (const Evidence& seen : match.evidence)
    text += row(fmt::format("line {}", seen.line), seen.text);
  const std::string confirm = joined(confirm_of(match), "\n");
  if (match.cause) {
    text += row(match.is_generic ? "possible cause" : "likely cause", wrapped(match.cause->text)) +
            row("fix", wrapped(match.cause->fix)) + row("confirm", confirm) +
            row("other causes", wrapped(known.others));
  } else {
    std::string list(kNoEvidence);
    for (const std::string& cause : numbered(known.usual))
      list += "\n" + joined(split(wrapped(cause), '\n'), "\n   ");
    text += row("usual causes", list) + row("to tell which", confirm);
  }
  return text + row("source", known.source);
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json json_of(const LoggedReport& logged) {
  Json stacks = Json::array();
  for (const CrashStack& stack : logged.report.stacks)
    stacks.push_back({{"label", or_null(stack.label)}, {"frames", stack.frames}});
  return {{"title", logged.title},
          {"line", logged.line},
          {"count", logged.count},
          {"message", logged.report.message},
          {"memory", or_null(logged.report.memory)},
          {"stacks", stacks}};
}

Json json_of(const Match& match) {
  const DocumentedError& known = match.error;
  Json evidence = Json::array();
  for (const Evidence& seen : match.evidence)
    evidence.push_back({{"line", seen.line}, {"text", seen.text}});
  const Cause cause = match.cause.value_or(
      Cause{.text = fmt::format("{} {}", kNoEvidence, joined(numbered(known.usual), " ")),
            .fix = "It depends on the cause, which the commands in `confirm` help to find."});
  return {{"name", known.name},
          {"kind", name_of(known.kind)},
          {"title", title_of(match)},
          {"certainty", match.is_generic ? "possible" : "likely"},
          {"evidence", evidence},
          {"cause", cause.text},
          {"fix", cause.fix},
          {"usual", match.cause ? Json::array() : Json(known.usual)},
          {"confirm", confirm_of(match)},
          {"others", or_null(known.others)},
          {"source", or_null(known.source)}};
}

}  // namespace

Explanation explain(const std::string& path, const std::vector<DocumentedError>& errors) {
  Explanation explanation;
  PatternSearch search(errors);
  ReportCollector reports;
  read_log(path, [&](long number, std::string_view line) {
    reports.add(number, line);
    if (trimmed(line).empty()) return;
    search.add(number, line);
    explanation.lines = number;
  });
  explanation.reports = reports.finish();
  explanation.reports_left_out = reports.left_out();
  explanation.matches = matches_of(search.finish());
  return explanation;
}

std::string render(const Explanation& explanation) {
  if (explanation.lines == 0)
    return "Nothing matches: the log is empty. A pipe needs 2>&1 to carry a program's errors.\n";
  if (explanation.empty()) {
    return fmt::format(
        "Nothing matches: no sanitizer report, and no message that Strain knows, in {} line{}.\n",
        explanation.lines, explanation.lines == 1 ? "" : "s");
  }
  std::vector<std::string> parts;
  parts.reserve(explanation.reports.size() + 1 + explanation.matches.size());
  for (const LoggedReport& logged : explanation.reports) parts.push_back(render(logged));
  if (explanation.reports_left_out > 0)
    parts.push_back(fmt::format("Later reports left out: {}\n", explanation.reports_left_out));
  for (const Match& match : explanation.matches) parts.push_back(render(match));
  return printable(joined(parts, "\n"));
}

std::string json_of(const Explanation& explanation) {
  Json value = {{"format", kJsonFormat},
                {"lines", explanation.lines},
                {"reports", Json::array()},
                {"reports_left_out", explanation.reports_left_out},
                {"matches", Json::array()}};
  for (const LoggedReport& logged : explanation.reports)
    value["reports"].push_back(json_of(logged));
  for (const Match& match : explanation.matches) value["matches"].push_back(json_of(match));
  return json_text(value);
}

}  // namespace strain::fuzz::explaining

#include "fuzz/finding/finding.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

constexpr std::size_t kLongestReason = 72;
constexpr std::size_t kLongestLine = 240;

bool is_alnum(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

/// How many characters at the start of `rest` vary between occurrences, and what stands for them.
std::pair<std::size_t, std::string_view> varying_part(std::string_view rest) {
  if (rest[0] == '[' || rest[0] == '\'') {
    const std::size_t close = rest.find(rest[0] == '[' ? ']' : '\'', 1);
    if (close != std::string_view::npos) return {close + 1, rest[0] == '[' ? "[]" : "''"};
  }
  if (is_digit(rest[0]) || (rest[0] == '-' && rest.size() > 1 && is_digit(rest[1]))) {
    std::size_t end = 1;
    while (end < rest.size() && is_alnum(rest[end])) ++end;
    return {end, "N"};
  }
  const std::size_t slash = rest.substr(0, rest.find(' ')).rfind('/');
  return {slash == std::string_view::npos ? 0 : slash + 1, ""};
}

std::string title_under(std::string text, const Finding& finding, bool is_whole) {
  if (!text.empty()) text = fmt::format("{}{}: ", finding.blames_gradient ? kGradientOf : "", text);
  text += finding.what;
  if (!finding.reason.empty()) text += ": " + finding.reason;
  if (!finding.dtypes.empty()) text += " (" + finding.dtypes + ")";
  if (!finding.function.empty()) text += " in " + finding.function;
  return is_whole ? text + whole_run_ending(finding.stage) : text;
}

}  // namespace

std::string whole_run_ending(std::string_view stage) {
  return stage.empty() ? std::string(kInAWholeRun) : fmt::format(", in {}", stage);
}

std::string Finding::title() const {
  return last_op.empty() ? title_under(op, *this, in_whole_run) : title_under(last_op, *this, true);
}

std::string Finding::group_title() const {
  return title_under(subject.value_or(op), *this, in_whole_run);
}

std::string_view Finding::detail(std::string_view label) const {
  const auto found = std::ranges::find(details, label, &Detail::label);
  return found == details.end() ? std::string_view() : found->text;
}

std::string site_in(std::span<const std::string_view> frames) {
  for (const std::string_view frame : frames) {
    const std::size_t end = frame.find(" at ");
    if (end != std::string_view::npos && !frame.starts_with("operator"))
      return std::string(frame.substr(0, end));
  }
  return {};
}

std::string render(const Finding& finding, std::string_view engine, std::string_view replay,
                   std::string_view title, std::span<const Detail> heading) {
  std::string text = (title.empty() ? finding.title() : std::string(title)) + "\n";
  const auto add = [&](std::string_view label, std::string_view body) {
    std::string head = std::string(label) + ":";
    for (const std::string_view line : split(trimmed(body), '\n')) {
      const bool is_cut = line.size() > kLongestLine && label != "replay" && label != "program";
      text += fmt::format("  {:<9} {}{}\n", head, is_cut ? line.substr(0, kLongestLine) : line,
                          is_cut ? " ..." : "");
      head.clear();
    }
  };
  for (const Detail& detail : heading) add(detail.label, detail.text);
  add("engine", finding.filed_under.empty()
                    ? std::string(engine)
                    : fmt::format("{}, as found with {}", finding.filed_under, engine));
  if (finding.line > 0) add(fmt::format("line {}", finding.line), finding.source);
  for (const Detail& detail : finding.details) add(detail.label, detail.text);
  if (!replay.empty()) add("replay", replay);
  return printable(text);
}

std::string constant_part(std::string_view message) {
  message = trimmed(message.substr(0, message.find('\n')));
  std::string text;
  for (std::size_t at = 0; at < message.size() && text.size() <= kLongestReason;) {
    const bool starts_word = at == 0 || !is_alnum(message[at - 1]);
    const auto [length, stand_in] = varying_part(message.substr(at));
    if (starts_word && length > 0) {
      // A list in round brackets has a length that varies too.
      stand_in == "N" && text.ends_with("N,") ? text.pop_back()
                                              : static_cast<void>(text += stand_in);
      at += length;
    } else {
      text += message[at++];
    }
  }
  if (text.size() <= kLongestReason) return std::string(trimmed(text));
  return text.substr(0, std::min(text.rfind(' '), kLongestReason)) + " ...";
}

std::string printable(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if ((static_cast<unsigned char>(c) < ' ' && c != '\n') || c == '\x7f')
      c = c == '\t' ? ' ' : '?';
  }
  return result;
}

std::string shell_word(std::string_view word) {
  const auto is_plain = [](char c) {
    return is_alnum(c) || std::string_view("@%+=:,./_-").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
  return "'" + joined(split(word, '\''), "'\\''") + "'";
}

}  // namespace strain::fuzz

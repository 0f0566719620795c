#include "fuzz/output/known_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fuzz/ops/check.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

constexpr std::string_view kHeader = "strain-known";
constexpr std::string_view kFormat = "1";
constexpr std::string_view kProgramHeader = "strain 1";

bool is_title(std::string_view line) { return line[0] != ' ' && line[0] != '\t'; }

bool is_plain_text(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

std::string print_entry(const std::string& title, std::string_view input, bool is_program) {
  // A title alone accepts more than one with its program does, so only a user may choose that.
  if (input.empty()) return fmt::format("\n# Its input is missing: {}\n", printable(title));
  std::string text = "\n" + printable(title) + "\n";
  if (!is_program && !is_plain_text(input)) return text;
  const std::string plain = is_program ? plain_text(input) : std::string(input);
  for (const std::string_view line : split(trimmed(plain), '\n')) {
    if (line != kProgramHeader) text += fmt::format("    {}\n", line);
  }
  return text;
}

}  // namespace

std::string key_of(std::string_view title) {
  std::string key;
  for (const char c : lower_case(trimmed(title))) {
    const bool is_blank = c == ' ' || c == '\t';
    if (!is_blank || !key.ends_with(' ')) key += is_blank ? ' ' : c;
  }
  return key;
}

std::vector<KnownEntry> parse_known(std::string_view text, bool are_programs) {
  const std::string plain = plain_text(text);
  std::vector<KnownEntry> entries;
  // Each entry's input keeps a line for each of the file's, so that errors name the right one.
  int title_line = 0;
  const auto finish_entry = [&] {
    if (entries.empty()) return;
    std::string& input = entries.back().input;
    if (trimmed(input).empty()) return input.clear();
    if (!are_programs) return static_cast<void>(input = std::string(trimmed(input)) + "\n");
    input.insert(0,
                 key_of(input).starts_with("strain ") ? "\n" : std::string(kProgramHeader) + "\n");
    try {
      load_program(input);
    } catch (const ProgramError& error) {
      throw ProgramError(title_line + error.line() - 1, error.column(), error.what());
    }
  };
  int number = 0;
  for (const std::string_view line : split(plain, '\n')) {
    ++number;
    const std::string key = key_of(line);
    if (line.find('\0') != std::string_view::npos)
      throw ProgramError(number, 1, "this is not text");
    if (key.empty() || key[0] == '#') {
      if (!entries.empty()) entries.back().input += '\n';
    } else if (entries.empty() && key.starts_with(kHeader)) {
      if (key != fmt::format("{} {}", kHeader, kFormat))
        throw ProgramError(number, 1,
                           "this list is of a later format than this version of Strain reads");
    } else if (entries.empty() && (key == kProgramHeader || key[0] == '{' || key[0] == '[')) {
      throw ProgramError(
          number, 1,
          fmt::format("this is no list of known findings; each campaign writes one, as {}",
                      kKnownName));
    } else if (is_title(line) || entries.empty()) {
      finish_entry();
      entries.push_back({std::string(trimmed(line))});
      title_line = number;
    } else {
      entries.back().input.append(are_programs ? line : trimmed(line)).append("\n");
    }
  }
  finish_entry();
  return entries;
}

std::string print_known(const Summary& summary) {
  std::string text =
      fmt::format("{} {}\n# Findings in {}, for --known. Under each title is what shows it.\n",
                  kHeader, kFormat, printable(joined(split(label_of(summary.info), '\n'), " ")));
  const bool are_programs = summary.fuzzer.target == "programs";
  std::vector<std::tuple<Severity, int, std::string>> entries;
  for (const SavedFinding& saved : summary.findings) {
    std::string entry = print_entry(saved.title(), saved.bug.finding.input, are_programs);
    for (const Variant& variant : saved.variants)
      entry += print_entry(variant.identity.title, variant.input, are_programs);
    entries.emplace_back(saved.severity(), rank_of(saved.worst().sign), std::move(entry));
  }
  std::sort(entries.begin(), entries.end());
  std::optional<Severity> heading;
  for (const auto& [severity, rank, entry] : entries) {
    if (std::exchange(heading, severity) != severity)
      text += fmt::format("\n# Severity: {}\n", name_of(severity));
    text += entry;
  }
  return text;
}

}  // namespace strain::fuzz

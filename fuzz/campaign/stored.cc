#include "fuzz/campaign/stored.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/output/files.h"
#include "fuzz/output/json.h"
#include "fuzz/program/file.h"
#include "fuzz/reduce/margins.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

std::string text_if_there(const fs::path& file) {
  return fs::is_regular_file(file) ? read_input(file) : "";
}

/// The finding in `folder`/`relative`, with its files. Without a finding.json it has only an input.
SavedFinding read_finding(const fs::path& folder, const fs::path& relative, Remains& remains) {
  const fs::path home = folder / relative;
  SavedFinding saved = finding_in(home).value_or(SavedFinding());
  if (saved.title().empty() && fs::exists(home / kFindingName))
    remains.damage.push_back((home / kFindingName).string() + " cannot be understood");
  const auto read_program = [&](const fs::path& name) {
    std::string text = text_if_there(home / name);
    if (text.empty()) remains.damage.push_back((home / name).string() + " is missing or empty");
    return text;
  };
  saved.path = relative / kInputName;
  saved.bug.finding.input = read_program(kInputName);
  saved.bug.log = text_if_there(home / "log.txt");
  saved.bug.report = text_if_there(home / "report.md");
  for (Variant& variant : saved.variants) {
    const fs::path name = fs::path(variant.path).filename();
    variant.path = relative / name;
    variant.input = read_program(name);
  }
  std::erase_if(saved.variants, [](const Variant& variant) { return variant.input.empty(); });
  grade_if_needed(saved);
  return saved;
}

void add_unexamined(const fs::path& folder, const fs::path& relative, Remains& remains) {
  SavedFinding& saved = remains.unexamined.emplace_back();
  saved.path = relative;
  saved.bug.finding.input = read_input(folder / relative);
}

void add_finding(const fs::path& folder, const fs::path& relative, Remains& remains) {
  if (!fs::is_directory(folder / relative)) {
    if (relative.extension() == ".strain") add_unexamined(folder, relative, remains);
    return;
  }
  SavedFinding saved = read_finding(folder, relative, remains);
  for (const fs::path& entry : entries_of(folder / relative)) {
    const std::string path = relative / entry.filename();
    if (entry.extension() == ".also" &&
        std::ranges::count(saved.variants, path, &Variant::path) == 0)
      add_unexamined(folder, path, remains);
  }
  if (!saved.title().empty()) return remains.findings.push_back(std::move(saved));
  if (!saved.bug.finding.input.empty()) remains.unexamined.push_back(std::move(saved));
}

/// The word after `option`, without the quotes of `shell_word`.
std::string value_of(std::string_view command, std::string_view option) {
  const std::size_t at = command.rfind(fmt::format(" {} ", option));
  if (at == std::string_view::npos) return {};
  std::string word;
  bool is_quoted = false;
  for (std::size_t k = at + option.size() + 2; k < command.size(); ++k) {
    if (command[k] == ' ' && !is_quoted) break;
    if (command[k] == '\'') {
      is_quoted = !is_quoted;
    } else {
      word +=
          command[k] == '\\' && !is_quoted && k + 1 < command.size() ? command[++k] : command[k];
    }
  }
  return word;
}

}  // namespace

bool is_campaign(const fs::path& folder) {
  return fs::is_directory(folder / "findings") &&
         (fs::exists(folder / kSummaryName) || fs::is_directory(folder / "corpus"));
}

std::optional<SavedFinding> finding_in(const fs::path& folder) {
  return finding_from(text_if_there(folder / kFindingName));
}

Remains remains_in(const fs::path& folder) {
  Remains remains;
  for (const fs::path& entry : entries_of(folder / "findings"))
    add_finding(folder, "findings" / entry.filename(), remains);
  std::ranges::sort(remains.findings, [](const SavedFinding& a, const SavedFinding& b) {
    return std::tie(a.seconds, a.path) < std::tie(b.seconds, b.path);
  });
  for (const fs::path& entry : entries_of(folder / kPending))
    add_unexamined(folder, kPending / entry.filename(), remains);
  for (const fs::path& entry : entries_of(folder / "unexplained")) {
    if (finding_in(entry))
      remains.unexplained.push_back(
          read_finding(folder, "unexplained" / entry.filename(), remains));
  }
  return remains;
}

void grade_if_needed(SavedFinding& saved) {
  if (saved.is_graded) return;
  // The inputs of the other targets have no op, and are only cut short.
  const bool is_reduced = saved.bug.is_reduced && !saved.bug.identity.op.empty();
  saved.bug.identity.sign.grading = grade_as_stored(saved.bug.finding, is_reduced);
  for (Variant& variant : saved.variants) {
    Finding finding = variant.identity.sign;
    finding.input = variant.input;
    variant.identity.sign.grading = grade_as_stored(finding, is_reduced);
  }
}

bool is_lost(const fs::path& file) {
  using namespace std::string_view_literals;
  return !fs::exists(file) ||
         read_input(file).find_first_not_of("\0 \t\r\n"sv) == std::string::npos;
}

Summary summary_in(const fs::path& folder) {
  const fs::path path =
      folder / (is_lost(folder / kSummaryName) ? kSpareSummaryName : kSummaryName);
  if (is_lost(path)) {
    Summary summary{.fuzzer = {}, .info = {}};
    for (const fs::path& entry : entries_of(folder / "findings")) {
      if (const auto saved = finding_in(entry)) summary.fuzzer = fuzzer_named_by(saved->replay);
    }
    return summary;
  }
  try {
    if (std::optional<Summary> summary = summary_from(read_input(path))) return *std::move(summary);
  } catch (const LaterFormat& later) {
    throw std::runtime_error(fmt::format("{} {}", path.string(), later.what()));
  }
  throw std::runtime_error(fmt::format(
      "{} is not the summary of a campaign (if it is a damaged one, delete it)", path.string()));
}

Fuzzer fuzzer_named_by(std::string_view replay) {
  const std::string target = value_of(replay, "--target");
  return {{}, target.empty() ? "programs" : target, value_of(replay, "--engine"), {}};
}

}  // namespace strain::fuzz

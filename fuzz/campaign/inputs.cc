#include "fuzz/campaign/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "fuzz/campaign/stored.h"
#include "fuzz/output/files.h"
#include "fuzz/program/file.h"
#include "fuzz/program/limits.h"
#include "fuzz/program/program.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kHashDigits = 40;
constexpr std::size_t kMostNamed = 5;

bool starts_as_a_program(const fs::path& file) {
  if (!fs::is_regular_file(file) || fs::file_size(file) > kMaxFileBytes) return false;
  const std::string text = plain_text(read_input(file));
  for (const std::string_view line : split(text, '\n')) {
    const std::string words = lower_case(trimmed(line.substr(0, line.find('#'))));
    if (words.empty()) continue;
    constexpr std::string_view kWord = "strain";
    return words.starts_with(kWord) && words.size() > kWord.size() &&
           std::ranges::all_of(trimmed(std::string_view(words).substr(kWord.size())), is_digit);
  }
  return false;
}

bool is_input(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  // What libFuzzer saves of a failure has "crash-" or the like before its hash.
  const std::string name = file.filename();
  return extension == ".strain" || extension == ".also" ||
         is_named_by_hash(split(name, '-').back()) || starts_as_a_program(file);
}

bool is_bare_file(const fs::path& file) {
  return !file.has_extension() && fs::is_regular_file(file) && fs::file_size(file) > 0;
}

void add_finding(const fs::path& folder, Inputs& inputs) {
  std::vector<std::string> files = {folder / kInputName};
  for (const fs::path& entry : entries_of(folder)) {
    if (entry.filename() != kInputName && is_input(entry)) files.push_back(entry);
  }
  for (const Variant& variant : finding_in(folder).value_or(SavedFinding()).variants) {
    const std::string file = folder / fs::path(variant.path).filename();
    if (std::ranges::count(files, file) == 0) files.push_back(file);
  }
  inputs.files.insert(inputs.files.end(), files.begin(), files.end());
}

/// `parents` keeps a link from leading round in a circle.
void add_folder(const fs::path& folder, bool is_corpus, std::vector<fs::path> parents,
                Inputs& inputs) {
  const fs::path real = fs::canonical(folder);
  if (std::ranges::count(parents, real) > 0) return;
  parents.push_back(real);
  if (fs::exists(folder / kFindingName)) return add_finding(folder, inputs);
  if (is_campaign(folder)) {
    for (const fs::path& entry : entries_of(folder / "findings")) {
      if (fs::is_directory(entry)) {
        add_finding(entry, inputs);
      } else {
        (is_input(entry) ? inputs.files : inputs.others).push_back(entry);
      }
    }
    for (const fs::path& entry : entries_of(folder / kPending)) inputs.files.push_back(entry);
    return;
  }
  is_corpus = is_corpus || real.filename() == "corpus";
  for (const fs::path& entry : entries_of(folder)) {
    if (fs::is_directory(entry)) {
      add_folder(entry, is_corpus, parents, inputs);
    } else {
      const bool counts = is_input(entry) || (is_corpus && is_bare_file(entry));
      (counts ? inputs.files : inputs.others).push_back(entry);
    }
  }
}

}  // namespace

bool is_named_by_hash(const fs::path& file) {
  const std::string name = file.filename();
  return name.size() == kHashDigits &&
         name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

Inputs inputs_under(const std::vector<std::string>& paths) {
  Inputs all;
  for (const fs::path path : paths) {
    std::error_code absent;
    if (!fs::is_directory(path, absent)) {
      all.files.push_back(path);
      continue;
    }
    Inputs inputs;
    add_folder(path, false, {}, inputs);
    if (inputs.files.empty()) inputs = inputs_in_corpus(path);
    if (inputs.files.empty()) {
      const bool is_of_findings = is_campaign(path) || fs::canonical(path).filename() == "findings";
      throw std::runtime_error(fmt::format("{}: the folder holds no {}", path.string(),
                                           is_of_findings ? "finding" : "program"));
    }
    all.files.insert(all.files.end(), inputs.files.begin(), inputs.files.end());
    all.others.insert(all.others.end(), inputs.others.begin(), inputs.others.end());
  }
  return all;
}

Inputs inputs_in_corpus(const fs::path& corpus) {
  Inputs inputs;
  if (fs::is_directory(corpus)) add_folder(corpus, true, {}, inputs);
  return inputs;
}

void read_checked(const std::vector<std::string>& files,
                  const std::function<void(const std::string&, std::string)>& check) {
  std::vector<std::string> errors;
  for (const std::string& file : files) {
    try {
      check(file, read_input(file));
    } catch (const ProgramError& error) {
      errors.push_back(error.in_file(file));
    } catch (const std::runtime_error& error) {
      errors.emplace_back(error.what());
    }
  }
  if (!errors.empty()) throw std::runtime_error(joined(errors, "\n"));
}

std::string some_of(const std::vector<std::string>& files) {
  const std::size_t named = std::min(files.size(), kMostNamed);
  return joined(std::span(files).first(named), ", ") +
         (named < files.size() ? fmt::format(" and {} more", grouped(files.size() - named)) : "");
}

std::string describe_others(const Inputs& inputs) {
  if (inputs.others.empty()) return {};
  return fmt::format(
      "{} not run: {}",
      counted(inputs.others.size(), "file is no input, and was", "files are no inputs, and were"),
      some_of(inputs.others));
}

}  // namespace strain::fuzz

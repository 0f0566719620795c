#include "fuzz/campaign/folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <ctime>

#include "fuzz/campaign/inputs.h"
#include "fuzz/campaign/own_files.h"
#include "fuzz/model/random.h"
#include "fuzz/output/files.h"
#include "fuzz/output/json.h"
#include "fuzz/output/known_list.h"
#include "fuzz/output/markdown.h"
#include "fuzz/process/python.h"
#include "fuzz/program/file.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

/// More than a corpus grows between two checks.
constexpr std::uintmax_t kLeastRoom = 512 << 10;

/// Runs of letters and digits, in lower case, with a dash between them.
std::string dashed(std::string_view text) {
  std::string words;
  for (const char c : lower_case(text)) {
    const bool is_kept = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
    if (is_kept || (!words.empty() && words.back() != '-')) words += is_kept ? c : '-';
  }
  return words;
}

/// A folder's name for a title: its first words, and a hash of all of it.
std::string slug_of(std::string_view title) {
  constexpr std::size_t kLongest = 48;
  std::string words = dashed(std::string(title) + " ");
  if (words.size() > kLongest) words.resize(words.rfind('-', kLongest) + 1);
  return fmt::format("{}{:06x}", words, Random::hash(title) >> 40);
}

}  // namespace

Folder::Folder(fs::path path, const Fuzzer& fuzzer) : path_(std::move(path)), exporter_(fuzzer) {
  make_folder(path_);
  lock_ = Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), path_);
  // Some network file systems have no locks, and a campaign can do without.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw std::runtime_error(fmt::format("another campaign is running in {}", path_.string()));
  }
  try {
    const Fuzzer owner = summary_in(path_).fuzzer;
    if (!owner.engine.empty() && (owner.engine != fuzzer.engine || owner.target != fuzzer.target)) {
      throw std::runtime_error(fmt::format("{} is of a campaign on {}, target {}", path_.string(),
                                           owner.engine, owner.target));
    }
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}; choose another folder with --out", error.what()));
  }
  make_folder(corpus());
  make_folder(path_ / "findings");
  sweep_corpus();
  check_room();
  check_corpus();
}

fs::path Folder::fresh_path(const TargetInfo& info) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  const std::string name = dashed(info.target == "programs" ? info.engine : info.target);
  return first_free(fmt::format("strain-out/{}-{}", name, stamp.data()), "", make_folder);
}

std::size_t Folder::corpus_size() const {
  std::error_code error;
  return std::distance(fs::directory_iterator(corpus(), error), fs::directory_iterator());
}

void Folder::sweep_corpus() const {
  // libFuzzer writes a block at a time.
  constexpr std::uintmax_t kBlock = 4096;
  for (const fs::path& entry : entries_of(corpus())) {
    std::error_code error;
    if (!is_named_by_hash(entry) || fs::file_size(entry, error) % kBlock != 0) continue;
    if (!read_input(entry).ends_with('\n')) fs::remove(entry, error);
  }
}

void Folder::check_room() const {
  std::error_code unknown;
  const fs::space_info room = fs::space(path_, unknown);
  // Some file systems report no size at all.
  if (unknown || room.capacity == 0 || room.available >= kLeastRoom) return;
  throw std::system_error(
      ENOSPC, std::generic_category(),
      fmt::format("the campaign has stopped, and what is in {} is whole", path_.string()));
}

void Folder::add_to_corpus(const std::string& name, std::string_view input) const {
  try {
    write_whole(corpus() / name, input, true);
  } catch (const std::system_error& error) {
    throw std::system_error(error.code(), "cannot add inputs to " + corpus().string());
  }
}

void Folder::check_corpus() const {
  add_to_corpus(".probe", "");
  fs::remove(corpus() / ".probe");
}

void Folder::protect(const fs::path& given) const {
  std::error_code is_a_pipe;
  const fs::path real = fs::canonical(given, is_a_pipe);
  if (!is_a_pipe && fs::equivalent(real.parent_path(), path_)) disown(real);
}

bool Folder::may_replace(const std::string& path) const {
  const auto is_ours = [&](std::string_view name) {
    return is_own((path_ / path).replace_filename(name));
  };
  return path.starts_with("findings/") && fs::path(path).filename() == kInputName &&
         is_ours(kInputName) && is_ours("report.md") && is_ours("finding.txt");
}

void Folder::save_report(const fs::path& folder, const SavedFinding& saved,
                         const Summary& summary) const {
  const bool is_stored = !saved.bug.report.empty();
  std::string report = is_stored ? saved.bug.report : markdown_of(saved, summary, exporter_);
  try {
    // A stored report may come from elsewhere, so its code is never run.
    const std::string reproducer = is_stored ? "" : reproducer_in(report);
    for (const auto& [extension, bytes] : files_saved_by(reproducer, summary.fuzzer))
      write_own(folder / ("model" + extension), bytes);
  } catch (const std::runtime_error& error) {
    const std::string_view why = error.what();
    report +=
        fmt::format("\nThere is no model file: {}\n", printable(why.substr(0, why.find('\n'))));
  }
  write_own(folder / "report.md", report);
}

void Folder::save(std::string_view group, SavedFinding& saved, const Summary& summary) const {
  if (saved.path.empty()) {
    // A finding that no longer counts keeps its files.
    const std::string name = first_free(slug_of(saved.title()), "", [&](const std::string& each) {
      const fs::path folder = path_ / group / each;
      return group == "findings" ? !fs::exists(folder) : is_own(folder / kInputName);
    });
    saved.path = fs::path(group) / name / kInputName;
  }
  const fs::path home = (path_ / saved.path).parent_path();
  const bool is_new = !fs::exists(home);
  const fs::path folder = is_new ? path_ / ".partial" : home;
  if (is_new) fs::remove_all(folder);
  make_folder(folder);
  if (!saved.bug.finding.input.empty()) write_own(folder / kInputName, saved.bug.finding.input);
  for (Variant& variant : saved.variants) {
    if (!variant.path.empty()) continue;
    const std::string name =
        first_free(slug_of(variant.identity.title), ".also",
                   [&](const std::string& each) { return !fs::exists(folder / each); });
    variant.path = fs::path(saved.path).replace_filename(name);
    write_whole(folder / name, variant.input);
  }
  if (!saved.bug.log.empty()) write_own(folder / "log.txt", saved.bug.log);
  saved.replay = replay_command(summary.fuzzer, path_ / saved.path);
  write_own(folder / "finding.txt", render_with_program(saved, summary));
  if (group == "findings") save_report(folder, saved, summary);
  write_whole(folder / kFindingName, json_of(saved));
  if (!is_new) return;
  make_folder(home.parent_path());
  fs::rename(folder, home);
}

void Folder::save(const Summary& summary, bool is_lasting) const {
  const std::string text = json_of(summary);
  if (is_lasting) write_whole(path_ / kSpareSummaryName, text);
  write_whole(path_ / kSummaryName, text, !is_lasting);
}

std::string Folder::save_known(const Summary& summary) const {
  const std::string text = print_known(summary);
  const auto holds_it = [&](const std::string& name) {
    const fs::path file = path_ / name;
    return (fs::is_regular_file(file) && read_input(file) == text) || write_own(file, text);
  };
  const std::string usual(kKnownName);
  return holds_it(usual) ? usual : first_free("known-latest", ".txt", holds_it);
}

std::string Folder::hold(std::string_view input) const {
  const fs::path relative = kPending / fs::path(fmt::format("{:016x}", Random::hash(input)));
  make_folder(path_ / kPending);
  write_whole(path_ / relative, input);
  return relative;
}

void Folder::release(const std::string& path) const {
  std::error_code absent;
  if (path.starts_with(kPending)) fs::remove(path_ / path, absent);
}

}  // namespace strain::fuzz

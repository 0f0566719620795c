#include "fuzz/campaign/folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <ctime>

#include "fuzz/campaign/files.h"
#include "fuzz/campaign/json.h"
#include "fuzz/campaign/known.h"
#include "fuzz/campaign/markdown.h"
#include "fuzz/model/random.h"
#include "fuzz/program/file.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInputName = "program.strain";
constexpr std::string_view kFindingName = "finding.json";
constexpr std::string_view kSummaryName = "summary.json";
constexpr std::string_view kPending = "pending";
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

std::optional<SavedFinding> finding_in(const fs::path& folder) {
  if (!fs::exists(folder / kFindingName)) return std::nullopt;
  std::optional<SavedFinding> saved = finding_from(read_input(folder / kFindingName));
  if (!saved) return std::nullopt;
  if (fs::exists(folder / "log.txt")) saved->bug.log = read_input(folder / "log.txt");
  if (fs::exists(folder / "report.md")) saved->bug.report = read_input(folder / "report.md");
  for (Variant& variant : saved->variants) {
    const fs::path name = fs::path(variant.path).filename();
    variant.path = fs::path("findings") / folder.filename() / name;
    if (fs::is_regular_file(folder / name)) variant.input = read_input(folder / name);
  }
  std::erase_if(saved->variants, [](const Variant& variant) { return variant.input.empty(); });
  return saved;
}

/// A folder's name for a title: its first words, and a hash of all of it.
std::string slug_of(std::string_view title) {
  constexpr std::size_t kLongest = 48;
  std::string words = dashed(std::string(title) + " ");
  if (words.size() > kLongest) words.resize(words.rfind('-', kLongest) + 1);
  return fmt::format("{}{:06x}", words, Random::hash(title) >> 40);
}

}  // namespace

Remains remains_in(const fs::path& folder) {
  Remains remains;
  for (const fs::path& entry : entries_of(folder / "findings")) {
    if (!fs::exists(entry / kInputName)) continue;
    const std::optional<SavedFinding> stored = finding_in(entry);
    SavedFinding saved = stored.value_or(SavedFinding());
    saved.path = fs::path("findings") / entry.filename() / kInputName;
    saved.bug.finding.input = read_input(entry / kInputName);
    (stored ? remains.findings : remains.unexamined).push_back(std::move(saved));
  }
  std::sort(remains.findings.begin(), remains.findings.end(),
            [](const SavedFinding& a, const SavedFinding& b) {
              return std::tie(a.seconds, a.path) < std::tie(b.seconds, b.path);
            });
  for (const fs::path& entry : entries_of(folder / kPending)) {
    SavedFinding& saved = remains.unexamined.emplace_back();
    saved.path = kPending / entry.filename();
    saved.bug.finding.input = read_input(entry);
  }
  for (const fs::path& entry : entries_of(folder / "unexplained")) {
    std::optional<SavedFinding> saved = finding_in(entry);
    if (!saved || !fs::exists(entry / kInputName)) continue;
    saved->bug.finding.input = read_input(entry / kInputName);
    remains.unexplained.push_back(*std::move(saved));
  }
  return remains;
}

Summary summary_in(const fs::path& folder) {
  const std::string path = folder / kSummaryName;
  try {
    if (std::optional<Summary> summary = summary_from(read_input(path))) return *std::move(summary);
  } catch (const LaterFormat& later) {
    throw std::runtime_error(fmt::format("{} {}", path, later.what()));
  }
  throw std::runtime_error(path + " is not the summary of a campaign");
}

Folder::Folder(fs::path path, const Fuzzer& fuzzer) : path_(std::move(path)) {
  make_folder(path_);
  lock_ = Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), path_);
  // Some network file systems have no locks, and a campaign can do without.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw std::runtime_error(fmt::format("another campaign is running in {}", path_.string()));
  }
  try {
    const Fuzzer owner = fs::exists(path_ / kSummaryName) ? summary_in(path_).fuzzer : fuzzer;
    if (owner.engine != fuzzer.engine || owner.target != fuzzer.target) {
      throw std::runtime_error(fmt::format("{} is of a campaign on {}, target {}",
                                           (path_ / kSummaryName).string(), owner.engine,
                                           owner.target));
    }
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}; choose another folder with --out", error.what()));
  }
  make_folder(corpus());
  make_folder(path_ / "findings");
  sweep_corpus();
}

fs::path Folder::fresh_path(const TargetInfo& info) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  const std::string name = dashed(info.target == "programs" ? info.engine : info.target);
  const std::string first = fmt::format("strain-out/{}-{}", name, stamp.data());
  std::string path = first;
  for (int number = 2; !make_folder(path); ++number) path = fmt::format("{}-{}", first, number);
  return path;
}

std::size_t Folder::corpus_size() const {
  std::error_code error;
  return std::distance(fs::directory_iterator(corpus(), error), fs::directory_iterator());
}

void Folder::sweep_corpus() const {
  // It names each file by its SHA-1, and writes a block at a time.
  constexpr std::size_t kNameLength = 40;
  constexpr std::uintmax_t kBlock = 4096;
  for (const fs::path& entry : entries_of(corpus())) {
    const std::string name = entry.filename();
    std::error_code error;
    if (name.size() != kNameLength ||
        name.find_first_not_of("0123456789abcdef") != std::string::npos ||
        fs::file_size(entry, error) % kBlock != 0) {
      continue;
    }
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

void Folder::save(std::string_view group, SavedFinding& saved, const Summary& summary) const {
  if (saved.path.empty()) {
    // A finding that no longer counts keeps its files.
    const std::string slug = slug_of(saved.title());
    fs::path relative = fs::path(group) / slug;
    for (int number = 2; group == "findings" && fs::exists(path_ / relative); ++number)
      relative.replace_filename(fmt::format("{}-{}", slug, number));
    saved.path = relative / kInputName;
  }
  const fs::path home = (path_ / saved.path).parent_path();
  const bool is_new = !fs::exists(home);
  const fs::path folder = is_new ? path_ / ".partial" : home;
  if (is_new) fs::remove_all(folder);
  make_folder(folder);
  write_whole(folder / kInputName, saved.bug.finding.input);
  for (Variant& variant : saved.variants) {
    const std::string name = slug_of(variant.identity.title) + ".also";
    variant.path = fs::path(saved.path).replace_filename(name);
    write_whole(folder / name, variant.input);
  }
  if (!saved.bug.log.empty()) write_whole(folder / "log.txt", saved.bug.log);
  const std::string replay = replay_command(summary.fuzzer, path_ / saved.path);
  write_whole(folder / "finding.txt", render(saved, summary));
  if (group == "findings")
    write_whole(folder / "report.md",
                saved.bug.report.empty() ? markdown_of(saved, summary) : saved.bug.report);
  write_whole(folder / kFindingName, json_of(saved, replay));
  if (!is_new) return;
  make_folder(home.parent_path());
  fs::rename(folder, home);
}

void Folder::save(const Summary& summary) const {
  write_whole(path_ / kSummaryName, json_of(summary), true);
}

void Folder::save_known(const Summary& summary) const {
  write_whole(path_ / kKnownName, print_known(summary), true);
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

#include "fuzz/campaign/merge.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "fuzz/campaign/ledger.h"
#include "fuzz/campaign/reach.h"
#include "fuzz/campaign/runs.h"
#include "fuzz/campaign/seeds.h"
#include "fuzz/output/files.h"
#include "fuzz/process/python.h"
#include "fuzz/process/temporary_folder.h"
#include "fuzz/program/file.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

namespace fs = std::filesystem;

/// libFuzzer passes its arguments through a shell without quotes, so it is given only links in
/// here.
class Links {
 public:
  std::string to(const fs::path& target) {
    std::string link = next();
    fs::create_symlink(fs::absolute(target), link);
    return link;
  }
  std::string next() { return folder_ / std::to_string(count_++); }

 private:
  TemporaryFolder folder_{"/tmp/strain-merge"};
  int count_ = 0;
};

void merge_corpora(const Fuzzer& fuzzer, const std::vector<fs::path>& corpora, const Folder& folder,
                   const MergeOptions& options, const Audience& audience) {
  Links links;
  const Limits& limits = options.limits;
  // Here libFuzzer keeps the limits, since it goes on past an input that breaks one.
  std::vector<std::string> command = fuzzer.command(
      {"-merge=1", "-merge_control_file=" + links.next(), "-exact_artifact_path=/dev/null",
       "-detect_leaks=0", fmt::format("-max_len={}", Status::kMaxInput),
       fmt::format("-timeout={:.0f}", std::ceil(limits.seconds_to_hang())),
       fmt::format("-rss_limit_mb={}", limits.memory_mib), links.to(folder.corpus())});
  if (!is_python_engine(fuzzer.engine)) command[0] = links.to(command[0]);
  if (is_library(fuzzer.path)) command[1] = "--library=" + links.to(fuzzer.path);
  const std::size_t without_sources = command.size();
  for (const fs::path& corpus : corpora) {
    if (!entries_of(corpus).empty()) command.push_back(links.to(corpus));
  }
  if (command.size() == without_sources) return;
  const auto should_stop = [&] {
    folder.check_room();
    return audience.is_interrupted();
  };
  const Ending ending = run_worker(
      {command, {}, {1e9, 1L << 30}, [](const Message&) {}, should_stop}, SharedStatus());
  folder.sweep_corpus();
  if (ending.cause == Ending::Cause::stopped)
    throw std::runtime_error("the merge was interrupted before the corpus was whole");
  if (ending.cause != Ending::Cause::exited || ending.code != 0)
    throw std::runtime_error(
        fmt::format("libFuzzer could not merge the corpora:\n{}", trimmed(ending.log)));
}

/// A user's seeds are kept whether or not they reach anything new, and libFuzzer drops one that
/// fails.
void copy_seeds(const fs::path& source, const Folder& folder) {
  for (const fs::path file : seeds_in(source / "corpus").files) {
    const std::string text = read_input(file);
    const fs::path usual = folder.corpus() / file.lexically_relative(source / "corpus");
    make_folder(usual.parent_path());
    const auto is_free = [&](const std::string& name) {
      return !fs::exists(name) || read_input(name) == text;
    };
    write_whole(first_free((usual.parent_path() / usual.stem()).string(),
                           usual.extension().string(), is_free),
                text);
  }
}

/// What the campaign in `folder` counted when it last ran.
Remains counted_in(const fs::path& folder, const Summary& summary, const Ledger& ledger) {
  Remains remains = remains_in(folder);
  for (const std::string& note : remains.damage) ledger.tell(note);
  const auto is_set_aside = [&](const SavedFinding& saved) {
    const std::string program = fs::path(saved.path).replace_filename(kInputName);
    return std::ranges::count(summary.set_aside, program) > 0;
  };
  std::erase_if(remains.findings, is_set_aside);
  std::erase_if(remains.unexamined, is_set_aside);
  if (is_lost(folder / kSummaryName)) return remains;
  std::erase_if(remains.unexplained, [&](const SavedFinding& saved) {
    return std::ranges::count(summary.unexplained, saved.path, &SavedFinding::path) == 0;
  });
  return remains;
}

void merge_findings(const fs::path& source, Remains remains, Ledger& ledger, Triage& triage,
                    const Folder& folder) {
  for (SavedFinding& saved : remains.findings) triage.look_up(saved.bug);
  ledger.join(std::move(remains.findings));
  for (const SavedFinding& saved : remains.unexamined) {
    std::vector<Bug> bugs = triage.diagnose(saved.bug.finding, {});
    for (Bug& bug : bugs) ledger.add(std::move(bug));
    if (!bugs.empty()) continue;
    ledger.tell(fmt::format("{} gives no finding here, and is kept as {}",
                            (source / saved.path).string(),
                            (folder.path() / folder.hold(saved.bug.finding.input)).string()));
  }
  for (SavedFinding& saved : remains.unexplained) ledger.add_unexplained(std::move(saved.bug));
}

/// A function counts if any of the campaigns has reached it.
std::vector<LibraryCoverage> merge_coverage(const std::vector<fs::path>& folders,
                                            const Summary& joint, const Audience& audience) {
  const SharedMemory<SharedSearch> search;
  LibraryReach reach(*search, joint.info.libraries, 1L << 30);
  for (const fs::path& folder : folders) {
    for (const std::string& note : reach.add_saved(folder)) audience.on_news(note);
  }
  reach.save(joint.folder);
  return reach.report(joint.info.ops);
}

}  // namespace

Choice choice_of(const std::vector<std::string>& folders, Choice given) {
  std::optional<std::pair<std::string, Fuzzer>> first;
  for (const std::string& folder : folders) {
    const std::string summary = fs::path(folder) / kSummaryName;
    check_errno(is_campaign(folder) || access(summary.c_str(), R_OK) == 0, summary);
    const Fuzzer other = summary_in(folder).fuzzer;
    if (other.engine.empty()) continue;
    if (!first) first.emplace(folder, other);
    const auto& [name, one] = *first;
    if (other.target == one.target && (other.engine == one.engine || !given.engine.empty()))
      continue;
    throw std::runtime_error(fmt::format(
        "{} is of a campaign on {}, target {}, and {} of one on {}, target {}{}", name, one.engine,
        one.target, folder, other.engine, other.target,
        other.target == one.target ? "; to merge them all the same, give --engine" : ""));
  }
  if (first) given.target = first->second.target;
  if (!given.engine.empty()) return given;
  if (!first) {
    throw std::runtime_error(fmt::format(
        "{} has lost its summary, and has no finding that names its engine; give it with --engine",
        folders[0]));
  }
  given.engine = first->second.engine;
  // A folder from elsewhere does not get to name a program to run.
  if (given.engine.find('/') == std::string::npos && !given.engine.ends_with(".py")) return given;
  throw std::runtime_error(
      fmt::format("{} is of a campaign on {}; give that fuzz target's path here with --engine",
                  first->first, given.engine));
}

Summary merge_campaigns(const Fuzzer& fuzzer, const MergeOptions& options,
                        const Audience& audience) {
  const bool is_new = !is_campaign(options.out);
  const Folder folder(options.out, fuzzer);
  const Summary own = summary_in(options.out);
  std::vector<fs::path> folders(options.folders.begin(), options.folders.end());
  folders.push_back(options.out);
  Summary joint{.fuzzer = fuzzer,
                .info = describe(fuzzer, cover_flags(fuzzer, covered_in(folders))),
                .folder = options.out,
                .jobs = 0};
  joint.libraries = merge_coverage(folders, joint, audience);
  joint.set_aside = own.set_aside;
  joint.fail_on = options.fail_on;
  Runs runs;
  runs.add(options.out, own);
  std::vector<std::pair<fs::path, Summary>> sources;
  std::set<std::vector<std::string>> flags;
  if (!is_new) flags.insert(own.fuzzer.flags);
  for (const fs::path path : options.folders) {
    if (fs::equivalent(path, options.out)) continue;
    const Summary& summary = sources.emplace_back(path, summary_in(path)).second;
    runs.add(path, summary);
    flags.insert(summary.fuzzer.flags);
    joint.has_lost_totals = joint.has_lost_totals || is_lost(path / kSummaryName);
    if (summary.fuzzer.sanitizer == "thread") joint.fuzzer.sanitizer = "thread";
  }
  runs.add_up(joint);
  // The commands that replay the findings need these, though the corpus runs without them.
  if (flags.size() == 1) joint.fuzzer.flags = *flags.begin();

  Known none({}, fuzzer);
  Ledger ledger(joint, folder, audience, none);
  BugCatalog catalog(options.catalog, joint.info);
  Triage triage(fuzzer, options.limits, audience.is_interrupted, &catalog);
  Remains present = counted_in(options.out, own, ledger);
  for (SavedFinding& saved : present.findings) {
    triage.look_up(saved.bug);
    ledger.adopt(std::move(saved));
  }
  for (SavedFinding& saved : present.unexplained) ledger.add_unexplained(std::move(saved.bug));
  std::size_t inputs = folder.corpus_size();
  std::vector<fs::path> corpora;
  for (const auto& [source, summary] : sources) {
    if (is_lost(source / kSummaryName)) {
      ledger.tell(fmt::format("{} is empty or missing, so the totals may be too low",
                              (source / kSummaryName).string()));
    }
    merge_findings(source, counted_in(source, summary, ledger), ledger, triage, folder);
    copy_seeds(source, folder);
    inputs += entries_of(corpora.emplace_back(source / "corpus")).size();
  }
  merge_corpora(fuzzer, corpora, folder, options, audience);
  ledger.tell(fmt::format("the corpus has {} of {} inputs", folder.corpus_size(), inputs));
  runs.save(options.out);
  return ledger.update(joint.totals, 0, true);
}

}  // namespace strain::fuzz

#include "fuzz/campaign/campaign.h"

#include <fmt/core.h>

#include <future>
#include <random>

#include "fuzz/campaign/backlog.h"
#include "fuzz/campaign/corpus.h"
#include "fuzz/campaign/job.h"
#include "fuzz/campaign/judge.h"
#include "fuzz/campaign/remainder.h"
#include "fuzz/campaign/resume.h"
#include "fuzz/campaign/seeds.h"
#include "fuzz/campaign/steering.h"
#include "fuzz/campaign/totals.h"
#include "fuzz/model/random.h"
#include "fuzz/ops/table.h"
#include "fuzz/process/death.h"
#include "fuzz/program/file.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

/// After this many, a death whose bug the ledger may have is no longer reduced.
constexpr int kDeathsExamined = 3;
/// The share of the workers' time that goes into findings that are most likely old bugs.
constexpr double kSpareTime = 0.1;
/// How long triage may go on after Ctrl-C, and after the time is up. What is left is saved as it
/// is.
constexpr double kSecondsAfterInterrupt = 3;
constexpr double kSecondsAfterEnd = 30;

/// What steers the generator. A replay needs none of it.
std::vector<std::string> generator_flags(const CampaignOptions& options) {
  std::vector<std::string> flags;
  if (!options.ops.empty()) flags.push_back("--ops=" + options.ops);
  if (options.is_concurrent) flags.emplace_back("--concurrent");
  if (options.is_unguided) flags.emplace_back("--unguided");
  return flags;
}

/// Runs with one seed are still different runs.
std::string new_run_name() {
  std::random_device device;
  return fmt::format("{:08x}{:08x}", device(), device());
}

/// Those of `--ops` that the engine does not offer.
std::vector<Blocked> lacking_ops(const CampaignOptions& options, const TargetInfo& info) {
  Blocked lacking{{}, "the engine does not have it"};
  for (const std::string_view name : split(options.ops, ',')) {
    const Op* op = find_op(lower_case(trimmed(name)));
    if (op != nullptr && op->role == Role::compute &&
        std::ranges::count(info.ops, op->spelling()) == 0)
      lacking.ops.push_back(op->spelling());
  }
  return lacking.ops.empty() ? std::vector<Blocked>() : std::vector{lacking};
}

class Campaign {
 public:
  Campaign(const Fuzzer& fuzzer, const TargetInfo& info, const CampaignOptions& options,
           const Audience& audience)
      : fuzzer_(fuzzer),
        options_(options),
        audience_(audience),
        info_(info),
        known_(options.known, fuzzer),
        catalog_(options.catalog, info),
        folder_(options.out.empty() ? Folder::fresh_path(info) : options.out, fuzzer),
        ledger_({.fuzzer = fuzzer,
                 .info = info,
                 .folder = folder_.path(),
                 .seed = options.seed,
                 .jobs = options.jobs,
                 .runs = {new_run_name()},
                 .fail_on = options.fail_on,
                 .is_guided = !options.is_unguided},
                folder_, audience, known_),
        backlog_(ledger_, folder_),
        reach_(*search_, info.libraries, options.limits.memory_mib),
        jobs_(options.jobs),
        left_out_(lacking_ops(options, info)) {
    if (!options.known.empty()) folder_.protect(known_.file());
    if (fuzzer.target == "programs") check_programs_in(folder_.corpus());
    seeds_ = seeds_in(folder_.corpus());
    corpus_.emplace(search_->corpus, folder_);
    for (const std::string& note : reach_.add_saved(folder_.path())) ledger_.tell(note);
    if (!seeds_.others.empty()) left_out_.push_back({{}, describe_others(seeds_)});
    ledger_.tell(fmt::format("fuzzing {} for {} s, target {}, seed {}, in {}", label_of(info),
                             options.seconds, fuzzer.target, options.seed,
                             folder_.path().string()));
  }

  Summary run() {
    catch_up();
    ledger_.start_clock();
    clock_ = Stopwatch();
    jobs_left_ = options_.jobs;
    std::vector<std::future<void>> threads;
    threads.reserve(2 * options_.jobs + 1);
    const auto start = [&](const std::function<void()>& work) {
      threads.push_back(std::async(std::launch::async, [this, work] { abandon_on_error(work); }));
    };
    const auto supervise = [&] {
      for (int job = 0; job < options_.jobs; ++job) {
        start([this, job] { fuzz(job); });
        start([this, job] { examine_deaths(jobs_[job]); });
      }
      start([this] {
        judge_seeds();
        work_off_backlog();
      });
      for (const std::future<void>& thread : threads) {
        do {
          update(false);
          folder_.check_corpus();
        } while (thread.wait_for(std::chrono::seconds(1)) != std::future_status::ready);
      }
    };
    abandon_on_error(supervise);
    ledger_.amend([&](Summary& summary) {
      summary.was_interrupted = audience_.is_interrupted();
      if (is_abandoned_) summary.cut_short = "it ended with an error";
      if (audience_.is_terminated()) {
        summary.cut_short =
            fmt::format("SIGTERM ended it after {:.0f} of {} s", summary.seconds, options_.seconds);
      }
    });
    Summary summary = update(true);
    for (std::future<void>& thread : threads) thread.get();
    return summary;
  }

 private:
  void abandon_on_error(const std::function<void()>& action) {
    try {
      action();
    } catch (...) {
      is_abandoned_ = true;
      throw;
    }
  }

  bool is_over() const {
    return is_abandoned_ || audience_.is_interrupted() || clock_.seconds() >= options_.seconds;
  }

  /// For one thread.
  std::function<bool()> must_stop() {
    return [this, since_interrupt = std::make_shared<std::optional<Stopwatch>>()] {
      if (!*since_interrupt && audience_.is_interrupted()) since_interrupt->emplace();
      return is_abandoned_ || ledger_.seconds() > options_.seconds + kSecondsAfterEnd ||
             (*since_interrupt && (*since_interrupt)->seconds() > kSecondsAfterInterrupt);
    };
  }

  Triage make_triage() { return {fuzzer_, options_.limits, must_stop(), &catalog_}; }

  Triage::Effort effort() const {
    return {.is_wanted = [this](const Bug& bug) { return ledger_.wants(bug); }};
  }

  /// Takes in the known findings, and those of an earlier campaign that the engine still has.
  void catch_up() {
    Triage triage = make_triage();
    // Nobody waits for the rate of a bug that is accepted.
    std::vector<Bug> listed = known_.examine(triage, {.runs = 2});
    const std::vector<SavedFinding> unexamined = resume(folder_, ledger_, known_, triage);
    for (Bug& bug : listed) ledger_.add(std::move(bug));
    for (const SavedFinding& saved : unexamined) {
      if (!examine(triage, saved.bug.finding, saved.path) && !triage.is_stopped())
        ledger_.tell(gives_no_finding(folder_, saved.path));
    }
    steering_.avoid(ledger_.lethal_identities());
  }

  /// Gives the input's bug, if it failed again.
  std::optional<Bug> examine(Triage& triage, const Finding& finding, const std::string& path) {
    const std::vector<Bug> bugs = triage.diagnose(up_to_failure(finding), effort());
    for (const Bug& bug : bugs) {
      if (ledger_.add(bug, &bug == &bugs.back() ? path : ""))
        backlog_.add_other_ops(bug, info_.ops);
    }
    if (bugs.empty()) return std::nullopt;
    folder_.release(path);
    return bugs.back();
  }

  /// The engine did it, though it does not do it again: a race, say.
  void add_as_seen(const Triage& triage, Finding finding, std::string_view log) {
    Bug bug = unexamined(std::move(finding), std::string(log));
    if (!triage.is_stopped()) {
      bug.rate.runs = Triage::kTries;
      bug.finding.details.push_back(
          {"note", "this was seen once, and a replay did not show it again"});
    } else if (!options_.known.empty()) {
      bug.finding.details.push_back(
          {"note", "there was no time to reduce it, so it could not be compared with the list"});
    }
    ledger_.add(std::move(bug));
  }

  void judge_seeds() {
    Triage triage = make_triage();
    const auto diagnose = [&](const Replay& failed) {
      if (std::optional<Bug> bug = examine(triage, *failed.finding, {})) return *std::move(bug);
      add_as_seen(triage, *failed.finding, failed.log);
      return unexamined(*failed.finding);
    };
    Judge judge(fuzzer_, info_, options_.limits, known_, options_.fail_on, diagnose, must_stop());
    std::size_t judged = 0;
    std::vector<std::string> unchecked;
    for (const std::string& file : seeds_.files) {
      const ReplayEntry entry = judge.judge(file, read_input(file), true);
      if (entry.replay.was_stopped) break;
      throw_if_failed(entry);
      if (!why_unchecked(entry).empty()) unchecked.push_back(file);
      ++judged;
    }
    const std::string late = fmt::format("there was no time for {} of the seeds in the corpus",
                                         grouped(seeds_.files.size() - judged));
    ledger_.amend([&](Summary& summary) {
      if (!unchecked.empty())
        left_out_.push_back({{}, "no op of these seeds reached the engine: " + some_of(unchecked)});
      if (judged == seeds_.files.size()) return;
      left_out_.push_back({{}, late});
      if (!audience_.is_interrupted()) summary.cut_short = late;
    });
  }

  void work_off_backlog() {
    using Reach = Backlog::Reach;
    Triage triage = make_triage();
    double spent = 0;
    while (!is_abandoned_) {
      const bool is_last_call = jobs_left_ == 0;
      const double allowed = kSpareTime * ledger_.seconds() * static_cast<double>(options_.jobs);
      std::optional<Backlog::Item> item = backlog_.take(is_over()         ? Reach::before_the_end
                                                        : spent < allowed ? Reach::all
                                                                          : Reach::urgent);
      if (!item && is_last_call) return;
      if (!item) {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        continue;
      }
      const Stopwatch watch;
      if (!examine(triage, item->finding, item->path) && !item->origin)
        add_as_seen(triage, item->finding, {});
      folder_.release(item->path);
      steering_.avoid(ledger_.lethal_identities());
      spent += watch.seconds();
    }
  }

  void fuzz(int job) {
    jobs_[job].status()->wants_all_traits.set(
        options_.known.empty() && options_.fail_on == Severity::marginal ? 0 : 1);
    const auto on_message = [&](Message message) {
      if (auto* finding = std::get_if<Finding>(&message)) backlog_.add(std::move(*finding));
      if (const auto* novelty = std::get_if<Novelty>(&message)) corpus_->add(novelty->input);
    };
    const auto should_stop = [&] {
      folder_.check_room();
      return is_over();
    };
    jobs_[job].fuzz({fuzzer_, info_.sanitizer != "none", generator_flags(options_), options_.limits,
                     search_, reach_, steering_, on_message, should_stop},
                    Random(Random::mix(options_.seed) + job).bits());
  }

  void examine_deaths(Job& job) {
    Triage triage = make_triage();
    job.examine_deaths(steering_, [&](const DeadWorker& dead) { handle_death(triage, dead); });
    --jobs_left_;
  }

  void handle_death(Triage& triage, const DeadWorker& dead) {
    const Death death =
        explain_death(dead.ending, options_.limits, dead.was_in_engine, dead.suspect);
    const Finding& finding = death.finding;
    const bool is_old = steering_.count_death(finding.group_title()) > kDeathsExamined;
    if ((is_old || triage.is_stopped()) && ledger_.may_explain(finding))
      return steering_.avoid(finding, dead.keys);
    const std::string path = folder_.hold(finding.input);
    if (examine(triage, finding, path)) {
      if (!steering_.avoid(ledger_.lethal_identities())) steering_.avoid(finding, dead.keys);
      return;
    }
    if (dead.may_be_breakpoint) {
      reach_.give_up("a worker died of SIGTRAP, which the breakpoints use, so they were taken out");
    } else {
      // Unless a sanitizer saw the error, its cause lies in some earlier input, or outside.
      death.is_proven ? add_as_seen(triage, finding, dead.ending.log)
                      : ledger_.add_unexplained(unexamined(finding, dead.ending.log));
      steering_.avoid_input(dead.input_key);
    }
    if (!triage.is_stopped()) folder_.release(path);
  }

  Summary update(bool is_last) {
    Totals sum;
    std::uint64_t over_memory = 0;
    for (const Job& job : jobs_) {
      sum += totals_of(*job.status(), info_.ops);
      over_memory += job.status()->over_memory.get();
    }
    std::vector<Blocked> skipped = steering_.skipped();
    if (over_memory > 0) {
      skipped.push_back({{},
                         fmt::format("{} needed more than --memory {}",
                                     counted(over_memory, "program"), options_.limits.memory_mib)});
    }
    const std::uint64_t features = search_->features;
    if (features > 0 && search_->has_edges.get() == 0 && info_.sanitizer != "none") {
      skipped.push_back(
          {{},
           "the engine shows no coverage of its edges, so they do not guide the search; if it is "
           "C or C++, it probably has no sanitizer either"});
    }
    if (corpus_->is_full())
      skipped.push_back({{}, "the corpus is full, so it took no more inputs"});
    reach_.save(folder_.path());
    std::vector<LibraryCoverage> libraries = is_last ? reach_.report(info_.ops) : reach_.counts();
    ledger_.amend([&](Summary& summary) {
      summary.libraries = std::move(libraries);
      summary.left_out = left_out_;
      summary.left_out.insert(summary.left_out.end(), skipped.begin(), skipped.end());
    });
    return ledger_.update(sum, features, is_last);
  }

  const Fuzzer& fuzzer_;
  const CampaignOptions& options_;
  const Audience& audience_;
  TargetInfo info_;
  Known known_;
  BugCatalog catalog_;
  Folder folder_;
  Ledger ledger_;
  Backlog backlog_;
  Steering steering_;
  SharedMemory<SharedSearch> search_;
  LibraryReach reach_;
  std::optional<Corpus> corpus_;
  std::deque<Job> jobs_;
  /// The ledger's clock has a lock, for which a new worker must not wait.
  Stopwatch clock_;
  Inputs seeds_;
  /// Besides what is steered round. Once the threads run, only `Ledger::amend` may touch it.
  std::vector<Blocked> left_out_;
  std::atomic<long> jobs_left_ = 0;
  std::atomic<bool> is_abandoned_ = false;
};

}  // namespace

Summary run_campaign(const Fuzzer& fuzzer, const CampaignOptions& options,
                     const Audience& audience) {
  if (!options.ops.empty() && fuzzer.target != "programs") {
    throw std::runtime_error("--ops is for the target 'programs' alone");
  }
  if (options.is_concurrent && fuzzer.target != "programs")
    throw std::runtime_error("--concurrent is for the target 'programs' alone");
  std::vector<std::string> flags = generator_flags(options);
  for (std::string& flag : cover_flags(fuzzer, options.cover)) flags.push_back(std::move(flag));
  const TargetInfo info = describe(fuzzer, flags);
  if (!options.cover.empty() && options.cover != kCoverNothing && info.libraries.empty()) {
    throw std::runtime_error(fmt::format(
        "--cover {} names no library of the engine's that can be measured", options.cover));
  }
  return Campaign(fuzzer, info, options, audience).run();
}

}  // namespace strain::fuzz

#include "sanitizers/run/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "sanitizers/run/coverage.h"
#include "sanitizers/run/cycle_inquiry.h"
#include "sanitizers/run/exploration.h"
#include "sanitizers/run/reports.h"
#include "sanitizers/run/steadiness.h"

namespace strain::fuzz::run {
namespace {

constexpr std::size_t kMostFindings = 50;
/// More sites than this are a failure to narrow, and no help to a reader.
constexpr std::size_t kMostBlamed = 4;

/// What a seeded run gets by default, besides 20 times the undisturbed run's time.
constexpr double kSpareSeconds = 10;
/// Narrowing down a hang takes many hangs, and its undisturbed runs show up a limit too short.
constexpr double kSpareSecondsForHangs = 2;

struct Interrupted {};

/// A seeded run that failed.
struct Failure {
  /// What the program does: "exits with status 1".
  std::string text;
  std::uint64_t seed = 0;
  Outcome outcome = {};
};

Program program_of(const Request& request, OutputComparison* comparison) {
  return {
      .command = request.command,
      .checkers = request.checkers(),
      .linger_seconds = request.linger_seconds,
      .is_repeated = request.is_repeatable() || request.schedules > 0 || request.compares_output,
      .is_output_diverted = request.is_output_diverted,
      .comparison = comparison};
}

class Inquiry {
 public:
  Inquiry(const Request& request, const Observer& observer)
      : request_(request),
        observer_(observer),
        comparison_(request.compares_output
                        ? std::make_unique<OutputComparison>(request.ignored_lines)
                        : nullptr),
        launcher_(program_of(request, comparison_.get())),
        cycles_(request, launcher_, symbols_),
        coverage_(request, result_),
        steadiness_(request, result_, [this] { return run({{}, timeout(), true}); }) {}

  Diagnosis conduct() {
    bool is_explained = false;
    bool is_finished = false;
    try {
      if (!request_.is_replay || request_.compares_output) run_undisturbed();
      if (request_.is_replay || result_.programs > 0) run_seeds();
      explain_failures();
      is_explained = true;
      if (request_.token || (request_.schedules > 0 && result_.programs > 0)) explore();
      decide_cycles();
      is_finished = true;
    } catch (const Interrupted&) {
      if (!is_explained && !result_.failing_seeds.empty())
        give_up_unconfirmed("the narrowing was interrupted");
    }
    sum_up(is_finished);
    return result_;
  }

 private:
  void add(const Report& report) {
    if (result_.findings.size() == kMostFindings) {
      result_.notes.insert(fmt::format("only the first {} findings are shown", kMostFindings));
      return;
    }
    result_.findings.push_back(report);
    observer_.on_finding(report);
  }

  /// A finding with a schedule takes the place of the same one without.
  void add_explored(const Report& report, const std::string& identity) {
    if (!identities_.insert(identity).second)
      std::erase_if(result_.findings,
                    [&](const Report& each) { return identity_of(each) == identity; });
    add(report);
  }

  Outcome run(const Attempt& attempt) {
    Outcome outcome = launcher_.run(attempt);
    if (launcher_.stop_signal() != 0) throw Interrupted();
    return outcome;
  }

  /// Runs the program in full view, and adds what its checkers say to the result.
  Outcome observe(const Disturbance& disturbance) {
    if (launcher_.stop_signal() != 0) throw Interrupted();
    const auto on_report = [&](const RawReport& raw) {
      Report report = symbolised(raw, symbols_);
      report.replay = replay_command(request_, disturbance);
      if (identities_.insert(identity_of(report)).second) add(report);
    };
    Outcome outcome = launcher_.run(
        {.disturbance = disturbance, .timeout_seconds = timeout(), .on_report = on_report});
    coverage_.absorb(outcome);
    cycles_.collect(outcome.reported.cycles, disturbance);
    // A program that was told to stop has not failed.
    if (launcher_.stop_signal() != 0 && outcome.has_failed()) {
      result_.notes.insert("on being interrupted, the program " + describe(outcome));
      throw Interrupted();
    }
    return outcome;
  }

  void decide_cycles() {
    const Observer observer = {[&](const Report& report) {
                                 if (identities_.insert(identity_of(report)).second) add(report);
                               },
                               observer_.on_progress};
    if (!cycles_.decide(identities_, timeout(), observer)) throw Interrupted();
  }

  void explore() {
    const auto run_schedule = [&](const Disturbance& disturbance) {
      return run({disturbance, timeout(), !disturbance.schedule.is_traced});
    };
    Exploration exploration(
        request_,
        {run_schedule, undisturbed_identities_, coverage_, steadiness_,
         [&](const Report& report, const std::string& identity) { add_explored(report, identity); },
         observer_.on_progress},
        symbols_, result_);
    request_.token ? exploration.replay(*request_.token) : exploration.search();
  }

  /// Whether the program failed, a checker found what it does not find undisturbed, or the output
  /// has changed.
  std::optional<std::string> failure_of(const Outcome& outcome) {
    if (outcome.has_failed()) return describe(outcome);
    const std::vector<Report> reports = reports_of(outcome, undisturbed_identities_, symbols_);
    if (!reports.empty()) return "is reported for " + reports[0].kind;
    if (steadiness_.differs(outcome)) return kPrintsDifferently;
    return std::nullopt;
  }

  void run_undisturbed() {
    const Outcome outcome = observe({});
    result_.undisturbed = outcome;
    undisturbed_identities_ = identities_;
    if (outcome.has_failed_by_itself()) {
      Report report{"program", "fails-undisturbed",
                    "undisturbed, the program " + describe(outcome)};
      add_crash(report, outcome, symbols_);
      add(report);
      ++own_failures_;
    }
    if (request_.timeout_seconds == 0)
      inferred_timeout_ = std::ceil(kSpareSeconds + (20 * outcome.seconds));
  }

  void run_seeds() {
    for (long i = 0; i < request_.runs; ++i) {
      const Disturbance disturbance = disturbance_at(request_.disturbance.seed + i);
      const Outcome outcome = observe(disturbance);
      ++result_.runs;
      steadiness_.question(outcome, 1);
      const std::optional<std::string> failure = failure_of(outcome);
      if (!failure) continue;
      if (!request_.is_replay) {
        observer_.on_progress(fmt::format("run {} of {}, with seed {}, {}", i + 1, request_.runs,
                                          disturbance.seed, *failure));
      }
      if (result_.failing_seeds.empty() || weight_of(outcome) > weight_of(worst_failure_.outcome))
        worst_failure_ = {*failure, disturbance.seed, outcome};
      result_.failing_seeds.push_back(disturbance.seed);
      has_timed_out_ |= outcome.end == Outcome::End::timed_out;
      injections_.insert(outcome.reported.injections.begin(), outcome.reported.injections.end());
    }
  }

  /// Of the failing runs, the first with the most weight is shown. It is zero if only a checker
  /// has objected.
  int weight_of(const Outcome& outcome) const {
    if (outcome.has_failed_by_itself()) return outcome.reported.crash ? 3 : 2;
    return steadiness_.differs(outcome) ? 1 : 0;
  }

  /// Completes a finding with what the failing run has left.
  void add_failure(Report report, const Outcome& outcome) {
    add_crash(report, outcome, symbols_);
    if (outcome.difference && steadiness_.differs(outcome))
      add_difference(report, *outcome.difference);
    add(report);
  }

  Disturbance disturbance_at(std::uint64_t seed) const {
    Disturbance disturbance = request_.disturbance;
    disturbance.seed = seed;
    return disturbance;
  }

  double timeout() const { return std::max(request_.timeout_seconds, inferred_timeout_); }

  std::string replay_of(const Disturbance& disturbance) const {
    Request request = request_;
    if (has_timed_out_) request.timeout_seconds = timeout();
    return replay_command(request, disturbance);
  }

  void give_up(const std::string& why) {
    // If only a checker objected, its own finding has said so.
    if (weight_of(worst_failure_.outcome) == 0) {
      if (!why.empty()) result_.notes.insert("no call site is named: " + why);
      return;
    }
    Report report{"program", "fails-disturbed",
                  "when disturbed, the program " + worst_failure_.text};
    if (!why.empty()) report.details.push_back({"site", "none is named: " + why});
    report.replay = replay_of(disturbance_at(worst_failure_.seed));
    add_failure(report, worst_failure_.outcome);
  }

  /// A change of the output is a finding only if the injections are shown to cause it.
  void give_up_unconfirmed(const std::string& why) {
    const Outcome& outcome = worst_failure_.outcome;
    if (!outcome.difference || !steadiness_.differs(outcome)) return give_up(why);
    steadiness_.give_up(
        fmt::format("it differed with seed {}, but not clearly because of the injections",
                    worst_failure_.seed),
        *outcome.difference);
  }

  Candidates candidates() {
    std::vector<Address> all;
    for (const auto& [injection, stack] : injections_)
      all.insert(all.end(), stack.begin(), stack.end());
    symbols_.prepare(all);
    Candidates sites;
    for (const auto& [injection, stack] : injections_) {
      const std::vector<Frame> frames = symbols_.frames(stack);
      const Frame* own = own_frame(frames);
      if (own != nullptr && sites.size() < preload::Settings::kMostSites)
        sites[{injection, own->address}].push_back(stack);
    }
    return sites;
  }

  void explain_failures() {
    if (result_.failing_seeds.empty()) return;
    if (request_.is_replay) return give_up("");
    if (result_.undisturbed->has_failed() && std::ssize(result_.failing_seeds) == result_.runs) {
      result_.notes.insert("the program fails every time, so no call site is to blame");
      return;
    }
    const Candidates sites = candidates();
    if (sites.empty())
      return give_up_unconfirmed(
          "nothing was injected into the runs that failed, so it is flaky by itself");
    observer_.on_progress(fmt::format("{} of {} seeded runs fail; narrowing down {} call sites",
                                      result_.failing_seeds.size(), result_.runs, sites.size()));

    Disturbance disturbance = request_.disturbance;
    Failure failure = worst_failure_;
    const bool is_hang = has_timed_out_ && inferred_timeout_ > 0;
    const double limit = timeout() - (is_hang ? kSpareSeconds - kSpareSecondsForHangs : 0);
    const auto fails = [&](std::uint64_t seed, const std::vector<Site>& chosen) {
      disturbance.seed = seed;
      disturbance.sites = chosen;
      const Outcome outcome = run({chosen.empty() ? Disturbance() : disturbance, limit, true});
      const std::optional<std::string> found = failure_of(outcome);
      if (found && !chosen.empty()) failure = {*found, seed, outcome};
      has_timed_out_ |= outcome.end == Outcome::End::timed_out;
      return found.has_value();
    };
    const Narrowed narrowed = narrow(sites, result_.failing_seeds, result_.runs, fails);
    if (!narrowed.is_confirmed()) {
      const bool is_flaky = narrowed.undisturbed_failures > 0 || result_.undisturbed->has_failed();
      const std::string why =
          fmt::format("{}. Of the likeliest sites, {}",
                      is_flaky ? "the program is flaky by itself" : "the failure is too rare",
                      evidence_of(narrowed));
      return give_up_unconfirmed(why);
    }
    if (narrowed.sites.size() > kMostBlamed)
      return give_up(fmt::format("{} sites were left", narrowed.sites.size()));
    Report report = blame(narrowed, symbols_, failure.text);
    disturbance.seed = narrowed.seed;
    disturbance.sites = narrowed.sites;
    report.replay = replay_of(disturbance);
    add_failure(report, failure.outcome);
  }

  void sum_up(bool is_finished) {
    cycles_.sum_up(identities_, result_);
    if (comparison_) steadiness_.sum_up(comparison_->lines());
    result_.stop_signal = launcher_.stop_signal();
    if (has_timed_out_) result_.notes.insert(fmt::format("a run had {} s (--timeout)", timeout()));
    const auto has_stack = [](const Report& report) { return !report.stacks.empty(); };
    if (!symbols_.has_tool() && std::ranges::any_of(result_.findings, has_stack))
      result_.notes.insert("install llvm-symbolizer or addr2line to see functions and lines");
    for (const std::string& file : symbols_.unread())
      result_.notes.insert("the symboliser failed on " + file);
    coverage_.judge(is_finished, own_failures_);
  }

  const Request& request_;
  const Observer& observer_;
  Diagnosis result_;
  std::unique_ptr<OutputComparison> comparison_;
  Launcher launcher_;
  Symbols symbols_;
  CycleInquiry cycles_;
  Coverage coverage_;
  Steadiness steadiness_;
  std::set<std::string> identities_;
  std::set<std::string> undisturbed_identities_;
  /// Those of the failing runs.
  decltype(CheckerOutput::injections) injections_;
  Failure worst_failure_;
  std::size_t own_failures_ = 0;
  double inferred_timeout_ = 0;
  bool has_timed_out_ = false;
};

}  // namespace

std::uint64_t Diagnosis::calls(Checker checker) const {
  if (checker == Checker::device) return count(Counter::device_calls);
  return count(Counter::locks) + count(Counter::waits) + count(Counter::notifies) +
         count(Counter::thread_starts);
}

Diagnosis diagnose(const Request& request, const Observer& observer) {
  return Inquiry(request, observer).conduct();
}

}  // namespace strain::fuzz::run

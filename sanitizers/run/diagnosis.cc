#include "sanitizers/run/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "sanitizers/run/cycle_inquiry.h"
#include "sanitizers/run/executable.h"
#include "sanitizers/run/exploration.h"
#include "sanitizers/run/reports.h"

namespace strain::fuzz::run {
namespace {

using State = Diagnosis::State;
using Verdict = Diagnosis::Verdict;

constexpr std::size_t kMostFindings = 50;
/// More sites than this are a failure to narrow, and no help to a reader.
constexpr std::size_t kMostBlamed = 4;

/// What a seeded run gets by default, besides 20 times the undisturbed run's time.
constexpr double kSpareSeconds = 10;
/// Narrowing down a hang takes many hangs, and its undisturbed runs show up a limit too short.
constexpr double kSpareSecondsForHangs = 2;

struct Interrupted {};

Program program_of(const Request& request) {
  return {
      request.command,
      request.checker ? std::set{*request.checker} : std::set{Checker::threads, Checker::device},
      request.linger_seconds, (request.runs > 0 && !request.is_replay) || request.schedules > 0,
      request.is_output_diverted};
}

class Inquiry {
 public:
  Inquiry(const Request& request, const Observer& observer)
      : request_(request),
        observer_(observer),
        launcher_(program_of(request)),
        cycles_(request, launcher_, symbols_) {}

  Diagnosis conduct() {
    bool is_finished = false;
    try {
      if (!request_.is_replay) run_undisturbed();
      if (request_.is_replay || result_.programs > 0) run_seeds();
      explain_failures();
      if (request_.token || (request_.schedules > 0 && result_.programs > 0)) explore();
      decide_cycles();
      is_finished = true;
    } catch (const Interrupted&) {
      if (!result_.failing_seeds.empty()) give_up("the narrowing was interrupted");
    }
    cycles_.sum_up(identities_, result_);
    result_.stop_signal = launcher_.stop_signal();
    judge(is_finished);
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
    absorb(outcome);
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

  std::vector<Report> new_reports(const Outcome& outcome) {
    std::vector<Report> reports;
    for (const RawReport& raw : outcome.reported.reports) {
      Report report = symbolised(raw, symbols_);
      if (!undisturbed_identities_.contains(identity_of(report)))
        reports.push_back(std::move(report));
    }
    return reports;
  }

  void explore() {
    const auto run = [&](const Disturbance& disturbance) {
      Outcome outcome = launcher_.run({disturbance, timeout(), !disturbance.schedule.is_traced});
      if (launcher_.stop_signal() != 0) throw Interrupted();
      return outcome;
    };
    // A schedule's finding has a trace and a replay, so it is shown even if a seeded run had it
    // too.
    Exploration exploration(request_,
                            {run,
                             [&](const Outcome& outcome) { return new_reports(outcome); },
                             [&](const Outcome& outcome) { absorb(outcome); },
                             {[&](const Report& report) {
                                identities_.insert(identity_of(report));
                                add(report);
                              },
                              observer_.on_progress}},
                            symbols_, result_,
                            result_.undisturbed ? result_.undisturbed->seconds : 1);
    request_.token ? exploration.replay(*request_.token) : exploration.search();
  }

  void absorb(const Outcome& outcome) {
    const CheckerOutput& reported = outcome.reported;
    result_.programs += reported.programs;
    for (std::size_t i = 0; i < preload::kCounters; ++i) result_.counts[i] += reported.counts[i];
    for (const auto& [checker, text] : reported.notes)
      result_.notes.insert(fmt::format("{}: {}", checker, text));
    for (const auto& [checker, text] : reported.blind_spots) {
      blind_checkers_.insert(checker);
      result_.gaps.insert(fmt::format("{}: {}", checker, text));
    }
    partial_views_.insert(reported.partial_views.begin(), reported.partial_views.end());
    for (const auto& [process, program] : reported.unseen) {
      const std::string obstacle = obstacle_to_preloading(program);
      // Python runs the static ldconfig to find a library, and on Ubuntu that is a script.
      if (program.filename() != "ldconfig" && program.filename() != "ldconfig.real") {
        has_unseen_program_ = true;
        // One with no obstacle may just have been killed as it started.
        has_hidden_program_ |= !obstacle.empty();
      }
      result_.unseen.insert(
          {program, obstacle.empty() ? "it did not load the checkers" : obstacle});
    }
    if (reported.has_lost_messages)
      result_.gaps.insert("the checkers had more to say than their channel holds");
    if (outcome.left_running > 0) {
      result_.notes.insert(
          fmt::format("processes that outlived the command were checked for {} s more (--linger), "
                      "and left running",
                      request_.linger_seconds));
    }
  }

  /// Whether the program failed, or a checker found what it does not find undisturbed.
  std::optional<std::string> failure_of(const Outcome& outcome) {
    if (outcome.has_failed()) return describe(outcome);
    const std::vector<Report> reports = new_reports(outcome);
    if (!reports.empty()) return "is reported for " + reports[0].kind;
    return std::nullopt;
  }

  void run_undisturbed() {
    const Outcome outcome = observe({});
    result_.undisturbed = outcome;
    undisturbed_identities_ = identities_;
    if (outcome.has_failed_by_itself()) {
      add({"program", "fails-undisturbed", "undisturbed, the program " + describe(outcome)});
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
      const std::optional<std::string> failure = failure_of(outcome);
      if (!failure) continue;
      if (!request_.is_replay) {
        observer_.on_progress(fmt::format("run {} of {}, with seed {}, {}", i + 1, request_.runs,
                                          disturbance.seed, *failure));
      }
      if (!has_program_failed_) first_failure_ = *failure;
      has_program_failed_ |= outcome.has_failed_by_itself();
      result_.failing_seeds.push_back(disturbance.seed);
      has_timed_out_ |= outcome.end == Outcome::End::timed_out;
      injections_.insert(outcome.reported.injections.begin(), outcome.reported.injections.end());
    }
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
    if (!has_program_failed_) {
      if (!why.empty()) result_.notes.insert("no call site is named: " + why);
      return;
    }
    Report report{"program", "fails-disturbed", "when disturbed, the program " + first_failure_};
    if (!why.empty()) report.details.push_back({"site", "none is named: " + why});
    report.replay = replay_of(disturbance_at(result_.failing_seeds[0]));
    add(report);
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
      return give_up("nothing was injected into the runs that failed, so it is flaky by itself");
    observer_.on_progress(fmt::format("{} of {} seeded runs fail; narrowing down {} call sites",
                                      result_.failing_seeds.size(), result_.runs, sites.size()));

    Disturbance disturbance = request_.disturbance;
    std::string failure = first_failure_;
    const bool is_hang = has_timed_out_ && inferred_timeout_ > 0;
    const double limit = timeout() - (is_hang ? kSpareSeconds - kSpareSecondsForHangs : 0);
    const auto fails = [&](std::uint64_t seed, const std::vector<Site>& chosen) {
      disturbance.seed = seed;
      disturbance.sites = chosen;
      const Outcome outcome =
          launcher_.run({chosen.empty() ? Disturbance() : disturbance, limit, true});
      if (launcher_.stop_signal() != 0) throw Interrupted();
      const std::optional<std::string> found = failure_of(outcome);
      if (found && !chosen.empty()) failure = *found;
      has_timed_out_ |= outcome.end == Outcome::End::timed_out;
      return found.has_value();
    };
    const Narrowed narrowed = narrow(sites, result_.failing_seeds, result_.runs, fails);
    if (!narrowed.is_confirmed()) {
      const bool is_flaky = narrowed.undisturbed_failures > 0 || result_.undisturbed->has_failed();
      return give_up(
          fmt::format("{}. Of the likeliest sites, {}",
                      is_flaky ? "the program is flaky by itself" : "the failure is too rare",
                      evidence_of(narrowed)));
    }
    if (narrowed.sites.size() > kMostBlamed)
      return give_up(fmt::format("{} sites were left", narrowed.sites.size()));
    Report report = blame(narrowed, symbols_, failure);
    disturbance.seed = narrowed.seed;
    disturbance.sites = narrowed.sites;
    report.replay = replay_of(disturbance);
    add(report);
  }

  void judge(bool is_finished) {
    const bool has_activity =
        result_.count(Counter::thread_starts) + result_.calls(Checker::device) > 0;
    const bool is_hidden =
        result_.programs == 0 ||
        (!request_.allows_unseen && has_unseen_program_ && (has_hidden_program_ || !has_activity));
    if (is_hidden && result_.programs > 0)
      result_.gaps.insert("a program was not seen; if it does not matter, pass --allow-unseen");
    if (result_.programs == 0) result_.gaps.insert("no process loaded the checkers");

    for (const Checker checker : program_of(request_).checkers) {
      const auto index = static_cast<std::size_t>(checker);
      const bool is_idle = result_.calls(checker) == 0;
      for (const auto& [name, text] : partial_views_) {
        if (name != preload::kCheckerNames[index]) continue;
        (is_idle ? result_.gaps : result_.notes).insert(fmt::format("{}: {}", name, text));
        if (is_idle) blind_checkers_.insert(name);
      }
      const bool is_blind =
          (is_hidden && is_idle) || blind_checkers_.contains(preload::kCheckerNames[index]);
      result_.states[index] = is_blind ? State::blind : is_idle ? State::idle : State::active;
      if (request_.checker && result_.states[index] == State::idle)
        result_.gaps.insert("the checker that was asked for saw no call");
    }
    if (result_.runs > 0 &&
        result_.count(Counter::wake_ups) + result_.count(Counter::delays) == 0) {
      if (request_.disturbance.sites.empty()) {
        result_.notes.insert("nothing was injected, so the seeded runs were undisturbed too");
      } else {
        result_.gaps.insert("nothing was injected at --site, which holds for one build only");
      }
    }
    if (has_timed_out_) result_.notes.insert(fmt::format("a run had {} s (--timeout)", timeout()));
    if (!symbols_.has_tool() && result_.findings.size() > own_failures_)
      result_.notes.insert("install llvm-symbolizer or addr2line to see functions and lines");
    for (const std::string& file : symbols_.unread())
      result_.notes.insert("the symboliser failed on " + file);

    // That an unchecked program fails is no news to its user.
    const bool is_found = result_.findings.size() > (result_.gaps.empty() ? 0 : own_failures_);
    result_.verdict = is_found                                                ? Verdict::found
                      : !is_finished                                          ? Verdict::interrupted
                      : !result_.gaps.empty()                                 ? Verdict::incomplete
                      : std::ranges::count(result_.states, State::active) > 0 ? Verdict::clean
                                                                              : Verdict::idle;
  }

  const Request& request_;
  const Observer& observer_;
  Launcher launcher_;
  Symbols symbols_;
  CycleInquiry cycles_;
  Diagnosis result_;
  std::set<std::string> identities_;
  std::set<std::string> undisturbed_identities_;
  std::set<std::string> blind_checkers_;
  std::set<Remark> partial_views_;
  /// Those of the failing runs.
  decltype(CheckerOutput::injections) injections_;
  std::string first_failure_;
  std::size_t own_failures_ = 0;
  double inferred_timeout_ = 0;
  bool has_program_failed_ = false;
  bool has_timed_out_ = false;
  bool has_unseen_program_ = false;
  bool has_hidden_program_ = false;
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

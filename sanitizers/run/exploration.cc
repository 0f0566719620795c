#include "sanitizers/run/exploration.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/process/stopwatch.h"
#include "fuzz/program/text.h"
#include "sanitizers/base/minimise.h"
#include "sanitizers/explore/chooser.h"
#include "sanitizers/run/reports.h"

namespace strain::fuzz::run {
namespace {

using Departures = std::vector<Departure>;

constexpr int kMostShrinkingRuns = 400;
constexpr double kMostShrinkingSeconds = 120;
constexpr int kConfirmations = 5;
/// An output that varies at random passes for a finding less than once in a hundred times, if this
/// many undisturbed runs must agree and most of the confirmations must differ.
constexpr int kControls = 8;
/// A longer trace keeps only the chosen switches, the one after each, and its end.
constexpr std::size_t kShortTrace = 12;
constexpr std::size_t kLongestTrace = 60;

std::string token_of(const Departures& departures) {
  std::vector<explore::Departure> wide;
  for (const auto& [thread, step, chosen] : departures) wide.push_back({thread, step, chosen});
  return explore::format_token(wide);
}

std::size_t choice_at(const preload::Turns::Decision& logged, explore::Chooser& chooser) {
  const std::vector<std::size_t> names(logged.candidates.begin(),
                                       logged.candidates.begin() + logged.count);
  return chooser.choose({static_cast<explore::Decision::Kind>(logged.kind), logged.thread,
                         logged.step, names, logged.ready});
}

}  // namespace

Departures departures_in(const std::string& token) {
  Departures departures;
  for (const auto& [thread, step, chosen] : explore::parse_token(token)) {
    if (std::max({thread, step, chosen}) > UINT32_MAX)
      throw std::runtime_error("--schedule: the token is not one of strain run's");
    departures.push_back({static_cast<std::uint32_t>(thread), static_cast<std::uint32_t>(step),
                          static_cast<std::uint32_t>(chosen)});
  }
  return departures;
}

Exploration::Exploration(const Request& request, Host host, Symbols& symbols, Diagnosis& result)
    : request_(request),
      host_(std::move(host)),
      symbols_(symbols),
      result_(result),
      patience_seconds_(1 + (3 * (result.undisturbed ? result.undisturbed->seconds : 1))) {}

Outcome Exploration::run(Schedule schedule, std::uint64_t seed) {
  schedule.patience_seconds = patience_seconds_;
  return host_.run({.seed = seed, .schedule = std::move(schedule)});
}

Outcome Exploration::follow(Departures departures, bool is_traced) {
  return run(
      {.strategy = Strategy::follow, .departures = std::move(departures), .is_traced = is_traced});
}

std::string Exploration::failure_of(const Outcome& outcome) {
  const std::vector<Report> reports = reports_of(outcome, passed_, symbols_);
  if (!reports.empty()) return "is reported for " + reports[0].kind;
  if (outcome.has_failed_by_itself()) return describe(outcome);
  return host_.steadiness.differs(outcome) ? kPrintsDifferently : "";
}

bool Exploration::settle(const Outcome& outcome) {
  ++result_.schedules;
  host_.coverage.absorb(outcome);
  result_.escapes.insert(outcome.reported.escapes.begin(), outcome.reported.escapes.end());
  if (outcome.end == Outcome::End::timed_out && request_.timeout_seconds == 0) {
    result_.gaps.insert(
        fmt::format("schedule {} had not ended after {:.0f} s, which may be a livelock or only "
                    "slow; with --timeout it is a finding",
                    result_.schedules, outcome.seconds));
    return true;
  }
  host_.steadiness.question(outcome, kControls);
  return (!failure_of(outcome).empty() && explain(outcome)) ||
         result_.schedules == request_.schedules;
}

void Exploration::search() {
  request_.strategy == "exhaustive" ? search_exhaustively() : search_randomly();
  if (result_.count(Counter::decisions) == 0)
    result_.gaps.insert("no two threads could ever run at once, so there was nothing to explore");
}

// The first schedule is the usual one, which measures the program for the others.
void Exploration::search_randomly() {
  std::uint64_t seed = request_.disturbance.seed;
  for (Outcome outcome = follow({}); !settle(outcome) && result_.count(Counter::decisions) > 0;) {
    const bool is_pct =
        request_.strategy.empty() ? result_.schedules % 2 == 1 : request_.strategy == "pct";
    outcome = run({.strategy = is_pct ? Strategy::pct : Strategy::random,
                   .length = result_.count(Counter::decisions) / result_.schedules},
                  seed++);
  }
}

// The chooser is led through the last run's decisions until it takes another way than that did. It
// then takes the usual choice at each decision of the next run, as that run has.
void Exploration::search_exhaustively() {
  const auto chooser = explore::make_strategy({.strategy = explore::Strategy::kExhaustive});
  chooser->begin();
  Departures planned;
  for (std::size_t known = 0;;) {
    const Outcome outcome = follow(planned);
    if (settle(outcome)) return;
    const auto& decisions = outcome.reported.decisions;
    if (outcome.reported.departures != planned ||
        decisions.size() == preload::Turns::kMostDecisions) {
      result_.gaps.insert(
          "--strategy exhaustive needs a short program that does the same on the same schedule");
      return;
    }
    for (; known < decisions.size(); ++known) choice_at(decisions[known], *chooser);
    result_.is_exhausted = !chooser->begin();
    if (result_.is_exhausted) return;
    const Departures before = std::exchange(planned, {});
    known = 0;
    for (bool is_as_before = true; is_as_before; ++known) {
      const preload::Turns::Decision& here = decisions.at(known);
      const std::size_t index = choice_at(here, *chooser);
      if (index == 0) continue;
      planned.push_back({here.thread, here.step, here.candidates[index]});
      is_as_before = std::ranges::count(before, planned.back()) > 0;
    }
  }
}

Departures Exploration::shrink(Departures departures, const std::string& failure) {
  const Stopwatch watch;
  int runs = 0;
  const auto still_fails = [&](Departures& candidate) {
    if (++runs > kMostShrinkingRuns || watch.seconds() > kMostShrinkingSeconds) return false;
    Outcome outcome = follow(candidate);
    if (failure_of(outcome) != failure) return false;
    candidate = std::move(outcome.reported.departures);
    return true;
  };
  for (std::size_t before = SIZE_MAX; departures.size() < before;) {
    before = departures.size();
    departures = minimise(std::move(departures), before, still_fails);
    // A switch away and the switch back only go together.
    for (std::size_t k = 0; k + 1 < departures.size(); ++k) {
      if (Departures rest = without(departures, k, k + 2); still_fails(rest)) departures = rest;
    }
  }
  return departures;
}

bool Exploration::explain(const Outcome& first) {
  const std::string failure = failure_of(first);
  host_.on_progress(fmt::format("under schedule {}, the program {}; shrinking {}",
                                result_.schedules, failure,
                                counted(first.reported.departures.size(), "switch", "switches")));
  const Departures departures = shrink(first.reported.departures, failure);
  Outcome shown = first;
  int failures = 0;
  for (int k = 0; k < kConfirmations; ++k) {
    // The first replay that fails is the one to show.
    Outcome again = follow(departures, failures == 0);
    if (failure_of(again) == failure && failures++ == 0) shown = std::move(again);
  }
  if (failure == kPrintsDifferently && first.difference && 2 * failures < kConfirmations) {
    host_.steadiness.give_up("it differs between runs of one schedule", *first.difference);
    return false;
  }
  report(shown, departures,
         {{"evidence", fmt::format("schedule {} failed, and so did {} of {} replays",
                                   result_.schedules, failures, kConfirmations)}});
  const std::vector<Report> reports = reports_of(shown, passed_, symbols_);
  for (const Report& each : reports) passed_.insert(identity_of(each));
  return !departures.empty() || reports.empty() ||
         !std::ranges::includes(host_.undisturbed, passed_);
}

void Exploration::replay(const std::string& token) {
  const Departures departures = departures_in(token);
  const Outcome outcome = follow(departures, true);
  ++result_.schedules;
  host_.coverage.absorb(outcome);
  result_.escapes = outcome.reported.escapes;
  host_.steadiness.question(outcome, 1);
  if (!failure_of(outcome).empty()) return report(outcome, departures, {});
  // A pass would otherwise be taken for proof of a fix.
  if (outcome.reported.departures != departures)
    result_.gaps.insert(
        "the token no longer fits the program, so another schedule ran; use --explore");
}

void Exploration::report(const Outcome& outcome, const Departures& departures,
                         const std::vector<Detail>& more) {
  std::vector<Report> reports = reports_of(outcome, passed_, symbols_);
  if (reports.empty())
    reports.push_back(
        {"program", "schedule", "under one schedule, the program " + failure_of(outcome)});
  Request request = request_;
  request.token = token_of(departures);
  for (Report& each : reports) {
    const std::string identity = identity_of(each);
    each.details.insert(each.details.end(), more.begin(), more.end());
    each.replay = replay_command(request, {});
    if (&each == &reports.front()) {
      each.trace = trace_of(outcome.reported.switches);
      add_crash(each, outcome, symbols_);
      if (outcome.difference && host_.steadiness.differs(outcome))
        add_difference(each, *outcome.difference);
    }
    host_.on_finding(each, identity);
  }
}

std::vector<std::string> Exploration::trace_of(const std::vector<Switch>& switches) {
  std::vector<std::string> lines;
  for (std::size_t k = 0; k < switches.size() && lines.size() < kLongestTrace; ++k) {
    const Switch& each = switches[k];
    const bool matters = switches.size() <= kShortTrace || each.is_chosen ||
                         (k > 0 && switches[k - 1].is_chosen) || k + 3 >= switches.size();
    if (!matters && (lines.empty() || lines.back() != "  ...")) lines.emplace_back("  ...");
    if (!matters) continue;
    const std::vector<Frame> frames = symbols_.frames(each.stack);
    const Frame* own = own_frame(frames);
    lines.push_back(fmt::format("{} {}{}; {}", each.is_chosen ? '*' : ' ', each.text,
                                own != nullptr ? " in " + describe(*own) : "", each.then));
  }
  return lines;
}

}  // namespace strain::fuzz::run

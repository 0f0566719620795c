#include "sanitizers/run/driving.h"

#include <algorithm>

namespace strain::fuzz::run {
namespace {

using preload::Stop;

constexpr int kMostTries = 8;
/// A stop lasts this many times as long as the other threads took before, and a little more.
constexpr double kPatience = 1.5;
constexpr double kSpareStopSeconds = 0.25;
constexpr double kSpareRunSeconds = 10;
constexpr const char* kNoTime = "the time for extra runs was used up";

/// Which thread gets to its step first. The others are kept at the start of their way to theirs.
enum class Leader : std::uint8_t { any, earliest, latest };

void add_stops(Drive& drive, const Cycle& cycle, Leader leader, bool stops_any_thread) {
  const auto [earliest, latest] = std::ranges::minmax_element(cycle.steps, {}, &Step::seconds);
  for (const Step& step : cycle.steps) {
    drive.stops.push_back(
        {Stop::Kind::nesting, stops_any_thread ? Stop::kAnyThread : step.thread, step.nesting});
    if (leader == Leader::any || &step == &*(leader == Leader::earliest ? earliest : latest))
      continue;
    drive.stops.push_back({Stop::Kind::early, step.thread, step.since});
    drive.stops.push_back({Stop::Kind::early, step.thread, step.outermost});
  }
  const double seconds = latest->seconds - (leader == Leader::any ? earliest->seconds : 0);
  // The thread that led before may be waiting for something outside the process.
  if (leader != Leader::latest)
    drive.shortest_seconds = std::max(drive.shortest_seconds, kPatience * seconds);
  drive.longest_seconds = std::max(drive.longest_seconds, kPatience * seconds + kSpareStopSeconds);
}

Attempt attempt_at(const std::vector<Cycle>& forms, const Disturbance& disturbance, Leader leader,
                   bool stops_any_thread) {
  Attempt attempt{.disturbance = disturbance, .is_silent = true};
  Drive& drive = attempt.disturbance.drive;
  // The latest form alone says who leads, since one thread may have either role in the others.
  for (const Cycle& form : forms)
    add_stops(drive, form, &form == &forms.back() ? leader : Leader::any, stops_any_thread);
  attempt.timeout_seconds =
      kSpareRunSeconds + (4 * forms[0].seconds()) +
      (static_cast<double>(3 * forms[0].steps.size()) * drive.longest_seconds);
  return attempt;
}

std::optional<RawReport> deadlock_in(const Outcome& outcome) {
  for (const RawReport& report : outcome.reported.reports)
    if (report.is_stuck && report.stacks.size() > 2) return report;
  return std::nullopt;
}

bool shows_kept_apart(const CheckerOutput& reported) {
  return std::ranges::any_of(reported.cycles, &Cycle::is_kept_apart);
}

std::string doubt_after(const Outcome& outcome) {
  if (!outcome.refusal.empty())
    return "the extra runs were not allowed to " + outcome.refusal + ", and did not come to it";
  if (outcome.has_failed() && outcome.end != Outcome::End::stopped)
    return "in the extra runs the program " + describe(outcome) + " before it comes to it";
  return "the extra runs did not come to it in the same way";
}

Decision drive_in_order(const Cycle& cycle, const Disturbance& disturbance,
                        const Rehearse& rehearse, const AreAlike& are_alike) {
  // Other threads may take the steps next time, or other rounds of a loop. Each such form that a
  // run shows is stopped too in the runs after it.
  std::vector<Cycle> forms = {cycle};
  for (int tries = 1;; ++tries) {
    Attempt attempt =
        attempt_at(forms, disturbance, tries % 2 == 1 ? Leader::any : Leader::earliest, tries > 2);
    attempt.has_shown_enough = shows_kept_apart;
    const std::optional<Outcome> outcome = rehearse(attempt);
    if (!outcome) return {.doubt = kNoTime};
    if (std::optional<RawReport> deadlock = deadlock_in(*outcome)) return {.deadlock = deadlock};
    if (shows_kept_apart(outcome->reported)) return {};
    const std::vector<Cycle>& seen = outcome->reported.cycles;
    const auto form = std::ranges::find_if(
        seen, [&](const Cycle& each) { return are_alike(each.report, cycle.report); });
    const bool is_hopeless = form == seen.end() && tries > 1 && outcome->has_failed();
    if (tries == kMostTries || is_hopeless) return {.doubt = doubt_after(*outcome)};
    if (form != seen.end()) forms.push_back(*form);
  }
}

/// The thread that came first may only have been in the others' way, with a lock that they need
/// before their steps.
Decision drive_in_reverse(const Cycle& cycle, const Disturbance& disturbance,
                          const Rehearse& rehearse) {
  Attempt reversed = attempt_at({cycle}, disturbance, Leader::latest, false);
  reversed.has_shown_enough = [](const CheckerOutput& reported) { return reported.has_stop_ended; };
  const std::optional<Outcome> outcome = rehearse(reversed);
  if (!outcome) return {.doubt = kNoTime};
  return {.deadlock = deadlock_in(*outcome)};
}

}  // namespace

Decision drive_into(const Cycle& cycle, const Disturbance& disturbance, const Rehearse& rehearse,
                    const AreAlike& are_alike, std::set<Trial>& made) {
  const Step& late = cycle.steps[0];
  const Step& early = cycle.steps[1];
  const bool is_pair = cycle.steps.size() == 2;
  for (const Trial& trial : {Trial{early.thread, early.nesting, late.thread, std::nullopt},
                             Trial{late.thread, late.nesting, early.thread, early.since}}) {
    if (is_pair && made.contains(trial)) continue;
    Decision decision = trial.held_back_at
                            ? drive_in_reverse(cycle, disturbance, rehearse)
                            : drive_in_order(cycle, disturbance, rehearse, are_alike);
    if (decision.deadlock || !decision.doubt.empty()) return decision;
    if (is_pair) made.insert(trial);
  }
  return {};
}

}  // namespace strain::fuzz::run

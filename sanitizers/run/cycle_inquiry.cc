#include "sanitizers/run/cycle_inquiry.h"

#include "fuzz/program/text.h"
#include "sanitizers/run/reports.h"

namespace strain::fuzz::run {
namespace {

/// Unless the user has asked for more runs, no extra one starts that would take longer than this,
/// with those before it, to come to its cycle.
constexpr double kMostUnaskedSeconds = 60;

}  // namespace

void CycleInquiry::collect(const std::vector<Cycle>& cycles, const Disturbance& disturbance) {
  decltype(counts_) counts;
  for (const Cycle& cycle : cycles) {
    std::multiset<std::vector<Address>> stacks;
    for (const RawStack& stack : cycle.report.stacks) stacks.insert(stack.addresses);
    if (++counts[stacks] <= counts_[stacks]) continue;
    ++counts_[stacks];
    entries_.push_back({cycle, disturbance});
  }
}

Decision CycleInquiry::decide(const Entry& entry, bool is_confined) {
  const auto rehearse = [&](Attempt attempt) -> std::optional<Outcome> {
    const bool is_late = seconds_ + entry.cycle.seconds() > kMostUnaskedSeconds;
    if (launcher_.stop_signal() != 0 || (is_late && !request_.is_repeatable())) return std::nullopt;
    attempt.is_confined = is_confined;
    // A run that has effects goes on to its end.
    if (!is_confined) attempt.timeout_seconds += whole_run_seconds_;
    Outcome outcome = launcher_.run(attempt);
    ++runs_;
    seconds_ += outcome.seconds;
    return outcome;
  };
  const auto are_alike = [&](const RawReport& a, const RawReport& b) {
    return places_of(symbolised(a, symbols_)) == places_of(symbolised(b, symbols_));
  };
  try {
    return drive_into(entry.cycle, entry.disturbance, rehearse, are_alike, trials_);
  } catch (const SetUpError& error) {
    return {.doubt = "the system refuses a seccomp filter: " + error.code().message()};
  }
}

bool CycleInquiry::decide(const std::set<std::string>& found, double whole_run_seconds,
                          const Observer& observer) {
  whole_run_seconds_ = whole_run_seconds;
  for (Entry& entry : entries_) {
    const Report possible = symbolised(entry.cycle.report, symbols_);
    if (found.contains(identity_of(possible))) continue;
    if (runs_ == 0) observer.on_progress("driving extra runs into a possible lock cycle");
    Decision decision = decide(entry, true);
    const bool needs_effects = !decision.doubt.empty() && request_.is_repeatable();
    if (needs_effects) decision = decide(entry, false);
    if (launcher_.stop_signal() != 0) return false;
    entry.decision = decision;
    if (!decision.deadlock) continue;
    Report report = symbolised(*decision.deadlock, symbols_);
    report.details.insert(report.details.begin(),
                          {"evidence", "an extra run that held these threads back has deadlocked"});
    report.replay = replay_command(request_, entry.disturbance, needs_effects);
    observer.on_finding(report);
  }
  return true;
}

void CycleInquiry::sum_up(const std::set<std::string>& found, Diagnosis& diagnosis) {
  diagnosis.driven_runs = runs_;
  std::set<std::string> shown = found;
  for (const Entry& entry : entries_) {
    Report report = symbolised(entry.cycle.report, symbols_);
    if (entry.decision.deadlock || shown.contains(identity_of(report))) continue;
    if (entry.decision.doubt.empty()) {
      const std::multiset<std::string> places = places_of(report);
      diagnosis.notes.insert("something keeps apart the opposite orders of locks in " +
                             joined(std::set(places.begin(), places.end()), " and "));
      continue;
    }
    shown.insert(identity_of(report));
    report.kind = "undecided";
    report.title = "threads lock mutexes in orders that may deadlock";
    report.details = {{"why", entry.decision.doubt}};
    if (!request_.is_repeatable())
      report.details.push_back({"next", "if the command is safe to repeat, pass --runs 1"});
    diagnosis.undecided.push_back(report);
    diagnosis.gaps.insert("a possible lock cycle is undecided");
  }
}

}  // namespace strain::fuzz::run

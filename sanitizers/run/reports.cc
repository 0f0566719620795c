#include "sanitizers/run/reports.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/program/text.h"
#include "sanitizers/run/ownership.h"

namespace strain::fuzz::run {
namespace {

/// Enough to see past a wrapper of a mutex and its guard.
constexpr std::size_t kTellingFrames = 3;

constexpr std::array<const char*, preload::kInjectionNames.size()> kInjectionPhrases = {
    "a spurious wake-up",          "a delay before the wait", "a delay around the notify",
    "a delay at a thread's start", "a delay around the lock", "a delay after the unlock"};

std::string place_of(const std::vector<Frame>& frames) {
  const Frame* frame = own_frame(frames);
  return frame == nullptr ? "an unknown place" : describe(*frame);
}

std::string with_places(std::string text, const std::vector<Stack>& stacks) {
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    const std::string mark = fmt::format("{{{}}}", i + 1);
    const std::string place = place_of(stacks[i].frames);
    for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += place.size())
      text.replace(at, mark.size(), place);
  }
  return text;
}

}  // namespace

Report symbolised(const RawReport& raw, Symbols& symbols) {
  std::vector<Address> all;
  for (const RawStack& stack : raw.stacks)
    all.insert(all.end(), stack.addresses.begin(), stack.addresses.end());
  symbols.prepare(all);

  Report report{raw.checker, raw.kind, raw.title, raw.details};
  for (const RawStack& stack : raw.stacks)
    report.stacks.push_back(
        {stack.label, stack.frames.empty() ? symbols.frames(stack.addresses) : stack.frames});
  report.title = with_places(report.title, report.stacks);
  for (Detail& detail : report.details) detail.text = with_places(detail.text, report.stacks);
  tell_ownership(report);
  return report;
}

std::string identity_of(const Report& report) {
  std::multiset<std::string> places;
  for (const Stack& stack : report.stacks) {
    std::string place = place_of(stack.frames);
    std::size_t depth = 0;
    for (const Frame& frame : stack.frames)
      if (!is_runtime(frame) && depth++ < kTellingFrames) place += describe(frame);
    places.insert(place);
  }
  return report.kind + "\n" + joined(places, "\n");
}

std::vector<Report> reports_of(const Outcome& outcome, const std::set<std::string>& known,
                               Symbols& symbols) {
  std::vector<Report> reports;
  for (const RawReport& raw : outcome.reported.reports) {
    Report report = symbolised(raw, symbols);
    if (!known.contains(identity_of(report))) reports.push_back(std::move(report));
  }
  return reports;
}

void add_crash(Report& report, const Outcome& outcome, Symbols& symbols) {
  if (outcome.reported.crash) {
    const Report crash = symbolised(report_of(*outcome.reported.crash), symbols);
    report.details.insert(report.details.end(), crash.details.begin(), crash.details.end());
    report.stacks.insert(report.stacks.end(), crash.stacks.begin(), crash.stacks.end());
  } else if (outcome.end == Outcome::End::signalled && outcome.reported.unseen.empty() &&
             std::ranges::count(preload::kCrashSignals, outcome.code) > 0) {
    report.details.push_back({"crash",
                              "its stack is not known. The thread may have blocked the signal, or "
                              "a handler may have returned to abort()"});
  }
}

std::vector<Detail> details_of(const Difference& difference) {
  constexpr const char* kEnded = "(the output has ended)";
  return {{"differs at", fmt::format("line {}", difference.line)},
          {"first run", difference.first.value_or(kEnded)},
          {"later run", difference.later.value_or(kEnded)}};
}

void add_difference(Report& report, const Difference& difference) {
  std::ranges::copy(details_of(difference), std::back_inserter(report.details));
}

std::multiset<std::string> places_of(const Report& report) {
  std::multiset<std::string> places;
  for (const Stack& stack : report.stacks) places.insert(place_of(stack.frames));
  return places;
}

std::string replay_command(const Request& request, const Disturbance& disturbance,
                           bool is_repeated) {
  std::string text = is_repeated ? "strain run --runs 1" : "strain run";
  if (request.token) text += " --schedule " + *request.token;
  if (disturbance.wakes) text += fmt::format(" --seed {}", disturbance.seed);
  if (disturbance.wakes && !disturbance.delays) text += " --no-delays";
  for (const Site& site : disturbance.sites) text += " --site " + shell_word(describe(site));
  if (request.compares_output && (request.token || disturbance.wakes)) {
    text += " --same-output";
    for (const std::string& each : request.ignored_lines)
      text += " --ignore-lines=" + shell_word(each);
  }
  if (request.timeout_seconds > 0) text += fmt::format(" --timeout {}", request.timeout_seconds);
  text += " --";
  for (const std::string& word : request.command) text += " " + shell_word(word);
  return text;
}

std::string evidence_of(const Narrowed& narrowed) {
  return fmt::format("{} of {} runs fail when disturbed there alone, and {} of {} undisturbed",
                     narrowed.failures, narrowed.trials, narrowed.undisturbed_failures,
                     narrowed.trials);
}

Report blame(const Narrowed& narrowed, Symbols& symbols, const std::string& failure) {
  const bool is_wake = std::ranges::all_of(
      narrowed.sites, [](const Site& site) { return site.injection == Injection::wake; });
  Report report{"threads", is_wake ? "spurious-wake-up" : "timing", ""};
  for (std::size_t i = 0; i < narrowed.sites.size(); ++i) {
    const auto injection = static_cast<std::size_t>(narrowed.sites[i].injection);
    report.stacks.push_back({kInjectionPhrases[injection], symbols.frames(narrowed.stacks[i])});
  }
  const char* what = failure == kPrintsDifferently ? "the output changes" : "the program fails";
  report.title =
      report.stacks.size() == 1
          ? fmt::format("{} after {} in {}", what, report.stacks[0].label,
                        place_of(report.stacks[0].frames))
          : fmt::format("{} when it is disturbed at {} sites together", what, report.stacks.size());
  report.details = {
      {"failure", "it " + failure},
      {"evidence", evidence_of(narrowed)},
      {"cause", is_wake ? "a wait may return with no notify, and this one is trusted not to"
                        : "the program counts on an order of its threads that nothing enforces"}};
  if (is_wake)
    report.details.push_back(
        {"fix", "wait with a predicate, or in a loop that tests the condition"});
  return report;
}

}  // namespace strain::fuzz::run

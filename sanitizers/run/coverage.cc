#include "sanitizers/run/coverage.h"

#include <fmt/core.h>

#include <algorithm>

#include "sanitizers/run/executable.h"

namespace strain::fuzz::run {

using State = Diagnosis::State;
using Verdict = Diagnosis::Verdict;

void Coverage::absorb(const Outcome& outcome) {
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
    result_.unseen.insert({program, obstacle.empty() ? "it did not load the checkers" : obstacle});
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

void Coverage::judge(bool is_finished, std::size_t own_failures) {
  const bool has_activity =
      result_.count(Counter::thread_starts) + result_.calls(Checker::device) > 0;
  const bool is_hidden = result_.programs == 0 || (!request_.allows_unseen && has_unseen_program_ &&
                                                   (has_hidden_program_ || !has_activity));
  if (is_hidden && result_.programs > 0)
    result_.gaps.insert("a program was not seen; if it does not matter, pass --allow-unseen");
  if (result_.programs == 0) result_.gaps.insert("no process loaded the checkers");

  for (const Checker checker : request_.checkers()) {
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
  if (result_.runs > 0 && result_.count(Counter::wake_ups) + result_.count(Counter::delays) == 0) {
    if (request_.disturbance.sites.empty()) {
      result_.notes.insert("nothing was injected, so the seeded runs were undisturbed too");
    } else {
      result_.gaps.insert("nothing was injected at --site, which holds for one build only");
    }
  }

  // That an unchecked program fails is no news to its user.
  const bool is_found = result_.findings.size() > (result_.gaps.empty() ? 0 : own_failures);
  result_.verdict = is_found                                                ? Verdict::found
                    : !is_finished                                          ? Verdict::interrupted
                    : !result_.gaps.empty()                                 ? Verdict::incomplete
                    : std::ranges::count(result_.states, State::active) > 0 ? Verdict::clean
                                                                            : Verdict::idle;
}

}  // namespace strain::fuzz::run

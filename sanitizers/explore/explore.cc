#include "strain/explore/explore.h"

#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#include "sanitizers/base/minimise.h"
#include "sanitizers/explore/crash_note.h"
#include "sanitizers/explore/schedule.h"

namespace strain::explore {
namespace {

using Departures = std::vector<Departure>;

History replay(const Departures& departures, FunctionRef<void()> test, const Options& options) {
  return run_schedule(test, *make_replayer(departures), options.max_steps);
}

/// Takes departures away from a failing schedule for as long as it fails in the same way.
class Shrinker {
 public:
  Shrinker(History failing, FunctionRef<void()> test, const Options& options)
      : best_(std::move(failing)), test_(test), options_(options) {}

  History shrink() && {
    // A sanitizer reports each error once, so no later schedule would be seen to fail.
    if (options_.shrink_attempts == 0 || best_.failure == FailureKind::kSanitizer) {
      return std::move(best_);
    }
    if (replay(best_.departures, test_, options_).failure != best_.failure) {
      best_.message +=
          "\n  note: the same schedule did not fail this way again, so the test depends on "
          "something else too";
      return std::move(best_);
    }
    try {
      while (drop_runs() || shrink_pairs()) {
      }
    } catch (const Spent&) {  // NOLINT(bugprone-empty-catch): the best so far is the result.
    }
    return std::move(best_);
  }

 private:
  struct Spent {};

  /// If it does, `candidate` becomes the departures that the run really made.
  bool improves(Departures& candidate) {
    // A livelock's schedules are each as long as a schedule can be.
    if (attempts_++ >= options_.shrink_attempts || steps_ / 20 > options_.max_steps) throw Spent();
    History history = replay(candidate, test_, options_);
    steps_ += history.steps;
    if (history.failure != best_.failure) return false;
    best_ = std::move(history);
    candidate = best_.departures;
    return true;
  }

  bool drop_runs() {
    const std::size_t before = best_.departures.size();
    minimise(best_.departures, before, [&](Departures& rest) { return improves(rest); });
    return best_.departures.size() < before;
  }

  // A switch away and the switch back only go together. "A to B, then B to C" may be "A to C".
  bool shrink_pairs() {
    for (std::size_t i = 0; i + 1 < best_.departures.size(); ++i) {
      Departures dropped = without(best_.departures, i, i + 2);
      Departures joined = without(best_.departures, i + 1, i + 2);
      joined[i].chosen = best_.departures[i + 1].chosen;
      if (improves(dropped) || improves(joined)) return true;
    }
    return false;
  }

  History best_;
  FunctionRef<void()> test_;
  const Options& options_;
  std::size_t attempts_ = 0;
  std::size_t steps_ = 0;
};

Failure shrunken(History failing, FunctionRef<void()> test, const Options& options) {
  return describe_failure(Shrinker(std::move(failing), test, options).shrink());
}

std::string token_to_replay(const Options& options) {
  const char* const from_environment = std::getenv("STRAIN_SCHEDULE");
  return from_environment && *from_environment ? from_environment : options.token;
}

Result replay_token(const std::string& token, FunctionRef<void()> test, const Options& options) {
  const Departures departures = parse_token(token);
  const History history = replay(departures, test, options);
  Result result;
  result.schedules = 1;
  result.diverged = history.departures != departures;
  if (history.failure) {
    result.failure = describe_failure(history);
  } else if (result.diverged) {
    // A pass would otherwise be taken for proof of a fix.
    std::fprintf(stderr, "strain: the token %s no longer fits the test, so another schedule ran\n",
                 format_token(departures).c_str());
  }
  return result;
}

}  // namespace

Result search(FunctionRef<void()> test, const Options& options) {
  const SignalWatch signals;
  if (const std::string token = token_to_replay(options); !token.empty()) {
    return replay_token(token, test, options);
  }
  if (options.schedules == 0) throw ValueError("explore", "Options::schedules must be at least 1");
  Result result;
  const auto strategy = make_strategy(options);
  while (!(result.exhausted = !strategy->begin()) && result.schedules < options.schedules) {
    ++result.schedules;
    History history = run_schedule(test, *strategy, options.max_steps);
    if (!history.failure) continue;
    result.failure = shrunken(std::move(history), test, options);
    break;
  }
  return result;
}

Result follow(std::span<const std::uint8_t> choices, FunctionRef<void()> test,
              const Options& options) {
  if (const std::string token = token_to_replay(options); !token.empty()) {
    return replay_token(token, test, options);
  }
  History history = run_schedule(test, *make_follower(choices, options), options.max_steps);
  Result result;
  result.schedules = 1;
  if (history.failure) result.failure = shrunken(std::move(history), test, options);
  return result;
}

}  // namespace strain::explore

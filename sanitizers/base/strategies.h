#pragma once

// The random strategies of both explorers. The one that `strain run` preloads has no heap, so they
// take their generator and their lists as parameters. `begin` is given the number of decisions that
// the schedule is likely to have, and `choose` gives an index into the candidates.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace strain::explore {

/// A point at which one thread has to be picked: to run next, or to receive a notify_one.
struct Decision {
  enum class Kind {
    /// The current thread could carry on, so any other choice preempts it.
    kPreemptible,
    /// The current thread has yielded.
    kYield,
    /// The current thread is blocked or has ended.
    kBlocked,
    kNotify,
  };

  Kind kind;
  /// The current thread, and how many decisions it has met before this one.
  std::size_t thread;
  std::size_t step;
  /// The first is the usual choice. Those from `ready` on are waiting, and would wake spuriously.
  std::span<const std::size_t> candidates;
  std::size_t ready;
};

template <typename Random>
class RandomWalk {
 public:
  RandomWalk(std::uint64_t seed, std::size_t /*preemptions*/, std::size_t wakeups)
      : random_(seed), wakeups_(wakeups) {}

  void begin(std::size_t estimate) {
    // Some bugs need a switch at nearly every step, and others a long undisturbed run.
    one_in_ = (1 + estimate / kMostSwitches) << random_.below(5);
    wakeups_left_ = wakeups_;
  }

  std::size_t choose(const Decision& decision) {
    const std::size_t asleep = decision.candidates.size() - decision.ready;
    if (asleep > 0 && wakeups_left_ > 0 && random_.below(8 * one_in_) == 0) {
      --wakeups_left_;
      return decision.ready + random_.below(asleep);
    }
    if (decision.kind == Decision::Kind::kPreemptible && random_.below(one_in_) != 0) return 0;
    return random_.below(decision.ready);
  }

 private:
  /// A long schedule gets about this many, spread over all of it.
  static constexpr std::uint64_t kMostSwitches = 4096;

  Random random_;
  std::size_t wakeups_;
  std::size_t wakeups_left_ = 0;
  std::uint64_t one_in_ = 1;
};

/// After Burckhardt and others, "A Randomized Scheduler with Probabilistic Guarantees of Finding
/// Bugs". Spurious wake-ups are placed in the same way as the priority changes.
template <typename Random, template <typename> class List>
class Pct {
 public:
  Pct(std::uint64_t seed, std::size_t preemptions, std::size_t wakeups)
      : random_(seed), changes_(preemptions), wakeups_(wakeups) {}

  void begin(std::size_t estimate) {
    const std::size_t length = std::max<std::size_t>(estimate + estimate / 4, 8);
    const auto place = [&](List<std::size_t>& points, std::size_t count) {
      points.resize(std::min(count, length));
      for (std::size_t& point : points) point = random_.below(length);
      std::sort(points.begin(), points.end(), std::greater());
    };
    place(change_at_, changes_);
    place(wake_at_, random_.below(std::min(wakeups_, length) + 1));
    priorities_.clear();
    lowest_ = 0;
    highest_ = kSpread;
    step_ = 0;
  }

  std::size_t choose(const Decision& decision) {
    if (decision.kind == Decision::Kind::kNotify) return random_.below(decision.ready);
    ++step_;
    if (take(change_at_) || decision.kind == Decision::Kind::kYield) demote(decision.thread);
    const std::size_t asleep = decision.candidates.size() - decision.ready;
    if (asleep > 0 && take(wake_at_)) {
      const std::size_t woken = decision.ready + random_.below(asleep);
      priority(decision.candidates[woken]) = ++highest_;
      return woken;
    }
    std::size_t best = 0;
    for (std::size_t i = 1; i < decision.ready; ++i) {
      const std::int64_t challenger = priority(decision.candidates[i]);
      if (challenger > priority(decision.candidates[best])) best = i;
    }
    return best;
  }

  void demote(std::size_t thread) { priority(thread) = --lowest_; }

 private:
  static constexpr std::int64_t kSpread = std::int64_t{1} << 40;

  bool take(List<std::size_t>& points) const {
    if (points.empty() || points.back() >= step_) return false;
    points.pop_back();
    return true;
  }

  std::int64_t& priority(std::size_t thread) {
    while (priorities_.size() <= thread) {
      priorities_.push_back(static_cast<std::int64_t>(random_.below(kSpread)));
    }
    return priorities_[thread];
  }

  Random random_;
  std::size_t changes_;
  std::size_t wakeups_;
  List<std::size_t> change_at_;
  List<std::size_t> wake_at_;
  List<std::int64_t> priorities_;
  std::int64_t lowest_ = 0;
  std::int64_t highest_ = 0;
  std::size_t step_ = 0;
};

}  // namespace strain::explore

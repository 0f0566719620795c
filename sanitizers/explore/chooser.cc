#include "sanitizers/explore/chooser.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "strain/base/random.h"

namespace strain::explore {
namespace {

using Kind = Decision::Kind;

template <typename Element>
using List = std::vector<Element>;

template <typename Strategy>
class Endless final : public Chooser {
 public:
  explicit Endless(const Options& options)
      : strategy_(options.seed, options.preemptions, options.spurious_wakeups) {}

  // The last schedule's length estimates this one's. The longest so far would let one schedule that
  // spun push nearly every later point past the end.
  bool begin() override {
    strategy_.begin(std::exchange(length_, 0));
    return true;
  }

  std::size_t choose(const Decision& decision) override {
    length_ += decision.kind == Kind::kNotify ? 0 : 1;
    return strategy_.choose(decision);
  }

 private:
  Strategy strategy_;
  std::size_t length_ = 0;
};

/// Depth first through the tree of decisions. A spurious wake-up counts as a preemption, and so
/// does an unusual choice after a yield, or two threads that poll would make the tree endless.
class Exhaustive final : public Chooser {
 public:
  explicit Exhaustive(const Options& options)
      : preemptions_(options.preemptions), wakeups_(options.spurious_wakeups) {}

  bool begin() override {
    if (unsteady_ || depth_ < path_.size()) {
      throw ValueError("explore", "the test did different things on the same schedule",
                       {{"fix", "build all of its state inside it, and seed any randomness"}});
    }
    while (!path_.empty() && ++path_.back().taken == path_.back().choices) path_.pop_back();
    depth_ = 0;
    preemptions_left_ = preemptions_;
    wakeups_left_ = wakeups_;
    return std::exchange(first_, false) || !path_.empty();
  }

  std::size_t choose(const Decision& decision) override {
    const bool free = decision.kind == Kind::kBlocked || decision.kind == Kind::kNotify;
    std::size_t choices = free ? decision.ready : 1;
    if (preemptions_left_ > 0) {
      choices = wakeups_left_ > 0 ? decision.candidates.size() : decision.ready;
    }
    if (choices == 1) return 0;
    if (depth_ == path_.size()) path_.push_back({0, choices});
    const Branch branch = path_[depth_++];
    if (branch.choices != choices) unsteady_ = true;
    if (unsteady_) return 0;
    if (branch.taken >= decision.ready) --wakeups_left_;
    if (branch.taken >= (free ? decision.ready : 1)) --preemptions_left_;
    return branch.taken;
  }

 private:
  struct Branch {
    std::size_t taken;
    std::size_t choices;
  };

  std::size_t preemptions_;
  std::size_t wakeups_;
  std::vector<Branch> path_;
  std::size_t depth_ = 0;
  std::size_t preemptions_left_ = 0;
  std::size_t wakeups_left_ = 0;
  bool first_ = true;
  bool unsteady_ = false;
};

class Follower final : public Chooser {
 public:
  Follower(std::span<const std::uint8_t> bytes, const Options& options)
      : bytes_(bytes), wakeups_left_(options.spurious_wakeups) {}

  bool begin() override { return true; }

  std::size_t choose(const Decision& decision) override {
    const std::size_t choices = wakeups_left_ > 0 ? decision.candidates.size() : decision.ready;
    if (choices == 1 || bytes_.empty()) return 0;
    const std::size_t choice = bytes_.front() % choices;
    bytes_ = bytes_.subspan(1);
    if (choice >= decision.ready) --wakeups_left_;
    return choice;
  }

 private:
  std::span<const std::uint8_t> bytes_;
  std::size_t wakeups_left_;
};

class Replayer final : public Chooser {
 public:
  explicit Replayer(std::span<const Departure> departures) {
    for (const Departure& one : departures) chosen_[{one.thread, one.step}] = one.chosen;
  }

  bool begin() override { return true; }

  std::size_t choose(const Decision& decision) override {
    const auto planned = chosen_.find({decision.thread, decision.step});
    if (planned == chosen_.end()) return 0;
    const auto candidates = decision.candidates;
    const auto found = std::find(candidates.begin(), candidates.end(), planned->second);
    return found == candidates.end() ? 0 : found - candidates.begin();
  }

 private:
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> chosen_;
};

}  // namespace

std::unique_ptr<Chooser> make_strategy(const Options& options) {
  switch (options.strategy) {
    case Strategy::kRandom:
      return std::make_unique<Endless<RandomWalk<Random>>>(options);
    case Strategy::kPct:
      return std::make_unique<Endless<Pct<Random, List>>>(options);
    case Strategy::kExhaustive:
      return std::make_unique<Exhaustive>(options);
  }
  throw ValueError("explore", "the strategy is unknown");
}

std::unique_ptr<Chooser> make_follower(std::span<const std::uint8_t> bytes,
                                       const Options& options) {
  return std::make_unique<Follower>(bytes, options);
}

std::unique_ptr<Chooser> make_replayer(std::span<const Departure> departures) {
  return std::make_unique<Replayer>(departures);
}

}  // namespace strain::explore

// Makes the decisions of an explored run, and records them for the command.

#include <mutex>
#include <optional>

#include "sanitizers/run/preload/turns/stage.h"

namespace strain::preload::turns {
namespace {

constexpr std::size_t kPreemptions = 2;
constexpr std::size_t kSpuriousWakeUps = 2;

class Random {
 public:
  explicit Random(std::uint64_t seed) : seed_(seed) {}
  std::uint64_t below(std::uint64_t bound) { return mix(seed_, ++drawn_) % bound; }

 private:
  std::uint64_t seed_;
  std::uint64_t drawn_ = 0;
};

/// As much of std::vector as the strategies use. Later threads share the places of earlier ones.
template <typename Element>
class List {
 public:
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Element* begin() { return items_.data(); }
  Element* end() { return items_.data() + size_; }
  Element& operator[](std::size_t index) { return items_[index % items_.size()]; }
  Element& back() { return (*this)[size_ - 1]; }
  void push_back(Element item) { (*this)[size_++] = item; }
  void pop_back() { --size_; }
  void resize(std::size_t size) { size_ = size; }
  void clear() { size_ = 0; }

 private:
  std::array<Element, kMostActors> items_;
  std::size_t size_ = 0;
};

constinit std::optional<explore::Pct<Random, List>> pct;
constinit std::optional<explore::RandomWalk<Random>> walk;

std::size_t follow(const Decision& decision) {
  const Schedule& schedule = channel()->settings.schedule;
  const std::span planned(schedule.departures.data(), schedule.departure_count);
  const Departure here = {static_cast<std::uint32_t>(decision.thread),
                          static_cast<std::uint32_t>(decision.step), 0};
  const auto found = std::ranges::lower_bound(planned, here);
  if (found == planned.end() || found->thread != here.thread || found->step != here.step) return 0;
  const auto chosen = std::ranges::find(decision.candidates, found->chosen);
  return chosen == decision.candidates.end() ? 0 : chosen - decision.candidates.begin();
}

void record(const Decision& decision) {
  Turns& turns = channel()->turns;
  const std::uint64_t number = turns.decision_count++;
  if (number >= turns.decisions.size()) return;
  Turns::Decision& kept = turns.decisions[number];
  kept.kind = static_cast<std::uint8_t>(decision.kind);
  kept.count = std::min(decision.candidates.size(), kept.candidates.size());
  kept.ready = std::min<std::size_t>(decision.ready, kept.count);
  kept.thread = decision.thread;
  kept.step = decision.step;
  std::copy_n(decision.candidates.begin(), kept.count, kept.candidates.begin());
}

}  // namespace

void begin_choosing(std::uint64_t seed) {
  const Schedule& schedule = channel()->settings.schedule;
  pct.reset();
  walk.reset();
  if (schedule.strategy == Strategy::pct)
    pct.emplace(seed, kPreemptions, kSpuriousWakeUps).begin(schedule.length);
  if (schedule.strategy == Strategy::random)
    walk.emplace(seed, kPreemptions, kSpuriousWakeUps).begin(schedule.length);
}

std::size_t choose(const Decision& decision) {
  count(Counter::decisions);
  record(decision);
  Turns& turns = channel()->turns;
  if (turns.departure_count >= turns.departures.size()) return 0;
  const std::size_t index = pct    ? pct->choose(decision)
                            : walk ? walk->choose(decision)
                                   : follow(decision);
  if (index == 0) return 0;
  if (const std::uint32_t number = turns.departure_count++; number < turns.departures.size()) {
    turns.departures[number] = {static_cast<std::uint32_t>(decision.thread),
                                static_cast<std::uint32_t>(decision.step),
                                static_cast<std::uint32_t>(decision.candidates[index])};
  }
  return index;
}

void demote(const Actor& actor) {
  if (pct) pct->demote(actor.name);
}

/// For a fuzz target, which calls it before its engine starts a thread, and again before each
/// schedule. The same seeds give the same schedules, in a process that does the same.
STRAIN_INTERPOSE void strain_next_schedule(std::uint64_t seed) {
  Channel& own = *go_alone();
  if (!is_alone()) return;
  const Undisturbed undisturbed;
  const std::lock_guard lock(stage.lock);
  own.settings.seed = seed;
  own.settings.schedule.strategy = seed % 2 == 0 ? Strategy::pct : Strategy::random;
  own.settings.schedule.length = own.turns.decision_count.exchange(0);
  own.settings.schedule.patience_microseconds = 2'000'000;
  own.turns.departure_count = 0;
  own.turns.threads = 0;
  for (Actor* actor : stage.actors()) actor->name = own.turns.threads++;
  begin_choosing(seed);
}

}  // namespace strain::preload::turns

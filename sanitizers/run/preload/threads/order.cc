#include "sanitizers/run/preload/threads/order.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/threads/drive.h"
#include "sanitizers/run/preload/threads/lineage.h"

namespace strain::preload {
namespace {

/// A report has a letter for each lock.
constexpr std::size_t kLongestCycle = 26;
constexpr std::size_t kMostSteps = 4096;
/// For one pair of locks, with different threads, stacks or gates.
constexpr std::size_t kMostVariants = 64;
constexpr std::size_t kMostEdges = 1 << 16;
constexpr std::size_t kBuckets = 1 << 14;
constexpr std::size_t kMostCycles = 256;
/// For cycles with the same stacks.
constexpr std::uint8_t kMostLockSets = 2;

/// A thread wanted one lock while it held another.
struct Step {
  std::uint32_t thread;
  const Stack* held_stack;
  const Stack* wanted_stack;

  bool has_stacks_of(const Step& other) const {
    return held_stack == other.held_stack && wanted_stack == other.wanted_stack;
  }
};

constexpr const char* kCycleTitle =
    "threads lock mutexes in orders that can deadlock, one of them in {2}";

void add_step(Report& report, const Step& step, std::size_t index, std::size_t length) {
  if (index == 0)
    report.detail("fix", "lock them in one order everywhere, or together with std::scoped_lock");
  report
      .stack(step.held_stack, "thread %u holds mutex %c", step.thread,
             static_cast<int>('A' + index))
      .stack(step.wanted_stack, "and then locks mutex %c",
             static_cast<int>('A' + ((index + 1) % length)));
}

/// The outermost locks that a thread held.
struct Gates {
  std::array<Claim, 8> claims;
  std::uint8_t count;

  bool operator==(const Gates&) const = default;
  std::span<const Claim> all() const { return {claims.data(), count}; }

  bool excludes(const Gates& other) const {
    for (const Claim& own : all()) {
      for (const Claim& theirs : other.all())
        if (own.conflicts_with(theirs)) return true;
    }
    return false;
  }
};

struct Edge {
  Claim held;
  Claim wanted;
  Step step;
  Gates gates;
  Moment moment;
  /// How another run finds this step, and the thread's way to it.
  Course course;
  Point outermost;
  Point nesting;
  Stopped stopped;
  std::int64_t time = 0;
  Edge* next_by_held = nullptr;
  Edge* next_by_pair = nullptr;

  bool repeats(const Edge& other) const {
    return held == other.held && wanted == other.wanted && step.thread == other.step.thread &&
           step.has_stacks_of(other.step) && course == other.course && stopped == other.stopped &&
           gates == other.gates;
  }

  bool can_overlap(const Edge& other) const {
    return step.thread != other.step.thread && !gates.excludes(other.gates) &&
           !precedes(moment, other.moment) && !precedes(other.moment, moment);
  }
};

/// The first edge is the newest.
using Cycle = std::span<const Edge* const>;

/// Whether a thread was held at its step, and the last step came only once it was let go.
bool is_kept_apart(Cycle cycle) {
  const auto was_stopped = [](const Edge* edge) { return edge->stopped == Stopped::here; };
  return cycle[0]->stopped != Stopped::before && std::ranges::any_of(cycle.subspan(1), was_stopped);
}

void send(Cycle cycle) {
  Report report(Checker::threads, "lock-cycle", kCycleTitle);
  for (std::size_t i = 0; i < cycle.size(); ++i) {
    const Edge& edge = *cycle[i];
    add_step(report, edge.step, i, cycle.size());
    const Point& since = edge.course.since;
    report.field("step", "%lx %lx %lx %lx %lx %lx %lx %lx", edge.time, edge.course.thread,
                 since.stack, since.visit, edge.outermost.stack, edge.outermost.visit,
                 edge.nesting.stack, edge.nesting.visit);
  }
  if (is_kept_apart(cycle)) report.field("kept-apart", "yes");
  report.send_again();
}

/// Lets few cycles with the same set of stacks through, since each costs the command several runs.
class Sieve {
 public:
  bool admits(Cycle cycle) {
    std::uint64_t stacks = is_kept_apart(cycle) ? 1 : 0;
    std::uint64_t locks = 0;
    for (std::size_t i = 0; i < cycle.size(); ++i) {
      const Step& step = cycle[i]->step;
      const auto is_alike = [&](const Edge* other) { return other->step.has_stacks_of(step); };
      if (std::ranges::none_of(cycle.first(i), is_alike)) {
        stacks += mix(reinterpret_cast<std::uintptr_t>(step.held_stack),
                      reinterpret_cast<std::uintptr_t>(step.wanted_stack));
      }
      locks += mix(cycle[i]->held.id, 0);
    }
    std::size_t alike = 0;
    for (const Key& key : std::span(keys_.data(), used_)) {
      if (key.stacks == stacks && (key.locks == locks || ++alike == kMostLockSets)) return false;
    }
    if (used_ < keys_.size()) {
      keys_[used_++] = {stacks, locks};
      return true;
    }
    if (!is_full_) cannot_see(Checker::threads, "there are over %zu possible lock cycles", used_);
    is_full_ = true;
    return false;
  }

 private:
  struct Key {
    std::uint64_t stacks;
    std::uint64_t locks;
  };

  std::array<Key, kMostCycles> keys_ = {};
  std::size_t used_ = 0;
  bool is_full_ = false;
};

class Graph {
 public:
  void add(const Edge& edge) {
    if (used_ == edges_.size()) forget();
    Edge* place = place_for(edge);
    if (place == nullptr) return;
    Edge kept = edge;
    kept.time = microseconds_on(CLOCK_MONOTONIC);
    kept.next_by_pair = place->next_by_pair;
    kept.next_by_held = place->next_by_held;
    *place = kept;
    was_wanted(edge.wanted.id) = true;
    if (!was_wanted(edge.held.id)) return;

    path_[0] = place;
    steps_left_ = kMostSteps;
    search(1);
    if (steps_left_ > 0 || has_given_up_) return;
    has_given_up_ = true;
    note(Checker::threads, "a search for cycles of three or more locks ended after %zu steps",
         kMostSteps);
  }

  /// Changes when the graph starts afresh.
  std::uint32_t epoch() const { return epoch_.load(std::memory_order_relaxed); }

 private:
  bool& was_wanted(LockId id) { return was_wanted_[mix(id, 0) % was_wanted_.size()]; }
  Edge*& by_pair(LockId held, LockId wanted) { return by_pair_[mix(held, wanted) % kBuckets]; }
  Edge*& by_held(LockId held) { return by_held_[mix(held, 0) % kBuckets]; }

  /// Nothing says which mutexes have died, so a full graph is mostly dead ones.
  void forget() {
    by_held_.fill(nullptr);
    by_pair_.fill(nullptr);
    was_wanted_.fill(false);
    used_ = 0;
    if (epoch_++ == 0)
      note(Checker::threads, "lock cycles were sought within each %zu nestings, not across them",
           kMostEdges);
  }

  /// Null if the graph has the edge. When a pair of locks has too many, the oldest gives way, and
  /// if possible the oldest with the same stacks.
  Edge* place_for(const Edge& edge) {
    const auto rank = [&](const Edge* each) {
      return std::pair(!each->step.has_stacks_of(edge.step), each->time);
    };
    Edge*& first = by_pair(edge.held.id, edge.wanted.id);
    Edge* oldest = nullptr;
    std::size_t variants = 0;
    for (Edge* each = first; each != nullptr; each = each->next_by_pair) {
      if (each->held.id != edge.held.id || each->wanted.id != edge.wanted.id) continue;
      if (each->repeats(edge)) return nullptr;
      ++variants;
      if (oldest == nullptr || rank(each) < rank(oldest)) oldest = each;
    }
    if (variants == kMostVariants) return oldest;
    Edge* fresh = &edges_[used_++];
    fresh->next_by_pair = std::exchange(first, fresh);
    fresh->next_by_held = std::exchange(by_held(edge.held.id), fresh);
    return fresh;
  }

  bool can_follow(const Edge& edge, std::size_t length) const {
    const auto can_overlap = [&](const Edge* other) { return other->can_overlap(edge); };
    return edge.held.conflicts_with(path_[length - 1]->wanted) &&
           std::all_of(path_.begin(), path_.begin() + length, can_overlap);
  }

  void search(std::size_t length) {
    const LockId from = path_[length - 1]->wanted.id;
    const Claim goal = path_[0]->held;
    // The edges that close the cycle come first, since a busy mutex has very many others.
    for (const Edge* edge = by_pair(from, goal.id); edge != nullptr; edge = edge->next_by_pair) {
      if (!edge->wanted.conflicts_with(goal) || !can_follow(*edge, length)) continue;
      path_[length] = edge;
      if (const Cycle cycle(path_.data(), length + 1); sieve_.admits(cycle)) send(cycle);
    }
    if (length + 1 == kLongestCycle) return;
    for (const Edge* edge = by_held(from); edge != nullptr && steps_left_ > 0;
         edge = edge->next_by_held) {
      --steps_left_;
      if (edge->wanted.id == goal.id || !can_follow(*edge, length)) continue;
      path_[length] = edge;
      search(length + 1);
    }
  }

  std::array<Edge, kMostEdges> edges_ = {};
  std::size_t used_ = 0;
  std::array<Edge*, kBuckets> by_held_ = {};
  std::array<Edge*, kBuckets> by_pair_ = {};
  std::array<bool, 4 * kMostEdges> was_wanted_ = {};
  std::atomic<std::uint32_t> epoch_ = 0;
  std::array<const Edge*, kLongestCycle> path_ = {};
  std::size_t steps_left_ = 0;
  bool has_given_up_ = false;
  Sieve sieve_;
};

constinit SpinLock graph_lock;
constinit Graph graph;

/// The hold by which the thread keeps another from its claim.
const Hold* hold_against(Thread& thread, Claim claim) {
  for (const Hold& hold : thread.holds())
    if (thread.is_holding(hold) && hold.claim.conflicts_with(claim)) return &hold;
  return nullptr;
}

/// Fills `ring` from its end with threads that wait for `blocker`, until one holds `wanted`. Going
/// this way round, each thread is known to be blocked before its holds are read.
std::size_t find_ring(Thread& blocker, Claim wanted, std::array<Step, kLongestCycle>& ring,
                      std::size_t at) {
  ring[at] = {blocker.number, nullptr, blocker.awaited_stack};
  if (const Hold* hold = hold_against(blocker, wanted)) {
    ring[at].held_stack = hold->stack;
    return at;
  }
  for (Thread* other = first_thread(); other != nullptr && at > 0; other = other->next) {
    const Claim awaited = {other->awaited, other->is_awaited_shared};
    const Hold* hold =
        awaited.id == 0 || other == &blocker ? nullptr : hold_against(blocker, awaited);
    if (hold == nullptr || hold->is_inherited || other->awaited != awaited.id) continue;
    ring[at].held_stack = hold->stack;
    const std::size_t start = find_ring(*other, wanted, ring, at - 1);
    if (start < ring.size()) return start;
  }
  return ring.size();
}

}  // namespace

void await(const Attempt& attempt) {
  Thread& thread = *attempt.thread;
  thread.start_awaiting(attempt.claim, attempt.stack);
  const auto may_block_another = [&](const Hold& hold) {
    return thread.is_holding(hold) && may_be_awaited(hold.claim.id);
  };
  if (std::ranges::none_of(thread.holds(), may_block_another)) return;
  std::array<Step, kLongestCycle> ring = {};
  const std::size_t start = find_ring(thread, attempt.claim, ring, ring.size() - 1);
  if (start == ring.size()) return;
  const bool is_driven = channel()->settings.stop_count > 0;
  Report report(Checker::threads, "lock-cycle",
                is_driven ? kCycleTitle : "threads are deadlocked, one of them in {2}");
  for (std::size_t i = start; i < ring.size(); ++i)
    add_step(report, ring[i], i - start, ring.size() - start);
  report.stuck().send();
}

void note_nesting(const Attempt& attempt) {
  Thread& thread = *attempt.thread;
  const auto is_other = [&](const Hold& hold) {
    return hold.lock != nullptr && hold.claim.id != attempt.claim.id;
  };
  Edge edge;
  edge.stopped = stop_at_nesting(attempt.point);
  edge.course = own_course();
  std::uint64_t hash = mix(attempt.claim.id, (std::uint64_t{graph.epoch()} << 32) | thread.number);
  hash = mix(hash + attempt.point.stack, edge.course.since.stack + edge.course.since.visit);
  for (const Hold& hold : thread.holds())
    if (is_other(hold)) hash = mix(hash, hold.claim.id + hold.point.stack);
  std::uint64_t& seen = thread.nestings[hash % thread.nestings.size()];
  if (seen == hash && edge.stopped != Stopped::here) return;
  seen = hash;

  edge.wanted = attempt.claim;
  edge.nesting = attempt.point;
  edge.moment = this_moment();
  edge.outermost = {};
  edge.gates = {};
  for (const Hold& hold : thread.holds()) {
    if (!is_other(hold) || edge.gates.count == edge.gates.claims.size()) continue;
    if (edge.gates.count == 0) edge.outermost = hold.point;
    edge.gates.claims[edge.gates.count++] = hold.claim;
  }
  const std::lock_guard lock(graph_lock);
  for (const Hold& hold : thread.holds()) {
    if (!is_other(hold) || hold.stack == nullptr) continue;
    edge.held = hold.claim;
    edge.step = {thread.number, hold.stack, attempt.stack};
    graph.add(edge);
  }
}

}  // namespace strain::preload

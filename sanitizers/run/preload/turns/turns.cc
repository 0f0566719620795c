#include "sanitizers/run/preload/turns/turns.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <climits>
#include <mutex>
#include <new>
#include <utility>

#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/threads/thread.h"
#include "sanitizers/run/preload/turns/stage.h"

namespace strain::preload::turns {
namespace {

using State = Actor::State;
using Kind = Decision::Kind;

/// A thread that could run gets the turn after this many points, so that polling starves nobody.
constexpr std::uint64_t kMostPointsWaited = 2000;
constexpr std::uint32_t kMostTraced = 5000;
constexpr long kDozeMicroseconds = 100'000;

constinit pthread_key_t exit_key = 0;
constinit bool is_prepared = false;
constinit std::atomic<std::uint32_t> traced = 0;
/// The latest decision's.
constinit std::array<Actor*, kMostActors> candidates = {};
constinit std::array<std::size_t, kMostActors> names = {};

bool is_over(const Actor& actor) {
  const Wait& wait = actor.wait;
  const auto word = [&] {
    return __atomic_load_n(static_cast<const std::uint32_t*>(wait.object), __ATOMIC_ACQUIRE);
  };
  if (actor.is_woken || actor.is_interrupted) return true;
  // glibc's mutex starts with its owner's word, and its semaphore with its value.
  if (wait.what == Wait::For::mutex) return word() == 0 || (word() & FUTEX_OWNER_DIED) != 0;
  if (wait.what == Wait::For::semaphore) return word() != 0;
  if (wait.what == Wait::For::futex) return word() != wait.expected;
  return wait.what == Wait::For::thread &&
         static_cast<const Actor*>(wait.object)->state == State::ended;
}

bool is_ready(const Actor& actor) {
  return actor.state == State::ready || (actor.state == State::blocked && is_over(actor));
}

bool is_due(const Actor& actor) {
  return actor.state == State::blocked && actor.wait.deadline != 0 &&
         actor.wait.deadline <= microseconds_on(CLOCK_MONOTONIC);
}

Actor* first_due() {
  Actor* first = nullptr;
  for (Actor* each : stage.actors()) {
    if (is_due(*each) && (first == nullptr || each->wait.deadline < first->wait.deadline))
      first = each;
  }
  return first;
}

/// Adds those that `fits` to the first `count` candidates, in a circle from `current` on.
template <typename Fits>
std::size_t add_others(std::size_t count, const Actor* current, Fits fits) {
  const std::span<Actor*> all = stage.actors();
  const std::size_t start =
      std::ranges::find_if(
          all,
          [&](const Actor* each) { return current == nullptr || each->name > current->name; }) -
      all.begin();
  for (std::size_t k = 0; k < all.size(); ++k) {
    Actor* const each = all[(start + k) % all.size()];
    if (each != current && fits(*each)) candidates[count++] = each;
  }
  return count;
}

std::size_t pick(Actor& current, Kind kind, std::size_t count, std::size_t ready) {
  if (count == 1) return 0;
  for (std::size_t k = 0; k < count; ++k) names[k] = candidates[k]->name;
  return choose({kind, current.name, current.step++, {names.data(), count}, ready});
}

void rouse(Actor& actor) { next().syscall(SYS_futex, &actor.turn, long{FUTEX_WAKE_PRIVATE}, 1L); }

/// `chosen` is null if no thread can run.
void give_turn(Actor* chosen, Actor* from) {
  if (from != nullptr) from->since = stage.points;
  stage.holder = chosen;
  if (chosen != nullptr) chosen->state = State::running;
  const Actor* const watcher = stage.watcher;
  if (from != nullptr && from == self && from->is_parked()) {
    stage.watcher = from;
  } else if (watcher == nullptr || !watcher->is_parked()) {
    const auto parked = std::ranges::find_if(stage.actors(), &Actor::is_parked);
    stage.watcher = parked == stage.actors().end() ? nullptr : *parked;
    if (stage.watcher != nullptr) rouse(*stage.watcher);
  }
  if (chosen == nullptr) return;
  if (chosen != from) count(Counter::switches);
  chosen->turn = 1;
  if (chosen != self) rouse(*chosen);
}

/// One line of the trace.
struct Switch {
  const char* what;
  const char* place = "";
  const Actor* to = nullptr;
  bool is_chosen = false;
  bool is_spurious = false;
};

void trace(const Actor& from, const Switch& change) {
  if (!channel()->settings.schedule.is_traced || change.to == nullptr || traced++ >= kMostTraced)
    return;
  const Guard guard;
  Message("switch")
      .add("text", "thread %u %s%s", from.number, change.what, change.place)
      .add("then", "thread %u %s", change.to->number,
           change.is_spurious ? "wakes spuriously" : "runs")
      .add("chosen", "%s", change.is_chosen ? "yes" : "")
      .add_frames(from.stack)
      .send();
}

/// Lets the schedule pick who follows `current`, which has just become ready, blocked or ended.
void decide(Actor& current, Kind kind, Switch change) {
  ++stage.points;
  if (stage.is_frozen)
    return give_turn(current.state == State::ready ? &current : nullptr, &current);
  const auto is_starved = [](const Actor& each) {
    return stage.points - each.since > kMostPointsWaited && (is_ready(each) || is_due(each));
  };
  std::size_t index = 0;
  if (add_others(0, &current, is_starved) > 0) {
    demote(current);
  } else {
    candidates[0] = &current;
    std::size_t ready = add_others(kind == Kind::kPreemptible ? 1 : 0, &current, is_ready);
    // A timeout comes only when nothing else can happen, as it would on a fast machine.
    if (Actor* const due = ready == 0 ? first_due() : nullptr) candidates[ready++] = due;
    if (kind == Kind::kYield || (kind == Kind::kBlocked && is_ready(current)))
      candidates[ready++] = &current;
    const auto may_wake = [](const Actor& each) {
      return each.state == State::blocked && each.wait.what == Wait::For::condition &&
             !is_over(each) && !is_due(each);
    };
    if (ready == 0) return give_turn(nullptr, &current);
    // A thread that has only just begun to wait may wake at once, too.
    std::size_t count = kind == Kind::kYield ? ready : add_others(ready, &current, may_wake);
    if (may_wake(current)) candidates[count++] = &current;
    index = pick(current, kind, count, ready);
    change.is_chosen = index != 0;
    change.is_spurious = index >= ready;
  }
  Actor* const chosen = candidates[index];
  if (change.is_spurious) {
    chosen->is_woken = true;
    count(Counter::wake_ups);
  }
  change.to = chosen;
  if (chosen != &current || change.is_chosen) trace(current, change);
  give_turn(chosen, &current);
}

/// Takes the lock once the calling thread has the turn, which it lacks if it was outside.
class Entry {
 public:
  explicit Entry(const Stack* stack) : actor_(*self) {
    stage.lock.lock();
    actor_.stack = stack;
    if (actor_.state != State::outside) return;
    actor_.state = State::ready;
    stage.watcher = &actor_;
    if (stage.holder == nullptr) move_on(nullptr);
    stage.lock.unlock();
    park(actor_);
    stage.lock.lock();
  }
  ~Entry() { errno = errno_; }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  /// Frees the lock, after the decision.
  void pass(State state, Kind kind, const Switch& change) {
    actor_.state = state;
    decide(actor_, kind, change);
    stage.lock.unlock();
  }

 private:
  int errno_ = errno;
  Undisturbed undisturbed_;
  Actor& actor_;
};

void remove(Actor& actor) {
  actor.state = State::ended;
  stage.count = std::ranges::remove(stage.actors(), &actor).begin() - stage.actors().begin();
}

// The destructors of other keys may take locks, so this one asks to be called again after them.
void at_thread_exit(void* rounds) {
  if (self == nullptr) return;
  if (auto* const left = static_cast<char*>(rounds) - 1;
      left != reinterpret_cast<char*>(&exit_key)) {
    pthread_setspecific(exit_key, left);
    return;
  }
  {
    Entry entry(nullptr);
    remove(*self);
    entry.pass(State::ended, Kind::kBlocked, {"ends"});
  }
  self = nullptr;
}

void adopt(Actor& actor) {
  self = &actor;
  actor.id = gettid();
  pthread_setspecific(exit_key,
                      reinterpret_cast<char*>(&exit_key) + PTHREAD_DESTRUCTOR_ITERATIONS - 1);
  let_watcher_signal();
}

Actor* new_actor(std::uint32_t number) {
  void* const memory = allocate(sizeof(Actor));
  if (memory == nullptr) return nullptr;
  auto* actor = new (memory) Actor{};
  actor->name = channel()->turns.threads++;
  actor->number = number;
  actor->since = stage.points;
  return actor;
}

void in_forked_child() {
  new (&stage) Stage{};
  self = nullptr;
}

/// The thread that starts a process's second one becomes the first to take turns.
void start_taking_turns() {
  if (!std::exchange(is_prepared, true)) {
    pthread_key_create(&exit_key, at_thread_exit);
    pthread_atfork(nullptr, nullptr, in_forked_child);
    prepare_watching();
  }
  Actor* const first = new_actor(thread_number());
  if (first == nullptr) return;
  begin_choosing(mix(channel()->settings.seed, first->name));
  first->handle = pthread_self();
  first->state = State::running;
  stage.holder = stage.all[stage.count++] = first;
  adopt(*first);
}

}  // namespace

bool can_another_run() {
  return first_due() != nullptr ||
         std::ranges::any_of(stage.actors(), [](const Actor* each) { return is_ready(*each); });
}

void move_on(Actor* from) {
  ++stage.points;
  Actor* chosen = add_others(0, from, is_ready) > 0 ? candidates[0] : first_due();
  if (chosen == nullptr && from != nullptr && from->state == State::ready) chosen = from;
  if (from != nullptr) demote(*from);
  give_turn(chosen, from);
}

void park(Actor& actor, bool is_interruptible) {
  for (long wait = 100; actor.turn.exchange(0) == 0;) {
    const long microseconds = stage.watcher == &actor ? wait : kDozeMicroseconds;
    const timespec time = {0, microseconds * 1000};
    const long result = next().syscall(SYS_futex, &actor.turn, long{FUTEX_WAIT_PRIVATE}, 0L, &time);
    if (result != 0 && errno == EINTR && !actor.was_signalled.exchange(false) && is_interruptible) {
      const std::lock_guard lock(stage.lock);
      actor.is_interrupted = true;
    }
    if (actor.turn == 0 && stage.watcher == &actor) wait = watch();
  }
}

void set_aside(const char* what) {
  const Stack* stack = nullptr;
  if (channel()->settings.schedule.is_traced) {
    const Guard guard;
    stack = capture_stack();
  }
  const Entry entry(stack);
  self->state = State::ready;
  if (add_others(0, self, is_ready) > 0) trace(*self, {what, "", candidates[0]});
  move_on(self);
  stage.lock.unlock();
  park(*self);
}

bool is_exploring() {
  return channel() != nullptr && channel()->settings.schedule.strategy != Strategy::none;
}

bool is_taking_turns() { return self != nullptr && !self->is_inside && !Guard::is_held(); }

Actor* announce(std::uint32_t number) {
  if (!is_exploring()) return nullptr;
  if (stage.count == 0) start_taking_turns();
  if (self == nullptr || stage.count == kMostActors) {
    note_escape("a thread runs freely, since its starter does or since too many are alive");
    return nullptr;
  }
  return new_actor(number);
}

void admit(Actor* actor, const pthread_t* handle) {
  if (actor == nullptr || handle == nullptr) return;
  const Entry entry(nullptr);
  actor->handle = *handle;
  stage.all[stage.count++] = actor;
  if (stage.watcher == nullptr) {
    stage.watcher = actor;
    rouse(*actor);
  }
  stage.lock.unlock();
}

void begin(Actor* actor) {
  if (actor == nullptr) return;
  actor->is_inside = true;
  adopt(*actor);
  park(*actor);
  actor->is_inside = false;
}

void offer(const char* place, const Stack* stack) {
  if (self == nullptr || self->is_inside) return;
  Entry entry(stack);
  entry.pass(State::ready, Kind::kPreemptible, {"is preempted ", place});
  park(*self);
}

const Stack* offer_at(const char* place, const void* caller) {
  const Stack* stack = stack_at(caller);
  if (is_taking_turns()) offer(place, stack);
  return stack;
}

const Stack* stack_at(const void* caller) {
  if (!is_taking_turns()) return nullptr;
  Call call(caller);
  return call ? call.stack() : nullptr;
}

const Stack* latest_stack() { return self->stack; }

void give_way(const char* what, const Stack* stack) {
  Entry entry(stack);
  entry.pass(State::ready, Kind::kYield, {what});
  park(*self);
}

Woken block(const Wait& wait, const Stack* stack, pthread_mutex_t* released) {
  Actor& actor = *self;
  Entry entry(stack);
  actor.wait = wait;
  actor.is_woken = actor.is_interrupted = false;
  if (released != nullptr) next().pthread_mutex_unlock(released);
  entry.pass(State::blocked, Kind::kBlocked, {words_for(wait)});
  park(actor, wait.what == Wait::For::time || wait.what == Wait::For::semaphore);
  if (actor.is_interrupted) return Woken::by_signal;
  const bool is_late = wait.deadline != 0 && wait.deadline <= microseconds_on(CLOCK_MONOTONIC);
  return is_late && !is_over(actor) ? Woken::by_timeout : Woken::properly;
}

int wake(const void* object, int most) {
  if (!is_exploring() || (self != nullptr && self->is_inside)) return 0;
  const Undisturbed undisturbed;
  const std::lock_guard lock(stage.lock);
  const std::size_t count = add_others(0, nullptr, [&](const Actor& each) {
    return each.state == State::blocked && each.wait.object == object && !each.is_woken;
  });
  const bool has_choice = most == 1 && count > 1 && self != nullptr && self == stage.holder;
  if (const std::size_t index = has_choice ? pick(*self, Kind::kNotify, count, count) : 0) {
    std::swap(candidates[0], candidates[index]);
    trace(*self, {"notifies", "", candidates[0], true});
  }
  const int woken = std::min(most, static_cast<int>(count));
  for (int k = 0; k < woken; ++k) candidates[k]->is_woken = true;
  return woken;
}

const Actor* actor_of(pthread_t handle) {
  const Undisturbed undisturbed;
  const std::lock_guard lock(stage.lock);
  const auto found = std::ranges::find(stage.actors(), handle, &Actor::handle);
  return found == stage.actors().end() || *found == self ? nullptr : *found;
}

void interrupt(pthread_t handle) {
  const Undisturbed undisturbed;
  const std::lock_guard lock(stage.lock);
  for (Actor* each : stage.actors()) each->is_interrupted |= each->handle == handle;
}

void freeze() {
  if (self == nullptr) return;
  self->is_inside = true;
  stage.is_frozen = true;
}

Undisturbed::Undisturbed() : was_inside_(self != nullptr && self->is_inside.exchange(true)) {}

Undisturbed::~Undisturbed() {
  if (self != nullptr) self->is_inside = was_inside_;
}

}  // namespace strain::preload::turns

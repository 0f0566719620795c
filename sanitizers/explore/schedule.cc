#include "sanitizers/explore/schedule.h"

#include <fmt/core.h>

#include <exception>
#include <string>
#include <thread>
#include <vector>

#include "sanitizers/explore/annotations.h"
#include "sanitizers/explore/crash_note.h"
#include "sanitizers/explore/turn_taker.h"

namespace strain::explore {
namespace {

using Status = Actor::Status;
using strain::detail::StateType;

void* find_state(const std::vector<StateSlot>& slots, const StateType& type) {
  for (const StateSlot& slot : slots) {
    if (slot.type == &type) return slot.value;
  }
  return nullptr;
}

// Until a process starts its second thread, libstdc++ counts shared_ptr's references without
// atomics. Between fibers that is safe, but TSan would report it.
void leave_single_threaded_mode() {
  [[maybe_unused]] static const bool left = (std::thread([] {}).join(), true);
}

/// What each operation of the sync layer means when threads take turns.
class Schedule final : public strain::detail::Scheduler {
 public:
  Schedule(FunctionRef<void()> test, Chooser& chooser, std::size_t max_steps)
      : test_(test), turns_(world_, chooser, max_steps) {}

  History run() {
    const Unwatched unwatched;
    const CrashNote note(turns_.history.departures);
    turns_.spawn([](void* self) { static_cast<Schedule*>(self)->main_thread(); }, this, {});
    strain::detail::scheduler = this;
    turns_.run();
    strain::detail::scheduler = nullptr;
    for (const StateSlot& slot : states_) excuse_leak(slot.value);
    if (note.report()) turns_.note_failure(FailureKind::kSanitizer, note.report(), {});
    return std::move(turns_.history);
  }

  void note_failure(FailureKind kind, std::string_view message, const Site& site) {
    const Unwatched unwatched;
    turns_.note_failure(kind, std::string(message), site);
  }

  void in_forked_child(FunctionRef<void()> body, std::size_t turns, const Site& site) {
    const Unwatched unwatched;
    ++forkers_;
    for (; turns > 0; --turns) turns_.pause("yields before a fork", site, true);
    --forkers_;
    const auto failure = ChildProcess::run([&](ChildProcess& child) {
      forkers_ = 0;
      turns_.continue_as(child);
      watched(body);
    });
    if (failure) turns_.note_failure(failure->kind, failure->message, site);
  }

  void created(const void* object, const Site& site) override {
    const Unwatched unwatched;
    world_.add(object, site);
  }

  void destroyed(const void* address) override {
    const Unwatched unwatched;
    Object& object = world_.find(address);
    const auto refuse = [&](const char* type, const char* use) {
      turns_.abandon(FailureKind::kDeadObject,
                     fmt::format("{} destroys {} while {}{}", me(), World::name(type, object), use,
                                 world_.describe_threads()),
                     {});
    };
    if (object.holder) refuse("mutex", "it is held");
    for (const auto& actor : world_.actors) {
      if (actor->predicate && actor->condition == &object) refuse("condition", "it is waited on");
    }
    object.destroyed_by = turns_.current().number;
  }

  void lock(const void* address, const Site& site) override {
    const Unwatched unwatched;
    if (turns_.probing()) return;
    Object& mutex = world_.find(address);
    refuse_relock(mutex, site);
    Actor& self = turns_.current();
    self.status = Status::kLocking;
    self.mutex = &mutex;
    turns_.pause("is preempted before a lock", site);
    take(mutex, site);
    // No other thread can tell this point from the one before the lock, but a child process can.
    if (forkers_ > 0) turns_.pause("is preempted while it holds a lock", site, true);
  }

  bool try_lock(const void* address, const Site& site) override {
    const Unwatched unwatched;
    if (turns_.probing()) return true;
    Object& mutex = world_.find(address);
    refuse_relock(mutex, site);
    turns_.pause("is preempted before a try_lock", site);
    if (mutex.holder) return false;
    take(mutex, site);
    return true;
  }

  void unlock(const void* address, const Site& site) override {
    const Unwatched unwatched;
    if (turns_.probing()) return;
    Object& mutex = world_.find(address);
    require_held(mutex, "unlocks", site);
    release(mutex);
    // Code that wrongly touches guarded state after its unlock fails only with a switch here.
    turns_.pause("is preempted after an unlock", site);
  }

  void wait(const void* condition_address, const void* mutex_address, FunctionRef<bool()> ready,
            const Site& site) override {
    const Unwatched unwatched;
    if (turns_.probing()) return;
    Object& condition = world_.find(condition_address);
    Object& mutex = world_.find(mutex_address);
    refuse_dead("condition", condition, "waits on", site);
    require_held(mutex, "waits with", site);
    Actor& self = turns_.current();
    const Site locked_at = mutex.locked_at;
    while (!watched(ready)) {
      // A notifier that skips the lock can slip in between the predicate and the sleep.
      turns_.pause("is preempted before a wait", site);
      refuse_dead("condition", condition, "waits on", site);
      release(mutex);
      self.status = Status::kWaiting;
      self.mutex = &mutex;
      self.condition = &condition;
      self.predicate = &ready;
      turns_.pause("", site);
      self.predicate = nullptr;
      take(mutex, site);
      mutex.locked_at = locked_at;
    }
  }

  void notify(const void* address, bool all, const Site& site) override {
    const Unwatched unwatched;
    if (turns_.probing()) return;
    const Object& condition = world_.find(address);
    turns_.pause("is preempted before a notify", site);
    refuse_dead("condition", condition, "notifies", site);
    if (all) {
      for (const auto& actor : world_.actors) {
        if (actor->status != Status::kWaiting || actor->condition != &condition) continue;
        actor->status = Status::kLocking;
      }
    } else if (Actor* const waiter = turns_.pick_waiter(condition)) {
      waiter->status = Status::kLocking;
    }
  }

  std::size_t spawn(void (*entry)(void*), void* argument, const Site& site) override {
    const Unwatched unwatched;
    const std::size_t number = turns_.spawn(entry, argument, site).number;
    turns_.pause("is preempted after starting a thread", site);
    return number;
  }

  void join(std::size_t thread, const Site& site) override {
    const Unwatched unwatched;
    if (turns_.probing()) return;
    if (thread >= world_.actors.size()) {
      turns_.abandon(FailureKind::kMisuse, me() + " joins a thread of an earlier schedule", site);
    }
    Actor& self = turns_.current();
    self.status = Status::kJoining;
    self.joined = world_.actors[thread].get();
    turns_.pause("is preempted before a join", site);
    order_after(world_.actors[thread].get());
  }

  void access(const Site& site) override {
    const Unwatched unwatched;
    if (!turns_.probing()) turns_.pause("is preempted before an atomic", site);
  }

  void yield(const Site& site) override {
    const Unwatched unwatched;
    if (!turns_.probing()) turns_.pause("yields", site, true);
  }

  void* thread_state(const StateType& type) override {
    const Unwatched unwatched;
    std::vector<StateSlot>& slots = turns_.current().states;
    if (void* const value = find_state(slots, type)) return value;
    slots.push_back({&type, type.create()});
    return slots.back().value;
  }

  void* process_state(const StateType& type) override {
    const Unwatched unwatched;
    if (!find_state(states_, type)) {
      void* const fresh = watched(type.create);
      // Other threads may have had turns during the constructor.
      if (find_state(states_, type)) {
        watched([&] { type.destroy(fresh); });
      } else {
        order_before(fresh);
        states_.push_back({&type, fresh});
      }
    }
    void* const value = find_state(states_, type);
    order_after(value);
    return value;
  }

  void fail(const char* message) override {
    const Unwatched unwatched;
    turns_.abandon(FailureKind::kMisuse, message, {});
  }

 private:
  template <class F>
  static auto watched(const F& function) -> decltype(function()) {
    const Watched scope;
    return function();
  }

  void main_thread() {
    const auto noting_exceptions = [&](FunctionRef<void()> part) {
      try {
        part();
      } catch (const std::exception& error) {
        note_failure(FailureKind::kException, error.what(), {});
      } catch (...) {
        note_failure(FailureKind::kException, "something that is not a std::exception", {});
      }
    };
    noting_exceptions(test_);
    noting_exceptions([this] { end_process(); });
  }

  // Does for the schedule what exit does for a process, and then frees the state as well.
  void end_process() {
    const Unwatched unwatched;
    while (!states_.empty()) {
      // A kernel that is being drained may start the pool, so the list can grow here.
      // NOLINTNEXTLINE(modernize-loop-convert)
      for (std::size_t i = 0; i < states_.size(); ++i) {
        const StateSlot slot = states_[i];
        order_after(slot.value);
        watched([&] { slot.type->drain(slot.value); });
      }
      for (std::size_t left = states_.size(); left > 0; --left) {
        const StateSlot slot = states_[left - 1];
        states_.erase(states_.begin() + static_cast<std::ptrdiff_t>(left - 1));
        watched([&] { slot.type->destroy(slot.value); });
      }
    }
  }

  std::string me() const { return thread_name(turns_.current().number); }

  void refuse_dead(const char* type, const Object& object, const char* verb, const Site& site) {
    if (!object.destroyed_by) return;
    turns_.abandon(FailureKind::kDeadObject,
                   fmt::format("the {} has been destroyed\n  {} {} it at {}\n  it is {}, and {} "
                               "destroyed it",
                               type, me(), verb, strain::to_string(site), World::name(type, object),
                               thread_name(*object.destroyed_by)),
                   site);
  }

  void refuse_relock(const Object& mutex, const Site& site) {
    if (mutex.holder != turns_.current().number) return;
    turns_.abandon(
        FailureKind::kDeadlock,
        fmt::format("this thread already holds the mutex\n  {} locks {} at {}\n  and has "
                    "held it since {}",
                    me(), World::name("mutex", mutex), strain::to_string(site),
                    strain::to_string(mutex.locked_at)),
        site);
  }

  void require_held(const Object& mutex, const char* verb, const Site& site) {
    refuse_dead("mutex", mutex, verb, site);
    if (mutex.holder == turns_.current().number) return;
    turns_.abandon(FailureKind::kMisuse,
                   fmt::format("this thread does not hold the mutex\n  {} {} {} at {}", me(), verb,
                               World::name("mutex", mutex), strain::to_string(site)),
                   site);
  }

  void take(Object& mutex, const Site& site) {
    refuse_dead("mutex", mutex, "locks", site);
    mutex.holder = turns_.current().number;
    mutex.locked_at = site;
    order_after(&mutex);
  }

  static void release(Object& mutex) {
    order_before(&mutex);
    mutex.holder.reset();
  }

  FunctionRef<void()> test_;
  World world_;
  TurnTaker turns_;
  std::vector<StateSlot> states_;
  /// The threads that are about to fork.
  std::size_t forkers_ = 0;
};

}  // namespace

History run_schedule(FunctionRef<void()> test, Chooser& chooser, std::size_t max_steps) {
  if (strain::detail::scheduler) throw SyncError("explore", "a search cannot run inside another");
  if (__tsan_acquire) leave_single_threaded_mode();
  return Schedule(test, chooser, max_steps).run();
}

void check(bool condition, std::string_view what, Site site) {
  if (condition) return;
  auto* const schedule = static_cast<Schedule*>(strain::detail::scheduler);
  if (!schedule) {
    throw ValueError("check", "the condition is false",
                     {{"what", std::string(what)}, {"at", strain::to_string(site)}});
  }
  schedule->note_failure(FailureKind::kCheck, what, site);
}

void in_forked_child(FunctionRef<void()> body, std::size_t turns, Site site) {
  auto* const schedule = static_cast<Schedule*>(strain::detail::scheduler);
  if (schedule) return schedule->in_forked_child(body, turns, site);
  for (; turns > 0; --turns) std::this_thread::yield();
  if (const auto failure = ChildProcess::run([&](ChildProcess& /*child*/) { body(); })) {
    throw ValueError("in_forked_child", "the child failed",
                     {{"what", failure->message}, {"at", strain::to_string(site)}});
  }
}

void detail::fail_check(std::string_view message) {
  auto* const schedule = static_cast<Schedule*>(strain::detail::scheduler);
  if (schedule) schedule->note_failure(FailureKind::kCheck, message, {});
}

}  // namespace strain::explore

#include "sanitizers/run/preload/threads/lineage.h"

#include <algorithm>

#include "sanitizers/run/preload/crash/signal_stack.h"
#include "sanitizers/run/preload/crash/signals.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/threads/disturb.h"
#include "sanitizers/run/preload/threads/drive.h"
#include "sanitizers/run/preload/turns/waits.h"

namespace strain::preload {
namespace {

constexpr int kMostGenerations = 64;

/// A moment's thread is zero if it is unknown.
struct Life {
  std::atomic<std::uint32_t> thread;
  pthread_t handle;
  Moment started;
  Moment joined;
};

/// What a new thread needs before it runs the program's routine.
struct Launch {
  std::atomic<bool> is_taken;
  void* (*routine)(void*);
  void* argument;
  long delay;
  turns::Actor* actor;
  std::uint32_t thread;
  std::uint64_t ancestry;
  Point point;
};

constinit std::atomic<std::uint64_t> epoch = 0;
constinit std::uint64_t forked_at = 0;
/// Those of the latest threads, by number.
constinit std::array<Life, 1 << 16> lives = {};
constinit std::array<std::atomic<std::uint32_t>, 1 << 14> threads_by_handle = {};
/// In static memory, where a leak checker finds the arguments.
constinit std::array<Launch, 4096> launches = {};
thread_local constinit Course course = {1, {}};

Life* life_of(std::uint32_t thread) {
  Life& life = lives[thread % lives.size()];
  return thread != 0 && life.thread == thread ? &life : nullptr;
}

Moment event_of(std::uint32_t thread, Moment Life::* event) {
  const Life* life = life_of(thread);
  return life == nullptr ? Moment{} : life->*event;
}

std::atomic<std::uint32_t>& thread_with(pthread_t handle) {
  return threads_by_handle[mix(0, handle) % threads_by_handle.size()];
}

Launch* prepare_launch(void* (*routine)(void*), void* argument, Point point) {
  const auto found = std::ranges::find_if(
      launches, [](Launch& each) { return !each.is_taken && !each.is_taken.exchange(true); });
  if (found == launches.end()) return nullptr;
  found->routine = routine;
  found->argument = argument;
  found->delay = 0;
  found->actor = nullptr;
  found->thread = reserve_thread_number();
  found->ancestry = mix(course.thread, mix(point.stack, point.visit)) | 1;
  found->point = point;
  Life& life = lives[found->thread % lives.size()];
  life.thread = 0;
  life.handle = {};
  life.started = {thread_number(), epoch++};
  life.joined = {};
  life.thread = found->thread;
  return &*found;
}

/// A sanitizer may have yet to set the thread up, so this calls nothing that one intercepts.
void* launch_thread(void* memory) {
  Launch& launch = *static_cast<Launch*>(memory);
  adopt_thread_number(launch.thread);
  course = {launch.ancestry, launch.point};
  if (Life* life = life_of(launch.thread)) life->handle = pthread_self();
  thread_with(pthread_self()) = launch.thread;
  if (crash::is_watched()) crash::give_signal_stack();
  pause_for(launch.delay);
  turns::begin(launch.actor);
  {
    const Guard guard;
    stop_early(launch.point);
  }
  const auto routine = launch.routine;
  void* argument = launch.argument;
  launch.argument = nullptr;
  launch.is_taken = false;
  return routine(argument);
}

void pass(Point point) {
  const Guard guard;
  course.since = point;
  stop_early(point);
}

}  // namespace

Moment this_moment() { return {thread_number(), epoch.load(std::memory_order_relaxed)}; }

bool precedes(Moment first, Moment second) {
  if (first.epoch < forked_at) return true;
  // The joiners of one thread, and the starters of the other, must have a thread in common.
  for (int joins = 0; first.thread != 0 && joins < kMostGenerations; ++joins) {
    Moment ancestor = second;
    for (int starts = 0; ancestor.thread != 0 && starts < kMostGenerations; ++starts) {
      if (ancestor.thread == first.thread) return first.epoch <= ancestor.epoch;
      ancestor = event_of(ancestor.thread, &Life::started);
    }
    first = event_of(first.thread, &Life::joined);
  }
  return false;
}

Course own_course() { return course; }

void note_fork() { forked_at = ++epoch; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.

STRAIN_INTERPOSE int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                    void* (*routine)(void*), void* argument) noexcept {
  Pause own_delay;
  Launch* launch = nullptr;
  Point point = {};
  if (Call call(__builtin_return_address(0)); call) {
    point = call.visit();
    count(Counter::thread_starts);
    own_delay = draw_delay(call, Injection::start);
    launch = prepare_launch(routine, argument, point);
    if (launch != nullptr) {
      launch->delay = draw_delay(call, Injection::start).microseconds;
      launch->actor = turns::announce(launch->thread);
    }
  } else if (crash::is_watched() && !is_on(Checker::threads)) {
    launch = prepare_launch(routine, argument, point);
  }
  if (launch == nullptr) return next().pthread_create(thread, attributes, routine, argument);
  turns::Actor* const actor = launch->actor;
  const int error = next().pthread_create(thread, attributes, launch_thread, launch);
  turns::admit(actor, error == 0 ? thread : nullptr);
  if (error != 0) launch->is_taken = false;
  own_delay.take();
  pass(point);
  return error;
}

STRAIN_INTERPOSE int pthread_join(pthread_t thread, void** result) {
  const std::uint64_t began = epoch;
  const int error = turns::join(thread, result, __builtin_return_address(0));
  if (Call call(__builtin_return_address(0)); call && error == 0) {
    // By now a newer thread may have been given the same handle.
    Life* life = life_of(thread_with(thread));
    if (life != nullptr && life->handle == thread && life->started.epoch < began &&
        life->joined.thread == 0)
      life->joined = {thread_number(), ++epoch};
    pass(call.visit());
  }
  return error;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace strain::preload

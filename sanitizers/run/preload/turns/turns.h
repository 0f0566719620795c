#pragma once

// In an explored run, one thread of a process has the turn, and the others are parked. The turn
// changes hands where its holder offers it, blocks or ends. Outside such a run, and on a thread
// that takes no turns, all of this does nothing.

#include <pthread.h>

#include "sanitizers/run/preload/stack.h"

namespace strain::preload::turns {

struct Actor;

bool is_exploring();
/// Whether the calling thread takes turns, and is in the program's own code.
bool is_taking_turns();

/// Before a thread is started: its record, or null. `number` is as `thread_number` will give it.
Actor* announce(std::uint32_t number);
/// After that. `handle` is null if it could not be started.
void admit(Actor* actor, const pthread_t* handle);
/// On the new thread: waits for its first turn.
void begin(Actor* actor);

/// The schedule may give the turn to another thread. `place` is as in "before a lock".
void offer(const char* place, const Stack* stack);
/// The same for an interposed function whose return address is `caller`. Gives its stack.
const Stack* offer_at(const char* place, const void* caller);
/// That stack alone. Null for a thread that is not taking turns.
const Stack* stack_at(const void* caller);
/// That of the calling thread's latest point.
const Stack* latest_stack();
/// The thread has nothing to do until another has run. `what` is as in "yields".
void give_way(const char* what, const Stack* stack);

/// What a blocked thread waits for.
struct Wait {
  enum class For : std::uint8_t { mutex, condition, semaphore, futex, thread, time };

  For what;
  const void* object;
  /// On the monotonic clock, in microseconds. Zero for none.
  std::int64_t deadline = 0;
  /// A futex wait ends when the word no longer holds this.
  std::uint32_t expected = 0;
  /// Another process may end it.
  bool is_shared = false;
};

enum class Woken : std::uint8_t { properly, by_timeout, by_signal };

/// Parks the thread until its wait is over and it has the turn again. `released` is unlocked in the
/// same step, if it is not null.
Woken block(const Wait& wait, const Stack* stack, pthread_mutex_t* released = nullptr);
/// Ends the waits of up to `most` threads on a condition variable or a futex. Gives how many.
int wake(const void* object, int most);

/// The live thread with that handle, or null.
const Actor* actor_of(pthread_t handle);
/// Ends its wait as a signal would.
void interrupt(pthread_t handle);

/// The turn stays where it is from now on, since the run is about to be ended.
void freeze();

/// While one lives, the calling thread keeps its turn however long it blocks.
class Undisturbed {
 public:
  Undisturbed();
  ~Undisturbed();
  Undisturbed(const Undisturbed&) = delete;
  Undisturbed& operator=(const Undisturbed&) = delete;

 private:
  bool was_inside_ = false;
};

}  // namespace strain::preload::turns

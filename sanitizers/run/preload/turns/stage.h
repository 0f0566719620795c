#pragma once

// The state that the parts of the scheduler share. `lock` guards it, and nothing blocks under that.

#include <span>

#include "sanitizers/base/strategies.h"
#include "sanitizers/run/preload/session.h"
#include "sanitizers/run/preload/turns/turns.h"

namespace strain::preload::turns {

using Decision = explore::Decision;

struct Actor {
  /// One that is `outside` has lost its turn in the kernel, and runs freely once it wakes.
  enum class State : std::uint8_t { ready, running, blocked, outside, ended };

  /// It sleeps on this word, which is 1 once it has the turn.
  std::atomic<std::uint32_t> turn;
  State state;
  Wait wait;
  bool is_woken;
  bool is_interrupted;
  /// It is in the scheduler's own code, where it cannot be parked again.
  std::atomic<bool> is_inside;
  /// The watcher's signal has come while it was there.
  std::atomic<bool> was_signalled;
  /// As a token names it, and as a report does.
  std::uint32_t name;
  std::uint32_t number;
  std::uint32_t step;
  /// Stage::points when it last had the turn.
  std::uint64_t since;
  std::atomic<int> id;
  pthread_t handle;
  const Stack* stack;

  bool is_parked() const { return state == State::ready || state == State::blocked; }
};

inline constexpr std::size_t kMostActors = 1024;

struct Stage {
  SpinLock lock;
  /// In the order of their starts.
  std::array<Actor*, kMostActors> all;
  std::size_t count;
  /// Null while no thread can run.
  Actor* holder;
  /// The parked thread that keeps an eye on the holder.
  std::atomic<Actor*> watcher;
  /// How often the turn has been offered or given up.
  std::uint64_t points;
  bool is_frozen;

  std::span<Actor*> actors() { return {all.data(), count}; }
};

inline constinit Stage stage = {};
inline thread_local constinit Actor* self = nullptr;

// turns.cc. Each of these needs the lock, but for the last two.

/// Whether some parked thread could run now, if need be because its time is up.
bool can_another_run();
/// Gives the turn to the next such thread, with no decision of the schedule's. `from` is the thread
/// that had it, if one did.
void move_on(Actor* from);
/// Returns once the thread has the turn. If it `is_interruptible`, a signal ends its wait.
void park(Actor& actor, bool is_interruptible = false);
/// Takes the turn from a thread that cannot go on without another, at no point of its own.
void set_aside(const char* what);

// choice.cc.

/// Starts the strategy of the settings afresh.
void begin_choosing(std::uint64_t seed);
/// An index into the candidates, of which there are several.
std::size_t choose(const Decision& decision);
/// Tells the strategy that the thread has had to wait for the others.
void demote(const Actor& actor);

// watch.cc.

/// Once in a process, before its second thread.
void prepare_watching();
/// On each thread that takes turns.
void let_watcher_signal();
/// One look at the holder, without the lock. Gives the microseconds until the next.
long watch();

/// Tells the command how the program has escaped its control, once for each such text.
void note_escape(const char* how, long detail = 0);

// deadlock.cc.

/// For a stage on which nothing has been able to run for that long. It needs the lock.
bool is_deadlocked(std::int64_t microseconds);
void report_deadlock();
/// "blocks on a mutex", and so on.
const char* words_for(const Wait& wait);

}  // namespace strain::preload::turns

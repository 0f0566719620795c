#include "sanitizers/run/preload/threads/drive.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <span>

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/session.h"
#include "sanitizers/run/preload/tasks.h"
#include "sanitizers/run/preload/threads/lineage.h"

namespace strain::preload {
namespace {

constexpr long kTickMicroseconds = 4000;
constexpr std::uint32_t kMostLingerings = 1000;

constinit std::atomic<bool> has_reached_nesting = false;
constinit std::atomic<bool> has_left_nesting = false;
constinit std::atomic<std::uint32_t> turns_given = 0;
constinit std::atomic<std::uint32_t> turns_done = 0;
constinit std::atomic<bool> is_lingering = false;
constinit std::atomic<std::uint32_t> lingerings = 0;
thread_local constinit bool has_stopped = false;

std::span<const Stop> stops() {
  return {channel()->settings.stops.data(), channel()->settings.stop_count};
}

bool is_stop(Stop::Kind kind, Point point) {
  return std::ranges::any_of(stops(), [&](const Stop& stop) {
    return stop.kind == kind && stop.point == point &&
           (stop.thread == Stop::kAnyThread || stop.thread == own_course().thread);
  });
}

/// What the other threads of the process are doing.
struct Others {
  /// Each waits on a futex with no time limit, as for a lock, a notify or a join.
  bool are_blocked = true;
  bool is_one_ready = false;
  std::int64_t processor_time = 0;
};

Others look_at_others() {
  Others others;
  others.are_blocked &= for_each_task([&](int id) {
    if (id == gettid()) return;
    const Task task = task_with(id);
    const std::uint64_t timeout = task.arguments[3];
    others.are_blocked &= task.call == SYS_futex && timeout == 0;
    others.is_one_ready |= task.is_running;
    others.processor_time += processor_microseconds_of(id);
  });
  return others;
}

/// Time in which a busy machine let no ready thread run does not count.
void wait_for_others(Stop::Kind kind) {
  const Settings& settings = channel()->settings;
  const bool is_first_nesting = kind == Stop::Kind::nesting && !has_left_nesting;
  const std::int64_t shortest = is_first_nesting ? settings.shortest_stop_microseconds : 0;
  Others earlier = look_at_others();
  for (std::int64_t waited = 0; waited < settings.longest_stop_microseconds;) {
    if (kind == Stop::Kind::early && has_reached_nesting) return;
    const std::int64_t start = microseconds_on(CLOCK_MONOTONIC);
    pause_for(kTickMicroseconds);
    const Others others = look_at_others();
    const bool has_none_run = others.processor_time == earlier.processor_time;
    if (!(has_none_run && others.is_one_ready)) waited += microseconds_on(CLOCK_MONOTONIC) - start;
    if (has_none_run && earlier.are_blocked && others.are_blocked && waited >= shortest) return;
    earlier = others;
  }
  if (kind == Stop::Kind::early) Message("stop-ended").send();
}

/// Stopped threads go on one at a time. The rest wait for their turn, and so count as blocked.
void stop(Stop::Kind kind) {
  const std::uint32_t turn = turns_given++;
  for (std::uint32_t done = 0; (done = turns_done) != turn;)
    syscall(SYS_futex, &turns_done, long{FUTEX_WAIT_PRIVATE}, long{done}, nullptr);
  wait_for_others(kind);
  if (kind == Stop::Kind::nesting) has_left_nesting = true;
  ++turns_done;
  syscall(SYS_futex, &turns_done, long{FUTEX_WAKE_PRIVATE}, long{INT_MAX});
}

/// A loop may meet the cycle only in a later round, or with other locks. So one thread at a time
/// is slow at each later visit, for about half a second in all.
void linger(Point point) {
  const auto is_here = [&](const Stop& each) {
    return each.kind == Stop::Kind::nesting && each.point.stack == point.stack;
  };
  if (lingerings >= kMostLingerings || std::ranges::none_of(stops(), is_here) ||
      is_lingering.exchange(true))
    return;
  pause_for(200 + (40'000 / ++lingerings));
  is_lingering = false;
}

}  // namespace

void stop_early(Point point) {
  if (is_stop(Stop::Kind::early, point) && !has_reached_nesting) stop(Stop::Kind::early);
}

bool is_nesting_stop(Point point) { return is_stop(Stop::Kind::nesting, point); }

Stopped stop_at_nesting(Point point) {
  if (!is_nesting_stop(point)) {
    if (has_left_nesting) linger(point);
    return has_stopped ? Stopped::before : Stopped::never;
  }
  has_stopped = true;
  has_reached_nesting = true;
  stop(Stop::Kind::nesting);
  Message("stop-ended").send();
  return Stopped::here;
}

}  // namespace strain::preload

// The thread with the turn may stop offering it: in a spin loop, on a futex that it reaches with no
// call of libc's, or in some other system call. So one parked thread watches it. In the first two
// cases it sends a signal, whose handler parks the thread. Nothing else runs meanwhile, so it makes
// no difference to the schedule how soon that is.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/next.h"
#include "sanitizers/run/preload/tasks.h"
#include "sanitizers/run/preload/turns/stage.h"
#include "sanitizers/run/preload/turns/waits.h"

namespace strain::preload::turns {
namespace {

// All in microseconds.
constexpr long kShortestTick = 100;
constexpr long kLongestTick = 2000;
/// A system call that takes longer than this loses the turn.
constexpr std::int64_t kLongestCall = 5000;
/// So does a thread that has not answered the signal after this long.
constexpr std::int64_t kLongestAnswer = 50'000;
/// A computation may be a spin loop that counts its rounds. The limit falls each time it is
/// reached.
constexpr std::int64_t kFirstQuantum = 250'000;
constexpr std::int64_t kLeastQuantum = 8000;

/// What the watcher knows of the time since the latest point. The lock guards it.
struct Stall {
  std::uint64_t points = UINT64_MAX;
  std::int64_t began = 0;
  std::int64_t processor_at_start = 0;
  std::int64_t processor_at_signal = 0;
  /// When a signal was sent that has not been answered, or zero.
  std::int64_t signalled = 0;
  std::int64_t in_call_since = 0;
  /// For the handler: a futex on which the holder sleeps, or that its time is up.
  Wait futex = {};
  bool is_overdue = false;
  /// Hashes of the holder's registers.
  std::array<std::uint64_t, 32> samples = {};
  std::size_t sample_count = 0;
};

constinit Stall stall = {};
constinit std::int64_t quantum = kFirstQuantum;
constinit long tick = kShortestTick;

#ifdef __x86_64__
/// The `count` bytes of code before the interrupted instruction, if they are on its page.
const unsigned char* code_before(const ucontext_t& context, greg_t count) {
  const greg_t at = context.uc_mcontext.gregs[REG_RIP];
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return at % 4096 < count ? nullptr : reinterpret_cast<const unsigned char*>(at - count);
}

bool has_just_paused(const ucontext_t& context) {
  const unsigned char* code = code_before(context, 2);
  return code != nullptr && code[0] == 0xf3 && code[1] == 0x90;
}

std::uint64_t hash_of(const ucontext_t& context) {
  std::uint64_t hash = 0;
  for (int k = 0; k <= REG_RIP; ++k) hash = mix(hash, context.uc_mcontext.gregs[k]);
  return hash;
}

/// The signal may catch the thread as it enters a call such as `poll`, which must not fail for
/// that. libc loads the call's number in the instruction before.
void restart_call(ucontext_t& context) {
  const unsigned char* code = code_before(context, 7);
  if (context.uc_mcontext.gregs[REG_RAX] == -EINTR && code != nullptr && code[0] == 0xb8 &&
      code[5] == 0x0f && code[6] == 0x05)
    context.uc_mcontext.gregs[REG_RIP] -= 7;
}
#else
bool has_just_paused(const ucontext_t& /*context*/) { return false; }
void restart_call(ucontext_t& /*context*/) {}

std::uint64_t hash_of(const ucontext_t& context) {
  std::uint64_t hash = context.uc_mcontext.pc;
  for (const std::uint64_t each : context.uc_mcontext.regs) hash = mix(hash, each);
  return hash;
}
#endif

/// A thread whose registers are as they were a while ago is going round in a circle.
bool is_spinning(const ucontext_t& context) {
  const std::uint64_t hash = hash_of(context);
  const bool has_recurred = std::ranges::count(stall.samples, hash) > 0;
  stall.samples[stall.sample_count++ % stall.samples.size()] = hash;
  return has_recurred || has_just_paused(context);
}

void on_signal(int /*signal*/, siginfo_t* /*info*/, void* interrupted) {
  if (self == nullptr) return;
  auto& context = *static_cast<ucontext_t*>(interrupted);
  if (self->is_inside) {
    self->was_signalled = true;
    return;
  }
  const int error = errno;
  restart_call(context);
  Wait futex = {};
  bool spins = false;
  bool is_overdue = false;
  {
    const Undisturbed undisturbed;
    const std::lock_guard lock(stage.lock);
    if (stage.holder == self && stall.points == stage.points) {
      stall.signalled = 0;
      futex = std::exchange(stall.futex, {});
      spins = is_spinning(context);
      is_overdue = stall.is_overdue && !spins;
      if (is_overdue) quantum = std::max(quantum / 2, kLeastQuantum);
    }
  }
  if (futex.object != nullptr) {
    const Guard guard;
    block(futex, channel()->settings.schedule.is_traced ? capture_stack() : nullptr);
  } else if ((spins || is_overdue) && !Guard::is_held()) {
    if (is_overdue) note_escape("a thread ran for long with no call, so the clock ended its turn");
    set_aside(spins ? "spins" : "runs out of time");
  }
  errno = error;
}

/// False if the program has taken the signal for itself.
bool signal(const Actor& holder, std::int64_t now) {
  struct sigaction action = {};
  next().sigaction(watcher_signal(), nullptr, &action);
  if (action.sa_sigaction != on_signal) return false;
  if (stall.signalled != 0) return true;
  stall.signalled = now;
  syscall(SYS_tgkill, long{getpid()}, long{holder.id}, long{watcher_signal()});
  return true;
}

/// Gives how the holder has escaped, if it has.
const char* inspect(const Actor& holder, const Task& task, std::int64_t now) {
  constexpr const char* kDeaf =
      "a thread spun or waited, and did not take the signal that parks it";
  const std::int64_t used = processor_microseconds_of(holder.id);
  if (task.call == SYS_futex && is_futex_wait(task.arguments[1])) {
    stall.futex = futex_wait(task.arguments);
    stall.futex.is_shared = (task.arguments[1] & FUTEX_PRIVATE_FLAG) == 0;
    return signal(holder, now) && now - stall.signalled < kLongestAnswer ? nullptr : kDeaf;
  }
  if (!can_another_run()) {
    stall.processor_at_start = used;
    return nullptr;
  }
  if (!task.is_running) {
    if (stall.in_call_since == 0 || used != stall.processor_at_signal) stall.in_call_since = now;
    stall.processor_at_signal = used;
    return now - stall.in_call_since < kLongestCall
               ? nullptr
               : "a thread slept in system call %ld, and ran freely after it";
  }
  if (stall.signalled != 0)
    return used - stall.processor_at_signal < kLongestAnswer ? nullptr : kDeaf;
  // Past the first samples it is probably computing, and is disturbed less.
  const std::int64_t gap = stall.sample_count < stall.samples.size() ? kShortestTick : kLongestTick;
  if (used - stall.processor_at_signal < gap) return nullptr;
  stall.processor_at_signal = used;
  stall.is_overdue = used - stall.processor_at_start > quantum;
  return signal(holder, now) || !stall.is_overdue ? nullptr : kDeaf;
}

}  // namespace

int watcher_signal() { return SIGRTMAX - 3; }

void prepare_watching() {
  struct sigaction action = {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  next().sigaction(watcher_signal(), &action, nullptr);
}

void let_watcher_signal() {
  const std::uint64_t set = std::uint64_t{1} << (watcher_signal() - 1);
  syscall(SYS_rt_sigprocmask, long{SIG_UNBLOCK}, &set, nullptr, sizeof set);
}

long watch() {
  std::unique_lock lock(stage.lock);
  if (stage.is_frozen) return kLongestTick;
  const std::int64_t now = microseconds_on(CLOCK_MONOTONIC);
  Actor* const holder = stage.holder;
  if (holder == nullptr && can_another_run()) {
    move_on(nullptr);
    return kShortestTick;
  }
  if (stall.points != stage.points) {
    const std::int64_t used = holder == nullptr ? 0 : processor_microseconds_of(holder->id);
    stall = {stage.points, now, used, used};
    return tick = kShortestTick;
  }
  if (holder == nullptr && is_deadlocked(now - stall.began)) {
    stage.is_frozen = true;
    lock.unlock();
    report_deadlock();
  } else if (holder != nullptr && !holder->is_inside && holder->id != 0) {
    const Task task = task_with(holder->id);
    if (const char* escape = inspect(*holder, task, now)) {
      holder->state = Actor::State::outside;
      move_on(holder);
      lock.unlock();
      note_escape(escape, task.call);
    }
  }
  return tick = std::min(tick + (tick / 8), kLongestTick);
}

void note_escape(const char* how, long detail) {
  static constinit std::array<std::atomic<std::uint64_t>, 64> said = {};
  const std::uint64_t key = code_key(how, detail);
  if (said[key % said.size()].exchange(key) == key) return;
  const Guard guard;
  Message("escape").add("text", how, detail).send();
}

}  // namespace strain::preload::turns

#include <unistd.h>

#include <algorithm>

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/tasks.h"
#include "sanitizers/run/preload/turns/stage.h"

namespace strain::preload::turns {

bool is_deadlocked(std::int64_t microseconds) {
  bool is_sure = true;
  for (const Actor* each : stage.actors()) {
    const Wait& wait = each->wait;
    if (each->state != Actor::State::blocked || wait.deadline != 0 || wait.is_shared) return false;
    // A signal's handler may post a semaphore, or change a futex's word.
    is_sure = is_sure && wait.what != Wait::For::semaphore && wait.what != Wait::For::futex;
  }
  if (!is_sure && microseconds < channel()->settings.schedule.patience_microseconds) return false;
  // A main thread that has called pthread_exit stays in the list.
  std::size_t others = 0;
  for_each_task([&](int id) {
    const auto is_it = [&](const Actor* each) { return each->id == id; };
    others += id != getpid() && std::ranges::none_of(stage.actors(), is_it) ? 1 : 0;
  });
  return others == 0;
}

void report_deadlock() {
  constexpr std::size_t kMostShown = 8;
  const Guard guard;
  Report report(Checker::threads, "deadlock", "no thread can go on, and the first waits in {1}");
  for (const Actor* each : stage.actors().first(std::min(stage.count, kMostShown)))
    report.stack(each->stack, "thread %u %s", each->number, words_for(each->wait));
  report.stuck().send();
}

const char* words_for(const Wait& wait) {
  constexpr std::array kWords = {"blocks on a mutex",    "waits on a condition",
                                 "waits on a semaphore", "waits on a futex",
                                 "waits in a join",      "sleeps"};
  return kWords[static_cast<std::size_t>(wait.what)];
}

}  // namespace strain::preload::turns

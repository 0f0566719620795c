#include "sanitizers/run/preload/session.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/stack.h"

namespace strain::preload {
namespace {

constinit std::atomic<Channel*> the_channel = nullptr;
constinit std::atomic<bool> has_looked = false;
constinit std::array<char, 64> the_path = {};
constinit std::atomic<int> process = 0;
constinit std::atomic<std::uint32_t> threads_numbered = 0;
thread_local constinit std::uint32_t own_number = 0;
thread_local constinit Channel::Tally* own_tally = nullptr;

Channel* map_channel(const char* path) {
  const long file = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (file < 0) return nullptr;
  // A daemon can outlive the command, and the path may then be another process's file.
  std::uint64_t magic = 0;
  syscall(SYS_pread64, file, &magic, sizeof magic, 0L);
  void* memory = magic == Channel::kMagic ? map_pages(sizeof(Channel), file) : nullptr;
  syscall(SYS_close, file);
  return static_cast<Channel*>(memory);
}

void note_own_id() { process = getpid(); }

void adopt(Channel* shared) {
  note_own_id();
  thread_number();
  prepare_stacks();
  pthread_atfork(nullptr, nullptr, note_own_id);
  the_channel = shared;
}

Channel* join_run() {
  if (environ == nullptr || has_looked.exchange(true)) return nullptr;
  const Guard guard;
  const char* path = std::getenv(kChannelVariable);
  if (path == nullptr) return nullptr;
  for (std::size_t i = 0; i + 1 < the_path.size() && path[i] != 0; ++i) the_path[i] = path[i];
  Channel* shared = map_channel(the_path.data());
  if (shared == nullptr) return nullptr;
  adopt(shared);
  Message("loaded").send();
  return shared;
}

[[gnu::constructor]] void join_at_load() { channel(); }

}  // namespace

Channel* channel() {
  Channel* shared = the_channel.load(std::memory_order_acquire);
  return shared != nullptr || has_looked.load(std::memory_order_relaxed) ? shared : join_run();
}

Channel* go_alone() {
  if (channel() != nullptr) return channel();
  const Guard guard;
  auto* own = static_cast<Channel*>(map_pages(sizeof(Channel)));
  if (own == nullptr) std::abort();
  own->settings.is_on[static_cast<std::size_t>(Checker::threads)] = true;
  adopt(own);
  return own;
}

bool is_alone() { return the_path[0] == 0; }

const char* channel_path() { return the_path.data(); }

void count(Counter counter) {
  if (own_tally == nullptr) {
    Channel& shared = *channel();
    own_tally = &shared.tallies[shared.tallies_taken++ % shared.tallies.size()];
  }
  own_tally->counts[static_cast<std::size_t>(counter)].fetch_add(1, std::memory_order_relaxed);
}

std::uint32_t thread_number() {
  if (own_number == 0) own_number = reserve_thread_number();
  return own_number;
}

std::uint32_t reserve_thread_number() { return ++threads_numbered; }

void adopt_thread_number(std::uint32_t number) { own_number = number; }

std::int64_t microseconds_on(clockid_t clock) {
  timespec time = {};
  syscall(SYS_clock_gettime, long{clock}, &time);
  return (time.tv_sec * 1'000'000) + (time.tv_nsec / 1000);
}

void pause_for(long microseconds) {
  if (microseconds == 0) return;
  const int error = errno;
  const timespec time = {microseconds / 1'000'000, microseconds % 1'000'000 * 1000};
  syscall(SYS_nanosleep, &time, nullptr);
  errno = error;
}

bool is_mid_fork() { return process != getpid(); }

void SpinLock::lock() {
  int holder = 0;
  if (holder_.compare_exchange_strong(holder, process | (1 << 30))) return;
  const int own = getpid() | (1 << 30);
  for (int tries = 0; holder_.exchange(own) == own; ++tries) {
    // Sleeping lets a holder of lower priority run.
    if (tries < 16) {
      syscall(SYS_sched_yield);
    } else {
      pause_for(20);
    }
  }
}

}  // namespace strain::preload

#include "sanitizers/run/preload/threads/lifetime.h"

#include <optional>

#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/threads/heap.h"

// In a program under ASan.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] int __asan_address_is_poisoned(const void* address);
[[gnu::weak, gnu::visibility("default")]] std::size_t __asan_get_free_stack(const void* address,
                                                                            std::uintptr_t* frames,
                                                                            std::size_t most,
                                                                            int* thread);
}

namespace strain::preload {
namespace {

// What glibc keeps in a mutex's kind.
constexpr int kTypeBits = 0x3;
constexpr int kRobustBit = 0x10;
constexpr int kSharedBit = 0x80;
constexpr int kAllKindBits = 0x3f3;
constexpr int kDestroyedKind = -1;

// A stamp is a hash of the address, this bit, and a serial number.
constexpr std::uint64_t kDead = std::uint64_t{1} << 39;
constexpr std::uint64_t kTagBits = ~((kDead << 1) - 1);

struct Grave {
  std::atomic<const void*> object;
  const Stack* stack;
  std::uint32_t thread;
  Death death;
  /// Of a condition variable.
  std::uint64_t fingerprint;
};

constinit std::array<Grave, 1 << 15> graves = {};
constinit std::atomic<std::uint64_t> serial = 0;
/// For the locks that cannot be stamped: robust and process-shared mutexes, and read-write locks.
constinit std::array<std::atomic<std::uint32_t>, 1 << 16> generations = {};
constinit bool can_ask_asan = false;

/// Its shadow memory is mapped by now.
[[gnu::constructor]] void look_for_asan() { can_ask_asan = __asan_address_is_poisoned != nullptr; }

std::uint64_t hash_of(const void* object) {
  return mix(0, reinterpret_cast<std::uintptr_t>(object));
}
std::uint64_t tag_of(const void* mutex) { return (hash_of(mutex) | (kDead << 1)) & kTagBits; }
Grave& grave_for(const void* object) { return graves[hash_of(object) % graves.size()]; }

int kind_of(const pthread_mutex_t* mutex) {
  return __atomic_load_n(&mutex->__data.__kind, __ATOMIC_RELAXED);
}

std::atomic<std::uint64_t>& stamp_in(const pthread_mutex_t* mutex) {
  return *reinterpret_cast<std::atomic<std::uint64_t>*>(
      &const_cast<pthread_mutex_t*>(mutex)->__data.__list.__next);
}

const char* word_for(Death death) {
  return std::array{"destroyed", "freed", "unmapped"}[static_cast<std::size_t>(death)];
}

void dig(Call& call, const void* object, Death death) {
  Grave& grave = grave_for(object);
  grave.stack = call.stack();
  grave.thread = call.thread().number;
  grave.death = death;
  grave.object.store(object, std::memory_order_release);
}

enum class Evidence : std::uint8_t { grave, asan, garbage };

struct Subject {
  const char* label;
  const char* kind;
  const char* title;
};
constexpr Subject kMutex = {"mutex", "dead-mutex", "a mutex is used after its destruction, in {1}"};
constexpr Subject kGarbage = {"mutex", "dead-mutex",
                              "a mutex that is dead or was never made is used, in {1}"};
constexpr Subject kCondition = {"condition", "dead-condition",
                                "a condition variable is used after its destruction, in {1}"};

void add_asans_account(Report& report, const void* object) {
  std::array<std::uintptr_t, 32> frames = {};
  int thread = 0;
  const std::size_t depth = __asan_get_free_stack(object, frames.data(), frames.size(), &thread);
  if (depth == 0) {
    report.detail("memory", "ASan has it as out of scope, as in a function that has returned");
    return;
  }
  // ASan gives the calls, not the return addresses.
  for (std::uintptr_t& frame : frames) ++frame;
  report.stack(keep_stack({frames.data(), depth}), "freed");
}

void report_use(Call& call, const Subject& subject, const void* object, const char* use,
                Evidence evidence) {
  Report report(Checker::threads, subject.kind, subject.title);
  report.detail(subject.label, "%p", object)
      .stack(call.stack(), "%s by thread %u", use, call.thread().number);
  const Grave& grave = grave_for(object);
  if (evidence == Evidence::garbage) {
    report.detail("memory", "it holds other data, and glibc may answer \"Invalid argument\"");
  } else if (evidence == Evidence::asan) {
    add_asans_account(report, object);
  } else if (grave.object == object) {
    report.stack(grave.stack, "%s by thread %u", word_for(grave.death), grave.thread);
  } else {
    report.stack(nullptr, "destroyed long before, or by another process");
  }
  report.send();
}

bool is_poisoned(const void* object) {
  return can_ask_asan && __asan_address_is_poisoned(object) != 0;
}

std::optional<Evidence> evidence_of_death(const pthread_mutex_t* mutex, int kind,
                                          std::uint64_t stamp) {
  if (kind == kDestroyedKind && grave_for(mutex).object == mutex) return Evidence::grave;
  if ((stamp & (kTagBits | kDead)) == (tag_of(mutex) | kDead)) return Evidence::grave;
  if (is_poisoned(mutex)) return Evidence::asan;
  if ((kind & ~kAllKindBits) != 0) return Evidence::garbage;
  return std::nullopt;
}

std::atomic<std::uint32_t>& generation_of(const void* lock) {
  return generations[hash_of(lock) % generations.size()];
}

LockId identify_unstamped(const void* lock) {
  watch_for_free(lock);
  return mix(hash_of(lock), generation_of(lock).load(std::memory_order_relaxed)) | 1;
}

/// The mutex that the thread waits with, if that lies in these bytes.
const void* awaited_in(const Thread& thread, const void* start, std::size_t size) {
  const void* mutex = thread.wait.mutex.load(std::memory_order_acquire);
  const bool is_inside =
      reinterpret_cast<std::uintptr_t>(mutex) - reinterpret_cast<std::uintptr_t>(start) < size;
  return mutex != nullptr && is_inside && !is_mid_fork() ? mutex : nullptr;
}

}  // namespace

LockId identify(Call& call, pthread_mutex_t* mutex, const char* use) {
  const int kind = kind_of(mutex);
  std::uint64_t stamp = stamp_in(mutex).load(std::memory_order_relaxed);
  if (const std::optional<Evidence> evidence = evidence_of_death(mutex, kind, stamp)) {
    report_use(call, evidence == Evidence::garbage ? kGarbage : kMutex, mutex, use, *evidence);
    call.thread().last_dead = mutex;
    return 0;
  }
  if ((kind & (kRobustBit | kSharedBit)) != 0) return identify_unstamped(mutex);
  if ((stamp & kTagBits) == tag_of(mutex)) return stamp;
  watch_for_free(mutex);
  const std::uint64_t fresh = tag_of(mutex) | (serial++ % kDead);
  return stamp_in(mutex).compare_exchange_strong(stamp, fresh) ? fresh : stamp;
}

LockId identify(const pthread_rwlock_t* lock) { return identify_unstamped(lock); }

bool is_recursive(const pthread_mutex_t* mutex) {
  return (kind_of(mutex) & kTypeBits) == PTHREAD_MUTEX_RECURSIVE;
}

bool blocks_its_holder(const pthread_mutex_t* mutex) {
  return !is_recursive(mutex) && (kind_of(mutex) & kTypeBits) != PTHREAD_MUTEX_ERRORCHECK;
}

bool refuses_foreign_unlock(const pthread_mutex_t* mutex) {
  return !blocks_its_holder(mutex) || (kind_of(mutex) & kRobustBit) != 0;
}

bool is_process_shared(const pthread_mutex_t* mutex) { return (kind_of(mutex) & kSharedBit) != 0; }

Holder holder_of(const pthread_mutex_t* mutex, LockId id) {
  for (Thread* thread = first_thread(); thread != nullptr; thread = thread->next) {
    Hold* hold = thread->find(mutex);
    if (hold == nullptr || hold->claim.id != id || !thread->is_holding(*hold)) continue;
    // Fork handlers rightly unlock or remake what the parent's threads held.
    if (!hold->is_inherited && !is_mid_fork()) return {thread, hold};
  }
  return {};
}

void note_replaced(const void* lock) { ++generation_of(lock); }

bool is_awaited(const void* start, std::size_t size) {
  for (const Thread* thread = first_thread(); thread != nullptr; thread = thread->next)
    if (awaited_in(*thread, start, size) != nullptr) return true;
  return false;
}

void check_not_awaited(Call& call, const void* start, std::size_t size, Death death) {
  bool is_found = false;
  for (const Thread* thread = first_thread(); thread != nullptr; thread = thread->next) {
    const void* mutex = awaited_in(*thread, start, size);
    if (mutex == nullptr) continue;
    is_found = true;
    Report(Checker::threads, "dead-mutex", "a mutex is destroyed in {2} during a wait in {1}")
        .detail("mutex", "%p", mutex)
        .detail("fix", "keep the mutex until the thread has left its wait, as by joining it first")
        .stack(thread->wait.stack, "waited %s by thread %u",
               thread->wait.condition == nullptr ? "for" : "with", thread->number)
        .stack(call.stack(), "%s by thread %u", word_for(death), call.thread().number)
        .send();
  }
  if (is_found && death != Death::destroyed) end_run();
}

void check_not_held(Call& call, const pthread_mutex_t* mutex, LockId id, Death death) {
  const Holder holder = holder_of(mutex, id);
  if (holder.hold == nullptr) return;
  Report(Checker::threads, "destroyed-while-held", "a mutex is destroyed while it is held, in {1}")
      .detail("mutex", "%p", static_cast<const void*>(mutex))
      .stack(call.stack(), "%s by thread %u", word_for(death), call.thread().number)
      .stack(holder.hold->stack, "locked by thread %u", holder.thread->number)
      .send();
  if (death == Death::freed) holder.hold->lock = nullptr;
}

void bury(Call& call, pthread_mutex_t* mutex, Death death) {
  dig(call, mutex, death);
  if (stamp_of(mutex) != 0) stamp_in(mutex).store(tag_of(mutex) | kDead, std::memory_order_relaxed);
  call.thread().drop_hold(mutex);
}

LockId stamp_of(const pthread_mutex_t* mutex) {
  const std::uint64_t stamp = stamp_in(mutex).load(std::memory_order_relaxed);
  return (stamp & (kTagBits | kDead)) == tag_of(mutex) ? stamp : 0;
}

std::uint64_t fingerprint_of(const pthread_cond_t* condition) {
  const auto* words = reinterpret_cast<const std::uint64_t*>(condition);
  std::uint64_t hash = 0;
  for (std::size_t i = 0; i < sizeof *condition / sizeof *words; ++i)
    hash = mix(hash, __atomic_load_n(&words[i], __ATOMIC_RELAXED));
  return hash;
}

void bury(Call& call, const pthread_cond_t* condition) {
  grave_for(condition).fingerprint = fingerprint_of(condition);
  dig(call, condition, Death::destroyed);
}

void check_alive(Call& call, const pthread_cond_t* condition, const char* use) {
  const Grave& grave = grave_for(condition);
  if (grave.object == condition && grave.fingerprint == fingerprint_of(condition)) {
    report_use(call, kCondition, condition, use, Evidence::grave);
  } else if (is_poisoned(condition)) {
    report_use(call, kCondition, condition, use, Evidence::asan);
  }
}

}  // namespace strain::preload

#include "strain/sync/mutex.h"

#include "sync/fork.h"

// The bookkeeping here is relaxed throughout, so that it adds no ordering that would hide a race
// from TSan.

namespace strain {
namespace {

using detail::this_thread;

constexpr auto kRelaxed = std::memory_order_relaxed;

// Nothing else in a dead object can be trusted, so the error cannot say where it was made.
void refuse_dead(const std::atomic<std::uint64_t>& life, const char* op, const char* reason,
                 const Site& site) {
  if (life.load(kRelaxed) == detail::kAlive) return;
  throw SyncError(op, reason,
                  {{"at", to_string(site)},
                   {"fix", "join every thread that uses it before its owner goes away"}});
}

constexpr const char* kDeadMutex = "the mutex has been destroyed";
constexpr const char* kDeadCondition = "the condition has been destroyed";

[[noreturn]] void refuse_stranger(const char* op, const Site& made, const Site& site) {
  throw SyncError(op, "this thread does not hold the mutex",
                  {{"mutex", "made at " + to_string(made)}, {"at", to_string(site)}});
}

}  // namespace

Mutex::~Mutex() {
  if (detail::scheduler) detail::scheduler->destroyed(this);
  if (holder_.load(kRelaxed) != 0) {
    detail::fatal(SyncError(
        "~Mutex", "the mutex is destroyed while it is held",
        {{"mutex", "made at " + to_string(site_)}, {"held", "since " + to_string(locked_at_)}}));
  }
  life_.store(0, kRelaxed);
  pthread_mutex_destroy(&native_);
}

void Mutex::refuse_relock(const Site& site) const {
  refuse_dead(life_, "lock", kDeadMutex, site);
  if (holder_.load(kRelaxed) != this_thread()) return;
  throw SyncError("lock", "this thread already holds the mutex",
                  {{"mutex", "made at " + to_string(site_)},
                   {"held", "since " + to_string(locked_at_)},
                   {"at", to_string(site)},
                   {"fix", "pass the locked state down instead of locking again"}});
}

void Mutex::take(const Site& site) noexcept {
  holder_.store(this_thread(), kRelaxed);
  locked_at_ = site;
}

void Mutex::lock(Site site) {
  if (detail::scheduler) return detail::scheduler->lock(this, site);
  refuse_relock(site);
  pthread_mutex_lock(&native_);
  // The last holder may have destroyed it while this thread was queued.
  refuse_dead(life_, "lock", kDeadMutex, site);
  take(site);
}

bool Mutex::try_lock(Site site) {
  if (detail::scheduler) return detail::scheduler->try_lock(this, site);
  refuse_relock(site);
  if (pthread_mutex_trylock(&native_) != 0) return false;
  take(site);
  return true;
}

void Mutex::unlock(Site site) {
  if (detail::scheduler) return detail::scheduler->unlock(this, site);
  refuse_dead(life_, "unlock", kDeadMutex, site);
  if (holder_.load(kRelaxed) != this_thread()) refuse_stranger("unlock", site_, site);
  holder_.store(0, kRelaxed);
  pthread_mutex_unlock(&native_);
}

Condition::Condition(Site site) noexcept : site_(site) {
  if (detail::scheduler) detail::scheduler->created(this, site);
}

Condition::~Condition() {
  if (detail::scheduler) detail::scheduler->destroyed(this);
  if (waiters_.load(kRelaxed) != 0) {
    detail::fatal(SyncError("~Condition", "the condition is destroyed while a thread waits on it",
                            {{"condition", "made at " + to_string(site_)}}));
  }
  life_.store(0, kRelaxed);
  pthread_cond_destroy(&native_);
}

void Condition::wait(Mutex& mutex, FunctionRef<bool()> ready, Site site) {
  if (detail::scheduler) return detail::scheduler->wait(this, &mutex, ready, site);
  refuse_dead(life_, "wait", kDeadCondition, site);
  refuse_dead(mutex.life_, "wait", kDeadMutex, site);
  if (mutex.holder_.load(kRelaxed) != this_thread()) refuse_stranger("wait", mutex.site_, site);
  const Site locked_at = mutex.locked_at_;
  while (!ready()) {
    waiters_.fetch_add(1, kRelaxed);
    mutex.holder_.store(0, kRelaxed);
    pthread_cond_wait(&native_, &mutex.native_);
    mutex.take(locked_at);
    waiters_.fetch_sub(1, kRelaxed);
  }
}

void Condition::notify_one(Site site) {
  if (detail::scheduler) return detail::scheduler->notify(this, false, site);
  refuse_dead(life_, "notify", kDeadCondition, site);
  pthread_cond_signal(&native_);
}

void Condition::notify_all(Site site) {
  if (detail::scheduler) return detail::scheduler->notify(this, true, site);
  refuse_dead(life_, "notify", kDeadCondition, site);
  pthread_cond_broadcast(&native_);
}

}  // namespace strain

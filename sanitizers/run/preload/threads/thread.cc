#include "sanitizers/run/preload/threads/thread.h"

#include <pthread.h>

#include <algorithm>
#include <mutex>

#include "sanitizers/run/preload/memory.h"
#include "sanitizers/run/preload/message.h"
#include "sanitizers/run/preload/threads/disturb.h"
#include "sanitizers/run/preload/threads/lineage.h"

namespace strain::preload {
namespace {

constinit std::atomic<Thread*> threads = nullptr;
thread_local constinit Thread* own = nullptr;
constinit SpinLock start_lock;
constinit bool has_started = false;
constinit pthread_key_t exit_key = 0;

constinit std::array<std::atomic<std::uint32_t>, 1 << 14> awaiting = {};

std::atomic<std::uint32_t>& threads_awaiting(LockId id) {
  return awaiting[mix(id, 0) % awaiting.size()];
}

void release(Thread& thread) {
  thread.slots_used = 0;
  thread.stop_waiting();
  thread.is_taken = false;
}

void at_thread_exit(void* /*record*/) {
  own->stop_waiting();
  // A thread that ends with a mutex held keeps its record, for the report of a later unlock.
  if (std::ranges::any_of(own->holds(), [](const Hold& hold) { return hold.lock != nullptr; }))
    return;
  release(*own);
  own = nullptr;
}

void in_forked_child() {
  for (Thread* each = threads; each != nullptr; each = each->next)
    if (each != own) release(*each);
  note_fork();
  if (own == nullptr) return;
  for (Hold& hold : own->holds()) hold.is_inherited = true;
}

Thread* take_record() {
  for (Thread* each = threads; each != nullptr; each = each->next)
    if (!each->is_taken && !each->is_taken.exchange(true)) return each;
  auto* fresh = static_cast<Thread*>(map_pages(sizeof(Thread)));
  if (fresh == nullptr) return nullptr;
  fresh->is_taken = true;
  while (!threads.compare_exchange_weak(fresh->next, fresh)) {
  }
  return fresh;
}

[[gnu::noinline]] Thread* enrol() {
  {
    const std::lock_guard lock(start_lock);
    if (!has_started) {
      pthread_key_create(&exit_key, at_thread_exit);
      pthread_atfork(nullptr, nullptr, in_forked_child);
    }
    has_started = true;
  }
  own = take_record();
  if (own == nullptr) {
    cannot_see(Checker::threads, "the checker ran out of memory for its record of a thread");
    return nullptr;
  }
  own->number = thread_number();
  own->visits = {};
  own->last_dead = nullptr;
  own->stacks.clear();
  pthread_setspecific(exit_key, own);
  return own;
}

/// The first call might otherwise come from a fork handler, where none can be added.
[[gnu::constructor]] void enrol_main_thread() { const Call call(nullptr); }

}  // namespace

Hold* Thread::find(const void* lock) {
  for (Hold& hold : holds())
    if (hold.lock.load(std::memory_order_acquire) == lock) return &hold;
  return nullptr;
}

void Thread::add(const void* lock, Claim claim, const Stack* stack, Point point) {
  const std::size_t used = holds().size();
  Hold* hold = find(nullptr);
  if (hold == nullptr && used == slots.size()) return;
  const bool is_new = hold == nullptr;
  if (is_new) hold = &slots[used];
  hold->claim = claim;
  hold->stack = stack;
  hold->depth = 1;
  hold->point = point;
  hold->is_inherited = false;
  hold->lock.store(lock, std::memory_order_release);
  if (is_new) slots_used.store(used + 1, std::memory_order_release);
}

void Thread::remove(Hold& hold) {
  hold.lock.store(nullptr, std::memory_order_relaxed);
  std::size_t used = holds().size();
  while (used > 0 && slots[used - 1].lock.load(std::memory_order_relaxed) == nullptr) --used;
  slots_used.store(used, std::memory_order_release);
}

void Thread::drop_hold(const void* lock) {
  if (Hold* hold = find(lock)) remove(*hold);
}

void Thread::start_awaiting(Claim claim, const Stack* stack) {
  is_awaited_shared = claim.is_shared;
  awaited_stack = stack;
  awaited.store(claim.id, std::memory_order_release);
  ++threads_awaiting(claim.id);
}

void Thread::stop_waiting() {
  if (const LockId id = awaited.load(std::memory_order_relaxed)) {
    awaited.store(0, std::memory_order_release);
    --threads_awaiting(id);
  }
  wait.mutex.store(nullptr, std::memory_order_release);
}

Thread* first_thread() { return threads; }

bool may_be_awaited(LockId id) { return threads_awaiting(id) != 0; }

Call::Call(const void* caller) : caller_(caller) {
  if (guard_.is_outermost() && is_on(Checker::threads)) thread_ = own != nullptr ? own : enrol();
  // A wait that was cancelled never came back to say so.
  if (thread_ != nullptr) thread_->stop_waiting();
}

Point Call::visit() {
  const std::uint64_t key = stack() == nullptr ? 0 : stable_key(*stack_);
  return {key, thread_->visits[key % thread_->visits.size()]++};
}

}  // namespace strain::preload

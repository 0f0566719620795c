#include "strain/sync/thread.h"

#include <pthread.h>
#include <sched.h>

#include <exception>
#include <system_error>
#include <utility>

#include "strain/sync/seam.h"

namespace strain {

struct Thread::State {
  std::function<void()> body;
  std::exception_ptr error;
  Site site;
  std::uint64_t generation = detail::fork_generation();
  pthread_t native{};
  /// Its number, if it runs under a scheduler.
  std::size_t scheduled = 0;
  /// The running thread's share of this state.
  std::shared_ptr<State> self;

  static void run(void* argument) noexcept {
    const auto state = std::move(static_cast<State*>(argument)->self);
    try {
      std::exchange(state->body, nullptr)();
    } catch (...) {
      state->error = std::current_exception();
    }
  }
};

Thread::Thread(std::function<void()> body, Site site) : state_(std::make_shared<State>()) {
  state_->body = std::move(body);
  state_->site = site;
  state_->self = state_;
  if (detail::scheduler) {
    state_->scheduled = detail::scheduler->spawn(State::run, state_.get(), site);
    return;
  }
  const auto entry = [](void* state) -> void* {
    State::run(state);
    return nullptr;
  };
  if (const int error = pthread_create(&state_->native, nullptr, entry, state_.get())) {
    state_->self.reset();
    throw SyncError("Thread", "the system cannot start another thread",
                    {{"cause", std::generic_category().message(error)}, {"at", to_string(site)}});
  }
}

Thread& Thread::operator=(Thread&& other) noexcept {
  Thread previous(std::move(other));
  state_.swap(previous.state_);
  return *this;
}

Thread::~Thread() {
  if (!state_ || state_->generation != detail::fork_generation()) return;
  const Site site = state_->site;
  try {
    join(site);
  } catch (const std::exception& error) {
    if (std::uncaught_exceptions() > 0) return;
    detail::fatal(SyncError("~Thread", "the thread ended with an exception that nobody took",
                            {{"thread", "started at " + to_string(site)}, {"what", error.what()}}));
  } catch (...) {
    if (std::uncaught_exceptions() > 0) return;
    detail::fatal(SyncError("~Thread", "the thread ended with an exception that nobody took",
                            {{"thread", "started at " + to_string(site)}}));
  }
}

void Thread::join(Site site) {
  if (!state_) return;
  const auto refuse = [&](const char* reason) {
    throw SyncError("join", reason,
                    {{"thread", "started at " + to_string(state_->site)}, {"at", to_string(site)}});
  };
  if (state_->generation != detail::fork_generation()) {
    refuse("the thread belongs to the parent of this forked process");
  }
  if (state_->scheduled != 0) {
    if (!detail::scheduler) refuse("the thread belongs to an explored schedule that has ended");
    detail::scheduler->join(state_->scheduled, site);
  } else {
    if (pthread_equal(state_->native, pthread_self()) != 0) refuse("a thread cannot join itself");
    pthread_join(state_->native, nullptr);
  }
  const auto state = std::move(state_);
  if (state->error) std::rethrow_exception(state->error);
}

void Thread::detach() noexcept {
  const auto state = std::move(state_);
  if (state && state->scheduled == 0 && state->generation == detail::fork_generation()) {
    pthread_detach(state->native);
  }
}

void yield(Site site) noexcept {
  if (detail::scheduler) return detail::scheduler->yield(site);
  sched_yield();
}

}  // namespace strain

#pragma once

#include <atomic>
#include <type_traits>

#include "strain/sync/seam.h"

namespace strain {
namespace detail {

template <class T>
inline constexpr StateType kStateType = {[]() -> void* { return new T(); },
                                         []([[maybe_unused]] void* state) {
                                           if constexpr (requires(T& value) { value.drain(); })
                                             static_cast<T*>(state)->drain();
                                         },
                                         [](void* state) { delete static_cast<T*>(state); }};

void call_at_exit(void (*function)()) noexcept;

}  // namespace detail

/// This thread's own `T`, which starts as `T()`. The type is the key, so give each use a struct of
/// its own. Use it in place of `thread_local`, which all threads share under the schedule explorer.
template <class T>
T& thread_state() {
  static_assert(std::is_trivially_destructible_v<T>, "it must outlast every other destructor");
  if (detail::scheduler) [[unlikely]] {
    return *static_cast<T*>(detail::scheduler->thread_state(detail::kStateType<T>));
  }
  static constinit thread_local T state = T();
  return state;
}

/// The process's one `T`, made on first use and never destroyed, so that it can be used from the
/// destructors of statics. If `T` has a member `drain()`, that is called at exit. Threads that race
/// for the first use may each make a `T`, and all but one are then deleted unused.
///
/// Under the schedule explorer each schedule gets a fresh `T`, drained and destroyed at its end.
template <class T>
T& process_state() {
  if (detail::scheduler) [[unlikely]] {
    return *static_cast<T*>(detail::scheduler->process_state(detail::kStateType<T>));
  }
  // A guarded static would hang a child that was forked while another thread initialised it.
  static constinit std::atomic<T*> instance{nullptr};
  T* state = instance.load(std::memory_order_acquire);
  if (state) return *state;
  T* const fresh = new T();
  if (!instance.compare_exchange_strong(state, fresh)) {
    delete fresh;
    return *state;
  }
  if constexpr (requires { fresh->drain(); }) {
    detail::call_at_exit([] { instance.load()->drain(); });
  }
  return *fresh;
}

}  // namespace strain

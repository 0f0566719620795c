#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "strain/base/error.h"
#include "strain/pool/future.h"
#include "strain/sync/function_ref.h"

namespace strain {
namespace detail {

class Workers;

/// Whether a loop is legal and has exactly one chunk.
constexpr bool is_one_chunk(std::int64_t begin, std::int64_t end, std::int64_t grain) noexcept {
  return begin < end && grain > 0 &&
         static_cast<std::uint64_t>(end) - static_cast<std::uint64_t>(begin) <=
             static_cast<std::uint64_t>(grain);
}

}  // namespace detail

/// Worker threads, started as work arrives. Every member may be called from any thread, from inside
/// the pool's own tasks (except `shutdown`), and in a forked child, which gets new workers.
///
/// On whichever thread it runs, work has the modes that its caller had at the call: NoGrad,
/// DetectAnomaly, StreamScope and the floating-point environment.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 1024;

  /// `threads` counts the caller, so 1 means no workers. Throws ValueError outside
  /// [1, kMaxThreads].
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  /// Shuts down. From one of the pool's own tasks, it leaves the workers to finish alone.
  ~ThreadPool();

  int num_threads() const noexcept { return threads_.load(std::memory_order_relaxed); }

  /// Never waits, and disturbs no work that is queued or running. Throws as the constructor does.
  void set_num_threads(int threads);

  /// Calls `body(first, last)` once for each chunk [begin + i * grain, begin + (i + 1) * grain) of
  /// [begin, end), the last one cut short. The chunks are the same at every thread count. The
  /// caller takes part, and no chunk is still running when this returns or throws.
  ///
  /// If chunks throw, those not yet started are skipped, and the exception of the lowest chunk is
  /// rethrown. Throws ValueError if `grain < 1`. An empty or reversed range calls nothing.
  void parallel_for(std::int64_t begin, std::int64_t end, std::int64_t grain,
                    FunctionRef<void(std::int64_t, std::int64_t)> body,
                    Site site = Site::current());

  /// Queues `function`, which may be move-only. With no workers it runs before this returns, so a
  /// task must not wait for something that its submitter does later.
  template <class F>
  auto submit(F function, Site site = Site::current()) {
    using Result = std::remove_cvref_t<std::invoke_result_t<F&>>;
    auto task = std::make_shared<detail::FunctionTask<Result, F>>(std::move(function));
    start(task, site);
    return Future<Result>(std::move(task));
  }

  /// Runs all queued work and joins the workers. Later work runs on its caller. Throws SyncError
  /// from one of the pool's own tasks, which would wait for itself.
  void shutdown(Site site = Site::current());

 private:
  void start(const std::shared_ptr<detail::Task>& task, const Site& site);
  detail::Workers& workers();

  std::atomic<int> threads_;
  std::atomic<detail::Workers*> workers_;
};

/// The pool that the engine's ops use. Its size starts as the environment's STRAIN_NUM_THREADS, or
/// else the number of cores that this process may use. It is shut down at exit and never destroyed.
ThreadPool& default_pool();

inline int num_threads() { return default_pool().num_threads(); }
inline void set_num_threads(int threads) { default_pool().set_num_threads(threads); }

/// ThreadPool::parallel_for on the default pool. A range within one grain is a plain call.
template <class F>
void parallel_for(std::int64_t begin, std::int64_t end, std::int64_t grain, F&& body,
                  Site site = Site::current()) {
  if (detail::is_one_chunk(begin, end, grain)) {
    body(begin, end);
  } else {
    default_pool().parallel_for(begin, end, grain, body, site);
  }
}

/// ThreadPool::submit on the default pool.
template <class F>
auto submit(F function, Site site = Site::current()) {
  return default_pool().submit(std::move(function), site);
}

}  // namespace strain

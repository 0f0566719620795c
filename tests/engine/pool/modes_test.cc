// Work runs in the modes of the code that started it, whichever thread runs it.

#include <cfenv>

#include "tests/engine/sync/latch.h"
#include "tests/engine/tensor/show.h"

namespace strain {
namespace {

constexpr Device kDevice = Device::simulated();

/// Sets every mode to other than the usual.
class AllModes {
 public:
  explicit AllModes(const Stream& stream) : scope_(stream) { std::fesetround(FE_UPWARD); }
  ~AllModes() { std::fesetround(FE_TONEAREST); }

 private:
  NoGrad no_grad_;
  DetectAnomaly detect_;
  StreamScope scope_;
};

std::string modes_here(const Stream& stream) {
  std::string modes = is_grad_enabled() ? "" : "no-grad ";
  if (thrown<AutogradError>([] { sqrt(full(1, -1)); }).starts_with("sqrt")) modes += "anomaly ";
  if (current_stream(kDevice) == stream) modes += "stream ";
  if (item<float>(ones(1) + 1e-20) > 1) modes += "round-up";
  return modes;
}

constexpr const char* kAll = "no-grad anomaly stream round-up";

/// Keeps the one worker of a pool busy, so that a task's waiter has to run it.
class BusyWorker {
 public:
  explicit BusyWorker(ThreadPool& pool) : task_(pool.submit([this] { release_.wait(); })) {}
  ~BusyWorker() { release_.count_down(); }

 private:
  Latch release_;
  Future<void> task_;
};

/// Runs `body` on the caller and on a worker at once.
void on_both_threads(ThreadPool& pool, const std::function<void()>& body) {
  Latch both(2);
  pool.parallel_for(0, 2, 1, [&](std::int64_t /*first*/, std::int64_t /*last*/) {
    both.arrive_and_wait();
    body();
  });
}

TEST(CarriedModes, ATaskIsRecordedThoughItsWaiterRunsItInsideNoGrad) {
  ThreadPool pool(2);
  const BusyWorker busy(pool);
  const Tensor w = set_requires_grad(ones({}));
  Future<Tensor> doubled = pool.submit([&] { return w * 2; });
  {
    const NoGrad no_grad;
    doubled.wait();
    EXPECT_FALSE(is_grad_enabled());
  }
  backward(w * 3 + doubled.get());
  EXPECT_EQ(item<float>(grad(w).value()), 5);
}

TEST(CarriedModes, ATaskTakesNoneFromItsWaiterAndLeavesThemAsTheyWere) {
  ThreadPool pool(2);
  const BusyWorker busy(pool);
  const Stream stream(kDevice);
  Future<std::string> seen = pool.submit([&] { return modes_here(stream); });
  const AllModes modes(stream);
  EXPECT_EQ(seen.get(), "");
  EXPECT_EQ(modes_here(stream), kAll);
}

TEST(CarriedModes, ATaskKeepsThemAfterTheirScopesEndAndLeavesNoneOnItsWorker) {
  ThreadPool pool(2);
  const Stream stream(kDevice);
  Future<std::string> seen;
  {
    const BusyWorker busy(pool);
    const auto modes = std::make_unique<AllModes>(stream);
    const StreamScope inner{Stream(Device::simulated(1))};
    seen = pool.submit([&] { return modes_here(stream); });
  }
  while (!seen.ready()) yield();
  EXPECT_EQ(seen.get(), kAll);
  on_both_threads(pool, [&] { EXPECT_EQ(modes_here(stream), ""); });
}

TEST(CarriedModes, EveryChunkOfALoopHasThemAndSoHasTheWorkThatItStarts) {
  ThreadPool pool(2);
  const Stream stream(kDevice);
  on_both_threads(pool, [] {});  // The worker would inherit the rounding of its first caller.
  const AllModes modes(stream);
  on_both_threads(pool, [&] {
    EXPECT_EQ(modes_here(stream), kAll);
    EXPECT_EQ(submit([&] { return modes_here(stream); }).get(), kAll);
  });
}

TEST(CarriedModes, AKernelHasThemAndItsLoopsCannotWaitForADeviceEither) {
  ThreadPool pool(2);
  const Stream stream(kDevice);
  Latch looked(2);
  {
    const AllModes modes(stream);
    stream.launch("look", {}, {}, [&] {
      on_both_threads(pool, [&] {
        EXPECT_EQ(modes_here(stream), kAll);
        EXPECT_REFUSED(DeviceError, synchronize(kDevice), "a kernel cannot");
        looked.count_down();
      });
    });
  }
  stream.synchronize();
  looked.wait();
}

TEST(CarriedModes, ALoopsHelperIsRefusedAWaitForTheTaskThatRunsTheLoop) {
  ThreadPool pool(3);
  Latch stored;
  Future<void> task;
  task = pool.submit([&] {
    stored.wait();
    on_both_threads(pool, [&] { EXPECT_REFUSED(SyncError, task.wait(), "waiting for itself"); });
  });
  stored.count_down();
  task.wait();
}

}  // namespace
}  // namespace strain

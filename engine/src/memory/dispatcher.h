#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "memory/device_context.h"
#include "strain/memory/stream.h"

namespace strain::detail {

/// One queued copy or kernel, and everything that must outlive it.
struct Work {
  std::vector<Buffer> reads;
  std::vector<Buffer> writes;
  std::function<void()> kernel;
  std::shared_ptr<DriverEvent> done;
  /// Those of the thread that launched the kernel.
  std::optional<CarriedModes> modes = {};
};

/// What a Stream is a handle to.
struct Lane {
  const std::shared_ptr<DeviceContext> context;
};

/// Knows the driver behind each device and all unfinished work, across devices. That work is the
/// only record of who uses what: it orders new work, and its handles keep blocks from being reused.
/// Finished work is dropped by whichever caller comes next, so no deleter runs on a driver's
/// thread.
class Dispatcher {
 public:
  /// This process's dispatcher. Throws DeviceError inside a kernel.
  static Dispatcher& get();

  /// The context now behind `device`. Throws DeviceError, in the name of `op`, if there is none.
  std::shared_ptr<DeviceContext> context(Device device, const char* op);
  Stream default_stream(Device device, const char* op);
  std::shared_ptr<Lane> new_lane(Device device);

  /// Puts `driver` in front of any other for `device`, until `detach`.
  std::shared_ptr<DeviceContext> attach(Device device, const std::shared_ptr<Driver>& driver);
  void detach(const DeviceContext* context);

  /// Orders `work` after all that conflicts with it, and has `issue` hand it to the driver.
  Event submit(const Stream& stream, Work work, const char* op,
               FunctionRef<void(DriverStream&, const Work&)> issue);
  Event launch(const Stream& stream, Work work, const char* op);
  void wait(const Stream& stream, const Event& event);

  /// Waits for the work of one context, or of all if it is null. Throws no kernel's error.
  void drain(const DeviceContext* context);
  void synchronize(const Buffer& buffer);
  void release_finished();

  bool inherited() const noexcept { return generation_ != fork_generation(); }

 private:
  struct Queue {
    std::shared_ptr<Lane> lane;
    std::unique_ptr<DriverStream> stream;
    std::list<Work> work;
  };
  /// Default streams come first, the newest context in front, so the first queue on a device is
  /// the default stream of its current context.
  using Queues = std::list<Queue>;

  static Queue make_queue(const std::shared_ptr<DeviceContext>& context);
  static Queue& default_queue(Queues& queues, Device device, const char* op);
  static Queue& queue_of(Queues& queues, const Stream& stream, const char* op);
  static void collect_finished(Queues& queues, std::list<Work>& finished);

  Guarded<Queues> queues_;
  const std::uint64_t generation_ = fork_generation();
};

/// Throws DeviceError if `context` was inherited across a fork.
void refuse_inherited(const DeviceContext& context, const char* op);

}  // namespace strain::detail

#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "strain/memory/device.h"

namespace strain {
namespace detail {
struct DeviceContext;
}  // namespace detail

/// A point in a DriverStream. It may outlive its stream.
class DriverEvent {
 public:
  virtual ~DriverEvent() = default;
  virtual bool ready() = 0;
  virtual void synchronize() = 0;
};

enum class CopyKind { kHostToDevice, kDeviceToHost, kDeviceToDevice };

/// A driver's queue. It keeps nothing alive and orders nothing against other streams. Its
/// destructor waits for its work.
class DriverStream {
 public:
  virtual ~DriverStream() = default;
  /// The ranges must not overlap.
  virtual void copy(void* to, const void* from, std::size_t size, CopyKind kind) = 0;
  /// `kernel` must not throw. Called only if the driver runs kernels.
  virtual void launch(std::function<void()> kernel) = 0;
  virtual std::shared_ptr<DriverEvent> record() = 0;
  /// `event` comes from a stream of the same driver.
  virtual void wait(const std::shared_ptr<DriverEvent>& event) = 0;
  virtual void synchronize() = 0;
};

/// The raw interface to one device, with none of the engine's protections. Every member may be
/// called from any thread, and throws DeviceError for a request that the device rejects.
class Driver {
 public:
  virtual ~Driver() = default;
  /// Memory aligned to at least 256 bytes, or null if there is not enough. `size` is not 0.
  virtual void* allocate(std::size_t size) = 0;
  /// Waits for all streams, then frees. Takes only an address that `allocate` returned.
  virtual void free(void* base) = 0;
  /// False if the range is known not to lie within one live allocation.
  virtual bool may_hold(const void* address, std::size_t size) = 0;
  virtual std::unique_ptr<DriverStream> create_stream() = 0;
  /// Whether host functions can run as kernels, which means that its addresses are the host's.
  virtual bool runs_kernels() const noexcept = 0;
  /// Waits for the work that other libraries have queued on the device, if any can.
  virtual void wait_for_outside_work() {}
};

/// A simulated device with `capacity` bytes. Each stream is a thread. Like CUDA, it answers
/// "invalid argument" to a free of anything but a base address, and to a copy that does not lie
/// within one live allocation.
std::unique_ptr<Driver> make_simulated_driver(std::size_t capacity = std::size_t{4} << 30);

/// The driver behind `device`. Throws DeviceError for the CPU, or a device that cannot be used.
std::shared_ptr<Driver> driver_of(Device device);

/// Puts another driver behind `device`, with an empty cache and new streams, for as long as it
/// lives. Buffers and streams work only under the driver that made them, and are safe to drop at
/// any time.
class DriverScope {
 public:
  DriverScope(Device device, const std::shared_ptr<Driver>& driver);
  DriverScope(const DriverScope&) = delete;
  DriverScope& operator=(const DriverScope&) = delete;
  /// Waits for the driver's work.
  ~DriverScope();

 private:
  std::shared_ptr<detail::DeviceContext> context_;
};

}  // namespace strain

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "strain/base/error.h"
#include "strain/memory/buffer.h"
#include "strain/memory/device.h"
#include "strain/sync/modes.h"

namespace strain {

class DriverEvent;

namespace detail {
struct Lane;
class Dispatcher;
}  // namespace detail

/// A point in a stream's work. A default-made event has already happened.
///
/// What a kernel throws is kept, and thrown once by the next call that waits on its device: any
/// `synchronize`, or a `copy_bytes` to or from the CPU.
class Event {
 public:
  Event() noexcept = default;
  Event(const Event&) = default;
  Event(Event&&) noexcept = default;
  Event& operator=(const Event&) & = default;
  Event& operator=(Event&&) & noexcept = default;

  /// Whether all work before the event has ended.
  bool ready() const;
  void synchronize() const;

 private:
  friend class detail::Dispatcher;

  std::shared_ptr<detail::DeviceContext> context_;
  std::shared_ptr<DriverEvent> event_;
};

/// A shared handle to a queue of work on one device, which runs in order and alongside the caller.
/// Work on different streams is ordered by the buffers that it names: a write waits for earlier
/// reads and writes of the same memory, and a read for earlier writes. Dropping a stream does not
/// cancel or wait for its work.
class Stream {
 public:
  /// A new stream. Throws DeviceError for the CPU, or a device that cannot be used.
  explicit Stream(Device device);
  Stream(const Stream&) = default;
  Stream(Stream&&) noexcept = default;
  /// Not on a temporary: `current_stream(device) = other` would change nothing. Use a StreamScope.
  Stream& operator=(const Stream&) & = default;
  Stream& operator=(Stream&&) & noexcept = default;

  Device device() const noexcept;

  /// Queues `kernel`, which reads the buffers in `reads` and may also write those in `writes`. They
  /// stay alive until it has run. A kernel may use the thread pool and CPU buffers of its own, but
  /// must not queue or wait for device work. It runs in the modes of this call, as a pool task
  /// does.
  ///
  /// Throws DeviceError, with nothing queued, if a buffer is on another device or this device runs
  /// no kernels. `op`, a string literal, names the caller in that error.
  Event launch(const char* op, std::vector<Buffer> reads, std::vector<Buffer> writes,
               std::function<void()> kernel, Site site = Site::current()) const;

  /// Marks the work queued so far.
  Event record() const;
  /// Makes later work wait for `event`. For another device's event, the caller waits.
  void wait(const Event& event) const;
  /// Waits for the work queued so far.
  void synchronize() const;

  friend bool operator==(const Stream&, const Stream&) noexcept = default;

 private:
  friend class detail::Dispatcher;
  explicit Stream(std::shared_ptr<detail::Lane> lane) noexcept : lane_(std::move(lane)) {}

  std::shared_ptr<detail::Lane> lane_;
};

/// The stream that every thread uses for `device` unless a StreamScope says otherwise.
Stream default_stream(Device device);

/// The stream of this thread's innermost StreamScope for `device`, or else the default one.
Stream current_stream(Device device);

/// Makes a stream current for its device, for as long as it lives, on this thread and in the tasks
/// and loops that it starts.
class StreamScope {
 public:
  explicit StreamScope(Stream stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  detail::StreamChoice choice_;
};

/// Waits for all work queued on `device`. Does nothing for the CPU.
void synchronize(Device device);

/// Waits for all queued work that uses `buffer`.
void synchronize(const Buffer& buffer);

/// Throws the DeviceError that `launch` would, if `device` runs no kernels. The CPU passes.
void require_kernels(Device device, const char* op, Site site = Site::current());

/// Copies `size` bytes between any two buffers, on the current streams of their devices. If either
/// is on the CPU, the copy has ended when this returns. The ranges may overlap. Throws ValueError
/// if one lies outside its buffer.
void copy_bytes(const Buffer& to, std::size_t to_offset, const Buffer& from,
                std::size_t from_offset, std::size_t size, Site site = Site::current());

/// The same without the wait: leave a CPU buffer alone until the event has happened. A copy to or
/// from borrowed CPU memory, which nothing can keep alive, still waits.
Event copy_bytes_async(const Buffer& to, std::size_t to_offset, const Buffer& from,
                       std::size_t from_offset, std::size_t size, Site site = Site::current());

}  // namespace strain

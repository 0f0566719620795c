#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <utility>

#include "strain/base/error.h"
#include "strain/memory/device.h"

namespace strain {
namespace detail {

struct DeviceContext;

/// What the handles of one Buffer share.
struct Allocation {
  std::atomic<std::size_t> handles{1};
  std::byte* data = nullptr;
  std::size_t size = 0;
  Device device;
  bool borrowed = false;
  /// Null on the CPU.
  DeviceContext* context = nullptr;
  /// Releases the memory and this record.
  void (*destroy)(Allocation*) noexcept = nullptr;
};

}  // namespace detail

/// A shared handle to bytes on one device. The memory lives until the last handle is gone and every
/// stream has finished with it. Handles may be copied and dropped on any thread.
class Buffer {
 public:
  /// Every allocated buffer's address is a multiple of this.
  static constexpr std::size_t kAlignment = 64;

  /// Holds nothing: size 0, on the CPU.
  Buffer() noexcept = default;

  /// Uninitialised memory. `op`, which must be a string literal, and `site` name its owner in
  /// errors. Throws OutOfMemory, or DeviceError if the device cannot be used.
  static Buffer allocate(Device device, std::size_t size, const char* op = "allocate",
                         Site site = Site::current());

  /// Takes over outside memory. `deleter` is called once, when the buffer ends, and must not throw.
  /// If this throws (ValueError for a null pointer or deleter, DeviceError for memory that is known
  /// not to be live), the caller still owns the memory.
  static Buffer wrap(Device device, void* data, std::size_t size,
                     std::function<void(void*)> deleter, Site site = Site::current());

  /// Refers to outside memory, which the caller keeps alive for as long as any handle exists. A
  /// pointer into another device buffer keeps that buffer alive by itself. Throws as `wrap` does.
  static Buffer borrow(Device device, void* data, std::size_t size, Site site = Site::current());

  Buffer(const Buffer& other) noexcept : shared_(other.shared_) {
    if (shared_) shared_->handles.fetch_add(1, std::memory_order_relaxed);
  }
  Buffer(Buffer&& other) noexcept : shared_(std::exchange(other.shared_, nullptr)) {}
  Buffer& operator=(Buffer other) & noexcept {
    std::swap(shared_, other.shared_);
    return *this;
  }
  ~Buffer() {
    if (shared_ && shared_->handles.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      shared_->destroy(shared_);
    }
  }

  /// The address, lent for as long as the buffer lives: never free it. On a device, only a kernel
  /// may read or write through it.
  std::byte* data() const& noexcept { return shared_ ? shared_->data : nullptr; }
  /// A pointer into a temporary would dangle.
  std::byte* data() const&& = delete;

  std::size_t size() const noexcept { return shared_ ? shared_->size : 0; }
  Device device() const noexcept { return shared_ ? shared_->device : Device(); }
  bool is_borrowed() const noexcept { return shared_ && shared_->borrowed; }

  /// The number of handles, those of unfinished stream work included.
  std::size_t use_count() const noexcept {
    return shared_ ? shared_->handles.load(std::memory_order_acquire) : 0;
  }

  /// Whether two handles are to the same buffer.
  friend bool operator==(const Buffer&, const Buffer&) noexcept = default;

 private:
  friend struct detail::DeviceContext;
  explicit Buffer(detail::Allocation* shared) noexcept : shared_(shared) {}

  detail::Allocation* shared_ = nullptr;
};

/// While it lives, every Buffer::allocate on any thread first asks `admit(device, size)`, and
/// throws OutOfMemory on false. It enforces a quota, or fails the Nth allocation in a test:
///
///     AllocationGate gate([&](Device, std::size_t) { return ++count != 3; });
///
/// Calls to `admit` come one at a time, and must not allocate buffers. With several gates, each
/// must agree. A forked child keeps only the gates that the forking thread made.
class AllocationGate {
 public:
  explicit AllocationGate(std::function<bool(Device, std::size_t)> admit);
  AllocationGate(const AllocationGate&) = delete;
  AllocationGate& operator=(const AllocationGate&) = delete;
  ~AllocationGate();

 private:
  std::function<bool(Device, std::size_t)> admit_;
};

}  // namespace strain

#pragma once

#include <cstddef>
#include <string>

#include "strain/base/error.h"
#include "strain/memory/device.h"

/// The caching allocator's controls, and raw device memory. Everything here throws DeviceError for
/// a device that cannot be used, and all but `empty_cache` for the CPU.
namespace strain {

struct MemoryStats {
  /// The buffers that are live or that a stream still needs, and the bytes that they asked for.
  std::size_t buffers = 0;
  std::size_t buffer_bytes = 0;
  /// What the allocator holds from the driver, in use or cached.
  std::size_t segments = 0;
  std::size_t segment_bytes = 0;

  friend bool operator==(const MemoryStats&, const MemoryStats&) = default;
};

MemoryStats memory_stats(Device device);

/// Waits for the device, then gives every segment that holds no buffer back to the driver. For the
/// CPU, gives the cached pages back to the system.
void empty_cache(Device device);

/// What the registry knows of an address: the buffer that owns it, who made that and where.
std::string describe_address(Device device, const void* address);

/// Memory straight from the driver, as from cudaMalloc. The caller owns it. Null if `size` is 0.
/// Throws OutOfMemory.
void* device_malloc(Device device, std::size_t size, Site site = Site::current());

/// Waits for the device and frees memory from `device_malloc`. Does nothing for null. Frees nothing
/// and throws DeviceError, naming the owner and its neighbours, if the address is a buffer's, or if
/// a buffer still refers to the memory.
void device_free(Device device, void* address, Site site = Site::current());

}  // namespace strain

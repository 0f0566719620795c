#pragma once

#include <c10/core/Device.h>
#include <c10/core/Storage.h>

#include <cstddef>
#include <string_view>

namespace strain::fuzz::libtorch {

/// A device with memory of its own.
class Device {
 public:
  /// `name` is "cuda", "cuda:N", or "cpu:0" for the CPU treated as such a device. Throws
  /// Unsupported for another name, and for a device that this build or this machine lacks.
  explicit Device(std::string_view name);

  bool is_cuda() const { return device_.is_cuda(); }

  /// A new storage with a copy of `host`.
  c10::Storage upload(void* host, std::size_t bytes) const;
  static void download(const c10::Storage& storage, void* host, std::size_t bytes);

 private:
  c10::Device device_;
};

}  // namespace strain::fuzz::libtorch

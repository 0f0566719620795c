#pragma once

#include <c10/core/Device.h>
#include <c10/core/Storage.h>

#include <cstddef>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

namespace strain::fuzz::libtorch {

/// The host's copy of one storage on a device. The oracle reads host memory only.
struct Mirror {
  c10::Storage storage;
  /// The harness's buffer, or else the data of `owned`.
  void* host = nullptr;
  std::vector<std::byte> owned = {};
};

/// A device with memory of its own. Its mirrors belong to the handles, and not to the storages,
/// which autograd may keep after the harness has taken its buffers back.
class Device {
 public:
  /// `name` is "cuda", "cuda:N", or "cpu:0" for the CPU treated as such a device. Throws
  /// Unsupported for another name, and for a device that this build or this machine lacks.
  explicit Device(std::string_view name);

  bool is_cuda() const { return device_.is_cuda(); }

  /// A new storage with a copy of `host`, which becomes its mirror.
  std::shared_ptr<Mirror> upload(void* host, std::size_t bytes);
  /// Tensors that share a storage share its mirror. A new one is empty until `refresh`.
  std::shared_ptr<Mirror> mirror_of(const c10::Storage& storage);
  /// Waits for the device, and brings every mirror up to date. A fault in a CUDA kernel fails all
  /// later calls in the process, so it ends the process, as a crash on the CPU does.
  void refresh() noexcept;

 private:
  c10::Device device_;
  std::map<const c10::StorageImpl*, std::weak_ptr<Mirror>> mirrors_;
};

}  // namespace strain::fuzz::libtorch

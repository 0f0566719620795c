#pragma once

#include <cstdint>
#include <string>

namespace strain {

enum class DeviceKind : std::uint8_t { kCpu, kSimulated, kCuda };

/// Where memory lives. A plain value: whether the device exists is checked when it is first used.
class Device {
 public:
  /// The CPU.
  constexpr Device() noexcept = default;
  constexpr Device(const Device&) noexcept = default;
  /// Not on a temporary: `x.device() = other` would move nothing.
  constexpr Device& operator=(const Device&) & noexcept = default;

  static constexpr Device cpu() noexcept { return {}; }
  /// A device with memory and asynchronous streams of its own, whose kernels run on host threads.
  static constexpr Device simulated(int index = 0) noexcept {
    return {DeviceKind::kSimulated, index};
  }
  /// A GPU. It holds and copies memory; kernels are refused.
  static constexpr Device cuda(int index = 0) noexcept { return {DeviceKind::kCuda, index}; }

  constexpr DeviceKind kind() const noexcept { return kind_; }
  constexpr int index() const noexcept { return index_; }
  constexpr bool is_cpu() const noexcept { return kind_ == DeviceKind::kCpu; }

  friend constexpr bool operator==(Device, Device) noexcept = default;

 private:
  constexpr Device(DeviceKind kind, int index) noexcept : kind_(kind), index_(index) {}

  DeviceKind kind_ = DeviceKind::kCpu;
  int index_ = 0;
};

/// "cpu", "simulated:0" or "cuda:1".
std::string to_string(Device device);

/// How many devices of that kind can be used: 1 CPU, 2 simulated devices, and the GPUs found.
int device_count(DeviceKind kind);

/// Why `device` cannot be used, or an empty string if it can.
std::string why_unavailable(Device device);

}  // namespace strain

#include "fuzz/selftest/lifetimes/probes.h"

#include <array>
#include <atomic>
#include <stdexcept>

#include "strain/memory/device_memory.h"
#include "strain/memory/driver.h"
#include "strain/memory/stream.h"
#include "strain/ops/binary.h"
#include "strain/ops/copies.h"
#include "strain/ops/create.h"
#include "strain/ops/read.h"
#include "strain/sync/thread.h"

namespace strain::fuzz {
namespace {

constexpr Device kFirst = Device::simulated(0);
constexpr Device kSecond = Device::simulated(1);

/// New drivers behind both devices, so that a probe leaves nothing in the script's.
struct Devices {
  DriverScope first{kFirst, make_simulated_driver()};
  DriverScope second{kSecond, make_simulated_driver()};
};

/// Waits for the work on `stream`, which writes `buffer`, in one of the ways that there are.
void wait_somehow(Probe& probe, const Stream& stream, const Buffer& buffer, const Event& last) {
  switch (probe.choose(5)) {
    case 0:
      return stream.synchronize();
    case 1:
      return last.synchronize();
    case 2:
      return synchronize(buffer);
    case 3:
      return synchronize(stream.device());
    default:
      return copy_bytes(Buffer::allocate(Device::cpu(), 1), 0, buffer, 0, 1);
  }
}

void events(Probe& probe) {
  // The second kernel names no buffer of the first, so only the event orders them.
  std::atomic<int> done = 0;
  const Devices devices;
  const Stream early = probe.choose(2) == 0 ? default_stream(kFirst) : Stream(kFirst);
  const Stream late(probe.choose(2) == 0 ? kFirst : kSecond);
  const Buffer buffer = Buffer::allocate(late.device(), 8);
  early.launch("early", {}, {}, [&] {
    yield();
    ++done;
  });
  const Event middle = early.record();
  probe.require(Event().ready() && (!middle.ready() || done == 1), "an event is ready too soon");
  late.wait(middle);
  const Event last = late.launch("late", {}, {buffer}, [&] {
    probe.require(done == 1, "a stream does not wait for an event");
    yield();
    ++done;
  });
  wait_somehow(probe, late, buffer, last);
  probe.require(done == 2, "a wait returns before the work has ended");
  synchronize(late.device());
  probe.require(middle.ready() && last.ready() && buffer.use_count() == 1,
                "finished work is not ready, or still holds its buffer");
}

void kernel_errors(Probe& probe) {
  const Devices devices;
  const Stream stream(kFirst);
  const Buffer buffer = Buffer::allocate(kFirst, 8);
  stream.launch("first", {}, {buffer}, [] { Buffer::allocate(kFirst, 8); });
  const Event last = stream.launch("second", {}, {buffer}, [] { throw std::range_error("late"); });
  probe.require_refusal<DeviceError>("a kernel's error did not reach the next wait",
                                     [&] { wait_somehow(probe, stream, buffer, last); });
  // The error is thrown once, so this passes.
  synchronize(kFirst);
}

void bad_requests(Probe& probe) {
  const Devices devices;
  const Buffer buffer = Buffer::allocate(kFirst, 64);
  const Buffer host = Buffer::allocate(Device::cpu(), 64);
  const std::size_t offset = std::array<std::size_t, 3>{57, 65, SIZE_MAX - 3}[probe.choose(3)];
  const Stream stream(kSecond);
  probe.require_refusal<ValueError>("a copy past the end of a buffer was not refused", [&] {
    probe.choose(2) == 0 ? copy_bytes(buffer, offset, host, 0, 8)
                         : copy_bytes(host, 0, buffer, offset, 8);
  });
  probe.require_refusal<ValueError>("a null pointer was borrowed",
                                    [] { Buffer::borrow(Device::cpu(), nullptr, 8); });
  probe.require_refusal<ValueError>("an empty deleter was not refused",
                                    [&] { Buffer::wrap(Device::cpu(), host.data(), 8, {}); });
  probe.require_refusal<DeviceError>("memory outside any device buffer was borrowed", [&] {
    Buffer::borrow(kFirst, probe.choose(2) == 0 ? host.data() : buffer.data() + 60, 8);
  });
  probe.require_refusal<ValueError>("an empty kernel was not refused",
                                    [&] { stream.launch("empty", {}, {}, {}); });
  probe.require_refusal<DeviceError>("a kernel was given another device's memory",
                                     [&] { stream.launch("stray", {host}, {}, [] {}); });
  probe.require_refusal<DeviceError>("a stream was made on a device that has none", [&] {
    Stream(std::array{Device::cpu(), Device::simulated(-1), Device::cuda(-1)}[probe.choose(3)]);
  });
  const Buffer named = Buffer::allocate(kFirst, 8, "the_owner");
  probe.require(describe_address(kFirst, named.data() + 7).find("the_owner") != std::string::npos,
                "an address is not traced to its owner");
}

void replaced_driver(Probe& probe) {
  const Devices devices;
  Buffer buffer;
  std::optional<Stream> stream;
  {
    const std::shared_ptr<Driver> driver = make_simulated_driver();
    const DriverScope scope(kFirst, driver);
    probe.require(driver_of(kFirst) == driver, "a driver is not put behind its device");
    buffer = Buffer::allocate(kFirst, 8);
    stream.emplace(kFirst);
  }
  probe.require_refusal<DeviceError>("a stream works under another driver",
                                     [&] { stream->record(); });
  probe.require_refusal<DeviceError>("a buffer works under another driver", [&] {
    default_stream(kFirst).launch("stale", {buffer}, {}, [] {});
  });
}

void raw_driver(Probe& probe) {
  const std::unique_ptr<Driver> driver = make_simulated_driver(64);
  const std::unique_ptr<DriverStream> stream = driver->create_stream();
  auto* const memory = static_cast<char*>(driver->allocate(64));
  probe.require(driver->allocate(1) == nullptr, "a device gives more than its capacity");
  std::array<char, 2> host = {'a', 'b'};
  stream->copy(memory + 63, host.data(), 1, CopyKind::kHostToDevice);
  stream->copy(&host[1], memory + 63, 1, CopyKind::kDeviceToHost);
  stream->synchronize();
  probe.require(host[1] == 'a', "a wait returns before the work has ended");
  probe.require_refusal<DeviceError>("a driver copies past an allocation", [&] {
    stream->copy(memory + 63, host.data(), 2, CopyKind::kHostToDevice);
  });
  probe.require_refusal<DeviceError>("a driver takes device memory for the host's", [&] {
    stream->copy(memory, memory + 1, 1, CopyKind::kDeviceToHost);
  });
  probe.require_refusal<DeviceError>("a driver frees an inner address",
                                     [&] { driver->free(memory + 1); });
  driver->free(memory);
  probe.require(driver->allocate(64) != nullptr, "freed memory does not come back");
}

/// Cuts, frees and joins far more blocks than a script has lines for. Sizes are a few of the
/// allocator's steps apart, so that a freed block is often a little too large or too small.
void churn(Probe& probe) {
  constexpr std::size_t kCapacity = 64 << 20;
  const DriverScope scope(kFirst, make_simulated_driver(kCapacity));
  const std::int64_t least = std::array{1, 1, 1, (1 << 20) - 1024}[probe.choose(4)];
  {
    std::array<Buffer, 6> slots;
    for (int step = 0; step < 40; ++step) {
      Buffer& slot = slots[probe.choose(slots.size())];
      slot = {};
      if (probe.choose(4) == 0) continue;
      const Buffer fresh = Buffer::allocate(kFirst, least + 256 * probe.choose(12));
      for (const Buffer& other : slots) {
        const std::less_equal<> up_to;
        probe.require(up_to(other.data() + other.size(), fresh.data()) ||
                          up_to(fresh.data() + fresh.size(), other.data()),
                      "new memory overlaps live memory", Kind::wrong_lifetime);
      }
      slot = fresh;
    }
  }
  // This fits only once every segment has been given up.
  if (probe.choose(8) == 0) Buffer::allocate(kFirst, kCapacity - (1 << 20));
  empty_cache(kFirst);
  probe.require(memory_stats(kFirst) == MemoryStats(), "an empty segment stayed cached",
                Kind::wrong_lifetime);
}

/// Like a GPU's driver, it only holds and copies memory.
class CopyingDriver final : public Driver {
 public:
  void* allocate(std::size_t size) override { return inner_->allocate(size); }
  void free(void* base) override { inner_->free(base); }
  bool may_hold(const void* at, std::size_t size) override { return inner_->may_hold(at, size); }
  std::unique_ptr<DriverStream> create_stream() override { return inner_->create_stream(); }
  bool runs_kernels() const noexcept override { return false; }

 private:
  std::unique_ptr<Driver> inner_ = make_simulated_driver();
};

void no_kernels(Probe& probe) {
  const Device device = Device::cuda();
  const DriverScope scope(device, std::make_shared<CopyingDriver>());
  const Tensor moved = to(tensor<float>({1, 2, 3}), device);
  require_kernels(Device::cpu(), "host");
  probe.require_refusal<DeviceError>("a kernel is taken by a device that runs none", [&] {
    probe.choose(2) == 0 ? require_kernels(device, "op") : static_cast<void>(add_(moved, 1));
  });
  probe.require(to_vector<float>(moved) == std::vector<float>{1, 2, 3} &&
                    item<float>(ones(1, ::strain::DType::kF32, device)) == 1,
                "a device without kernels loses a tensor's elements", Kind::wrong_value);
}

}  // namespace

std::span<const Probe::Check> device_probes() {
  static constexpr Probe::Check kKinds[] = {{"events", events},
                                            {"kernel_errors", kernel_errors},
                                            {"bad_requests", bad_requests},
                                            {"replaced_driver", replaced_driver},
                                            {"raw_driver", raw_driver},
                                            {"no_kernels", no_kernels},
                                            {"churn", churn}};
  return kKinds;
}

}  // namespace strain::fuzz

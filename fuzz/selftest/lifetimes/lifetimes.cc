// The `lifetimes` target: buffers, views and raw pointers on the host and two simulated devices,
// against a model of what must be live and what it must hold.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <memory>
#include <set>

#include "fuzz/selftest/lifetimes/handle.h"
#include "fuzz/selftest/lifetimes/probes.h"
#include "fuzz/selftest/script/explored_target.h"
#include "strain/memory/device_memory.h"
#include "strain/memory/driver.h"

extern "C" [[gnu::weak]] int __asan_address_is_poisoned(const volatile void* address);

namespace strain::fuzz {
namespace {

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kLargest = 24 * kMiB;
/// The second device is small enough to run out of memory.
constexpr Device kSmall = Device::simulated(1);
constexpr std::int64_t kSmallCapacity = 32 * kMiB;
/// How many bytes at each end of a new buffer are written, so that it has something to lose.
constexpr std::int64_t kStamp = 8;

Grammar grammar() {
  // Small sizes are listed more than once, because large segments take most of the time.
  const Field size = integer_field("size", 64, 0, kLargest,
                                   {1, 8, 64, 64, 64, 512, 512, 512, 512, 1024, 1024, kMiB - 512,
                                    kMiB, kMiB, 10 * kMiB - 512, 10 * kMiB, 20 * kMiB, kLargest});
  const Field device = word_field("device", {"simulated", "small", "cpu"});
  const auto place = [](std::string_view key) {
    return integer_field(key, 0, 0, kLargest, {0, 0, kStamp, 512, kLargest});
  };
  const Field extent = integer_field("size", 64, 1, kLargest, {kStamp, 512, kMiB, kLargest});
  const Field stream = integer_field("stream", 0, 0, 2);
  return {
      {.name = "allocate",
       .makes = "buffer",
       .fields = {size, device},
       .most = 8,
       .is_staple = true},
      {.name = "wrap", .makes = "buffer", .fields = {size, device}, .most = 3},
      {.name = "malloc", .makes = "pointer", .fields = {size, device}, .most = 3},
      {.name = "lend", .makes = "buffer", .takes = {"pointer"}, .fields = {place("at"), extent}},
      {.name = "release", .takes = {"pointer"}},
      {.name = "view", .makes = "buffer", .takes = {"buffer"}, .fields = {place("at"), extent}},
      {.name = "borrow", .makes = "buffer", .takes = {"buffer"}, .fields = {place("at"), extent}},
      {.name = "drop", .takes = {"buffer"}, .consumes = true},
      {.name = "free", .takes = {"buffer"}},
      {.name = "fill",
       .takes = {"buffer"},
       .fields = {place("at"), integer_field("size", kStamp, 1, 32), stream}},
      {.name = "copy",
       .takes = {"buffer", "buffer"},
       .fields = {place("at"), place("from"),
                  integer_field("size", kStamp, 1, 2 * kMiB, {kStamp, kStamp, 64, 512, 4096}),
                  stream, flag_field("async"), flag_field("reuse")}},
      {.name = "read", .takes = {"buffer"}, .fields = {stream}},
      {.name = "synchronize", .most = 4},
      {.name = "empty_cache", .most = 4},
      {.name = "fail_allocation", .fields = {integer_field("nth", 1, 1, 4)}, .most = 3},
      Probe::verb(device_probes()),
  };
}

/// `size` bytes at `offset`, cut and then moved to fit within `room`.
Window fitted(std::int64_t offset, std::int64_t size, std::int64_t room) {
  size = std::min(size, room);
  return {std::min(offset, room - size), size};
}

void free_raw(const Region& region) {
  region.device.is_cpu() ? std::free(region.data) : device_free(region.device, region.data);
}

class Run {
 public:
  explicit Run(Referee& referee) : referee_(referee) {}

  void play(const Program& script) {
    for (const Instruction& line : script) {
      line_ = &line;
      step();
      if (referee_.first()) return;
    }
    line_ = nullptr;
    for (const auto& [name, handle] : handles_) read(name);
  }

  /// Drops everything, after which nothing may be left.
  void finish() {
    line_ = nullptr;
    handles_.clear();
    synchronize_all();
    for (Region& region : regions_) {
      if (region.owner == Region::Owner::kScript && region.frees == 0) release(region);
    }
    empty_caches();
  }

 private:
  void step() {
    if (!line_->results.empty() && line_->op != "malloc") handles_[line_->results[0]];
    // Each device has its default stream and two more.
    std::deque<StreamScope> scopes;
    const std::int64_t stream = fields().maybe_integer("stream").value_or(0);
    for (const std::string& name : stream == 0 ? std::vector<std::string>() : line_->operands) {
      const Region* region = handles_.at(name).region();
      if (region == nullptr || region->device.is_cpu()) continue;
      scopes.emplace_back(
          streams_.try_emplace({region->device.index(), stream}, region->device).first->second);
    }
    was_denied_ = false;
    try {
      perform();
      require(!was_denied_, Kind::lost_error, "a failed allocation was not reported");
    } catch (const OutOfMemory& error) {
      require(was_denied_ || may_run_out(), Kind::exception, "memory ran out with room to spare",
              error.what());
    }
  }

  /// Whether the small device could be full even with its cache given up.
  bool may_run_out() const {
    // A large buffer may sit in any large segment, and holds all of it.
    const auto most_held = [](std::int64_t size) {
      return (size > kMiB ? kLargest : 0) + 2 * kMiB;
    };
    std::int64_t needed = most_held(fields().maybe_integer("size").value_or(0));
    for (const Region& region : regions_) {
      if (region.device == kSmall && region.must_be_live()) needed += most_held(region.size);
    }
    return needed > kSmallCapacity;
  }

  void perform() {
    const std::string& op = line_->op;
    if (op == "allocate" || op == "wrap" || op == "malloc") return create();
    if (op == "synchronize") return synchronize_all();
    if (op == "empty_cache") return empty_caches();
    if (op == "fail_allocation") {
      until_failure_ = fields().integer("nth");
    } else if (op == "probe") {
      // A probe replaces the drivers, under which a deleter that is still due could not free.
      synchronize_all();
      const std::int64_t until_failure = std::exchange(until_failure_, 0);
      Probe::run(*line_, device_probes(), referee_);
      until_failure_ = until_failure;
    } else if (op == "lend" || op == "release") {
      const auto pointer = pointers_.find(line_->operands[0]);
      if (pointer == pointers_.end()) return;
      op == "lend" ? lend(*pointer->second) : release(*pointer->second);
    } else if (op == "drop") {
      handles_.erase(line_->operands[0]);
    } else if (const Handle& handle = handles_.at(line_->operands[0]); handle.size() > 0) {
      use(handle);
    }
  }

  void use(const Handle& handle) {
    const std::string& op = line_->op;
    if (op == "read") return read(line_->operands[0]);
    if (op == "free") {
      if (handle.region()->device.is_cpu()) return;
      return expect_refusal(handle.region()->device, handle.data(),
                            "the free of a buffer's pointer was not refused");
    }
    const Window window = fitted(fields().integer("at"), fields().integer("size"), handle.size());
    if (op == "fill") return handle.fill(window, next_value());
    if (op == "copy") return copy(handle, handles_.at(line_->operands[1]), window.size);
    handles_[line_->results[0]] = op == "view" ? handle.view(window) : handle.borrow(window);
  }

  Device chosen_device() {
    const std::string& name = fields().word("device");
    if (name == "cpu") return Device::cpu();
    const Device device = name == "small" ? kSmall : Device::simulated();
    if (device == kSmall && !small_) small_.emplace(kSmall, make_simulated_driver(kSmallCapacity));
    devices_.insert(device.index());
    return device;
  }

  void create() {
    const Device device = chosen_device();
    const std::int64_t size = fields().integer("size");
    const std::string& name = line_->results[0];
    if (line_->op == "allocate") {
      const Buffer buffer = Buffer::allocate(device, size);
      Region& region = add_region({Region::Owner::kEngine, device, buffer.data(), size});
      check_placement(region);
      return adopt(name, Handle(region, buffer));
    }
    if (size == 0) return;
    auto* data =
        static_cast<std::byte*>(device.is_cpu() ? std::malloc(size) : device_malloc(device, size));
    if (line_->op == "malloc") {
      pointers_[name] = &add_region({Region::Owner::kScript, device, data, size});
      return;
    }
    Region& region = add_region({Region::Owner::kDeleter, device, data, size});
    adopt(name, Handle(region, Buffer::wrap(device, data, size, [this, &region](void* /*data*/) {
                         require(region.handles == 0 && region.frees == 0, Kind::wrong_lifetime,
                                 "a deleter ran early, or twice");
                         if (++region.frees == 1) free_raw(region);
                       })));
  }

  Region& add_region(Region region) {
    for (const Region& other : regions_) {
      require(!other.must_be_live() || !other.overlaps(region), Kind::wrong_lifetime,
              "new memory overlaps live memory");
    }
    return regions_.emplace_back(std::move(region));
  }

  void check_placement(const Region& region) {
    if (region.size == 0) return;
    require(reinterpret_cast<std::uintptr_t>(region.data) % Buffer::kAlignment == 0,
            Kind::wrong_placement, "a buffer is not aligned");
    if (__asan_address_is_poisoned == nullptr) return;
    require(__asan_address_is_poisoned(region.data + region.size) != 0, Kind::wrong_placement,
            "ASan would not see an overrun of a buffer");
  }

  void adopt(const std::string& name, Handle fresh) {
    const Handle& handle = handles_[name] = std::move(fresh);
    if (handle.size() == 0) return;
    for (const std::int64_t end : {std::int64_t{0}, kLargest}) {
      handle.fill(fitted(end, kStamp, handle.size()), next_value());
    }
  }

  void lend(Region& region) {
    if (region.frees > 0) return;
    const Window window = fitted(fields().integer("at"), fields().integer("size"), region.size);
    adopt(line_->results[0],
          Handle(region, Buffer::borrow(region.device, region.data + window.offset, window.size)));
  }

  void release(Region& region) {
    if (region.frees == 0 && region.handles == 0) {
      free_raw(region);
      ++region.frees;
    } else if (region.device.is_cpu()) {
      return;  // Nothing can refuse a free on the host.
    } else if (region.frees == 0) {
      expect_refusal(region.device, region.data, "the free of borrowed memory was not refused");
    } else if (std::none_of(regions_.begin(), regions_.end(), [&](const Region& other) {
                 return other.frees == 0 && other.data == region.data;
               })) {
      // Had the address been given out again, this would be a proper free of its new owner.
      expect_refusal(region.device, region.data, "a second free was not refused");
    }
  }

  void expect_refusal(Device device, void* address, const char* otherwise) {
    try {
      device_free(device, address);
    } catch (const DeviceError&) {
      return;
    }
    require(false, Kind::accepted_free, otherwise);
  }

  void copy(const Handle& to, const Handle& from, std::int64_t size) {
    const Window source = fitted(fields().integer("from"), size, from.size());
    if (source.size == 0) return;
    const Window target = fitted(fields().integer("at"), source.size, to.size());
    to.copy(target.offset, from, source, !fields().flag("async"));
    if (fields().flag("reuse"))
      from.fill({source.offset, std::min(source.size, kStamp)}, next_value());
  }

  void read(const std::string& name) {
    // The model's own reads are not among the allocations that the script counts.
    const std::int64_t until_failure = std::exchange(until_failure_, 0);
    if (const std::optional<std::int64_t> offset = handles_.at(name).first_wrong_byte()) {
      require(false, Kind::wrong_value, "a buffer does not hold what was written to it",
              fmt::format("{}, at byte {}", name, *offset));
    }
    until_failure_ = until_failure;
  }

  /// With no work queued, exactly the memory that has a handle is still held.
  void synchronize_all() {
    for (const int index : devices_) synchronize(Device::simulated(index));
    std::map<int, MemoryStats> expected;
    for (const Region& region : regions_) {
      require(region.owner != Region::Owner::kDeleter || region.handles + region.frees > 0,
              Kind::wrong_lifetime, "a deleter did not run after the last use");
      if (region.owner != Region::Owner::kEngine || region.device.is_cpu()) continue;
      if (region.handles == 0 || region.size == 0) continue;
      ++expected[region.device.index()].buffers;
      expected[region.device.index()].buffer_bytes += region.size;
    }
    for (const int index : devices_) {
      const MemoryStats got = memory_stats(Device::simulated(index));
      const MemoryStats& live = expected[index];
      require(got.buffers == live.buffers && got.buffer_bytes == live.buffer_bytes,
              Kind::wrong_lifetime, "the allocator does not hold exactly the live buffers",
              fmt::format("{} bytes in {} buffers, where {} in {} are live", got.buffer_bytes,
                          got.buffers, live.buffer_bytes, live.buffers));
    }
  }

  void empty_caches() {
    for (const int index : devices_) {
      empty_cache(Device::simulated(index));
      const MemoryStats got = memory_stats(Device::simulated(index));
      require(got.segments <= got.buffers, Kind::wrong_lifetime, "an empty segment stayed cached");
    }
  }

  Arguments fields() const { return fields_of(*line_); }
  std::byte next_value() { return std::byte{++writes_}; }

  void require(bool condition, Kind kind, const char* what, const std::string& detail = "") {
    if (!condition) referee_.report({kind, what, detail, line_ != nullptr ? line_->line : 0});
  }

  Referee& referee_;
  const Instruction* line_ = nullptr;
  std::uint8_t writes_ = 0;
  std::int64_t until_failure_ = 0;
  bool was_denied_ = false;
  AllocationGate gate_{[this](Device /*device*/, std::size_t /*size*/) {
    const bool fails = until_failure_ == 1;
    if (until_failure_ > 0) --until_failure_;
    was_denied_ = was_denied_ || fails;
    return !fails;
  }};
  std::deque<Region> regions_;
  std::set<int> devices_;
  std::optional<DriverScope> small_;
  std::map<std::pair<int, std::int64_t>, Stream> streams_;
  std::map<std::string, Region*> pointers_;
  std::map<std::string, Handle> handles_;
};

void run_script(const Program& script, Referee& referee) {
  Run run(referee);
  std::exception_ptr error;
  try {
    run.play(script);
  } catch (...) {
    error = std::current_exception();
  }
  // Deleters refer to the run, so queued work must end before it does.
  run.finish();
  if (error) std::rethrow_exception(error);
}

}  // namespace

std::unique_ptr<Target> make_target(Host& host) {
  return make_explored_target(host, "lifetimes", grammar(), run_script);
}

}  // namespace strain::fuzz

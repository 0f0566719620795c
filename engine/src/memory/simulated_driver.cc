#include <fmt/core.h>

#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "memory/host_memory.h"
#include "strain/memory/driver.h"
#include "strain/sync/mutex.h"
#include "strain/sync/thread.h"

namespace strain {
namespace {

[[noreturn]] void invalid_argument(const char* op, const std::string& cause) {
  throw DeviceError(op, "invalid argument", {{"driver", cause}});
}

/// A stream's commands, and how far it has got. Events share it with the stream.
class Timeline {
 public:
  void push(std::function<void()> command) {
    const auto state = state_.lock();
    state->commands.push_back(std::move(command));
    ++state->issued;
    work_.notify_one();
  }

  std::uint64_t issued() const { return state_.lock()->issued; }
  bool reached(std::uint64_t point) const { return state_.lock()->completed >= point; }

  void wait_for(std::uint64_t point) {
    const auto state = state_.lock();
    progress_.wait(state, [&] { return state->completed >= point; });
  }

  void close() {
    const auto state = state_.lock();
    state->closed = true;
    work_.notify_one();
  }

  void serve() {
    for (bool first = true;; first = false) {
      std::function<void()> command;
      {
        const auto state = state_.lock();
        if (!first) {
          ++state->completed;
          progress_.notify_all();
        }
        work_.wait(state, [&] { return state->closed || !state->commands.empty(); });
        if (state->commands.empty()) return;
        command = std::move(state->commands.front());
        state->commands.pop_front();
      }
      command();
    }
  }

 private:
  struct State {
    std::deque<std::function<void()>> commands;
    std::uint64_t issued = 0;
    std::uint64_t completed = 0;
    bool closed = false;
  };

  Guarded<State> state_;
  Condition work_;
  Condition progress_;
};

/// The device's allocations. Under ASan each is a heap block, so a use after its free is seen. Like
/// a real device's, the memory goes with its context whether or not it was freed.
class Memory {
 public:
  explicit Memory(std::size_t capacity) : state_({{}, capacity}) {}

  void* allocate(std::size_t size) {
    const auto state = state_.lock();
    if (size > state->room) return nullptr;
    detail::HostMemory memory = detail::allocate_host_memory(size, 512);
    void* const base = memory.get();
    if (!base) return nullptr;
    state->blocks.emplace(base, Block{std::move(memory), size});
    state->room -= size;
    return base;
  }

  void free(void* base) {
    const auto state = state_.lock();
    const auto found = state->blocks.find(base);
    if (found == state->blocks.end()) {
      invalid_argument("free", "the address is not the base of a live allocation");
    }
    state->room += found->second.size;
    state->blocks.erase(found);
  }

  bool holds(const void* address, std::size_t size) const {
    const auto state = state_.lock();
    auto found = state->blocks.upper_bound(address);
    if (found == state->blocks.begin()) return false;
    --found;
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(found->first);
    return offset < found->second.size && size <= found->second.size - offset;
  }

 private:
  struct Block {
    detail::HostMemory memory;
    std::size_t size;
  };
  struct State {
    std::map<void*, Block, std::less<>> blocks;
    std::size_t room;
  };

  Guarded<State> state_;
};

class SimulatedEvent final : public DriverEvent {
 public:
  explicit SimulatedEvent(std::shared_ptr<Timeline> timeline)
      : timeline_(std::move(timeline)), point_(timeline_->issued()) {}

  bool ready() override { return timeline_->reached(point_); }
  void synchronize() override { timeline_->wait_for(point_); }

 private:
  std::shared_ptr<Timeline> timeline_;
  std::uint64_t point_;
};

class SimulatedStream final : public DriverStream {
 public:
  SimulatedStream(std::shared_ptr<Memory> memory, const std::shared_ptr<Timeline>& timeline)
      : memory_(std::move(memory)),
        timeline_(timeline),
        thread_([timeline] { timeline->serve(); }) {}

  ~SimulatedStream() override { timeline_->close(); }

  void copy(void* to, const void* from, std::size_t size, CopyKind kind) override {
    if (size == 0) return;
    check_side("source", from, size, kind != CopyKind::kHostToDevice);
    check_side("destination", to, size, kind != CopyKind::kDeviceToHost);
    timeline_->push([=] { std::memcpy(to, from, size); });
  }

  void launch(std::function<void()> kernel) override { timeline_->push(std::move(kernel)); }

  std::shared_ptr<DriverEvent> record() override {
    return std::make_shared<SimulatedEvent>(timeline_);
  }

  void wait(const std::shared_ptr<DriverEvent>& event) override {
    timeline_->push([event] { event->synchronize(); });
  }

  void synchronize() override { timeline_->wait_for(timeline_->issued()); }

 private:
  void check_side(const char* side, const void* address, std::size_t size, bool on_device) const {
    if (on_device && !memory_->holds(address, size)) {
      invalid_argument(
          "copy", fmt::format("the {} ({} bytes) is not inside a live allocation", side, size));
    }
    if (!on_device && (!address || memory_->holds(address, 1))) {
      invalid_argument("copy", fmt::format("the {} is not host memory", side));
    }
  }

  std::shared_ptr<Memory> memory_;
  std::shared_ptr<Timeline> timeline_;
  Thread thread_;
};

class SimulatedDriver final : public Driver {
 public:
  explicit SimulatedDriver(std::size_t capacity) : memory_(std::make_shared<Memory>(capacity)) {}

  void* allocate(std::size_t size) override { return memory_->allocate(size); }

  void free(void* base) override {
    for (const auto& stream : timelines_.load()) {
      if (const auto timeline = stream.lock()) timeline->wait_for(timeline->issued());
    }
    memory_->free(base);
  }

  bool may_hold(const void* address, std::size_t size) override {
    return memory_->holds(address, size);
  }

  std::unique_ptr<DriverStream> create_stream() override {
    const auto timeline = std::make_shared<Timeline>();
    timelines_.with([&](auto& timelines) {
      std::erase_if(timelines, [](const auto& other) { return other.expired(); });
      timelines.push_back(timeline);
    });
    return std::make_unique<SimulatedStream>(memory_, timeline);
  }

  bool runs_kernels() const noexcept override { return true; }

 private:
  std::shared_ptr<Memory> memory_;
  Guarded<std::vector<std::weak_ptr<Timeline>>> timelines_;
};

}  // namespace

std::unique_ptr<Driver> make_simulated_driver(std::size_t capacity) {
  return std::make_unique<SimulatedDriver>(capacity);
}

}  // namespace strain

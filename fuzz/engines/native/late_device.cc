#include "fuzz/engines/native/late_device.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <span>

namespace strain::fuzz {
namespace {

struct Queue {
  std::deque<std::function<void()>> commands;
  std::size_t ended = 0;

  std::size_t issued() const { return ended + commands.size(); }

  void run_until(std::size_t point) {
    while (ended < point) {
      commands.front()();
      commands.pop_front();
      ++ended;
    }
  }
};

class LateEvent final : public DriverEvent {
 public:
  explicit LateEvent(std::shared_ptr<Queue> queue)
      : queue_(std::move(queue)), point_(queue_->issued()) {}

  bool ready() override { return queue_->ended >= point_; }
  void synchronize() override { queue_->run_until(point_); }

 private:
  std::shared_ptr<Queue> queue_;
  std::size_t point_;
};

class LateStream final : public DriverStream {
 public:
  explicit LateStream(std::shared_ptr<Queue> queue) : queue_(std::move(queue)) {}
  ~LateStream() override { queue_->run_until(queue_->issued()); }

  void copy(void* to, const void* from, std::size_t size, CopyKind /*kind*/) override {
    if (size != 0) launch([=] { std::memcpy(to, from, size); });
  }
  void launch(std::function<void()> kernel) override {
    queue_->commands.push_back(std::move(kernel));
  }
  std::shared_ptr<DriverEvent> record() override { return std::make_shared<LateEvent>(queue_); }
  void wait(const std::shared_ptr<DriverEvent>& event) override {
    launch([event] { event->synchronize(); });
  }
  void synchronize() override { queue_->run_until(queue_->issued()); }

 private:
  std::shared_ptr<Queue> queue_;
};

class LateDriver final : public Driver {
 public:
  void* allocate(std::size_t size) override { return memory_->allocate(size); }
  void free(void* base) override {
    for (const auto& queue : queues_) queue->run_until(queue->issued());
    memory_->free(base);
  }
  bool may_hold(const void* /*address*/, std::size_t /*size*/) override { return true; }
  std::unique_ptr<DriverStream> create_stream() override {
    return std::make_unique<LateStream>(queues_.emplace_back(std::make_shared<Queue>()));
  }
  bool runs_kernels() const noexcept override { return true; }

 private:
  std::unique_ptr<Driver> memory_ = make_simulated_driver();
  std::vector<std::shared_ptr<Queue>> queues_;
};

/// From its first element to its last.
std::span<std::byte> memory_of(const ::strain::Tensor& tensor) {
  if (tensor.numel() == 0) return {};
  std::int64_t elements = 1;
  for (std::size_t dim = 0; dim < tensor.shape().size(); ++dim)
    elements += (tensor.shape()[dim] - 1) * tensor.strides()[dim];
  return {static_cast<std::byte*>(const_cast<void*>(tensor.address())),
          static_cast<std::size_t>(elements * size_of(tensor.dtype()))};
}

/// What a stretch of memory held before it was spoiled.
struct Saved {
  std::span<std::byte> memory;
  std::vector<std::byte> bytes;

  Buffer buffer() const {
    return Buffer::borrow(LateDevice::kDevice, memory.data(), memory.size());
  }
  void restore() const { std::ranges::copy(bytes, memory.begin()); }
};

/// Tensors may overlap, so none is spoiled until all are saved.
std::vector<Saved> spoil(const std::vector<::strain::Tensor>& tensors) {
  std::vector<Saved> all;
  for (const ::strain::Tensor& tensor : tensors) {
    const std::span memory = memory_of(tensor);
    if (!memory.empty()) all.push_back({memory, {memory.begin(), memory.end()}});
  }
  for (const Saved& saved : all) std::ranges::fill(saved.memory, std::byte{0xFF});
  return all;
}

}  // namespace

LateDevice::LateDevice()
    : scope_(kDevice, std::make_shared<LateDriver>()),
      writers_{Stream(kDevice), Stream(kDevice), Stream(kDevice), Stream(kDevice)} {}

void LateDevice::run(const std::vector<::strain::Tensor>& operands, FunctionRef<void()> call) {
  const std::vector<Saved> before = spoil(operands);
  std::vector<Buffer> buffers;
  for (const Saved& saved : before) {
    const Stream& writer = writers_[buffers.size() % writers_.size()];
    writer.launch("write an operand", {}, {buffers.emplace_back(saved.buffer())},
                  [&saved] { saved.restore(); });
  }
  try {
    call();
    // One write of them all waits for the default stream first, and so runs the kernels before any
    // write that they have not asked for.
    reuser_.launch("reuse the operands", {}, std::move(buffers), [] {}).synchronize();
  } catch (...) {
    synchronize(kDevice);
    throw;
  }
  // That write has waited for every read, so the work that is left must not need the operands.
  const std::vector<Saved> after = spoil(operands);
  synchronize(kDevice);
  for (const Saved& saved : after) saved.restore();
}

}  // namespace strain::fuzz

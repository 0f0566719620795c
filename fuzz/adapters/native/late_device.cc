#include "fuzz/adapters/native/late_device.h"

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

}  // namespace

LateDevice::LateDevice()
    : scope_(kDevice, std::make_shared<LateDriver>()),
      writers_{Stream(kDevice), Stream(kDevice), Stream(kDevice), Stream(kDevice)} {}

void LateDevice::run(const std::vector<::strain::Tensor>& operands, FunctionRef<void()> call) {
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const std::span memory = memory_of(operands[k]);
    if (memory.empty()) continue;
    writers_[k % writers_.size()].launch(
        "write an operand", {}, {Buffer::borrow(kDevice, memory.data(), memory.size())},
        [memory, held = std::vector(memory.begin(), memory.end())] {
          std::ranges::copy(held, memory.begin());
        });
  }
  // Operands may overlap, so none is spoiled until all are saved.
  for (const ::strain::Tensor& operand : operands)
    std::ranges::fill(memory_of(operand), std::byte{0xFF});
  try {
    call();
  } catch (...) {
    synchronize(kDevice);
    throw;
  }
  synchronize(kDevice);
}

}  // namespace strain::fuzz

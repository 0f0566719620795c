#include "fuzz/selftest/lifetimes/handle.h"

#include <cstring>
#include <utility>

#include "strain/ops/copies.h"
#include "strain/ops/read.h"
#include "strain/ops/views.h"
#include "strain/sync/thread.h"
#include "strain/tensor/external.h"

namespace strain::fuzz {

Handle::Handle(Region& region, Buffer buffer)
    : region_(&region),
      start_(buffer.data() - region.data),
      size_(static_cast<std::int64_t>(buffer.size())),
      buffer_(std::move(buffer)) {
  ++region.handles;
}

Handle& Handle::operator=(Handle&& other) noexcept {
  std::swap(region_, other.region_);
  std::swap(start_, other.start_);
  std::swap(size_, other.size_);
  std::swap(lender_buffers_, other.lender_buffers_);
  std::swap(lender_tensors_, other.lender_tensors_);
  std::swap(buffer_, other.buffer_);
  std::swap(tensor_, other.tensor_);
  return *this;
}

Handle::~Handle() {
  if (region_ != nullptr) --region_->handles;
}

Tensor Handle::as_tensor(Window window) const {
  const Tensor whole = tensor_ ? *tensor_ : from_buffer(buffer_, DType::kU8, {size_}, {1});
  return narrow(whole, 0, window.offset, window.size);
}

Handle Handle::view(Window window) const {
  Handle result;
  result.tensor_ = as_tensor(window);
  result.lender_buffers_ = lender_buffers_;
  result.lender_tensors_ = lender_tensors_;
  result.start_ = start_ + window.offset;
  result.size_ = window.size;
  result.region_ = region_;
  ++region_->handles;
  return result;
}

Handle Handle::borrow(Window window) const {
  Handle result(*region_, Buffer::borrow(region_->device, data() + window.offset, window.size));
  if (!region_->device.is_cpu()) return result;
  result.lender_buffers_ = lender_buffers_;
  result.lender_tensors_ = lender_tensors_;
  result.lender_buffers_.push_back(buffer_);
  if (tensor_) result.lender_tensors_.push_back(*tensor_);
  return result;
}

void Handle::await_copies() const {
  for (const Event& event : std::exchange(region_->pending, {})) event.synchronize();
}

void Handle::fill(Window window, std::byte value) const {
  await_copies();
  const auto kernel = [first = data() + window.offset, window, value] {
    yield();
    std::memset(first, static_cast<int>(value), window.size);
  };
  if (tensor_) {
    fill_(as_tensor(window), static_cast<int>(value));
  } else if (region_->device.is_cpu()) {
    kernel();
  } else {
    current_stream(region_->device).launch("fill", {}, {buffer_}, kernel);
  }
  for (std::int64_t i = 0; i < window.size; ++i) region_->known[start_ + window.offset + i] = value;
}

void Handle::copy(std::int64_t offset, const Handle& from, Window source, bool waits) const {
  const bool has_tensor = tensor_ || from.tensor_;
  // Between a host and a device buffer, the order of copies is the engine's to keep.
  if (has_tensor || (region_->device.is_cpu() && from.region_->device.is_cpu())) {
    await_copies();
    from.await_copies();
  }
  if (has_tensor) {
    copy_(as_tensor({offset, source.size}), from.as_tensor(source));
  } else if (waits) {
    copy_bytes(buffer_, offset, from.buffer_, source.offset, source.size);
  } else {
    const Event done = copy_bytes_async(buffer_, offset, from.buffer_, source.offset, source.size);
    for (const Handle* side : {this, &from}) {
      // For borrowed host memory, the engine promises to do the waiting.
      if (!side->region_->device.is_cpu() || side->buffer_.is_borrowed()) continue;
      side->region_->pending.push_back(done);
    }
  }
  region_->copy(start_ + offset, *from.region_, from.start_ + source.offset, source.size);
}

std::vector<std::uint8_t> Handle::read(Window window) const {
  if (tensor_) return to_vector<std::uint8_t>(as_tensor(window));
  std::vector<std::uint8_t> bytes(window.size);
  const Buffer host = Buffer::borrow(Device::cpu(), bytes.data(), bytes.size());
  copy_bytes(host, 0, buffer_, window.offset, bytes.size());
  return bytes;
}

std::optional<std::int64_t> Handle::first_wrong_byte() const {
  if (size_ == 0) return std::nullopt;
  await_copies();
  const auto end = region_->known.lower_bound(start_ + size_);
  for (auto next = region_->known.lower_bound(start_); next != end;) {
    Window run{next->first - start_, 0};
    for (auto last = next; last != end && last->first == next->first + run.size; ++last) ++run.size;
    for (const std::uint8_t got : read(run)) {
      if (std::byte{got} != next->second) return next->first - start_;
      ++next;
    }
  }
  return std::nullopt;
}

}  // namespace strain::fuzz

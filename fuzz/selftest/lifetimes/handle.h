#pragma once

#include <optional>
#include <vector>

#include "fuzz/selftest/lifetimes/region.h"
#include "strain/tensor/tensor.h"

namespace strain::fuzz {

/// A stretch of a handle.
struct Window {
  std::int64_t offset = 0;
  std::int64_t size = 0;
};

/// What a script's name stands for: a Buffer, or a view that is a Tensor and nothing else. Each
/// operation is done to the engine and then, unless that throws, to the model.
class Handle {
 public:
  /// Empty, which is what a failed allocation leaves.
  Handle() = default;
  /// `buffer` lies in `region`.
  Handle(Region& region, Buffer buffer);
  Handle(const Handle&) = delete;
  Handle& operator=(Handle&& other) noexcept;
  Handle(Handle&& other) noexcept { *this = std::move(other); }
  ~Handle();

  /// Null if the handle is empty.
  Region* region() const { return region_; }
  std::int64_t size() const { return size_; }
  std::byte* data() const { return region_->data + start_; }

  /// These three take a window that is not empty.
  Handle view(Window window) const;
  Handle borrow(Window window) const;
  void fill(Window window, std::byte value) const;

  void copy(std::int64_t offset, const Handle& from, Window source, bool waits) const;

  /// The offset of the first byte that is not as the model has it.
  std::optional<std::int64_t> first_wrong_byte() const;

 private:
  Tensor as_tensor(Window window) const;
  std::vector<std::uint8_t> read(Window window) const;
  void await_copies() const;

  Region* region_ = nullptr;
  std::int64_t start_ = 0;
  std::int64_t size_ = 0;
  /// Borrowed host memory is the borrower's to keep alive, and these do that.
  std::vector<Buffer> lender_buffers_;
  std::vector<Tensor> lender_tensors_;
  Buffer buffer_;
  std::optional<Tensor> tensor_;
};

}  // namespace strain::fuzz

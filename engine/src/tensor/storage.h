#pragma once

// A tensor's memory, and the ways to make a tensor. None of them gives it any history.

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "strain/memory/buffer.h"
#include "strain/tensor/tensor.h"

namespace strain::detail {

/// What a tensor shares with its views. Threads may write to separate parts of it at once.
class Storage {
 public:
  explicit Storage(Buffer buffer) : buffer_(std::move(buffer)) {}

  const Buffer& buffer() const { return buffer_; }
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }

  void count_write(const Origin& origin) noexcept;
  Origin last_write() const;

 private:
  Buffer buffer_;
  std::atomic<std::uint64_t> version_ = 0;
  std::atomic<const char*> write_op_ = "";
  std::atomic<Site> write_site_;
  std::atomic<bool> write_in_place_ = false;
};

/// A tensor over `buffer`, inside which `layout` must lie.
Tensor make_tensor(Buffer buffer, DType dtype, const Layout& layout);

/// A contiguous tensor, uninitialised, that belongs to the running op.
Tensor allocate(const Dims& shape, DType dtype, Device device);

/// Another tensor over the same storage, inside which `layout` must lie.
Tensor alias(const Tensor& tensor, const Layout& layout);

inline const Buffer& buffer_of(const Tensor& tensor) { return tensor.impl().storage->buffer(); }

/// How many elements the storage holds.
std::int64_t capacity_of(const Tensor& tensor);

/// The first element. On a device, only a launched kernel may follow the pointer.
inline std::byte* bytes_of(const Tensor& tensor) {
  const std::int64_t offset = tensor.numel() == 0 ? 0 : tensor.storage_offset();
  return buffer_of(tensor).data() + offset * size_of(tensor.dtype());
}

template <class T>
T* elements(const Tensor& tensor) {
  return reinterpret_cast<T*>(bytes_of(tensor));
}

/// Whether the address ranges meet. It compares addresses, since outside memory can be wrapped
/// twice.
bool may_overlap(const Tensor& a, const Tensor& b);

}  // namespace strain::detail

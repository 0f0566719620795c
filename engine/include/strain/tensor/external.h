#pragma once

// Tensors over memory that the engine did not allocate.

#include <cstddef>
#include <cstdint>
#include <span>

#include "strain/memory/buffer.h"
#include "strain/tensor/tensor.h"

// "strain/tensor/dlpack.h" defines these.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace strain {

/// A tensor over `buffer`, which it keeps. Its storage is the whole buffer, so `as_strided` can
/// reach all of it. Throws LayoutError if an element lies outside the buffer, a stride is negative
/// or the buffer is not aligned for `dtype`.
Tensor from_buffer(Buffer buffer, DType dtype, const Dims& shape, const Dims& strides,
                   std::int64_t storage_offset = 0, Site site = Site::current());

/// As `from_buffer`, over host memory that stays the caller's. The memory must outlive the tensor,
/// its views, and any graph that saved one of them.
Tensor borrow(std::span<std::byte> memory, DType dtype, const Dims& shape, const Dims& strides,
              std::int64_t storage_offset = 0, Site site = Site::current());

enum class Access : std::uint8_t { kWritable, kReadOnly };

namespace detail {

/// The memory from a matrix's first element to its last, as a vector, for "strain/tensor/eigen.h".
Tensor extent_of(const Tensor& matrix, Access access, const Origin& origin);

}  // namespace detail

/// Shares a CPU or CUDA tensor's memory with another library, after any work queued on it. The
/// receiver must call the result's deleter once. Autograd does not see what the receiver writes.
/// The result is flagged read-only if `access` asks for that, or if the tensor is read-only.
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor,
                                              Access access = Access::kWritable,
                                              Site site = Site::current());

/// Takes over `managed`, and calls its deleter when the last view is gone. If this throws, as it
/// does for a major version other than 1, the caller still owns it. For CUDA memory it first waits
/// for all work on that GPU, since DLPack does not say which stream is producing the elements.
Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed, Site site = Site::current());

/// The same in the form from before DLPack 1.0. That has no flags, so `to_dlpack` throws ValueError
/// for a read-only tensor.
DLManagedTensor* to_dlpack(const Tensor& tensor, Site site = Site::current());
Tensor from_dlpack(DLManagedTensor* managed, Site site = Site::current());

}  // namespace strain

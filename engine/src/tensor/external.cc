#include "strain/tensor/external.h"

#include <fmt/core.h>

#include <array>

#include "base/arithmetic.h"
#include "strain/memory/driver.h"
#include "strain/memory/stream.h"
#include "strain/tensor/dlpack.h"
#include "tensor/layout.h"
#include "tensor/refuse.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

// DLPack names this code from version 0.8 on.
constexpr std::uint8_t kDLBoolCode = 6;

/// In the order of DType.
constexpr std::array<DLDataType, 9> kDLTypes = {{{kDLBoolCode, 8, 1},
                                                 {kDLUInt, 8, 1},
                                                 {kDLInt, 8, 1},
                                                 {kDLInt, 32, 1},
                                                 {kDLInt, 64, 1},
                                                 {kDLFloat, 16, 1},
                                                 {kDLBfloat, 16, 1},
                                                 {kDLFloat, 32, 1},
                                                 {kDLFloat, 64, 1}}};

constexpr DLPackVersion kVersion = {1, 0};

/// `Managed` is DLManagedTensor or DLManagedTensorVersioned, here and below.
template <class Managed>
struct Export {
  Tensor tensor;
  Layout layout;
  Managed managed{};

  static void destroy(Managed* done) { delete static_cast<Export*>(done->manager_ctx); }
};

DType dtype_from(DLDataType type) {
  for (std::size_t i = 0; i < kDLTypes.size(); ++i) {
    if (type.code == kDLTypes[i].code && type.bits == kDLTypes[i].bits && type.lanes == 1) {
      return static_cast<DType>(i);
    }
  }
  refuse<DTypeError>(
      "the engine has no such dtype",
      {{"dtype", fmt::format("code {}, {} bits, {} lanes", type.code, type.bits, type.lanes)}});
}

Device device_from(DLDevice device) {
  if (device.device_type == kDLCUDA) return Device::cuda(device.device_id);
  if (device.device_type != kDLCPU && device.device_type != kDLCUDAHost) {
    refuse<DeviceError>("only CPU and CUDA memory can be imported",
                        {{"device", fmt::format("type {}", static_cast<int>(device.device_type))}});
  }
  return {};
}

Layout layout_from(const DLTensor& from) {
  if (from.ndim < 0 || from.ndim > static_cast<int>(kMaxRank) ||
      (from.ndim > 0 && from.shape == nullptr)) {
    refuse<ShapeError>("the rank or the shape is not valid", {{"ndim", std::to_string(from.ndim)}});
  }
  const Dims shape(std::span<const std::int64_t>(from.shape, from.ndim));
  const bool is_empty = checked_numel(shape) == 0;
  Layout layout = contiguous_layout(shape);
  // Libraries leave any value, negative ones too, in a stride that addresses nothing.
  for (int d = 0; from.strides != nullptr && !is_empty && d < from.ndim; ++d) {
    if (layout.shape[d] > 1) layout.strides[d] = from.strides[d];
  }
  check_layout(layout, kSaturated / static_cast<std::int64_t>(sizeof(double)));
  return layout;
}

Tensor over(Buffer buffer, DType dtype, const Layout& layout) {
  check_layout(layout, static_cast<std::int64_t>(buffer.size()) / size_of(dtype));
  if (reinterpret_cast<std::uintptr_t>(buffer.data()) % size_of(dtype) != 0) {
    refuse<LayoutError>("the memory is not aligned for the dtype",
                        {{"dtype", std::string(to_string(dtype))}});
  }
  Tensor tensor = make_tensor(std::move(buffer), dtype, layout);
  tensor.impl().memory_kind = Memory::kOutside;
  return tensor;
}

template <class Managed>
Managed* exported(const Tensor& tensor) {
  if (tensor.device().kind() == DeviceKind::kSimulated) {
    refuse<DeviceError>("another library cannot use the simulated device",
                        {{"input", describe(tensor)}, {"fix", "move the tensor to the CPU first"}});
  }
  synchronize(buffer_of(tensor));
  const Layout& layout = tensor.impl().layout;
  auto* const held = new Export<Managed>{alias(tensor, layout), layout};
  DLTensor& to = held->managed.dl_tensor;
  to.data = bytes_of(tensor);
  to.device = {tensor.device().is_cpu() ? kDLCPU : kDLCUDA, tensor.device().index()};
  to.ndim = static_cast<int>(tensor.dim());
  to.dtype = kDLTypes[static_cast<std::size_t>(tensor.dtype())];
  to.shape = held->layout.shape.data();
  to.strides = held->layout.strides.data();
  held->managed.manager_ctx = held;
  held->managed.deleter = Export<Managed>::destroy;
  return &held->managed;
}

template <class Managed>
Tensor imported(Managed* managed) {
  const auto release = [](Managed* done) {
    if (done != nullptr && done->deleter != nullptr) done->deleter(done);
  };
  if (managed->deleter == Export<Managed>::destroy) {
    // Coming home to its own storage keeps one version counter for the memory.
    Tensor tensor = static_cast<Export<Managed>*>(managed->manager_ctx)->tensor;
    if (!tensor.device().is_cpu()) driver_of(tensor.device())->wait_for_outside_work();
    release(managed);
    return tensor;
  }

  const DLTensor& from = managed->dl_tensor;
  const DType dtype = dtype_from(from.dtype);
  const Device device = device_from(from.device);
  const Layout layout = layout_from(from);
  if (checked_numel(layout.shape) == 0) {
    Tensor tensor = over(Buffer::allocate(device, 0), dtype, layout);
    release(managed);
    return tensor;
  }
  if (from.data == nullptr) refuse<ValueError>("the data pointer is null");
  // Ownership passes only when nothing more can throw.
  const auto owned = std::make_shared<Managed*>(nullptr);
  Tensor tensor =
      over(Buffer::wrap(
               device, static_cast<std::byte*>(from.data) + from.byte_offset,
               end_of(layout) * size_of(dtype), [=](void*) { release(*owned); }, current_op().site),
           dtype, layout);
  *owned = managed;
  return tensor;
}

}  // namespace

Tensor detail::extent_of(const Tensor& matrix, Access access, const Origin& origin) {
  const OpScope scope(&origin);
  if (matrix.dim() != 2) refuse<ShapeError>("it needs a matrix", {about("input", matrix)});
  const Layout& layout = matrix.impl().layout;
  if (matrix.numel() == 0) return alias(matrix, {0, 1, 0});
  if (access == Access::kWritable && overlaps_itself(layout)) {
    refuse<LayoutError>("the matrix overlaps itself",
                        {{"input", describe(matrix)}, {"fix", "call contiguous first"}});
  }
  return alias(matrix, {end_of(layout) - layout.offset, 1, layout.offset});
}

Tensor from_buffer(Buffer buffer, DType dtype, const Dims& shape, const Dims& strides,
                   std::int64_t storage_offset, Site site) {
  const Origin origin{"from_buffer", site};
  const OpScope scope(&origin);
  return over(std::move(buffer), dtype, {shape, strides, storage_offset});
}

Tensor borrow(std::span<std::byte> memory, DType dtype, const Dims& shape, const Dims& strides,
              std::int64_t storage_offset, Site site) {
  const Origin origin{"borrow", site};
  const OpScope scope(&origin);
  return over(memory.empty() ? Buffer() : Buffer::borrow({}, memory.data(), memory.size(), site),
              dtype, {shape, strides, storage_offset});
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor, Access access, Site site) {
  const Origin origin{"to_dlpack_versioned", site};
  const OpScope scope(&origin);
  auto* const managed = exported<DLManagedTensorVersioned>(tensor);
  managed->version = kVersion;
  if (access == Access::kReadOnly || tensor.is_read_only()) {
    managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  }
  return managed;
}

Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed, Site site) {
  const Origin origin{"from_dlpack_versioned", site};
  const OpScope scope(&origin);
  if (managed == nullptr) refuse<ValueError>("the pointer is null");
  if (const DLPackVersion given = managed->version; given.major != kVersion.major) {
    refuse<ValueError>("the major version of DLPack is not 1",
                       {{"version", fmt::format("{}.{}", given.major, given.minor)}});
  }
  const bool is_read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  Tensor tensor = imported(managed);
  if (is_read_only) tensor.impl().memory_kind = Memory::kReadOnly;
  return tensor;
}

DLManagedTensor* to_dlpack(const Tensor& tensor, Site site) {
  const Origin origin{"to_dlpack", site};
  const OpScope scope(&origin);
  if (tensor.is_read_only()) {
    refuse<ValueError>(
        "this form of DLPack cannot say that a tensor is read-only",
        {{"input", describe(tensor)}, {"fix", "call to_dlpack_versioned, or export a clone"}});
  }
  return exported<DLManagedTensor>(tensor);
}

Tensor from_dlpack(DLManagedTensor* managed, Site site) {
  const Origin origin{"from_dlpack", site};
  const OpScope scope(&origin);
  if (managed == nullptr) refuse<ValueError>("the pointer is null");
  return imported(managed);
}

}  // namespace strain

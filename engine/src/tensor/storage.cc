#include "tensor/storage.h"

#include "base/arithmetic.h"
#include "tensor/layout.h"
#include "tensor/refuse.h"

namespace strain::detail {

void Storage::count_write(const Origin& origin) noexcept {
  write_op_.store(origin.op, std::memory_order_relaxed);
  write_site_.store(origin.site, std::memory_order_relaxed);
  write_in_place_.store(origin.in_place, std::memory_order_relaxed);
  version_.fetch_add(1, std::memory_order_relaxed);
}

Origin Storage::last_write() const { return {write_op_, write_site_, write_in_place_}; }

TensorImpl::TensorImpl(std::shared_ptr<Storage> memory, const Layout& placed, std::int64_t count,
                       DType type, Device where, const Origin& made_by)
    : storage(std::move(memory)),
      layout(placed),
      numel(count),
      dtype(type),
      is_contiguous(count == 0 || is_row_major(placed)),
      is_allocated(false),
      device(where),
      rank_origin(made_by),
      layout_origin(made_by) {}

TensorImpl::TensorImpl(std::shared_ptr<Storage> memory, const Dims& shape, std::int64_t count,
                       DType type, Device where, const Origin& made_by)
    : storage(std::move(memory)),
      layout(contiguous_layout(shape)),
      numel(count),
      dtype(type),
      is_contiguous(true),
      is_allocated(true),
      device(where),
      rank_origin(made_by),
      layout_origin(made_by) {}

Tensor make_tensor(Buffer buffer, DType dtype, const Layout& layout) {
  const Device device = buffer.device();
  return Tensor(std::make_shared<TensorImpl>(std::make_shared<Storage>(std::move(buffer)), layout,
                                             checked_numel(layout.shape), dtype, device,
                                             current_op()));
}

Tensor allocate(const Dims& shape, DType dtype, Device device) {
  const std::int64_t count = checked_numel(shape);
  const std::int64_t size = saturating_mul(count, size_of(dtype));
  if (size == kSaturated) {
    refuse<OutOfMemory>("the size in bytes overflows", {{"shape", to_string(shape)}});
  }
  const Origin& op = current_op();
  auto storage = std::make_shared<Storage>(
      Buffer::allocate(device, static_cast<std::size_t>(size), op.op, op.site));
  return Tensor(std::make_shared<TensorImpl>(std::move(storage), shape, count, dtype, device, op));
}

Tensor alias(const Tensor& tensor, const Layout& layout) {
  const TensorImpl& of = tensor.impl();
  Tensor other(std::make_shared<TensorImpl>(of.storage, layout, checked_numel(layout.shape),
                                            of.dtype, of.device, current_op()));
  other.impl().memory_kind = of.memory_kind;
  return other;
}

std::int64_t capacity_of(const Tensor& tensor) {
  return static_cast<std::int64_t>(buffer_of(tensor).size()) / size_of(tensor.dtype());
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.numel() == 0 || b.numel() == 0 || a.device() != b.device()) return false;
  const auto begin = [](const Tensor& t) { return reinterpret_cast<std::uintptr_t>(bytes_of(t)); };
  const auto end = [&](const Tensor& t) {
    return begin(t) + (end_of(t.impl().layout) - t.storage_offset()) * size_of(t.dtype());
  };
  return begin(a) < end(b) && begin(b) < end(a);
}

}  // namespace strain::detail

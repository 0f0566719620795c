#include "kernels/copy.h"

#include "kernels/convert.h"
#include "kernels/launch.h"
#include "kernels/loop.h"
#include "kernels/turned.h"
#include "strain/memory/stream.h"
#include "tensor/refuse.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

void copy_tile(Loop::Tile tile, DType from, DType to) {
  const Turned source(tile, 1, from, to);
  tile.for_each_row([write = converter(to, to)](const Loop::Row& row) {
    write(row.data[0], row.step[0], row.data[1], row.step[1], row.count);
  });
}

void launch_copy(const Tensor& out, const Tensor& source, const Loop::Array& array) {
  launch(out, {&source},
         [from = source.dtype(), to = out.dtype(), loop = Loop(out.shape(), {out, array})] {
           if (loop.is_crossed()) {
             return loop.parallel_tiles([&](const Loop::Tile& tile) { copy_tile(tile, from, to); });
           }
           loop.parallel([convert = converter(from, to)](const Loop::Row& row) {
             convert(row.data[0], row.step[0], row.data[1], row.step[1], row.count);
           });
         });
}

}  // namespace

void fill(const Tensor& out, Scalar value) {
  Layout layout = out.impl().layout;
  for (std::size_t d = 0; d < layout.shape.size(); ++d) {
    if (layout.strides[d] == 0 && layout.shape[d] > 1) layout.shape[d] = 1;
  }
  launch(out, {},
         [cell = to_cell(value, out.dtype()), convert = converter(out.dtype(), out.dtype()),
          would_race = !out.is_contiguous() && overlaps_itself(layout),
          loop = Loop(layout.shape, {{bytes_of(out), out.dtype(), layout}})] {
           const auto body = [&](const Loop::Row& row) {
             convert(row.data[0], row.step[0], cell.bytes, 0, row.count);
           };
           would_race ? loop.serial(body) : loop.parallel(body);
         });
}

Tensor filled(const Dims& shape, Scalar value, DType dtype, Device device) {
  Tensor out = allocate(shape, dtype, device);
  fill(out, value);
  return out;
}

void copy_into(const Tensor& out, const Tensor& source) {
  if (out.numel() == 0) return;
  const bool on_host = out.device().is_cpu() && source.device().is_cpu();
  if (!on_host && out.dtype() == source.dtype() && out.numel() == source.numel() &&
      out.is_contiguous() && source.is_contiguous()) {
    const std::int64_t item = size_of(out.dtype());
    copy_bytes(buffer_of(out), out.storage_offset() * item, buffer_of(source),
               source.storage_offset() * item, out.numel() * item, current_op().site);
  } else if (out.device() == source.device()) {
    launch_copy(out, source, source);
  } else if (out.device().kind() == DeviceKind::kCuda && out.is_contiguous()) {
    // A GPU runs no kernels, so the conversion happens before the transfer.
    const Tensor staged = allocate(out.shape(), out.dtype(), source.device());
    copy_into(staged, source);
    copy_into(out, staged);
  } else {
    copy_into(out, moved(source, out.device()));
  }
}

void normalize_bools(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  for (std::uint8_t& byte : std::span(elements<std::uint8_t>(tensor), tensor.numel())) {
    byte = byte != 0 ? 1 : 0;
  }
}

Tensor copy_of(const Tensor& input, DType dtype) {
  Tensor out = allocate(input.shape(), dtype, input.device());
  copy_into(out, input);
  return out;
}

Tensor flipped(const Tensor& input, DimSet dims) {
  Tensor out = allocate(input.shape(), input.dtype(), input.device());
  if (out.numel() == 0) return out;
  Layout layout = input.impl().layout;
  std::byte* first = bytes_of(input);
  for (std::size_t d = 0; d < layout.shape.size(); ++d) {
    if (!contains(dims, d)) continue;
    first += (layout.shape[d] - 1) * layout.strides[d] * size_of(input.dtype());
    layout.strides[d] = -layout.strides[d];
  }
  launch_copy(out, input, {first, input.dtype(), layout});
  return out;
}

Tensor cast(const Tensor& input, DType dtype) {
  return input.dtype() == dtype && input.is_contiguous() ? input : copy_of(input, dtype);
}

Tensor widened(const Tensor& input) { return cast(input, compute_dtype(input.dtype())); }

Tensor reshaped(const Tensor& input, const Dims& shape) {
  Tensor dense = cast(input, input.dtype());
  if (dense.shape() == shape) return dense;
  Layout layout = contiguous_layout(shape);
  layout.offset = dense.storage_offset();
  return alias(dense, layout);
}

Tensor packed(const Tensor& input, DType dtype) {
  if (input.dtype() == dtype && input.impl().is_allocated) return input;
  if (input.dtype() != dtype || !input.is_contiguous() || capacity_of(input) != input.numel()) {
    return copy_of(input, dtype);
  }
  const Layout layout = contiguous_layout(input.shape());
  const bool is_plain = input.strides() == layout.strides && input.storage_offset() == 0 &&
                        input.impl().history.base == nullptr;
  return is_plain ? input : alias(input, layout);
}

Tensor moved(const Tensor& input, Device device) {
  if (input.device() == device) return input;
  Tensor out = allocate(input.shape(), input.dtype(), device);
  copy_into(out, cast(input, input.dtype()));
  return out;
}

Scalar read_number(const Tensor& input) {
  const Tensor host = moved(input, Device());
  if (host.dtype() == DType::kF64) return *elements<double>(host);
  return *elements<std::int64_t>(host);
}

}  // namespace strain::detail

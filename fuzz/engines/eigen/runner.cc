#include "fuzz/engines/eigen/runner.h"

#include <algorithm>

namespace strain::fuzz::eigen {
namespace {

std::int64_t bytes_of(DType dtype) {
  constexpr std::array kBytes = {2, 2, 4, 8, 4, 8, 1, 1};
  return kBytes[static_cast<std::size_t>(dtype)];
}

Kernel kernel_of(std::string_view name, DType dtype) {
  const auto found = all_kernels().find(name);
  return found == all_kernels().end() ? nullptr
                                      : found->second.kernels[static_cast<std::size_t>(dtype)];
}

/// A layout as `map.slice(origin, extents).stride(steps).shuffle(order).broadcast(repeats)`.
struct View {
  Ints map = Ints(kRank, 1);
  Ints extents = map;
  Ints steps = map;
  Ints order = {0, 1, 2, 3};
  Ints repeats = map;

  bool slices() const { return extents != map; }
  bool strides() const { return count(steps) != 1; }
  bool shuffles() const { return !std::is_sorted(order.begin(), order.end()); }
  bool broadcasts() const { return count(repeats) != 1; }
  int stages() const {
    return int{slices()} + int{strides()} + int{shuffles()} + int{broadcasts()};
  }
};

/// For a layout that is broadcast to a shape with some elements. It is empty if the strides do not
/// nest.
std::optional<View> find_view(const Layout& layout, const Ints& shape) {
  const Ints sizes = padded(layout.shape);
  const Ints strides = padded(layout.strides);
  View view;
  view.repeats = padded(shape);
  Ints slots;
  for (int dim = 0; dim < kRank; ++dim) {
    if (sizes[dim] == 1 || strides[dim] == 0) continue;
    slots.push_back(dim);
    view.repeats[dim] = 1;
  }
  // The dims that move through memory take each other's places in the map, widest stride first.
  Ints dims = slots;
  std::sort(dims.begin(), dims.end(), [&](auto a, auto b) { return strides[a] > strides[b]; });
  for (std::size_t k = 0; k < dims.size(); ++k) {
    const std::int64_t slot = slots[k];
    const std::int64_t stride = strides[dims[k]];
    const std::int64_t unit = k + 1 == dims.size() ? 1 : stride;
    view.order[dims[k]] = slot;
    view.steps[slot] = stride / unit;
    view.extents[slot] = (sizes[dims[k]] - 1) * view.steps[slot] + 1;
    const std::int64_t room = k == 0 ? view.extents[slot] * unit : strides[dims[k - 1]];
    view.map[slot] = room / unit;
    if (room % unit != 0 || view.map[slot] < view.extents[slot]) return std::nullopt;
  }
  return view;
}

View view_of(const Layout& layout, const Ints& shape) {
  if (std::optional<View> view = find_view(layout, shape)) return *std::move(view);
  throw Unsupported("no expression has these strides");
}

Dense memory_of(const Tensor& tensor, Ints shape) {
  return part({tensor.storage, tensor.layout.dtype, {}}, tensor.layout.offset, std::move(shape));
}

}  // namespace

std::int64_t count(const Ints& shape) {
  std::int64_t product = 1;
  for (const std::int64_t size : shape) product *= size;
  return product;
}

Ints padded(Ints items, std::int64_t filler) {
  if (std::ssize(items) > kRank) throw Unsupported("no kernel is compiled for this rank");
  items.insert(items.begin(), kRank - items.size(), filler);
  return items;
}

Dense allocate(DType dtype, Ints shape) {
  // Exactly this many bytes, so that ASan sees the first one too far.
  const auto bytes = static_cast<std::size_t>(count(shape) * bytes_of(dtype));
  return {{::operator new(bytes), [](void* data) { ::operator delete(data); }},
          dtype,
          std::move(shape)};
}

Dense reshaped(Dense dense, Ints shape) {
  dense.shape = std::move(shape);
  return dense;
}

Dense part(const Dense& dense, std::int64_t first, Ints shape) {
  void* const start = static_cast<std::byte*>(dense.data.get()) + first * bytes_of(dense.dtype);
  return {{dense.data, start}, dense.dtype, std::move(shape)};
}

Tensor tensor_of(const Dense& dense) {
  Ints strides(dense.shape.size(), 1);
  for (std::size_t dim = strides.size(); dim > 1; --dim)
    strides[dim - 2] = strides[dim - 1] * dense.shape[dim - 1];
  return {dense.data, {dense.dtype, dense.shape, std::move(strides)}};
}

bool is_dense(const Layout& layout) {
  if (count(layout.shape) == 0) return true;
  const std::optional<View> view = find_view(layout, layout.shape);
  return view && view->stages() == 0;
}

const KernelTable& all_kernels() {
  static const KernelTable table = [] {
    KernelTable all;
    for (const auto family :
         {unary_kernels, binary_kernels, move_kernels, reduction_kernels, product_kernels}) {
      all.merge(family());
    }
    return all;
  }();
  return table;
}

bool has_kernel(std::string_view name, DType dtype) { return kernel_of(name, dtype) != nullptr; }

void Runner::run(std::string_view name, const Job& job) const {
  const Kernel kernel = kernel_of(name, (job.in.empty() ? job.out : job.in.back()).dtype);
  if (kernel == nullptr) throw Unsupported("no kernel is compiled for this dtype");
  launches_ != nullptr ? launches_->push_back({&all_kernels().at(name), job})
                       : kernel(*device_, job);
}

void Runner::move(std::string_view name, Job job) const {
  job.out.shape = padded(job.out.shape);
  for (Dense& operand : job.in) operand.shape = padded(operand.shape);
  run(name, job);
}

Dense Runner::read(const Tensor& tensor, const Ints& shape, DType dtype) const {
  if (count(shape) == 0) return allocate(dtype, shape);
  const View view = view_of(tensor.layout, shape);
  if (view.stages() == 0) return converted(memory_of(tensor, shape), dtype);

  const Dense map = memory_of(tensor, view.map);
  const Dense elements = allocate(map.dtype, shape);
  // On its own, each of these is evaluated by blocks. In one expression they go by packets.
  if (view.stages() > 1 || view.strides()) {
    move("view", {elements, {map}, {view.extents, view.steps, view.order, view.repeats}});
  } else if (view.slices()) {
    move("slice", {elements, {map}, {Ints(kRank)}});
  } else if (view.shuffles()) {
    move("shuffle", {elements, {map}, {view.order}});
  } else {
    move("broadcast", {elements, {map}, {view.repeats}});
  }
  return converted(elements, dtype);
}

void Runner::write(const Tensor& destination, const Dense& elements) const {
  if (count(elements.shape) == 0) return;
  const View view = view_of(destination.layout, elements.shape);
  if (view.broadcasts()) throw Unsupported("a broadcast cannot be assigned to");
  const Dense map = memory_of(destination, view.map);
  if (view.stages() == 0) return cast(map, elements);

  const Dense source = converted(elements, map.dtype);
  if (view.stages() > 1 || view.strides()) {
    move("into view", {map, {source}, {view.extents, view.steps, view.order}});
  } else if (view.slices()) {
    move("into slice", {map, {source}});
  } else {
    move("into shuffle", {map, {source}, {view.order}});
  }
}

void Runner::cast(const Dense& out, const Dense& elements) const {
  constexpr std::array kCasts = {"to f16", "to bf16", "to f32", "to f64",
                                 "to i32", "to i64",  "to u8",  "to bool"};
  run(kCasts[static_cast<std::size_t>(out.dtype)], {out, {elements}});
}

Dense Runner::converted(const Dense& elements, DType dtype) const {
  if (elements.dtype == dtype) return elements;
  Dense out = allocate(dtype, elements.shape);
  cast(out, elements);
  return out;
}

}  // namespace strain::fuzz::eigen

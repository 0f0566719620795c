#include "strain/ops/views.h"

#include <fmt/core.h>

#include <algorithm>

#include "autograd/call.h"
#include "autograd/history.h"
#include "base/arithmetic.h"
#include "kernels/copy.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

/// Chunking a dim of size 0 gives as many tensors as were asked for, with nothing else to bound it.
constexpr std::int64_t kMaxEmptyChunks = 1 << 20;

const Layout& layout_of(const Tensor& tensor) { return tensor.impl().layout; }

/// For a result that holds the input's elements in the same order.
void record_reshape(Call& call, const Tensor& input) {
  if (!call.records()) return;
  call.record([shape = input.shape()](const Tensor& g, std::size_t) { return reshaped(g, shape); });
}

bool is_expanded(const Layout& layout) {
  for (std::size_t d = 0; d < layout.shape.size(); ++d) {
    if (layout.strides[d] == 0 && layout.shape[d] > 1) return true;
  }
  return false;
}

/// For a view of some of the elements, which `pick` chooses from any layout of the input's shape.
Tensor finish_part(Call& call, const Tensor& input, FunctionRef<Layout(const Layout&)> pick) {
  // With no rule, the gradient goes straight to the base, past any views between. An expanded input
  // keeps its node, whose sum is the more precise.
  if (call.records() && (!has_shared_memory_node(input) || is_expanded(layout_of(input)))) {
    call.record_rule(rule_for_part(input.shape(), pick(contiguous_layout(input.shape()))));
  }
  return call.finish_view(pick(layout_of(input)));
}

Tensor finish_permutation(Call& call, const Tensor& input, const Dims& order) {
  if (call.records()) {
    call.record([back = inverse_of(order)](const Tensor& g, std::size_t) {
      return alias(g, permuted(layout_of(g), back));
    });
  }
  return call.finish_view(permuted(layout_of(input), order));
}

Layout without_dims(const Layout& layout, DimSet dims) {
  Layout result{{}, {}, layout.offset};
  for (std::size_t d = 0; d < layout.shape.size(); ++d) {
    if (contains(dims, d)) continue;
    result.shape.push_back(layout.shape[d]);
    result.strides.push_back(layout.strides[d]);
  }
  return result;
}

Tensor finish_squeeze(Call& call, const Tensor& input, DimSet dims) {
  for (std::size_t d = 0; d < input.shape().size(); ++d) {
    if (input.shape()[d] != 1) dims &= ~only(d);
  }
  record_reshape(call, input);
  return call.finish_view(without_dims(layout_of(input), dims));
}

/// `shape` with its -1, if it has one, worked out.
Dims resolve_shape(const Tensor& input, const Dims& shape) {
  Dims resolved = shape;
  std::int64_t* const unknown = std::find(resolved.begin(), resolved.end(), -1);
  const auto mismatch = [&](std::string_view reason) {
    refuse<ShapeError>(reason, {about("input", input), {"shape", to_string(shape)}});
  };
  if (std::count(shape.begin(), shape.end(), -1) > 1) mismatch("only one size can be -1");
  if (unknown != resolved.end()) {
    *unknown = 1;
    const std::int64_t known = checked_numel(resolved);
    if (known == 0) mismatch("a size of -1 is ambiguous beside a size of 0");
    *unknown = input.numel() / known;
  }
  if (checked_numel(resolved) != input.numel()) {
    mismatch("the shape does not have the input's number of elements");
  }
  return resolved;
}

/// Two dims that a new shape merges, though the outer one's stride is not `needed`.
struct Seam {
  std::size_t outer;
  std::size_t inner;
  std::int64_t needed;
};

/// Gives `to` the strides under which it walks `input` in row-major order, or says why none do.
std::optional<Seam> find_strides(const Tensor& input, Layout& to) {
  const Layout& from = layout_of(input);
  to.offset = from.offset;
  if (input.is_contiguous()) return std::nullopt;
  // The input falls into runs of dims that are evenly spaced, and each new dim must lie in one.
  std::size_t next = to.shape.size();
  Seam seam{};
  std::int64_t step = 0;
  std::int64_t run = 1;
  const auto cover_run = [&] {
    std::int64_t covered = 1;
    for (; next > 0 && (covered < run || to.shape[next - 1] == 1); covered *= to.shape[next]) {
      to.strides[--next] = covered * step;
    }
    return covered == std::exchange(run, 1);
  };
  for (std::size_t d = from.shape.size(); d-- > 0;) {
    if (from.shape[d] == 1) continue;
    seam = {d, seam.outer, run * step};
    if (run > 1 && from.strides[d] != seam.needed && !cover_run()) return seam;
    if (run == 1) step = from.strides[d];
    run *= from.shape[d];
  }
  cover_run();
  return std::nullopt;
}

MaybeCopy finish_reshape(Call& call, const Tensor& input, const Dims& shape) {
  Layout layout = contiguous_layout(shape);
  record_reshape(call, input);
  return MaybeCopy(find_strides(input, layout) ? call.finish(reshaped(input, shape))
                                               : call.finish_view(layout));
}

}  // namespace

Tensor view(const Tensor& input, const Dims& shape, Site site) {
  Call call("view", site, {&input});
  Layout layout = contiguous_layout(resolve_shape(input, shape));
  if (const std::optional<Seam> seam = find_strides(input, layout)) {
    refuse<LayoutError>(
        fmt::format("cannot merge dims {} and {} without a copy", seam->outer, seam->inner),
        {{"input", fmt::format("{}; merging needs stride[{}] = {}", describe(input), seam->outer,
                               seam->needed)},
         {"layout", "from " + to_string(input.layout_origin())},
         {"fix", "call reshape, or contiguous first"}});
  }
  record_reshape(call, input);
  return call.finish_view(layout);
}

MaybeCopy reshape(const Tensor& input, const Dims& shape, Site site) {
  Call call("reshape", site, {&input});
  return finish_reshape(call, input, resolve_shape(input, shape));
}

MaybeCopy flatten(const Tensor& input, std::int64_t start_dim, std::int64_t end_dim, Site site) {
  Call call("flatten", site, {&input});
  const std::size_t first = wrap_dim(input, start_dim);
  const std::size_t last = wrap_dim(input, end_dim);
  if (first > last) refuse<ShapeError>("start_dim comes after end_dim", {about("input", input)});
  Dims shape = input.dim() == 0 ? Dims(1) : input.shape();
  for (std::size_t d = last; d > first; --d) {
    shape[first] *= shape[d];
    shape = shape.erased(d);
  }
  return finish_reshape(call, input, shape);
}

Tensor transpose(const Tensor& input, std::int64_t dim0, std::int64_t dim1, Site site) {
  Call call("transpose", site, {&input});
  const std::size_t a = wrap_dim(input, dim0);
  const std::size_t b = wrap_dim(input, dim1);
  Dims order;
  for (std::int64_t d = 0; d < input.dim(); ++d) order.push_back(d);
  if (a != b) std::swap(order[a], order[b]);
  return finish_permutation(call, input, order);
}

Tensor permute(const Tensor& input, const Dims& dims, Site site) {
  Call call("permute", site, {&input});
  if (dims.size() != input.shape().size()) {
    refuse<ShapeError>("the list must hold every dim once",
                       {about("input", input), {"dims", to_string(dims)}});
  }
  dim_set(input, dims);
  Dims order = dims;
  for (std::int64_t& dim : order) dim = static_cast<std::int64_t>(wrap_dim(input, dim));
  return finish_permutation(call, input, order);
}

Tensor slice(const Tensor& input, std::int64_t dim, std::optional<std::int64_t> start,
             std::optional<std::int64_t> end, std::int64_t step, Site site) {
  Call call("slice", site, {&input});
  const std::size_t d = existing_dim(input, dim);
  if (step < 1) refuse<ValueError>("the step must be positive", {{"step", std::to_string(step)}});
  const std::int64_t size = input.shape()[d];
  const auto bounded = [&](std::int64_t at, std::int64_t low) {
    return std::clamp(at < 0 ? at + size : at, low, size);
  };
  const std::int64_t first = bounded(start.value_or(0), 0);
  const std::int64_t length = ceil_div(bounded(end.value_or(size), first) - first, step);
  return finish_part(call, input, [&](Layout layout) {
    layout = narrowed(layout, d, first, length);
    if (length > 1) layout.strides[d] = saturating_mul(layout.strides[d], step);
    return layout;
  });
}

Tensor narrow(const Tensor& input, std::int64_t dim, std::int64_t start, std::int64_t length,
              Site site) {
  Call call("narrow", site, {&input});
  const std::size_t d = existing_dim(input, dim);
  const std::int64_t size = input.shape()[d];
  const std::int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    refuse<IndexError>(
        "the range lies outside the dim",
        {about("input", input),
         {"range", fmt::format("start {}, length {}, in dim {}", start, length, d)}});
  }
  return finish_part(call, input,
                     [&](const Layout& all) { return narrowed(all, d, first, length); });
}

Tensor select(const Tensor& input, std::int64_t dim, std::int64_t index, Site site) {
  Call call("select", site, {&input});
  const std::size_t d = existing_dim(input, dim);
  const std::int64_t size = input.shape()[d];
  if (index < -size || index >= size) {
    refuse<IndexError>("an index is out of range",
                       {about("input", input), {"index", fmt::format("{}, in dim {}", index, d)}});
  }
  return finish_part(call, input, [&](const Layout& all) {
    return without_dims(narrowed(all, d, index < 0 ? index + size : index, 1), only(d));
  });
}

const std::vector<Tensor> chunk(const Tensor& input, std::int64_t chunks, std::int64_t dim,
                                Site site) {
  Call call("chunk", site, {&input});
  const std::size_t d = existing_dim(input, dim);
  const std::int64_t size = input.shape()[d];
  if (chunks < 1 || (size == 0 && chunks > kMaxEmptyChunks)) {
    refuse<ValueError>("the number of chunks is out of range",
                       {{"chunks", std::to_string(chunks)}});
  }
  const std::int64_t length = ceil_div(size, chunks);
  const std::int64_t count = size == 0 ? chunks : ceil_div(size, length);
  std::vector<Tensor> pieces;
  pieces.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) {
    pieces.push_back(finish_part(call, input, [&](const Layout& all) {
      return narrowed(all, d, i * length, std::min(length, size - i * length));
    }));
  }
  return pieces;
}

Tensor expand(const Tensor& input, const Dims& shape, Site site) {
  Call call("expand", site, {&input});
  Dims resolved = shape;
  for (std::size_t back = 1; back <= std::min(shape.size(), input.shape().size()); ++back) {
    std::int64_t& size = resolved[shape.size() - back];
    if (size == -1) size = input.shape()[input.shape().size() - back];
  }
  if (!broadcasts_to(input.shape(), resolved)) {
    refuse<ShapeError>("only a dim of size 1 can be expanded",
                       {about("input", input), {"shape", to_string(shape)}});
  }
  if (call.records()) call.record([](const Tensor& g, std::size_t) { return g; });
  return call.finish_view(expanded(layout_of(input), resolved));
}

Tensor squeeze(const Tensor& input, Site site) {
  Call call("squeeze", site, {&input});
  return finish_squeeze(call, input, ~DimSet{0});
}

Tensor squeeze(const Tensor& input, const Dims& dims, Site site) {
  Call call("squeeze", site, {&input});
  return finish_squeeze(call, input, dim_set(input, dims));
}

Tensor unsqueeze(const Tensor& input, std::int64_t dim, Site site) {
  Call call("unsqueeze", site, {&input});
  const std::size_t d = wrap_dim(input, dim, true);
  const Layout& from = layout_of(input);
  const std::int64_t stride =
      d == from.shape.size() ? 1 : saturating_mul(from.shape[d], from.strides[d]);
  record_reshape(call, input);
  return call.finish_view(
      {from.shape.inserted(d, 1), from.strides.inserted(d, stride), from.offset});
}

Tensor diagonal(const Tensor& input, std::int64_t offset, std::int64_t dim1, std::int64_t dim2,
                Site site) {
  Call call("diagonal", site, {&input});
  const DimSet both = dim_set(input, {dim1, dim2});
  const std::size_t a = wrap_dim(input, dim1);
  const std::size_t b = wrap_dim(input, dim2);
  const std::int64_t rows = input.shape()[a];
  const std::int64_t columns = input.shape()[b];
  const std::int64_t shift = std::clamp(offset, -rows, columns);
  const std::int64_t length =
      shift < 0 ? std::min(rows + shift, columns) : std::min(rows, columns - shift);
  return finish_part(call, input, [&](Layout all) {
    if (length > 0) all = shift < 0 ? narrowed(all, a, -shift, 1) : narrowed(all, b, shift, 1);
    Layout layout = without_dims(all, both);
    layout.shape.push_back(length);
    layout.strides.push_back(saturating_add(all.strides[a], all.strides[b]));
    return layout;
  });
}

Tensor unfold(const Tensor& input, std::int64_t dimension, std::int64_t size, std::int64_t step,
              Site site) {
  Call call("unfold", site, {&input});
  const std::size_t d = wrap_dim(input, dimension);
  const std::int64_t room = input.dim() == 0 ? 1 : input.shape()[d];
  if (step < 1) refuse<ValueError>("the step must be positive", {{"step", std::to_string(step)}});
  if (size < 0 || size > room) {
    refuse<ShapeError>("the window does not fit in the dim",
                       {about("input", input), {"window", fmt::format("{}, in dim {}", size, d)}});
  }
  return finish_part(call, input, [&](Layout layout) {
    const std::int64_t stride = input.dim() == 0 ? 1 : layout.strides[d];
    if (input.dim() > 0) {
      layout.shape[d] = saturating_add((room - size) / step, 1);
      if (layout.shape[d] > 1) layout.strides[d] = saturating_mul(stride, step);
    }
    layout.shape.push_back(size);
    layout.strides.push_back(stride);
    return layout;
  });
}

Tensor as_strided(const Tensor& input, const Dims& shape, const Dims& strides,
                  std::optional<std::int64_t> storage_offset, Site site) {
  Call call("as_strided", site, {&input});
  const Layout layout{shape, strides, storage_offset.value_or(input.storage_offset())};
  check_layout(layout, capacity_of(input));
  return call.finish_view(layout);
}

Tensor detach(const Tensor& input, Site site) {
  const Call call("detach", site, {&input});
  Tensor detached = alias(input, layout_of(input));
  detached.impl().rank_origin = input.rank_origin();
  detached.impl().layout_origin = input.layout_origin();
  return detached;
}

}  // namespace strain

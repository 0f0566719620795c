#include "strain/ops/reductions.h"

#include <fmt/core.h>

#include <algorithm>

#include "autograd/call.h"
#include "kernels/along.h"
#include "kernels/bands.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/reduce.h"
#include "kernels/rows.h"
#include "kernels/scatter.h"
#include "strain/ops/binary.h"
#include "strain/ops/copies.h"
#include "strain/ops/unary.h"
#include "strain/ops/views.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

/// The dims that an op works along, and the shapes that follow from them.
struct Along {
  Along(const Tensor& input, const Dims& list)
      : dims(list.empty() ? ~DimSet{0} : dim_set(input, list)), shape(input.shape()) {}

  Dims reduced_shape(bool keepdim) const {
    Dims result;
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (keepdim || !contains(dims, d)) result.push_back(contains(dims, d) ? 1 : shape[d]);
    }
    return result;
  }

  std::int64_t count() const { return count_of(shape, dims); }

  /// One value for each row, repeated along it.
  Tensor spread(const Tensor& reduced) const {
    return expand(reshaped(reduced, reduced_shape(true)), shape);
  }

  Tensor folded(const Tensor& tensor, Reducer reducer, bool keepdim, DType dtype) const {
    return reduce(tensor, reducer, dims, reduced_shape(keepdim), dtype);
  }

  Tensor total(const Tensor& tensor) const {
    return folded(tensor, Reducer::kSum, true, compute_dtype(tensor.dtype()));
  }

  /// For a gradient, which the kernel gives element by element.
  Tensor mapped(const Tensor& tensor, DType dtype, RowKernel kernel) const {
    return by_rows(tensor, dims, shape, dtype, kernel);
  }

  DimSet dims;
  Dims shape;
};

DType total_dtype(const Tensor& input) {
  return is_floating(input.dtype()) ? input.dtype() : DType::kI64;
}

/// A gradient that reads the result needs it before it is rounded.
DType saved_dtype(const Call& call, const Tensor& input) {
  return call.records() ? compute_dtype(input.dtype()) : input.dtype();
}

void require_elements(const Tensor& input, const Along& along) {
  if (along.count() > 0) return;
  refuse<ShapeError>("a reduced dim has no elements to choose from", {about("input", input)});
}

Tensor extreme(const char* name, Reducer reducer, const Tensor& input, const Dims& dim,
               bool keepdim, const Output& output) {
  Call call(name, output, {&input});
  const Along along(input, dim);
  require_elements(input, along);
  const Tensor best = along.folded(input, reducer, true, input.dtype());
  if (call.records()) {
    call.record([along, x = call.save(input), y = call.save(best)](const Tensor& g, std::size_t) {
      const Tensor wins = eq(x.get(), y.get());
      return where(wins, along.spread(g) / along.total(wins), 0);
    });
  }
  return call.finish(reshaped(best, along.reduced_shape(keepdim)));
}

Tensor arg_extreme(const char* name, bool largest, const Tensor& input,
                   std::optional<std::int64_t> dim, bool keepdim, const Output& output) {
  Call call(name, output, {&input});
  const Along along(input, dim ? Dims(*dim) : Dims());
  require_elements(input, along);
  return call.finish(
      reshaped(arg_extreme_along(input, along.dims, largest), along.reduced_shape(keepdim)));
}

/// The positions along `dim` of the first `k` elements in stable sorted order.
Tensor leading_positions(const Tensor& input, std::size_t dim, std::int64_t k, bool descending) {
  constexpr std::int64_t kLongestOrdered = 1 << 16;
  const std::int64_t length = input.shape()[dim];
  if (length <= kLongestOrdered || k > length / 8 || k == 0 || input.numel() == 0) {
    return by_bands(input, only(dim), input.shape().replaced(dim, k), DType::kI64,
                    [&](const Tensor& rows) { return row_order(rows, k, descending); });
  }
  // Ordering a row takes a position for each element. A few leaders of a long one are among those
  // of its halves.
  const auto of_part = [&](std::int64_t start, std::int64_t count) {
    const Tensor part = alias(input, narrowed(input.impl().layout, dim, start, count));
    return leading_positions(part, dim, k, descending) + start;
  };
  const Tensor candidates = cat({of_part(0, length / 2), of_part(length / 2, length - length / 2)},
                                static_cast<std::int64_t>(dim));
  return gather_along(candidates, dim,
                      leading_positions(gather_along(input, dim, candidates), dim, k, descending));
}

Sorted first_in_order(Call& call, const Tensor& input, std::size_t dim, std::int64_t k,
                      bool descending) {
  const Dims whole = input.dim() == 0 ? Dims(1) : input.shape();
  const Dims part = whole.replaced(dim, k);
  const Tensor with_dim = input.dim() == 0 ? view(input, whole) : input;
  const Tensor indices = packed(leading_positions(with_dim, dim, k, descending), DType::kI64);
  const Tensor values = gather_along(with_dim, dim, indices);
  if (call.records()) {
    call.record(
        [=, shape = input.shape(), from = call.save(indices)](const Tensor& g, std::size_t) {
          const Tensor result = filled(whole, 0, g.dtype(), g.device());
          scatter_along(result, dim, from.get(), g, Combine::kReplace);
          return reshaped(result, shape);
        });
  }
  const Dims shape = input.dim() == 0 ? Dims() : part;
  Sorted sorted{call.finish(reshaped(values, shape)), reshaped(indices, shape)};
  sorted.indices.impl().rank_origin = input.rank_origin();
  return sorted;
}

}  // namespace

Tensor sum(const Tensor& input, const Dims& dim, bool keepdim, Output output) {
  Call call("sum", output, {&input});
  const Along along(input, dim);
  if (call.records())
    call.record([along](const Tensor& g, std::size_t) { return along.spread(g); });
  return call.finish(along.folded(input, Reducer::kSum, keepdim, total_dtype(input)));
}

Tensor mean(const Tensor& input, const Dims& dim, bool keepdim, Output output) {
  Call call("mean", output, {&input});
  require_float(input);
  const Along along(input, dim);
  if (call.records()) {
    call.record([along](const Tensor& g, std::size_t) { return along.spread(g / along.count()); });
  }
  return call.finish(along.folded(input, Reducer::kMean, keepdim, input.dtype()));
}

Tensor prod(const Tensor& input, const Dims& dim, bool keepdim, Output output) {
  Call call("prod", output, {&input});
  const Along along(input, dim);
  if (call.records()) {
    call.record([along, x = call.save(input)](const Tensor& g, std::size_t) {
      return along.spread(g) * along.mapped(x.get(), DType::kF64, row_product_of_others);
    });
  }
  return call.finish(along.folded(input, Reducer::kProduct, keepdim, total_dtype(input)));
}

Tensor amax(const Tensor& input, const Dims& dim, bool keepdim, Output output) {
  return extreme("amax", Reducer::kMax, input, dim, keepdim, output);
}

Tensor amin(const Tensor& input, const Dims& dim, bool keepdim, Output output) {
  return extreme("amin", Reducer::kMin, input, dim, keepdim, output);
}

Tensor argmax(const Tensor& input, std::optional<std::int64_t> dim, bool keepdim, Output output) {
  return arg_extreme("argmax", true, input, dim, keepdim, output);
}

Tensor argmin(const Tensor& input, std::optional<std::int64_t> dim, bool keepdim, Output output) {
  return arg_extreme("argmin", false, input, dim, keepdim, output);
}

Tensor var(const Tensor& input, const Dims& dim, double correction, bool keepdim, Output output) {
  Call call("var", output, {&input});
  require_float(input);
  const Along along(input, dim);
  if (call.records()) {
    const double scale = 2 / std::max(static_cast<double>(along.count()) - correction, 0.0);
    call.record([=, x = call.save(input)](const Tensor& g, std::size_t) {
      return along.spread(g * scale) * along.mapped(x.get(), g.dtype(), row_centered);
    });
  }
  return call.finish(
      reshaped(variance_along(input, along.dims, correction), along.reduced_shape(keepdim)));
}

Tensor logsumexp(const Tensor& input, const Dims& dim, bool keepdim, Output output) {
  Call call("logsumexp", output, {&input});
  const DType dtype = is_floating(input.dtype()) ? input.dtype() : DType::kF32;
  const Along along(input, dim);
  if (call.records()) {
    call.record([along, x = call.save(input)](const Tensor& g, std::size_t) {
      return along.spread(g) * softmax_along(x.get(), along.dims, g.dtype());
    });
  }
  return call.finish(
      reshaped(logsumexp_along(input, along.dims, dtype), along.reduced_shape(keepdim)));
}

Tensor cumsum(const Tensor& input, std::int64_t dim, Output output) {
  Call call("cumsum", output, {&input});
  const Along along(input, dim);
  if (call.records()) {
    call.record([along](const Tensor& g, std::size_t) {
      return along.mapped(g, g.dtype(), [](const Tensor& rows) { return row_cumsum(rows, true); });
    });
  }
  return call.finish(cumsum_along(input, along.dims, total_dtype(input)));
}

Tensor softmax(const Tensor& input, std::int64_t dim, Output output) {
  Call call("softmax", output, {&input});
  require_float(input);
  const Along along(input, dim);
  const Tensor result = softmax_along(input, along.dims, saved_dtype(call, input));
  if (call.records()) {
    call.record([along, y = call.save(result)](const Tensor& g, std::size_t) {
      return g.numel() == 0 ? g : y.get() * (g - along.total(g * y.get()));
    });
  }
  return call.finish(result, input.dtype());
}

Tensor log_softmax(const Tensor& input, std::int64_t dim, Output output) {
  Call call("log_softmax", output, {&input});
  require_float(input);
  const Along along(input, dim);
  const Tensor result = log_softmax_along(input, along.dims, saved_dtype(call, input));
  if (call.records()) {
    call.record([along, y = call.save(result)](const Tensor& g, std::size_t) {
      return g.numel() == 0 ? g : g - exp(y.get()) * along.total(g);
    });
  }
  return call.finish(result, input.dtype());
}

Sorted sort(const Tensor& input, std::int64_t dim, bool descending, Site site) {
  Call call("sort", site, {&input});
  const std::size_t d = wrap_dim(input, dim);
  return first_in_order(call, input, d, count_of(input.shape(), only(d)), descending);
}

Sorted topk(const Tensor& input, std::int64_t k, std::int64_t dim, bool largest, Site site) {
  Call call("topk", site, {&input});
  const std::size_t d = wrap_dim(input, dim);
  if (k < 0 || k > count_of(input.shape(), only(d))) {
    refuse<ValueError>("k is out of range",
                       {about("input", input), {"k", fmt::format("{}, in dim {}", k, d)}});
  }
  return first_in_order(call, input, d, input.dim() == 0 ? 1 : k, largest);
}

}  // namespace strain

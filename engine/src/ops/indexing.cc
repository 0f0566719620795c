#include "strain/ops/indexing.h"

#include <fmt/core.h>

#include <limits>

#include "autograd/history.h"
#include "kernels/copy.h"
#include "kernels/reduce.h"
#include "kernels/scatter.h"
#include "ops/elementwise.h"
#include "strain/ops/binary.h"
#include "strain/ops/create.h"
#include "strain/ops/views.h"
#include "tensor/storage.h"

namespace strain {

using namespace detail;

namespace {

// Inside this file a 0-dim operand has one dim of size 1.
Dims with_a_dim(const Dims& shape) { return shape.empty() ? Dims(1) : shape; }
Tensor with_a_dim(const Tensor& tensor) { return tensor.dim() == 0 ? view(tensor, 1) : tensor; }

/// An index that has passed its checks, and the moves that it defines. `whole` stands for a tensor
/// of the input's shape, and `part` for one of the index's.
struct Route {
  Tensor gather(const Tensor& whole) const { return gather_along(whole, dim, index); }

  /// A copy of `whole`, in the `scatter_dtype` of `part`, with `part` combined into it.
  Tensor scatter(const Tensor& whole, const Tensor& part, Combine combine) const {
    Tensor result = copy_of(whole, scatter_dtype(part.dtype(), combine));
    scatter_along(result, dim, index, part.dtype() == result.dtype() ? part : widened(part),
                  combine);
    return result;
  }

  Tensor scatter(const Tensor& whole, Scalar value, Combine combine) const {
    return scatter(whole, filled({}, value, whole.dtype(), whole.device()), combine);
  }

  /// The corner of a source that the index covers.
  Layout corner(const Layout& source) const {
    return {index.shape(), source.strides, source.offset};
  }

  std::size_t dim;
  Tensor index;
};

/// The index as i64, once every entry is known to lie in dim `dim` of the input.
Tensor checked_index(const Tensor& input, std::size_t dim, const Tensor& index) {
  if (index.dtype() != DType::kI64 && index.dtype() != DType::kI32) {
    refuse<DTypeError>("an index must be i64 or i32", {{"index", describe(index)}});
  }
  const Tensor wide = widened(index);
  if (wide.numel() == 0) return wide;
  for (const Reducer end : {Reducer::kMin, Reducer::kMax}) {
    const std::int64_t at = read_number(reduce_all(wide, end)).to_integer();
    if (at < 0 || at >= count_of(input.shape(), only(dim))) {
      refuse<IndexError>("an index is out of range",
                         {about("input", input), {"index", fmt::format("{}, in dim {}", at, dim)}});
    }
  }
  return wide;
}

/// For an index with one entry for each element moved. As in PyTorch, an empty one fits anything.
Route element_route(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor* src) {
  const std::size_t d = wrap_dim(input, dim);
  const Dims shape = with_a_dim(index.shape());
  const auto require_inside = [&](const char* name, const Tensor& tensor, DimSet exempt) {
    const Dims limits = with_a_dim(tensor.shape());
    bool fits = limits.size() == shape.size();
    for (std::size_t i = 0; fits && i < shape.size(); ++i) {
      fits = contains(exempt, i) || shape[i] <= limits[i];
    }
    if (fits || index.numel() == 0) return;
    refuse<ShapeError>("the index has another rank than an operand, or is larger",
                       {about(name, tensor), about("index", index)});
  };
  require_inside("input", input, only(d));
  if (src != nullptr) require_inside("src", *src, 0);
  const Dims none = Dims::filled(with_a_dim(input.shape()).size(), 0);
  return {d, reshaped(checked_index(input, d, index), index.numel() == 0 ? none : shape)};
}

/// For a list of positions, each of which moves a whole slice.
Route slice_route(const Tensor& input, std::int64_t dim, const Tensor& index) {
  const std::size_t d = wrap_dim(input, dim);
  if (index.dim() > 1) refuse<ShapeError>("the index must be a vector", {about("index", index)});
  const Dims shape = with_a_dim(input.shape()).replaced(d, index.numel());
  const Tensor list = checked_index(input, d, index);
  return {
      d, alias(list, {shape, Dims::filled(shape.size(), 0).replaced(d, 1), list.storage_offset()})};
}

class GatherRule final : public PartRule {
 public:
  GatherRule(Call& call, const Route& route) : dim_(route.dim), index_(call.save(route.index)) {}

  void apply(const Tensor& grad, std::span<const NodePtr> inputs,
             std::span<Gradient> results) const override {
    add_to(results[0].emplace(filled(inputs[0]->shape, 0, grad.dtype(), grad.device())), grad);
  }

  void add_to(const Tensor& total, const Tensor& grad) const override {
    const Tensor& index = index_.get();
    scatter_along(with_a_dim(total), dim_, index, reshape(grad, index.shape()), Combine::kSum);
  }

 private:
  std::size_t dim_;
  Saved index_;
};

Tensor finish_gather(Call& call, const Tensor& input, const Route& route, const Dims& shape) {
  if (call.records()) call.record_rule(std::make_shared<GatherRule>(call, route));
  return call.finish(reshaped(route.gather(with_a_dim(input)), shape));
}

/// The part of `src` that a scatter reads.
Tensor part_of(const Tensor& src, const Route& route) {
  if (route.index.numel() == 0) return allocate(route.index.shape(), src.dtype(), src.device());
  return alias(src, route.corner(with_a_dim(src).impl().layout));
}

/// Records a scatter, whose inputs are (input, src, index). `gradient_of(g, route, i)` gives that
/// of the input for i = 0, and that of the part of `src` that was read for i = 1.
template <class F>
void record_scatter(Call& call, const Tensor& input, const Tensor* src, const Route& route,
                    const F& gradient_of) {
  call.record([=, dim = route.dim, index = call.save(route.index), whole = input.shape(),
               source = src != nullptr ? src->shape() : Dims()](const Tensor& g,
                                                                std::size_t i) -> Gradient {
    const Route saved{dim, index.get()};
    if (saved.index.numel() == 0) return i == 0 ? g : Gradient();
    const Tensor result = gradient_of(with_a_dim(g), saved, i);
    if (i == 0) return reshaped(result, whole);
    return spread_gradient(cast(result, g.dtype()), source,
                           saved.corner(contiguous_layout(with_a_dim(source))));
  });
}

Tensor finish_scatter(Call& call, const Tensor& input, const Tensor& result) {
  return call.finish(reshaped(result, input.shape()), input.dtype());
}

/// How many values meet in each element of a scatter's result.
Tensor counts(const Tensor& like, const Route& route, bool include_self) {
  const Tensor start = filled(like.shape(), 1, DType::kI64, like.device());
  return route.scatter(include_self ? start : route.scatter(start, 0, Combine::kReplace), 1,
                       Combine::kSum);
}

/// For each of the values that meet in a product, the product of the others. Zeros are counted
/// apart, so that nothing is divided by one.
Tensor product_of_others(const Tensor& start, const Tensor& part, const Route& route,
                         bool of_part) {
  const auto factors = [](const Tensor& t) { return where(eq(t, 0), 1, cast(t, DType::kF64)); };
  const Tensor product = route.scatter(factors(start), factors(part), Combine::kProduct);
  const Tensor zeros = route.scatter(eq(start, 0), eq(part, 0), Combine::kSum);
  const Tensor& own = of_part ? part : start;
  return where(gt(of_part ? route.gather(zeros) : zeros, eq(own, 0)), 0,
               (of_part ? route.gather(product) : product) / factors(own));
}

Tensor reduce_into(const char* name, const Tensor& input, std::int64_t dim, const Tensor& index,
                   const Tensor& src, ScatterReduce reduce, bool include_self,
                   const Output& output) {
  Call call(name, output, {&input, &src, &index});
  require_same_dtype(input, src);
  const Route route = element_route(input, dim, index, &src);
  const Tensor part = part_of(src, route);

  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto [combine, identity] =
      reduce == ScatterReduce::kProd   ? std::pair(Combine::kProduct, 1.0)
      : reduce == ScatterReduce::kAmax ? std::pair(Combine::kMax, -kInfinity)
      : reduce == ScatterReduce::kAmin ? std::pair(Combine::kMin, kInfinity)
                                       : std::pair(Combine::kSum, 0.0);
  const Tensor start =
      include_self ? with_a_dim(input)
                   : route.scatter(cast(with_a_dim(input), scatter_dtype(input.dtype(), combine)),
                                   identity, Combine::kReplace);
  Tensor result = route.scatter(start, part, combine);
  if (reduce == ScatterReduce::kMean) {
    const Tensor count = counts(result, route, include_self);
    result = is_floating(input.dtype()) ? result / count
                                        : floor_divide(cast(result, input.dtype()), count);
  }

  if (call.records()) {
    const bool is_linear = combine == Combine::kSum;
    const auto keep = [&](const Tensor& t) { return is_linear ? Saved() : call.save(t); };
    const auto gradient_of = [=, x = keep(start), s = keep(part), y = keep(result)](
                                 const Tensor& g, const Route& saved, std::size_t i) {
      const auto counted = [&](const Tensor& t) {
        return include_self ? t : saved.scatter(t, 0, Combine::kReplace);
      };
      const auto to_input = [&](const Tensor& t) { return i == 0 ? counted(t) : saved.gather(t); };
      if (reduce == ScatterReduce::kSum) return to_input(g);
      if (reduce == ScatterReduce::kMean) return to_input(g / counts(g, saved, include_self));
      if (reduce == ScatterReduce::kProd) {
        const Tensor others = product_of_others(x.get(), s.get(), saved, i == 1);
        return i == 0 ? counted(g * others) : saved.gather(g) * others;
      }
      const Tensor input_wins = counted(eq(x.get(), y.get()));
      const Tensor part_wins = eq(s.get(), saved.gather(y.get()));
      const Tensor share = g / saved.scatter(input_wins, part_wins, Combine::kSum);
      return where(ne(i == 0 ? input_wins : part_wins, 0), to_input(share), 0);
    };
    record_scatter(call, input, &src, route, gradient_of);
  }
  return finish_scatter(call, input, result);
}

}  // namespace

Tensor gather(const Tensor& input, std::int64_t dim, const Tensor& index, Output output) {
  Call call("gather", output, {&input, &index});
  return finish_gather(call, input, element_route(input, dim, index, nullptr), index.shape());
}

Tensor index_select(const Tensor& input, std::int64_t dim, const Tensor& index, Output output) {
  Call call("index_select", output, {&input, &index});
  const Route route = slice_route(input, dim, index);
  if (input.dim() == 0 && index.numel() != 1) {
    refuse<ShapeError>("an input with no dims takes exactly one index", {about("index", index)});
  }
  return finish_gather(call, input, route, input.dim() == 0 ? Dims() : route.index.shape());
}

Tensor embedding(const Tensor& weight, const Tensor& indices,
                 std::optional<std::int64_t> padding_idx, Site site) {
  Call call("embedding", site, {&weight, &indices});
  require_float(weight);
  require_rank("weight", weight, 2);
  const Route route = slice_route(weight, 0, reshaped(indices, indices.numel()));
  const Dims shape = indices.shape().inserted(indices.shape().size(), weight.size(1));
  if (!padding_idx) return finish_gather(call, weight, route, shape);
  select(weight, 0, *padding_idx);  // It refuses a row that is not there.
  if (call.records()) {
    call.record(
        [=, index = call.save(route.index), whole = weight.shape()](const Tensor& g, std::size_t) {
          Tensor total = filled(whole, 0, g.dtype(), g.device());
          scatter_along(total, 0, index.get(), reshape(g, index.get().shape()), Combine::kSum);
          fill(select(total, 0, *padding_idx), 0);
          return total;
        });
  }
  return call.finish(reshaped(route.gather(weight), shape));
}

Tensor index_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha, Output output) {
  Call call("index_add", output, {&input, &source, &index});
  require_same_dtype(input, source);
  require_factor_fits("alpha", alpha, input.dtype());
  const Route route = slice_route(input, dim, index);
  if (with_a_dim(source.shape()) != route.index.shape()) {
    refuse<ShapeError>("the source must have one slice of the input for each index",
                       {about("input", input), about("index", index), about("source", source)});
  }
  if (call.records()) {
    record_scatter(call, input, &source, route,
                   [alpha](const Tensor& g, const Route& saved, std::size_t i) {
                     return i == 0 ? g : saved.gather(g) * alpha;
                   });
  }
  const DType dtype = scatter_dtype(input.dtype(), Combine::kSum);
  const Source factor(alpha, is_floating(dtype) ? dtype : input.dtype());
  const Tensor terms = map(source, wrapping(kTimes), dtype, {source, factor});
  return finish_scatter(call, input, route.scatter(with_a_dim(input), terms, Combine::kSum));
}

Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, Operand src,
               Output output) {
  Call call("scatter", output, {&input, src.tensor(), &index});
  if (src.tensor() != nullptr) require_same_dtype(input, *src.tensor());
  const Route route = element_route(input, dim, index, src.tensor());
  if (call.records()) {
    record_scatter(
        call, input, src.tensor(), route, [](const Tensor& g, const Route& saved, std::size_t i) {
          if (i == 0) return saved.scatter(g, 0, Combine::kReplace);
          // Of several writes to one element, only the last reaches the result.
          const Tensor writers =
              reshaped(arange(saved.index.numel(), DType::kI64, g.device()), saved.index.shape());
          const Tensor last = saved.scatter(g, writers, Combine::kReplace);
          return where(eq(saved.gather(last), writers), saved.gather(g), 0);
        });
  }
  const Tensor whole = with_a_dim(input);
  return finish_scatter(call, input,
                        src.tensor() != nullptr
                            ? route.scatter(whole, part_of(*src.tensor(), route), Combine::kReplace)
                            : route.scatter(whole, src.value(), Combine::kReplace));
}

Tensor scatter_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                   Output output) {
  return reduce_into("scatter_add", input, dim, index, src, ScatterReduce::kSum, true, output);
}

Tensor scatter_reduce(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                      ScatterReduce reduce, bool include_self, Output output) {
  return reduce_into("scatter_reduce", input, dim, index, src, reduce, include_self, output);
}

}  // namespace strain

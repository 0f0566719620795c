#include "kernels/reduce.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base/arithmetic.h"
#include "kernels/bands.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/fold.h"
#include "kernels/launch.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

/// How many results are made at a time.
constexpr std::int64_t kBatch = 1024;

/// A dense [outer, length, inner] array, whose middle dim is folded `chunk` entries at a time.
struct Pass {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
  /// It holds for the whole array, so that a band of one column is folded as the others are.
  bool is_along_rows = true;
  /// For the last pass of a mean.
  std::optional<double> divisor = std::nullopt;

  std::int64_t chunk() const { return is_along_rows ? 16384 : 128; }
  std::int64_t chunks() const { return length <= chunk() ? 1 : ceil_div(length, chunk()); }
};

/// Adds by multiplying by one first, which is exact. Widening f32 keeps the processor's adders
/// busy, and this moves the sum to its multipliers. The compiler must not see that it is one.
template <class Total>
struct Adder {
  template <class V>
  STRAIN_INLINE V operator()(V total, V term) const {
    if constexpr (std::is_integral_v<Total>) return total + term;
    return term * one + total;
  }

  static inline const volatile Total kOne = 1;
  Total one = kOne;
};

/// Folds `count` rows, which lie `step` apart, into `totals`.
template <class Acc, class T, class Fold>
STRAIN_INLINE inline void fold_columns(Acc* totals, std::int64_t width, const T* in,
                                       std::int64_t count, std::int64_t step, Fold fold) {
  std::int64_t r = 0;
  for (; r + 4 <= count; r += 4) {
    const T* const from = in + r * step;
#pragma omp simd
    for (std::int64_t c = 0; c < width; ++c) {
      const Acc first = fold(static_cast<Acc>(from[c]), static_cast<Acc>(from[step + c]));
      const Acc second =
          fold(static_cast<Acc>(from[2 * step + c]), static_cast<Acc>(from[3 * step + c]));
      totals[c] = fold(totals[c], fold(first, second));
    }
  }
  for (; r < count; ++r) {
#pragma omp simd
    for (std::int64_t c = 0; c < width; ++c)
      totals[c] = fold(totals[c], static_cast<Acc>(in[r * step + c]));
  }
}

/// Makes the results [first, first + count) of a pass, which lie in one run of its inner dim
/// unless the pass is along rows.
template <class Acc, class T, class Fold>
void fold_batch(Acc* totals, const T* in, const Pass& pass, std::int64_t first, std::int64_t count,
                Acc start, Fold fold) {
  const std::int64_t chunks = pass.chunks();
  const auto piece_at = [&](std::int64_t piece) {
    const std::int64_t lead = chunks == 1 ? piece : piece / chunks;
    const std::int64_t skipped = (piece - lead * chunks) * pass.chunk();
    return std::pair(in + (lead * pass.length + skipped) * pass.inner,
                     std::min(pass.chunk(), pass.length - skipped));
  };
  vectorised([&](auto width) STRAIN_INLINE {
    if (pass.is_along_rows) {
      for (std::int64_t i = 0; i < count; ++i) {
        const auto [from, length] = piece_at(first + i);
        totals[i] = fold_row(width, from, length, start, fold);
      }
    } else {
      const auto [from, length] = piece_at(first / pass.inner);
      std::fill_n(totals, count, start);
      if (length > 0)
        fold_columns(totals, count, from + first % pass.inner, length, pass.inner, fold);
    }
  });
}

template <class Acc, class T, class Fold>
void run_pass(const Tensor& out, const Tensor& input, const Pass& pass, Acc start, Fold fold) {
  using Stored = std::conditional_t<std::is_integral_v<Acc>, std::int64_t, Acc>;
  const std::int64_t item = size_of(out.dtype());
  const auto make = [=, to = bytes_of(out), in = elements<const T>(input),
                     convert = converter(kDTypeOf<Stored>, out.dtype())](std::int64_t begin,
                                                                         std::int64_t end) {
    std::array<Acc, kBatch> totals;
    for (std::int64_t count = 0; begin < end; begin += count) {
      count = std::min(kBatch, end - begin);
      if (!pass.is_along_rows) count = std::min(count, pass.inner - begin % pass.inner);
      fold_batch(totals.data(), in, pass, begin, count, start, fold);
      if constexpr (std::is_same_v<Acc, double>) {
        for (std::int64_t i = 0; pass.divisor && i < count; ++i) totals[i] /= *pass.divisor;
      }
      convert(to + begin * item, item, reinterpret_cast<std::byte*>(totals.data()), sizeof(Acc),
              count);
    }
  };
  launch(out, {&input}, [make, count = out.numel(), cost = std::min(pass.length, pass.chunk())] {
    split_work(count, cost, make);
  });
}

void run_dense_pass(const Tensor& out, const Tensor& input, const Pass& pass, Reducer reducer) {
  with_compute_type(input.dtype(), [&]<class T>(T) {
    using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
    switch (reducer) {
      case Reducer::kSum:
      case Reducer::kMean:
        return run_pass<Total, T>(out, input, pass, 0, Adder<Total>());
      case Reducer::kProduct:
        return run_pass<Total, T>(out, input, pass, 1, kTimes);
      case Reducer::kMax:
        return run_pass<T, T>(out, input, pass, kLowest<T>, kLarger);
      case Reducer::kMin:
        return run_pass<T, T>(out, input, pass, kHighest<T>, kSmaller);
    }
  });
}

void run_pass(const Tensor& out, const Grid& from, const Pass& pass, Reducer reducer) {
  if (from.is_best_taken_whole()) return run_dense_pass(out, from.whole(), pass, reducer);
  const Grid to(reshaped(out, {pass.outer, pass.chunks(), pass.inner}), only(1), only(2));
  from.for_each_band(pass.chunk(), [&](const Band& band, const Tensor& elements) {
    const Pass part{band[0].count, band[1].count, band[2].count, pass.is_along_rows, pass.divisor};
    const Tensor results =
        allocate({part.outer, part.chunks(), part.inner}, out.dtype(), out.device());
    run_dense_pass(results, elements, part, reducer);
    to.write({band[0], {band[1].first / pass.chunk(), part.chunks()}, band[2]}, results);
  });
}

DType total_dtype(const Tensor& input) {
  return is_floating(input.dtype()) ? DType::kF64 : DType::kI64;
}

}  // namespace

Tensor reduce(const Tensor& input, Reducer reducer, DimSet dims, const Dims& shape, DType dtype) {
  Pass pass{1, 1, 1};
  bool is_one_run = true;
  DimSet inner_dims = 0;
  for (std::size_t d = 0; d < input.shape().size(); ++d) {
    const std::int64_t size = input.shape()[d];
    if (contains(dims, d) && size != 1) {
      is_one_run = is_one_run && pass.inner == 1;
      pass.length *= size;
    } else if (pass.length == 1) {
      pass.outer *= size;
    } else {
      pass.inner *= size;
      inner_dims |= only(d);
    }
  }
  if (!is_one_run) pass = {pass.outer * pass.inner, pass.length, 1};
  pass.is_along_rows = pass.inner == 1;

  const auto count = static_cast<double>(pass.length);
  Grid from(input, dims, is_one_run ? inner_dims : 0);
  for (; pass.chunks() > 1; pass.length = pass.chunks()) {
    Tensor partials =
        allocate({pass.outer, pass.chunks(), pass.inner}, total_dtype(input), input.device());
    run_pass(partials, from, pass, reducer);
    from = Grid(std::move(partials), only(1), only(2));
  }
  if (reducer == Reducer::kMean) pass.divisor = count;
  Tensor out = allocate(shape, dtype, input.device());
  run_pass(out, from, pass, reducer);
  return out;
}

Tensor reduce_all(const Tensor& input, Reducer reducer) {
  return reduce(input, reducer, ~DimSet{0}, {}, total_dtype(input));
}

Tensor sum_to(const Tensor& input, const Dims& shape, DType dtype) {
  if (input.shape() == shape) return input;
  const std::size_t lead = input.shape().size() - shape.size();
  DimSet dims = 0;
  for (std::size_t d = 0; d < input.shape().size(); ++d) {
    if (d < lead || shape[d - lead] == 1) dims |= only(d);
  }
  const bool sums = count_of(input.shape(), dims) != 1;
  return sums ? reduce(input, Reducer::kSum, dims, shape, dtype) : reshaped(input, shape);
}

}  // namespace strain::detail

#include "kernels/along.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/arithmetic.h"
#include "kernels/bands.h"
#include "kernels/copy.h"
#include "kernels/functions.h"
#include "kernels/map.h"
#include "kernels/reduce.h"
#include "kernels/rows.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

bool has_rows_over(std::int64_t length, const Tensor& input, DimSet dims) {
  return input.numel() > 0 && count_of(input.shape(), dims) > length;
}

/// Whether a softmax or a scan should take its rows in segments. A row along the last dim stays in
/// the cache between passes up to a greater length. Other rows share cache lines with their
/// neighbours, so a band must have room for several.
bool has_long_rows(const Tensor& input, DimSet dims) {
  const bool is_last = input.dim() == 0 || contains(dims, input.shape().size() - 1);
  return has_rows_over(is_last ? 8 * kSegment : kSegment, input, dims);
}

/// Whether a row kernel can read the rows where they lie.
bool is_its_own_rows(const Tensor& input, DimSet dims) {
  return input.dim() > 0 && dims == only(input.shape().size() - 1) && input.is_contiguous() &&
         input.dtype() == compute_dtype(input.dtype());
}

Dims one_for_each_row(const Tensor& input, DimSet dims) {
  Dims shape = input.shape();
  for (std::size_t d = 0; d < shape.size(); ++d) shape[d] = contains(dims, d) ? 1 : shape[d];
  return shape;
}

Tensor reduced(const Tensor& input, Reducer reducer, DimSet dims, DType dtype) {
  return reduce(input, reducer, dims, one_for_each_row(input, dims), dtype);
}

/// Takes parts of some rows, which start at the position `first`, and one value for each row.
using SegmentKernel =
    FunctionRef<Tensor(const Tensor& rows, const Tensor& values, std::int64_t first)>;

/// Folds the kernel's results for each row's segments, which are of `dtype`. `values` is contiguous
/// with one element for each row, and the result has its shape.
Tensor fold_segments(const Tensor& input, DimSet dims, const Tensor& values, SegmentKernel kernel,
                     Reducer reducer, DType dtype) {
  const Grid from(input, dims);
  if (from.is_best_taken_whole()) {
    return reduce(kernel(to_rows(input, dims), values, 0), reducer, only(1), values.shape(), dtype);
  }
  const Tensor partials =
      allocate({from.size(0), ceil_div(from.size(1), kSegment)}, dtype, input.device());
  const Grid to(partials, only(1));
  from.for_each_band(kSegment, [&](const Band& band, const Tensor& elements) {
    const auto& [rows, part, inner] = band;
    to.write(
        {rows, {part.first / kSegment, ceil_div(part.count, kSegment)}, inner},
        kernel(reshaped(elements, {rows.count, part.count}),
               alias(values, {rows.count, 1, values.storage_offset() + rows.first}), part.first));
  });
  return reduce(partials, reducer, only(1), values.shape(), dtype);
}

/// Each row's greatest element, and in f64 the sum of exp(x - greatest) over the row.
struct Exponentials {
  Exponentials(const Tensor& input, DimSet dims)
      : top(reduced(input, Reducer::kMax, dims,
                    input.dtype() == DType::kF64 ? DType::kF64 : DType::kF32)),
        total(fold_segments(
            input, dims, top,
            [](const Tensor& rows, const Tensor& tops, std::int64_t) {
              return segment_sums_of_exp(cast(rows, tops.dtype()), tops);
            },
            Reducer::kSum, DType::kF64)) {}

  Tensor log_total() const {
    return map(total, on_floats(one_by_one([](auto x) { return std::log(x); })), DType::kF64,
               {total});
  }

  Tensor top;
  Tensor total;
};

/// `formula` of each element and of two values of its row.
Tensor for_each_element(const Tensor& input, const Formula& formula, const Tensor& first,
                        const Tensor& second, DType dtype) {
  Tensor out = allocate(input.shape(), dtype, input.device());
  map_into(out, formula, input.dtype(), std::array<Source, 3>{input, first, second});
  return out;
}

}  // namespace

Tensor variance_along(const Tensor& input, DimSet dims, double correction) {
  if (!has_rows_over(kSegment, input, dims)) {
    return by_rows(input, dims, one_for_each_row(input, dims), input.dtype(),
                   [&](const Tensor& rows) { return row_variance(rows, correction); });
  }
  const Tensor squares = fold_segments(
      input, dims, reduced(input, Reducer::kMean, dims, DType::kF64),
      [](const Tensor& rows, const Tensor& means, std::int64_t) {
        return segment_squared_deviations(rows, means);
      },
      Reducer::kSum, DType::kF64);
  const auto count = static_cast<double>(count_of(input.shape(), dims));
  return cast(map(squares, on_floats(one_by_one([](auto a, auto b) { return a / b; })), DType::kF64,
                  {squares, {std::max(count - correction, 0.0), DType::kF64}}),
              input.dtype());
}

Tensor logsumexp_along(const Tensor& input, DimSet dims, DType dtype) {
  if (!has_rows_over(kSegment, input, dims)) {
    return by_rows(input, dims, one_for_each_row(input, dims), dtype, [&](const Tensor& rows) {
      return row_logsumexp(cast(rows, compute_dtype(dtype)));
    });
  }
  const Exponentials of(input, dims);
  constexpr auto kJoined = [](auto top, auto rest) { return std::isinf(top) ? top : top + rest; };
  return cast(map(of.top, on_floats(one_by_one(kJoined)), DType::kF64, {of.top, of.log_total()}),
              dtype);
}

Tensor arg_extreme_along(const Tensor& input, DimSet dims, bool largest) {
  if (!has_rows_over(kSegment, input, dims)) {
    return by_rows(input, dims, one_for_each_row(input, dims), DType::kI64,
                   [&](const Tensor& rows) { return row_arg_extreme(rows, largest); });
  }
  const Tensor best =
      reduced(input, largest ? Reducer::kMax : Reducer::kMin, dims, compute_dtype(input.dtype()));
  return fold_segments(input, dims, best, segment_matches, Reducer::kMin, DType::kI64);
}

Tensor softmax_along(const Tensor& input, DimSet dims, DType dtype) {
  if (!has_long_rows(input, dims)) {
    if (is_its_own_rows(input, dims) && dtype == input.dtype()) return row_softmax(input);
    return by_rows(input, dims, input.shape(), dtype, row_softmax);
  }
  const Exponentials of(input, dims);
  constexpr auto kShare = [](auto x, auto top, auto total) { return math::decay(x - top) / total; };
  return for_each_element(input, on_floats(kShare), of.top, of.total, dtype);
}

Tensor log_softmax_along(const Tensor& input, DimSet dims, DType dtype) {
  if (!has_long_rows(input, dims)) {
    return by_rows(input, dims, input.shape(), dtype, row_log_softmax);
  }
  const Exponentials of(input, dims);
  constexpr auto kLogShare = [](auto x, auto top, auto rest) { return (x - top) - rest; };
  return for_each_element(input, on_floats(kLogShare), of.top, of.log_total(), dtype);
}

Tensor cumsum_along(const Tensor& input, DimSet dims, DType dtype) {
  // For a compute dtype the two ways give the same bits, so the choice may follow the band's size.
  const Grid from(input, dims);
  if (!has_long_rows(input, dims) ||
      (input.dtype() == compute_dtype(dtype) && from.is_best_taken_whole())) {
    return by_rows(input, dims, input.shape(), dtype,
                   [](const Tensor& rows) { return row_cumsum(rows, false); });
  }
  Tensor out = allocate(input.shape(), dtype, input.device());
  const Grid to(out, dims);
  const DType wide = is_floating(dtype) ? DType::kF64 : DType::kI64;
  std::optional<Tensor> carried;
  from.for_each_band(kSegment, [&](const Band& band, const Tensor& elements) {
    const Tensor rows = reshaped(cast(elements, wide), {band[0].count, band[1].count});
    const auto column = [](const Tensor& of, std::int64_t c) {
      return alias(of, narrowed(of.impl().layout, 1, c, 1));
    };
    if (band[1].first > 0) {
      const Tensor first = column(rows, 0);
      map_into(first, wrapping(one_by_one(kPlus)), wide, std::array<Source, 2>{first, *carried});
    }
    const Tensor sums = row_cumsum(rows, false);
    carried = column(sums, band[1].count - 1);
    to.write(band, sums);
  });
  return out;
}

}  // namespace strain::detail

#include "kernels/rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "base/arithmetic.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/fold.h"
#include "kernels/functions.h"
#include "kernels/launch.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

/// Calls `body(row, results)` for each row, where `out` holds equally many results for each.
template <class T, class Out = T, class Body>
void for_each_row(const Tensor& out, const Tensor& rows, Body body) {
  const std::int64_t count = rows.shape()[0];
  const std::int64_t length = rows.shape()[1];
  const std::int64_t width = count == 0 ? 0 : out.numel() / count;
  launch_each(out, {&rows}, count, length,
              [=, in = elements<const T>(rows), to = elements<Out>(out)](std::int64_t r) {
                body(std::span(in + r * length, length), to + r * width);
              });
}

template <class Body>
Tensor map_float_rows(const Tensor& rows, const Dims& shape, Body body) {
  Tensor out = allocate(shape, rows.dtype(), rows.device());
  with_float_type(rows.dtype(), [&]<class T>(T) { for_each_row<T>(out, rows, body); });
  return out;
}

template <class Acc, class T, class Fold, class Term = decltype(kItself)>
Acc fold_of(std::span<const T> row, Acc start, Fold fold, Term term = {}) {
  vectorised([&](auto width) STRAIN_INLINE {
    start = fold_row(width, row.data(), std::ssize(row), start, fold, term);
  });
  return start;
}

template <class T>
T largest_of(std::span<const T> row) {
  return fold_of(row, kLowest<T>, kLarger);
}

/// No element is above `shift`.
template <class T>
STRAIN_INLINE inline void exponentiate(T* out, const T* in, std::int64_t count, T shift) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) out[i] = math::decay(in[i] - shift);
}

template <class T>
double sum_of_exp(std::span<const T> row, T shift) {
  double total = 0;
  vectorised([&](auto width) STRAIN_INLINE {
    std::array<T, 256> block;
    for (std::int64_t done = 0; done < std::ssize(row); done += std::ssize(block)) {
      const std::int64_t count = std::min(std::ssize(block), std::ssize(row) - done);
      exponentiate(block.data(), row.data() + done, count, shift);
      total = fold_row(width, block.data(), count, total, kPlus);
    }
  });
  return total;
}

/// Unlike the compiler's own loop, which wants several vectors, this pays on a row of one.
template <int Bytes, class T, class F>
STRAIN_INLINE inline void map_row(Width<Bytes> /*width*/, T* out, const T* in, std::int64_t count,
                                  F function) {
  constexpr int kLanes = std::min<int>(8, Bytes / sizeof(T));
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(out + i, function(load<kLanes>(in + i)));
  for (; i < count; ++i) out[i] = function(in[i]);
}

/// Short rows are taken many at a time, so that their exponentials fill whole vectors.
template <class T>
void softmax_of(T* out, const T* in, std::int64_t rows, std::int64_t length) {
  vectorised([=](auto width) STRAIN_INLINE {
    const std::int64_t together = length < 256 ? 2048 / length : 1;
    for (std::int64_t first = 0; first < rows; first += together) {
      T* const to = out + first * length;
      const T* const from = in + first * length;
      const std::int64_t count = std::min(together, rows - first) * length;
      for (std::int64_t at = 0; at < count; at += length) {
        // This may pass over a NaN, which still spoils the row through its total.
        const T top = fold_row(width, from + at, length, kLowest<T>,
                               [](auto a, auto b) STRAIN_INLINE { return a > b ? a : b; });
        map_row(width, to + at, from + at, length, [top](auto x) STRAIN_INLINE { return x - top; });
      }
      exponentiate(to, to, count, T{0});
      for (std::int64_t at = 0; at < count; at += length) {
        const auto total = static_cast<T>(fold_row(width, to + at, length, 0.0, kPlus));
        map_row(width, to + at, to + at, length,
                [total](auto x) STRAIN_INLINE { return x / total; });
      }
    }
  });
}

template <class T>
double mean_of(std::span<const T> row) {
  return fold_of(row, 0.0, kPlus) / static_cast<double>(row.size());
}

template <class T>
double squared_deviation(std::span<const T> row, double mean) {
  return fold_of(row, 0.0, kPlus, [mean](auto x) STRAIN_INLINE { return (x - mean) * (x - mean); });
}

template <class T>
double inverse_deviation(std::span<const T> row, double mean, double eps) {
  return 1 / std::sqrt(squared_deviation(row, mean) / static_cast<double>(row.size()) + eps);
}

Tensor new_segments(const Tensor& rows, DType dtype) {
  return allocate({rows.shape()[0], ceil_div(rows.shape()[1], kSegment)}, dtype, rows.device());
}

/// Writes `body(segment, value, start)` for each segment, given its row's value and its position.
template <class T, class Value, class Out, class Body>
void for_each_segment(const Tensor& out, const Tensor& rows, const Tensor& values, Body body) {
  const std::int64_t length = rows.shape()[1];
  const std::int64_t segments = out.shape()[1];
  launch_each(out, {&rows, &values}, out.numel(), kSegment,
              [=, in = elements<const T>(rows), of = elements<const Value>(values),
               to = elements<Out>(out)](std::int64_t i) {
                const std::int64_t row = i / segments;
                const std::int64_t start = i % segments * kSegment;
                to[i] =
                    body(std::span(in + row * length + start, std::min(kSegment, length - start)),
                         of[row], start);
              });
}

template <class T>
std::int64_t position_of(T value, std::span<const T> row) {
  return (kIsNan(value) ? std::find_if(row.begin(), row.end(), kIsNan)
                        : std::find(row.begin(), row.end(), value)) -
         row.begin();
}

template <class T>
bool is_below(T a, T b) {
  return a < b || (kIsNan(b) && !kIsNan(a));
}

}  // namespace

Tensor row_logsumexp(const Tensor& rows) {
  return map_float_rows(rows, rows.shape()[0], []<class T>(std::span<const T> row, T* out) {
    const T top = largest_of(row);
    *out = std::isinf(top) ? top : static_cast<T>(top + std::log(sum_of_exp(row, top)));
  });
}

Tensor row_variance(const Tensor& rows, double correction) {
  const double divisor = std::max(static_cast<double>(rows.shape()[1]) - correction, 0.0);
  return map_float_rows(rows, rows.shape()[0], [=]<class T>(std::span<const T> row, T* out) {
    *out = row.empty() ? std::numeric_limits<T>::quiet_NaN()
                       : static_cast<T>(squared_deviation(row, mean_of(row)) / divisor);
  });
}

Tensor row_arg_extreme(const Tensor& rows, bool largest) {
  Tensor out = allocate(rows.shape()[0], DType::kI64, rows.device());
  with_compute_type(rows.dtype(), [&]<class T>(T) {
    for_each_row<T, std::int64_t>(out, rows, [=](std::span<const T> row, std::int64_t* to) {
      const T best = largest ? largest_of(row) : fold_of(row, kHighest<T>, kSmaller);
      *to = position_of(best, row);
    });
  });
  return out;
}

Tensor row_softmax(const Tensor& rows) {
  Tensor out = allocate(rows.shape(), rows.dtype(), rows.device());
  with_float_type(rows.dtype(), [&]<class T>(T) {
    launch(out, {&rows},
           [to = elements<T>(out), in = elements<const T>(rows), size = rows.numel(),
            length = rows.shape().back()] {
             split_work(size / length, length, [&](std::int64_t begin, std::int64_t end) {
               softmax_of(to + begin * length, in + begin * length, end - begin, length);
             });
           });
  });
  return out;
}

Tensor row_log_softmax(const Tensor& rows) {
  return map_float_rows(rows, rows.shape(), []<class T>(std::span<const T> row, T* out) {
    const T top = largest_of(row);
    const auto log_total = static_cast<T>(std::log(sum_of_exp(row, top)));
    for (const T x : row) *out++ = (x - top) - log_total;
  });
}

Tensor row_cumsum(const Tensor& rows, bool reversed) {
  Tensor out = allocate(rows.shape(), rows.dtype(), rows.device());
  with_compute_type(rows.dtype(), [&]<class T>(T) {
    for_each_row<T>(out, rows, [=](std::span<const T> row, T* to) {
      std::conditional_t<std::is_integral_v<T>, std::uint64_t, double> total = 0;
      for (std::size_t i = 0; i < row.size(); ++i) {
        const std::size_t at = reversed ? row.size() - 1 - i : i;
        total += static_cast<decltype(total)>(row[at]);
        to[at] = static_cast<T>(total);
      }
    });
  });
  return out;
}

Tensor row_product_of_others(const Tensor& rows) {
  // In f64, since a partial product can leave f32's range when the whole does not.
  const Tensor wide = cast(rows, DType::kF64);
  Tensor out = allocate(rows.shape(), DType::kF64, rows.device());
  for_each_row<double>(out, wide, [](std::span<const double> row, double* to) {
    std::exclusive_scan(row.begin(), row.end(), to, 1.0, kTimes);
    double after = 1;
    for (std::size_t i = row.size(); i-- > 0; after *= row[i]) to[i] *= after;
  });
  return out;
}

Tensor row_centered(const Tensor& rows) {
  return map_float_rows(rows, rows.shape(), []<class T>(std::span<const T> row, T* out) {
    const double mean = mean_of(row);
    for (const T x : row) *out++ = static_cast<T>(x - mean);
  });
}

Tensor row_normalized(const Tensor& rows, double eps, bool centers) {
  return map_float_rows(rows, rows.shape(), [=]<class T>(std::span<const T> row, T* out) {
    const double mean = centers ? mean_of(row) : 0;
    const double scale = inverse_deviation(row, mean, eps);
    for (const T x : row) *out++ = static_cast<T>((x - mean) * scale);
  });
}

Tensor row_normalized_gradient(const Tensor& rows, const Tensor& grad, double eps, bool centers) {
  Tensor out = copy_of(grad, grad.dtype());
  with_float_type(rows.dtype(), [&]<class T>(T) {
    for_each_row<T>(out, rows, [=](std::span<const T> row, T* g) {
      const double mean = centers ? mean_of(row) : 0;
      const double scale = inverse_deviation(row, mean, eps);
      const double level = centers ? mean_of(std::span<const T>(g, row.size())) : 0;
      double tilt = 0;
      for (std::size_t i = 0; i < row.size(); ++i) tilt += g[i] * ((row[i] - mean) * scale);
      tilt /= static_cast<double>(row.size());
      for (std::size_t i = 0; i < row.size(); ++i) {
        g[i] = static_cast<T>(scale * (g[i] - level - (row[i] - mean) * scale * tilt));
      }
    });
  });
  return out;
}

Tensor row_order(const Tensor& rows, std::int64_t k, bool descending) {
  const Tensor order = allocate(rows.shape(), DType::kI64, rows.device());
  with_compute_type(rows.dtype(), [&]<class T>(T) {
    for_each_row<T, std::int64_t>(order, rows, [=](std::span<const T> row, std::int64_t* first) {
      // Ties go by position, which makes the sort stable with no buffer to allocate.
      const auto before = [&](std::int64_t a, std::int64_t b) {
        if (is_below(row[a], row[b])) return !descending;
        return is_below(row[b], row[a]) ? descending : a < b;
      };
      std::int64_t* last = first + row.size();
      std::iota(first, last, std::int64_t{0});
      first + k == last ? std::sort(first, last, before)
                        : std::partial_sort(first, first + k, last, before);
    });
  });
  return alias(order, narrowed(order.impl().layout, 1, 0, k));
}

Tensor segment_squared_deviations(const Tensor& rows, const Tensor& means) {
  Tensor out = new_segments(rows, DType::kF64);
  with_float_type(rows.dtype(), [&]<class T>(T) {
    for_each_segment<T, double, double>(out, rows, means,
                                        [](std::span<const T> segment, double mean, std::int64_t) {
                                          return squared_deviation(segment, mean);
                                        });
  });
  return out;
}

Tensor segment_sums_of_exp(const Tensor& rows, const Tensor& tops) {
  Tensor out = new_segments(rows, DType::kF64);
  with_float_type(rows.dtype(), [&]<class T>(T) {
    for_each_segment<T, T, double>(
        out, rows, tops,
        [](std::span<const T> segment, T top, std::int64_t) { return sum_of_exp(segment, top); });
  });
  return out;
}

Tensor segment_matches(const Tensor& rows, const Tensor& values, std::int64_t first) {
  Tensor out = new_segments(rows, DType::kI64);
  with_compute_type(rows.dtype(), [&]<class T>(T) {
    for_each_segment<T, T, std::int64_t>(
        out, rows, values, [first](std::span<const T> segment, T value, std::int64_t start) {
          // A fold is vectorised where a search is not, and most segments have no match.
          const T top = largest_of(segment);
          const bool may_match = kIsNan(top) || (!kIsNan(value) && top >= value &&
                                                 fold_of(segment, top, kSmaller) <= value);
          const std::int64_t at = may_match ? position_of(value, segment) : std::ssize(segment);
          return at < std::ssize(segment) ? first + start + at : kHighest<std::int64_t>;
        });
  });
  return out;
}

}  // namespace strain::detail

// In each group, the result is the filters times a matrix with one patch in each column. The
// patches are made for a few rows of positions at a time, so that they stay in the second-level
// cache.
//
// Where the window moves down a large image one pixel at a time, each row of the kernel sees the
// same patches as the row above, a row of positions later. Those of one kernel row are then made
// once, and there is a product for each shift of them.

#include "kernels/convolution.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/gemm.h"
#include "kernels/launch.h"
#include "kernels/reduce.h"
#include "kernels/vector.h"
#include "strain/pool/thread_pool.h"
#include "tensor/layout.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

constexpr std::int64_t kPositionsAtOnce = 512;

/// How the work is cut. A unit is one group of one image. No size that decides the order of a sum
/// depends on the batch or on the threads.
struct Plan : Convolution {
  explicit Plan(const Convolution& conv) : Convolution(conv) {}

  std::int64_t height = window.down.positions;
  std::int64_t width = window.across.positions;
  std::int64_t positions = height * width;
  /// Whether the work repays putting the weight, or its gradient, in another order.
  bool is_large = height > 1 && positions >= 256;
  std::int64_t shifts =
      is_large && window.down.stride == 1 && window.down.dilation == 1 ? window.down.kernel : 1;
  /// The taps of the kernel that one product covers.
  std::int64_t taps = window.down.kernel / shifts * window.across.kernel;
  /// The terms in one product.
  std::int64_t depth = channels * taps;
  std::int64_t rows_at_once = ceil_div(height, ceil_div(positions, kPositionsAtOnce));
  std::int64_t blocks = ceil_div(height, rows_at_once);

  Range rows_of(std::int64_t block) const {
    return {block * rows_at_once, std::min(rows_at_once, height - block * rows_at_once)};
  }
  /// The rows whose patches those rows need, with all their shifts.
  Range unfolded(Range rows) const { return {rows.first, rows.count + shifts - 1}; }

  /// A contiguous [all filters, shifts, depth] of `dtype`.
  Tensor arranged(const Tensor& weight, DType dtype) const {
    const Tensor split = reshaped(weight, {groups * filters, channels, shifts, taps});
    return cast(alias(split, permuted(split.impl().layout, {0, 2, 1, 3})), dtype);
  }

  template <class T>
  Matrix<T> filters_in(T* arranged, std::int64_t unit, std::int64_t shift) const {
    return {arranged + (unit % groups * filters * shifts + shift) * depth, filters, depth,
            shifts * depth, 1};
  }
  template <class T>
  Matrix<T> patches_in(T* room, Range rows, std::int64_t shift) const {
    return {room + shift * width, depth, rows.count * width, unfolded(rows).count * width, 1};
  }
  template <class T>
  Matrix<T> results_in(T* all, std::int64_t unit, Range rows) const {
    return {all + (unit * filters * height + rows.first) * width, filters, rows.count * width,
            positions, 1};
  }
  template <class T>
  T* planes_in(T* images, std::int64_t unit) const {
    return images + unit * channels * window.down.size * window.across.size;
  }

  /// Launches `task(patches, room, unit, rows)` for each block of each unit, with room for that
  /// block's patches. If `is_ordered`, a unit's blocks run one after another. `out` has an entry of
  /// its first dim for each image.
  template <class T, class Task>
  void for_each_block(const Tensor& out, std::array<const Tensor*, 3> reads, bool is_ordered,
                      const Task& task) const {
    if (filters == 0 || depth == 0 || out.numel() == 0) return;
    Window unfolding = window;
    unfolding.down.kernel /= shifts;
    unfolding.down.positions += shifts - 1;
    const std::int64_t count = out.shape()[0] * groups * blocks;
    const std::int64_t together = is_ordered ? blocks : 1;
    const std::int64_t share = ceil_div(count / together, num_threads()) * together;
    const Tensor rooms =
        allocate({ceil_div(count, share), depth, unfolded(rows_of(0)).count, width}, out.dtype(),
                 out.device());
    const std::int64_t size = rooms.strides()[0];
    const std::int64_t cost =
        saturating_mul(saturating_mul(share, size), 1 + filters * shifts / kProductsPerElement);
    launch_each(
        out, {reads[0], reads[1], reads[2], &rooms}, rooms.shape()[0], cost,
        [=, *this, patches = Patches(unfolding), room = elements<T>(rooms)](std::int64_t r) {
          for (std::int64_t i = r * share; i < std::min(count, (r + 1) * share); ++i)
            task(patches, room + r * size, i / blocks, rows_of(i % blocks));
        });
  }
};

template <class T>
void add_to_rows(Matrix<T> matrix, const T* values) {
  vectorised([=](auto /*width*/) STRAIN_INLINE {
    for (std::int64_t r = 0; r < matrix.rows; ++r) {
      T* const row = &matrix.at(r, 0);
      const T value = values[r];
#pragma omp simd
      for (std::int64_t c = 0; c < matrix.columns; ++c) row[c] += value;
    }
  });
}

}  // namespace

Tensor convolve(const Convolution& conv, const Tensor& images, const Tensor& weight,
                const std::optional<Tensor>& bias) {
  const Plan plan(conv);
  const std::int64_t all_filters = plan.groups * plan.filters;
  Tensor out =
      allocate({images.shape()[0], all_filters, plan.positions}, images.dtype(), images.device());
  const Tensor offsets = bias ? widened(*bias) : filled(all_filters, 0, out.dtype(), out.device());
  if (plan.depth == 0) copy_into(out, reshaped(offsets, {all_filters, 1}));
  const Tensor weights = plan.arranged(weight, out.dtype());
  with_float_type(out.dtype(), [&]<class T>(T) {
    const auto task = [plan, to = elements<T>(out), x = elements<T>(images),
                       w = elements<T>(weights), b = bias ? elements<T>(offsets) : nullptr](
                          const Patches& patches, T* room, std::int64_t unit, Range rows) {
      const Matrix<T> results = plan.results_in(to, unit, rows);
      patches.unfold(room, plan.planes_in(x, unit), plan.channels, plan.unfolded(rows));
      for (std::int64_t shift = 0; shift < plan.shifts; ++shift)
        multiply(results, plan.filters_in(w, unit, shift), plan.patches_in(room, rows, shift),
                 shift > 0);
      if (b != nullptr) add_to_rows(results, b + unit % plan.groups * plan.filters);
    };
    plan.for_each_block<T>(out, {&images, &weights, &offsets}, false, task);
  });
  return out;
}

Tensor gradient_of_images(const Convolution& conv, const Tensor& grad, const Tensor& weight) {
  const Plan plan(conv);
  Tensor out = filled({grad.shape()[0], plan.groups * plan.channels, plan.window.down.size,
                       plan.window.across.size},
                      0, grad.dtype(), grad.device());
  const Tensor weights = plan.arranged(weight, out.dtype());
  with_float_type(out.dtype(), [&]<class T>(T) {
    const auto task = [plan, to = elements<T>(out), g = elements<T>(grad),
                       w = elements<T>(weights)](const Patches& patches, T* room, std::int64_t unit,
                                                 Range rows) {
      // The first product overwrites its part, and the later shifts reach past that.
      const Matrix<T> first = plan.patches_in(room, rows, 0);
      for (std::int64_t k = 0; k < plan.depth; ++k)
        std::fill_n(&first.at(k, 0) + first.columns, first.row_step - first.columns, T{0});
      for (std::int64_t shift = 0; shift < plan.shifts; ++shift) {
        multiply(plan.patches_in(room, rows, shift), plan.filters_in(w, unit, shift).transposed(),
                 plan.results_in(g, unit, rows), shift > 0);
      }
      patches.fold(plan.planes_in(to, unit), room, plan.channels, plan.unfolded(rows));
    };
    plan.for_each_block<T>(out, {&grad, &weights}, true, task);
  });
  return out;
}

Tensor gradient_of_weight(const Convolution& conv, const Tensor& grad, const Tensor& images) {
  const Plan plan(conv);
  // With the filters last, the factor that the product has to pack is the gradient, not the
  // patches.
  const Dims shape = plan.is_large
                         ? Dims{plan.groups, plan.shifts, plan.channels, plan.taps, plan.filters}
                         : Dims{plan.groups, plan.filters, plan.depth};
  const Tensor each = allocate(shape.inserted(0, grad.shape()[0]), grad.dtype(), grad.device());
  with_float_type(each.dtype(), [&]<class T>(T) {
    const auto task = [plan, to = elements<T>(each), g = elements<T>(grad),
                       x = elements<T>(images)](const Patches& patches, T* room, std::int64_t unit,
                                                Range rows) {
      patches.unfold(room, plan.planes_in(x, unit), plan.channels, plan.unfolded(rows));
      for (std::int64_t shift = 0; shift < plan.shifts; ++shift) {
        T* const sums = to + (unit * plan.shifts + shift) * plan.depth * plan.filters;
        multiply({sums, plan.depth, plan.filters, plan.is_large ? plan.filters : 1,
                  plan.is_large ? 1 : plan.depth},
                 plan.patches_in(room, rows, shift), plan.results_in(g, unit, rows).transposed(),
                 rows.first > 0);
      }
    };
    plan.for_each_block<T>(each, {&grad, &images}, true, task);
  });
  const Tensor total = sum_to(each, shape, each.dtype());
  return plan.is_large ? alias(total, permuted(total.impl().layout, {0, 4, 2, 1, 3})) : total;
}

}  // namespace strain::detail

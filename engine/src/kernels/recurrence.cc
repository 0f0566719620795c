#include "kernels/recurrence.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernels/convert.h"
#include "kernels/copy.h"
#include "kernels/functions.h"
#include "kernels/gemm.h"
#include "kernels/launch.h"
#include "kernels/matmul.h"
#include "tensor/layout.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

struct Sizes {
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t hidden;
  bool reverse;

  /// Where the step that runs as number `turn` lies in the sequence.
  std::int64_t step_at(std::int64_t turn) const { return reverse ? steps - 1 - turn : turn; }

  /// A new tensor with room for this many states.
  Tensor room_for(std::int64_t states, const Tensor& like) const {
    return allocate({states, batch, hidden}, like.dtype(), like.device());
  }

  /// A sequence of `width` times H features, which starts that many states into `room`.
  Tensor sequence_in(const Tensor& room, std::int64_t first_state, std::int64_t width) const {
    Layout layout = contiguous_layout({steps, batch, width * hidden});
    layout.offset = first_state * batch * hidden;
    return alias(room, layout);
  }

  /// The sequences of a batch never meet, so each thread takes some of them through every step.
  void split_batch(FunctionRef<void(std::int64_t, std::int64_t)> body) const {
    // The groups are fixed, since a product's order of summing depends on its number of rows.
    constexpr std::int64_t kGroup = 18;
    const std::int64_t cost =
        saturating_mul(steps * kGroup * hidden, 3 + hidden / kProductsPerElement);
    split_work(ceil_div(batch, kGroup), cost, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t group = begin; group < end; ++group) {
        body(group * kGroup, std::min(kGroup, batch - group * kGroup));
      }
    });
  }
};

/// `gates` arrives with the states' share in its first 3H.
template <class T>
void step_forward(T* after, T* gates, const T* before, const T* projected, const T* bias,
                  std::int64_t h) {
  vectorised([=](auto /*width*/) STRAIN_INLINE {
#pragma omp simd
    for (std::int64_t i = 0; i < 2 * h; ++i)
      gates[i] = math::logistic(projected[i] + (gates[i] + bias[i]));
#pragma omp simd
    for (std::int64_t i = 0; i < h; ++i) {
      const T scaled = gates[2 * h + i] + bias[2 * h + i];
      const T candidate = math::tanh(projected[2 * h + i] + gates[i] * scaled);
      gates[2 * h + i] = scaled;
      gates[3 * h + i] = candidate;
      after[i] = candidate + gates[h + i] * (before[i] - candidate);
    }
  });
}

/// `carried` arrives with the later steps' gradient of this one's result, and leaves with the part
/// of the earlier state's gradient that does not pass through the weight.
template <class T>
void step_backward(T* projected, T* recurrent, T* carried, const T* grad, const T* before,
                   const T* gates, std::int64_t h) {
  vectorised([=](auto /*width*/) STRAIN_INLINE {
#pragma omp simd
    for (std::int64_t i = 0; i < h; ++i) {
      const T reset = gates[i];
      const T update = gates[h + i];
      const T candidate = gates[3 * h + i];
      const T g = grad[i] + carried[i];
      const T of_candidate = g * (1 - update) * (1 - candidate * candidate);
      projected[i] = recurrent[i] = of_candidate * gates[2 * h + i] * (1 - reset) * reset;
      projected[h + i] = recurrent[h + i] = g * (before[i] - candidate) * (1 - update) * update;
      projected[2 * h + i] = of_candidate;
      recurrent[2 * h + i] = of_candidate * reset;
      carried[i] = g * update;
    }
  });
}

}  // namespace

Recurrence run_recurrence(const Tensor& projected, const Tensor& state, const Tensor& weight,
                          const Tensor& bias, bool reverse) {
  const Sizes n{projected.shape()[0], state.shape()[0], state.shape()[1], reverse};
  const Tensor room = n.room_for(saturating_add(saturating_mul(5, n.steps), 1), state);
  Recurrence result{n.sequence_in(room, reverse ? 0 : 1, 1),
                    n.sequence_in(room, reverse ? 1 : 0, 1), n.sequence_in(room, n.steps + 1, 4)};
  copy_into(alias(room, narrowed(room.impl().layout, 0, reverse ? n.steps : 0, 1)), state);
  const Tensor columns = cast(transposed(weight), weight.dtype());
  with_float_type(state.dtype(), [&]<class T>(T) {
    launch(room, {&projected, &columns, &bias},
           [n, h = n.hidden, after = elements<T>(result.after), before = elements<T>(result.before),
            gates = elements<T>(result.gates), x = elements<const T>(projected),
            w = elements<T>(columns), b = elements<const T>(bias)] {
             n.split_batch([&](std::int64_t first, std::int64_t count) {
               for (std::int64_t turn = 0; turn < n.steps; ++turn) {
                 const std::int64_t start = n.step_at(turn) * n.batch + first;
                 multiply<T>({gates + start * 4 * h, count, 3 * h, 4 * h, 1},
                             {before + start * h, count, h, h, 1}, {w, h, 3 * h, 3 * h, 1});
                 for (std::int64_t at = start; at < start + count; ++at) {
                   step_forward(after + at * h, gates + at * 4 * h, before + at * h, x + at * 3 * h,
                                b, h);
                 }
               }
             });
           });
  });
  return result;
}

RecurrenceGradients recurrence_gradients(const Tensor& grad, const Tensor& before,
                                         const Tensor& gates, const Tensor& weight, bool reverse) {
  const Sizes n{grad.shape()[0], grad.shape()[1], grad.shape()[2], reverse};
  // The first five hold one step's values: the carried gradient, its part through the weight, and
  // the gradient of the state's share of the gates.
  const Tensor room = n.room_for(saturating_add(saturating_mul(4, n.steps), 5), grad);
  const auto state_at = [&](std::int64_t index) {
    return alias(room, {{n.batch, n.hidden}, {n.hidden, 1}, index * n.batch * n.hidden});
  };
  RecurrenceGradients result{n.sequence_in(room, 5, 3), n.sequence_in(room, 5 + 3 * n.steps, 1),
                             state_at(0)};
  fill(result.state, 0);
  const Tensor rows = cast(weight, weight.dtype());
  with_float_type(grad.dtype(), [&]<class T>(T) {
    launch(room, {&grad, &before, &gates, &rows},
           [n, h = n.hidden, of_x = elements<T>(result.projected),
            of_scaled = elements<T>(result.scaled), of_sum = elements<T>(state_at(2)),
            carried = elements<T>(result.state), through = elements<T>(state_at(1)),
            g = elements<const T>(grad), states = elements<const T>(before),
            saved = elements<const T>(gates), w = elements<T>(rows)] {
             n.split_batch([&](std::int64_t first, std::int64_t count) {
               for (std::int64_t turn = n.steps; turn-- > 0;) {
                 const std::int64_t start = n.step_at(turn) * n.batch + first;
                 for (std::int64_t row = first, at = start; at < start + count; ++row, ++at) {
                   step_backward(of_x + at * 3 * h, of_sum + row * 3 * h, carried + row * h,
                                 g + at * h, states + at * h, saved + at * 4 * h, h);
                   std::copy_n(of_sum + (row * 3 + 2) * h, h, of_scaled + at * h);
                 }
                 multiply<T>({through + first * h, count, h, h, 1},
                             {of_sum + first * 3 * h, count, 3 * h, 3 * h, 1}, {w, 3 * h, h, h, 1});
#pragma omp simd
                 for (std::int64_t i = first * h; i < (first + count) * h; ++i)
                   carried[i] += through[i];
               }
             });
           });
  });
  return result;
}

}  // namespace strain::detail

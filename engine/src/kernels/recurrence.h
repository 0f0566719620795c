#pragma once

// The recurrence of a GRU over a whole sequence, and its transpose. Every tensor is of f32, or
// every one of f64, and all but the weight are contiguous. With H hidden features, the weight is
// [3H, H], the bias [3H] and a state [batch, H]. A sequence is [steps, batch, features], and has
// at least one step.

#include "strain/tensor/tensor.h"

namespace strain::detail {

/// Views of one new tensor, in the order of the sequence whichever way it was walked.
struct Recurrence {
  /// The state after each step, and the one before it.
  Tensor after;
  Tensor before;
  /// 4H for each state: the reset and update gates, what the first of those scales, and the
  /// candidate.
  Tensor gates;
};

/// `projected` holds the inputs' share of the three gates, 3H for each state.
Recurrence run_recurrence(const Tensor& projected, const Tensor& state, const Tensor& weight,
                          const Tensor& bias, bool reverse);

struct RecurrenceGradients {
  Tensor projected;
  /// Of what the reset gate scales. In the other two gates, the states' share has the gradient of
  /// the inputs'. Those of the weight and the bias follow from them.
  Tensor scaled;
  Tensor state;
};

/// `grad` is that of the states after each step.
RecurrenceGradients recurrence_gradients(const Tensor& grad, const Tensor& before,
                                         const Tensor& gates, const Tensor& weight, bool reverse);

}  // namespace strain::detail

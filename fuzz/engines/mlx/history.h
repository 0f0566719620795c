#pragma once

// MLX differentiates functions, and keeps no tape. So each tensor remembers how it was made, and
// `backward` hands mx::vjp a function that makes it again.

#include <memory>
#include <optional>

#include "fuzz/engines/mlx/step.h"

namespace strain::fuzz::mlx {

struct Origin;

/// What MLX says that it lacks, one bit for each.
enum Limit : unsigned {
  kEmptyLogsumexp = 1,
  kEmptyTake = 2,
  kConvolutionInF64 = 4,
  kGradientOfScatterProd = 8,
  kIntegerProduct = 16,
  kAxisOfScalar = 32,
  kGradientOfSolver = 64,
  kDerivative = 128
};

/// The limits that the call or its gradient could meet.
unsigned limits_of(const Call& call);

/// What a Handle holds.
struct Tensor {
  mx::array array;
  std::shared_ptr<Origin> origin;
  /// Which of its line's results it is.
  std::size_t index = 0;
  bool requires_grad = false;
  /// Those of all the lines that made it.
  unsigned limits = 0;
};

/// A tensor that no line computes. `array` lives as long as anything that is made from it, so MLX
/// never takes its buffer for a result.
Tensor source(const mx::array& array, bool requires_grad);

/// The results of `call`, not yet computed. They keep no other array alive than the sources, so MLX
/// may reuse any other buffer. They borrow the call's attributes, which belong to the program.
std::vector<Tensor> record(const Call& call);

/// Computes the gradient of each source that `root` depends on, and adds it to the earlier ones.
void accumulate_gradients(const Tensor& root, const mx::array& cotangent);
std::optional<mx::array> gradient_of(const Tensor& leaf);

}  // namespace strain::fuzz::mlx

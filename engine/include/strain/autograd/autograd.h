#pragma once

// Reverse-mode differentiation. docs/autograd.md has the rules.

#include <functional>
#include <optional>
#include <vector>

#include "strain/tensor/tensor.h"

namespace strain {

/// Makes a float tensor a leaf that collects a gradient, or an ordinary tensor again, and returns
/// it. Throws AutogradError for a tensor that was computed from one that requires grad.
Tensor set_requires_grad(const Tensor& tensor, bool required = true, Site site = Site::current());

bool requires_grad(const Tensor& tensor);

/// False only for a tensor that was computed from one that requires grad.
bool is_leaf(const Tensor& tensor);

/// Adds to the gradient of every leaf that `output` was computed from. `cotangent` has the shape of
/// `output`, and may be left out if that has one element. Unless `retain_graph` is set, the tensors
/// that the graph saved are released. If it throws, the gradients and the graph are as they were.
void backward(const Tensor& output, const std::optional<Tensor>& cotangent = std::nullopt,
              bool retain_graph = false, Site site = Site::current());

/// A leaf's gradient so far: contiguous, and of the leaf's shape, dtype and device. It is absent
/// until a backward pass reaches the leaf. A later pass replaces it and leaves this tensor as it
/// is. Throws AutogradError for a tensor that is not a leaf.
/// The result is const so that `grad(w) = t`, which would change nothing, does not compile.
const std::optional<Tensor> grad(const Tensor& leaf, Site site = Site::current());

/// Makes a leaf's gradient absent again. It is safe beside a running backward pass.
void zero_grad(const Tensor& leaf, Site site = Site::current());

/// Whether ops on this thread are recorded for backward.
bool is_grad_enabled();

/// While one lives, ops on this thread are not recorded, and leaves may be written in place.
/// Like DetectAnomaly, it also holds in the pool tasks and loops that this thread starts meanwhile.
class [[nodiscard]] NoGrad {
 public:
  NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool was_enabled_;
};

/// While one lives, an op or a backward pass started on this thread that makes a NaN out of values
/// that held none throws AutogradError, naming the forward op and its call site. It reads every
/// result, so it is slow.
class [[nodiscard]] DetectAnomaly {
 public:
  DetectAnomaly();
  ~DetectAnomaly();
  DetectAnomaly(const DetectAnomaly&) = delete;
  DetectAnomaly& operator=(const DetectAnomaly&) = delete;

 private:
  bool was_enabled_;
};

/// A differentiable op defined by the user. Neither half is recorded.
struct Function {
  /// Shown in errors. It must outlive every result, as a string literal does.
  const char* name;

  std::function<Tensor(const std::vector<Tensor>& inputs)> forward;

  /// Gives one gradient for each input, of that input's shape, or std::nullopt for zero. It may run
  /// on any thread, in the modes of the code that called `backward`.
  std::function<std::vector<std::optional<Tensor>>(
      const Tensor& grad_output, const std::vector<Tensor>& inputs, const Tensor& output)>
      backward;
};

/// Runs `function` and records it. The inputs and the output are saved for its backward half.
Tensor apply_function(const Function& function, const std::vector<Tensor>& inputs,
                      Site site = Site::current());

}  // namespace strain

#pragma once

#include "fuzz/selftest/layers/stage.h"

namespace strain::fuzz::layers {

/// Judges one backward pass by the tape: `watch` each leaf, `start`, write the formula, `backward`.
class Trace {
 public:
  Trace(Stage& stage, DType dtype);

  /// What `leaf` holds, on the tape if a gradient must reach it.
  Array watch(const std::string& name, const Tensor& leaf);
  Math start();
  /// Runs the engine's pass from `root` under a random cotangent. Each leaf's gradient must grow by
  /// that of `formula`. `what` names the computation in a title.
  void backward(const std::string& what, const Tensor& root, const Array& formula);

 private:
  struct Leaf {
    std::string name;
    Tensor tensor;
    Array value;
    Array earlier_gradient;
  };

  Stage& stage_;
  DType dtype_;
  Tape tape_;
  std::vector<Leaf> leaves_;
};

}  // namespace strain::fuzz::layers

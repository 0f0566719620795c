#pragma once

#include "fuzz/selftest/layers/stage.h"

namespace strain::fuzz::layers {

using Tensors = std::map<std::string, Tensor>;

/// One of the engine's layers, beside its formula. Operands go by their names in its header.
struct Layer {
  virtual ~Layer() = default;

  /// Random operands of the sizes that the current line gives.
  virtual Arrays draw_operands(Stage& stage) const = 0;
  virtual std::vector<Tensor> call(const Tensors& operands, bool is_causal) const = 0;
  virtual std::vector<Array> formula(const Math& m, const Arrays& given, bool is_causal) const = 0;

  std::string name;
  DType dtype = DType::f32;
  nn::Parameters parameters;
  /// What the parameters must hold after each line.
  Arrays held;
};

}  // namespace strain::fuzz::layers

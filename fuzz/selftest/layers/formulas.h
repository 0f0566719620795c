#pragma once

// The layers as PyTorch documents them, one element at a time. The bounds hold whether an engine
// fuses the steps or stores each one, and in whatever order it sums.

#include "fuzz/selftest/layers/stage.h"

namespace strain::fuzz::layers {

/// from + weight * (to - from), which may also be computed as (1 - weight) * from + weight * to.
Number blend(const Math& m, const Number& from, const Number& to, const Number& weight);

/// `reduction` is "none", "mean" or "sum".
Array mse_formula(const Math& m, const Array& input, const Array& target,
                  std::string_view reduction);

// `given` holds the parameters and the operands, each under its name in the engine's header.

Array linear_formula(const Math& m, const Arrays& given);

/// The output and the last states.
std::vector<Array> gru_formula(const Math& m, const Arrays& given, const nn::GRUOptions& options);

/// The output and the weights.
std::vector<Array> attention_formula(const Math& m, const Arrays& given, std::int64_t heads,
                                     bool batch_first, bool is_causal);

/// "_l1_reverse" and so on.
std::string cell_suffix(std::int64_t layer, std::int64_t direction);

}  // namespace strain::fuzz::layers

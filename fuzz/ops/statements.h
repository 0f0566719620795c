#pragma once

#include <array>

#include "fuzz/model/tensor.h"
#include "strain/fuzz/adapter.h"

namespace strain::fuzz {

/// The attributes with which a `tensor` line gives its data.
inline constexpr std::array kDataKeys = {"values", "value", "fill", "seed", "high"};

/// The layout that a `tensor` line asks for.
Layout declared_layout(const Arguments& args);

/// Writes the data of a valid `tensor` line to the tensor's positions in `storage`.
void store_declared_data(const Arguments& args, const Tensor& tensor, std::byte* storage);

}  // namespace strain::fuzz

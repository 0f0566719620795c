#pragma once

#include <string_view>
#include <utility>
#include <vector>

namespace strain::fuzz::libtorch {

/// Holds ATen, oneDNN and MKL to one instruction set: "default", "avx2" or "avx512". They choose
/// once, so this must come before any kernel runs. Throws Unsupported for another name, and for a
/// set that this CPU or this build lacks.
void choose_capability(std::string_view name);

/// The variables with which that holds them, and their values. There are none for another name.
std::vector<std::pair<const char*, const char*>> environment_for(std::string_view name);

/// Whether oneDNN has kernels for bf16 here, and has not been held below them.
bool onednn_has_bf16();

/// Whether libtorch sends bf16 to a oneDNN that has been held below it. Before version 2, it asks
/// the processor and not oneDNN.
bool sends_bf16_in_vain();

}  // namespace strain::fuzz::libtorch

#pragma once

// A program's line as a call of PyTorch's API.

#include "fuzz/output/export/backend.h"

namespace strain::fuzz::exporting::libtorch {

enum class Api : std::uint8_t { cpp, python, script };

/// The expression for a computing step. In C++ it includes the op's header.
std::string call_of(const Step& step, Api api, Code& code);
/// Whether the call gives a list of tensors, and not a tuple or one tensor.
bool gives_list(const Step& step);
/// In Python or TorchScript: the statement that makes the call and names its results.
std::string assignment_of(const Step& step, Api api, Code& code);

/// "at::kFloat", "torch.float32", or TorchScript's number for it.
std::string dtype_in(Api api, DType dtype);
/// A list that C++ cannot take for anything else.
std::string list_in(Api api, const Ints& integers, Code& code);

}  // namespace strain::fuzz::exporting::libtorch

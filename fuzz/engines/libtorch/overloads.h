#pragma once

// Turns a line into a call of one of libtorch's operators. It picks the overload that Python would,
// and takes the order of the arguments from libtorch's own schema.

#include <ATen/core/Tensor.h>

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::libtorch {

/// The schema's default holds.
struct Omitted {};
struct None {};
using Handles = std::vector<const Handle*>;
/// A dtype or a reduction is the integer that stands for it in libtorch.
using Actual = std::variant<Omitted, None, const Handle*, Handles, Scalar, std::string, Ints>;

struct Parameter {
  std::string_view name;
  bool is_keyword_only;
  Actual actual;
};

/// It borrows the call's handles. Its names last as long as the process.
struct Invocation {
  /// Such as "add_".
  std::string_view name;
  bool returns_list;
  std::vector<Parameter> parameters;
};

/// Throws Unsupported for a form that PyTorch's API lacks.
Invocation invocation_of(const Call& call);

using TensorOf = const at::Tensor& (*)(const Handle&);

/// Makes that call through the boxed dispatcher, which reaches the same kernels as C++ and Python.
std::vector<at::Tensor> dispatch(const Call& call, TensorOf tensor_of);

}  // namespace strain::fuzz::libtorch

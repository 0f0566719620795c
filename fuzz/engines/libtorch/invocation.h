#pragma once

// A line as a call of one of libtorch's operators, and that call as source text. The names and the
// order of the arguments are those of libtorch's own schema. It needs none of libtorch's headers.

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::libtorch {

struct None {};
using Handles = std::vector<const Handle*>;
/// A loss's `reduction`: none, mean or sum.
struct Reduction {
  std::int64_t number;
};
/// A null index stands for a colon.
struct Subscripts {
  Handles indices;
};
using Actual = std::variant<None, const Handle*, Handles, Scalar, std::string, Ints, DType,
                            Reduction, Subscripts>;

struct Parameter {
  std::string_view name;
  Actual actual;
  /// The line says nothing of it, and the schema has a default.
  bool is_omitted = false;

  // Only `invocation_of` fills in the rest, and an `actual` that is omitted.
  bool is_default = false;
  bool has_default = false;
  bool is_keyword_only = false;
  bool is_optional = false;
  bool is_tensor = false;
};

/// How Python reaches an operator. C++ has a function for all but the methods.
enum class Home : std::uint8_t { torch, method, functional, aten };

/// It borrows the call's handles. Its names last as long as the process.
struct Invocation {
  /// Such as "add_".
  std::string_view name;
  Home home;
  bool returns_list;
  std::vector<Parameter> parameters;
  /// The line's result is the first of the operator's.
  bool takes_first = false;
};

/// Picks the overload that Python would. Throws Unsupported for a form that PyTorch's API lacks.
Invocation invocation_of(const Call& call);

enum class Api : std::uint8_t { cpp, python, script };
using NameOf = std::function<std::string(const Handle&)>;

/// An expression. In C++, one that is no method needs the header <ATen/ops/NAME.h>.
std::string text_of(const Invocation& invocation, Api api, const NameOf& name_of);
/// A line of a TorchScript function, which makes the call and names its `results`.
std::string script_line(const Invocation& invocation, const std::vector<std::string>& results,
                        const NameOf& name_of);
/// A TorchScript function called `program`. It returns a tuple, or None if there are no outputs.
std::string script_function(const std::vector<std::string>& inputs, const std::string& lines,
                            const std::vector<std::string>& outputs);

/// "at::kFloat", "torch.float32", or TorchScript's number for it.
std::string text_of(DType dtype, Api api);
/// A list that the language cannot take for anything else.
std::string text_of(const Ints& integers, Api api);

}  // namespace strain::fuzz::libtorch

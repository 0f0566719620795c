// The table of ops. One that PyTorch has as a function of the same name, with no named overload,
// needs no row.

#include "fuzz/engines/libtorch/overloads.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "fuzz/engines/libtorch/dtypes.h"

namespace strain::fuzz::libtorch {
namespace {

constexpr std::string_view kNamespace = "aten::";

/// The overloads of one op: for the plain and in-place forms, and for `out=`.
struct Overloads {
  std::string plain = {};
  std::string out = "out";
  Home home = Home::torch;
  /// The arguments that programs have no attribute for.
  Attributes implied = {};
};

/// The operator's name, where that is not the op's.
std::string operator_name(std::string_view op) {
  constexpr std::array<std::string_view, 9> kLinalg = {
      "vector_norm", "solve", "solve_triangular", "inv", "det", "cholesky", "qr", "eigh", "svd"};
  if (std::find(kLinalg.begin(), kLinalg.end(), op) != kLinalg.end())
    return "linalg_" + std::string(op);
  if (op == "cross_entropy") return "cross_entropy_loss";
  if (op == "logsigmoid") return "log_sigmoid";
  return op == "interpolate" ? "upsample_nearest2d" : std::string(op);
}

std::string operator_name(const Call& call) {
  const std::string mode = call.op == "interpolate" ? call.arguments.word("mode") : "";
  if (mode == "bilinear") return "upsample_bilinear2d";
  return mode == "nearest_exact" ? "_upsample_nearest_exact2d" : operator_name(call.op);
}

/// It gives indices too, which the op does not.
bool gives_more(const Call& call) { return call.op == "adaptive_max_pool2d"; }

Overloads overloads_of(const Call& call) {
  static const std::unordered_map<std::string_view, Overloads> fixed = {
      {"transpose", {"int"}},
      {"view", {"", "", Home::method}},
      {"expand", {"", "", Home::method}},
      {"unfold", {"", "", Home::method}},
      {"contiguous", {"", "", Home::method}},
      {"slice", {"Tensor", "", Home::aten}},
      {"select", {"int"}},
      {"fill", {"Scalar"}},
      {"to", {"dtype", "", Home::method}},
      {"add", {"Tensor"}},
      {"sub", {"Tensor"}},
      {"mul", {"Tensor"}},
      {"where", {"self", "self_out"}},
      {"masked_fill", {"Scalar"}},
      {"sum", {"dim_IntList", "IntList_out"}},
      {"mean", {"dim"}},
      {"var", {"correction", "correction_out"}},
      {"softmax", {"int", "int_out"}},
      {"log_softmax", {"int", "int_out"}},
      {"sort", {"stable"}},
      {"std", {"correction", "correction_out"}},
      {"max", {"dim"}},
      {"min", {"dim"}},
      {"copysign", {"Tensor"}},
      {"clip", {"Tensor", "Tensor_out"}},
      {"repeat", {"", "", Home::method}},
      {"index", {"Tensor", "", Home::aten}},
      {"index_put", {"", "", Home::aten}},
      {"searchsorted", {"Tensor"}},
      {"arange", {"start_step"}},
      {"eye", {"m"}},
      {"conv_transpose2d", {"input"}},
      {"conv_transpose3d", {"input"}},
      {"adaptive_max_pool2d", {"", "", Home::aten}},
      {"svd", {"", "", Home::aten, {{"full_matrices", false}}}},
      {"scatter_reduce", {"two", "two_out"}}};
  static const std::unordered_set<std::string_view> by_operand = {
      "remainder", "fmod", "eq",          "ne",         "lt",         "le",
      "gt",        "ge",   "bitwise_and", "bitwise_or", "bitwise_xor"};
  static const std::unordered_set<std::string_view> functional = {"gelu",
                                                                  "silu",
                                                                  "mish",
                                                                  "softplus",
                                                                  "leaky_relu",
                                                                  "elu",
                                                                  "selu",
                                                                  "hardtanh",
                                                                  "hardsigmoid",
                                                                  "hardswish",
                                                                  "glu",
                                                                  "pad",
                                                                  "linear",
                                                                  "avg_pool2d",
                                                                  "adaptive_avg_pool2d",
                                                                  "cross_entropy",
                                                                  "scaled_dot_product_attention"};

  const std::string_view op = call.op;
  const Arguments& args = call.arguments;
  const std::string other = call.operands.size() == 2 ? "Tensor" : "Scalar";
  if (const auto found = fixed.find(op); found != fixed.end()) return found->second;
  if (by_operand.count(op) > 0) return {other, other + "_out"};
  if (functional.count(op) > 0) return {"", "out", Home::functional};
  if (operator_name(op) != op) return {"", "out", Home::aten};
  if (op == "lerp")
    return args.has("weight") ? Overloads{"Scalar", "Scalar_out"}
                              : Overloads{"Tensor", "Tensor_out"};
  if (op == "bitwise_left_shift" || op == "bitwise_right_shift")
    return args.has("other") ? Overloads{"Tensor_Scalar", "Tensor_Scalar_out"}
                             : Overloads{"Tensor", "Tensor_out"};
  if (op == "ldexp") return {call.form == Form::in_place ? "" : "Tensor"};
  if (op == "count_nonzero" && args.has("dim") && args.ints("dim").size() != 1)
    return {"dim_IntList"};
  if (op == "batch_norm")
    return {"",
            "",
            Home::torch,
            {{"training", call.operands.size() == 3}, {"momentum", 0.1}, {"cudnn_enabled", true}}};
  if (op == "any" || op == "all") {
    if (!args.has("dim") && args.flag("keepdim")) throw Unsupported("it needs a dim");
    return args.has("dim") ? Overloads{"dim"} : Overloads{"", "all_out"};
  }
  if (op == "pow")
    return {call.form == Form::in_place ? other : "Tensor_" + other, "Tensor_" + other + "_out"};
  if (op == "div")
    return args.word("rounding_mode") == "none" ? Overloads{"Tensor"}
                                                : Overloads{"Tensor_mode", "out_mode"};
  if (op == "floor_divide") return {call.form == Form::in_place ? "Tensor" : ""};
  if (op == "scatter")
    return args.has("value") ? Overloads{"value", "value_out"} : Overloads{"src", "src_out"};
  if (op == "squeeze" && args.has("dim")) return {args.ints("dim").size() == 1 ? "dim" : "dims"};
  if (op == "prod" && args.has("dim")) return {"dim_int", "int_out"};
  if (op == "prod" && (args.flag("keepdim") || call.form == Form::out))
    throw Unsupported("it needs a dim");
  return {};
}

c10::OperatorHandle operator_for(const Call& call) {
  std::string name(kNamespace);
  name += operator_name(call);
  if (call.form == Form::in_place) name += '_';
  const Overloads overloads = overloads_of(call);
  const auto handle = c10::Dispatcher::singleton().findSchema(
      {name, call.form == Form::out ? overloads.out : overloads.plain});
  if (!handle) throw Unsupported("this libtorch has no such overload");
  // These are made for its compilers to call. They check nothing, and Python's API has none of
  // them.
  if (handle->hasTag(at::Tag::generated)) throw Unsupported("this form is not in PyTorch's API");
  return *handle;
}

/// The attribute that fills a schema's argument, which is of type `type` once it is present.
std::optional<Actual> attribute(const Arguments& args, const c10::Argument& formal,
                                const c10::Type& type) {
  const std::string& name = formal.name();
  const std::string key = name == "size" && args.has("shape")         ? "shape"
                          : name == "output_size" && args.has("size") ? "size"
                                                                      : name;
  if (name == "correction" && !args.has(key)) return Scalar(std::int64_t{args.flag("unbiased")});
  if (!args.has(key)) return std::nullopt;
  if (name == "dtype") return args.dtype(key);
  if (name == "reduction")
    return Reduction{args.word(key) == "none" ? 0 : args.word(key) == "mean" ? 1 : 2};
  switch (type.kind()) {
    case c10::TypeKind::BoolType:
      return Scalar(args.flag(key));
    case c10::TypeKind::FloatType:
      return Scalar(args.real(key));
    case c10::TypeKind::NumberType:
    case c10::TypeKind::TensorType:
      return args.scalar(key);
    case c10::TypeKind::StringType:
      return args.word(key);
    case c10::TypeKind::ListType: {
      const Ints given = args.ints(key);
      return given.size() == 1 ? Ints(formal.N().value_or(1), given[0]) : given;
    }
    default:
      return Scalar(args.ints(key).at(0));
  }
}

Subscripts subscripts_of(const Call& call, std::size_t end) {
  Subscripts subscripts{Handles(call.arguments.integer("dim"))};
  for (std::size_t k = 1; k < end; ++k) subscripts.indices.push_back(call.operands[k]);
  return subscripts;
}

std::vector<Parameter> parameters_for(const Call& call, const c10::FunctionSchema& schema) {
  std::vector<Parameter> parameters;
  parameters.reserve(schema.arguments().size());
  std::size_t next = 0;
  const Attributes implied = overloads_of(call).implied;
  for (const c10::Argument& formal : schema.arguments()) {
    const auto optional = formal.type()->cast<c10::OptionalType>();
    const c10::Type& type = optional ? *optional->getElementType() : *formal.type();
    std::optional<Actual> actual;
    if (formal.is_out()) {
      actual = call.out;
    } else if (type.kind() == c10::TypeKind::TensorType && next < call.operands.size()) {
      actual = call.operands[next++];
    } else if (formal.name() == "tensors") {
      actual = call.operands;
    } else if (formal.name() == "indices") {
      next = call.operands.size() - (call.op == "index_put" ? 1 : 0);
      actual = subscripts_of(call, next);
    } else {
      const Arguments beside(implied, implied);
      actual = attribute(beside.has(formal.name()) ? beside : call.arguments, formal, type);
    }
    const bool is_omitted = !actual && formal.default_value();
    parameters.push_back({formal.name(), std::move(actual).value_or(None()), is_omitted});
  }
  return parameters;
}

c10::IValue value_of(const Actual& actual, const c10::Argument& formal, TensorOf tensor_of) {
  if (const auto* handle = std::get_if<const Handle*>(&actual)) return tensor_of(**handle);
  if (const auto* handles = std::get_if<Handles>(&actual)) {
    c10::List<at::Tensor> tensors;
    for (const Handle* handle : *handles) tensors.push_back(tensor_of(*handle));
    return tensors;
  }
  if (const auto* subscripts = std::get_if<Subscripts>(&actual)) {
    c10::List<c10::optional<at::Tensor>> indices;
    for (const Handle* handle : subscripts->indices)
      indices.push_back(handle != nullptr ? c10::optional<at::Tensor>(tensor_of(*handle))
                                          : c10::nullopt);
    return indices;
  }
  if (const auto* number = std::get_if<Scalar>(&actual)) {
    const auto scalar = std::visit([](auto value) { return at::Scalar(value); }, *number);
    if (formal.type()->kind() != c10::TypeKind::TensorType) return scalar;
    // Python passes a number as a tensor that takes part in promotion as a number does.
    return at::native::wrapped_scalar_tensor(scalar);
  }
  if (const auto* word = std::get_if<std::string>(&actual)) return *word;
  if (const auto* ints = std::get_if<Ints>(&actual)) return *ints;
  if (const auto* dtype = std::get_if<DType>(&actual)) return to_torch(*dtype);
  if (const auto* reduction = std::get_if<Reduction>(&actual)) return reduction->number;
  return {};
}

Actual actual_of(const c10::IValue& value) {
  if (value.isBool()) return Scalar(value.toBool());
  if (value.isInt()) return Scalar(value.toInt());
  if (value.isDouble()) return Scalar(value.toDouble());
  if (value.isString()) return value.toStringRef();
  if (value.isIntList()) return value.toIntVector();
  return None();
}

/// Fills in what only a call's text needs.
void add_formal(Parameter& parameter, const c10::Argument& formal) {
  const auto& fallback = formal.default_value();
  parameter.has_default = fallback.has_value();
  parameter.is_keyword_only = formal.kwarg_only();
  parameter.is_optional = formal.type()->kind() == c10::TypeKind::OptionalType;
  parameter.is_tensor = formal.type()->kind() == c10::TypeKind::TensorType;
  if (!fallback) return;
  const Actual usual = actual_of(*fallback);
  if (parameter.is_omitted) parameter.actual = usual;
  parameter.is_default = std::visit(
      [&](const auto& given) {
        using Type = std::decay_t<decltype(given)>;
        if constexpr (std::is_same_v<Type, None> || std::is_same_v<Type, Reduction> ||
                      std::is_same_v<Type, Subscripts>) {
          return parameter.is_omitted;
        } else {
          return std::holds_alternative<Type>(usual) && std::get<Type>(usual) == given;
        }
      },
      parameter.actual);
}

}  // namespace

bool has_operator(std::string_view op) {
  static const std::unordered_set<std::string> names = [] {
    std::unordered_set<std::string> all;
    for (const c10::OperatorName& each : c10::Dispatcher::singleton().getAllOpNames())
      all.insert(each.name);
    return all;
  }();
  // PyTorch's own `dequantize` is for tensors that hold their scales.
  return op != "dequantize" && names.count(std::string(kNamespace) + operator_name(op)) > 0;
}

bool is_factory(std::string_view op) {
  static const std::unordered_set<std::string_view> factories = {"zeros", "ones",   "full",
                                                                 "eye",   "arange", "linspace"};
  return factories.count(op) > 0;
}

Invocation invocation_of(const Call& call) {
  const c10::OperatorHandle handle = operator_for(call);
  const c10::FunctionSchema& schema = handle.schema();
  const std::string_view name = schema.name();
  Home home = overloads_of(call).home;
  // The functions of torch.nn.functional are no methods, and have no forms in place there.
  if (call.form == Form::in_place) home = home == Home::torch ? Home::method : Home::aten;
  Invocation invocation{name.substr(kNamespace.size()), home,
                        schema.returns().at(0).type()->kind() == c10::TypeKind::ListType,
                        parameters_for(call, schema), gives_more(call)};
  for (std::size_t k = 0; k < invocation.parameters.size(); ++k)
    add_formal(invocation.parameters[k], schema.arguments()[k]);
  return invocation;
}

std::vector<at::Tensor> dispatch(const Call& call, TensorOf tensor_of) {
  const c10::OperatorHandle handle = operator_for(call);
  const std::vector<c10::Argument>& formals = handle.schema().arguments();
  const std::vector<Parameter> parameters = parameters_for(call, handle.schema());
  torch::jit::Stack stack;
  stack.reserve(formals.size());
  for (std::size_t k = 0; k < formals.size(); ++k) {
    stack.push_back(parameters[k].is_omitted
                        ? *formals[k].default_value()
                        : value_of(parameters[k].actual, formals[k], tensor_of));
  }
  handle.callBoxed(&stack);
  if (stack[0].isTensorList()) return stack[0].toTensorVector();
  if (gives_more(call)) stack.pop_back();
  std::vector<at::Tensor> results;
  results.reserve(stack.size());
  for (c10::IValue& value : stack) results.push_back(std::move(value).toTensor());
  return results;
}

}  // namespace strain::fuzz::libtorch

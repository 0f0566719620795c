// The table of ops. One that PyTorch has as a function of the same name, with no named overload,
// needs no row.

#include "fuzz/engines/libtorch/overloads.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <array>
#include <map>

#include "fuzz/engines/libtorch/dtypes.h"

namespace strain::fuzz::libtorch {
namespace {

constexpr std::string_view kNamespace = "aten::";

/// The overloads of one op: for the plain and in-place forms, and for `out=`.
struct Overloads {
  std::string plain = {};
  std::string out = "out";
  Home home = Home::torch;
};

Overloads overloads_of(const Call& call) {
  static const std::map<std::string_view, Overloads> fixed = {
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
      {"gelu", {"", "out", Home::functional}},
      {"avg_pool2d", {"", "out", Home::functional}},
      {"cross_entropy", {"", "", Home::functional}},
      {"scatter_reduce", {"two", "two_out"}}};
  constexpr std::array<std::string_view, 8> kByOperand = {"remainder", "fmod", "eq", "ne",
                                                          "lt",        "le",   "gt", "ge"};

  const std::string_view op = call.op;
  const Arguments& args = call.arguments;
  const std::string other = call.operands.size() == 2 ? "Tensor" : "Scalar";
  if (const auto found = fixed.find(op); found != fixed.end()) return found->second;
  if (std::find(kByOperand.begin(), kByOperand.end(), op) != kByOperand.end())
    return {other, other + "_out"};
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
  name += call.op == "cross_entropy" ? "cross_entropy_loss" : call.op;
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
  const std::string key = name == "size" && args.has("shape") ? "shape" : name;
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
    case c10::TypeKind::ListType:
      return formal.N() == 2 ? args.pair(key) : args.ints(key);
    default:
      return Scalar(args.ints(key).at(0));
  }
}

std::vector<Parameter> parameters_for(const Call& call, const c10::FunctionSchema& schema) {
  std::vector<Parameter> parameters;
  parameters.reserve(schema.arguments().size());
  std::size_t next = 0;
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
    } else {
      actual = attribute(call.arguments, formal, type);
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
        if constexpr (std::is_same_v<Type, None> || std::is_same_v<Type, Reduction>) {
          return parameter.is_omitted;
        } else {
          return std::holds_alternative<Type>(usual) && std::get<Type>(usual) == given;
        }
      },
      parameter.actual);
}

}  // namespace

Invocation invocation_of(const Call& call) {
  const c10::OperatorHandle handle = operator_for(call);
  const c10::FunctionSchema& schema = handle.schema();
  const std::string_view name = schema.name();
  Home home = overloads_of(call).home;
  // The functions of torch.nn.functional are no methods, and have no forms in place there.
  if (call.form == Form::in_place) home = home == Home::functional ? Home::aten : Home::method;
  Invocation invocation{name.substr(kNamespace.size()), home,
                        schema.returns().at(0).type()->kind() == c10::TypeKind::ListType,
                        parameters_for(call, schema)};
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
  std::vector<at::Tensor> results;
  results.reserve(stack.size());
  for (c10::IValue& value : stack) results.push_back(std::move(value).toTensor());
  return results;
}

}  // namespace strain::fuzz::libtorch

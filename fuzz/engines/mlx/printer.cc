#include "fuzz/engines/mlx/printer.h"

#include <fmt/core.h>

#include <array>
#include <set>

#include "fuzz/output/export/writer.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::mlx {
namespace {

using Names = std::set<std::string_view>;

/// For one axis, their overload that takes an `int` only passes it on in a list.
const Names kReductions = {"sum",       "mean", "prod", "max", "min",
                           "logsumexp", "var",  "std",  "any", "all"};
/// No other overload of these takes a short list in braces.
const Names kNotOverloaded = {"reshape", "as_strided", "broadcast_to"};

/// Python's keywords for the arguments after the first, where they help a reader.
const std::map<std::string_view, std::vector<std::string_view>> kKeywords = {
    {"addmm", {"", "", "alpha", "beta"}},
    {"as_strided", {"shape", "strides", "offset"}},
    {"concatenate", {"axis"}},
    {"conv2d", {"", "stride", "padding", "dilation", "groups"}},
    {"conv1d", {"", "stride", "padding", "dilation", "groups"}},
    {"conv3d", {"", "stride", "padding", "dilation", "groups"}},
    {"conv_transpose1d", {"", "stride", "padding", "dilation", "output_padding", "groups"}},
    {"conv_transpose2d", {"", "stride", "padding", "dilation", "output_padding", "groups"}},
    {"conv_transpose3d", {"", "stride", "padding", "dilation", "output_padding", "groups"}},
    {"cumsum", {"axis"}},
    {"fast::rope", {"", "traditional", "base", "scale", "offset"}},
    {"fast::scaled_dot_product_attention", {"", "", "scale", "mask", "mask"}},
    {"linalg::solve_triangular", {"", "upper"}},
    {"pad", {"", "constant_values", "mode"}},
    {"quantized_matmul", {"", "", "", "transpose", "group_size", "bits"}},
    {"std", {"axis", "keepdims", "ddof"}},
    {"diagonal", {"offset", "axis1", "axis2"}},
    {"softmax", {"axis", "precise"}},
    {"split", {"", "axis"}},
    {"take", {"", "axis"}},
    {"var", {"axis", "keepdims", "ddof"}},
};

constexpr std::string_view kInt64If = R"(mx::array int64_if(mx::array a, mx::Dtype expected) {
  return a.dtype() == expected ? mx::astype(a, mx::int64) : a;
})";
constexpr std::string_view kInt64IfInPython = R"(def int64_if(a, expected):
    return a.astype(mx.int64) if a.dtype == expected else a)";

std::string_view keyword_of(const Expression& call, std::size_t position) {
  const auto found = kKeywords.find(call.name);
  if (position == 0) return "";
  if (found != kKeywords.end()) return found->second.at(position - 1);
  if (std::holds_alternative<bool>(call.arguments[position])) return "keepdims";
  return kReductions.contains(call.name) ? "axis" : "";
}

/// In C++, -2147483648 is a `long`, which would fit several overloads.
std::string int_text(std::int64_t value, const exporting::Code& code) {
  return value == INT32_MIN && !code.is_python() ? "INT32_MIN" : std::to_string(value);
}

const Array& array_at(const Expression& call, std::size_t position) {
  return std::get<Array>(call.arguments.at(position));
}

}  // namespace

std::string qualified(std::string name, const exporting::Code& code) {
  if (!code.is_python()) return "mx::" + name;
  if (const auto colons = name.find("::"); colons != std::string::npos)
    name.replace(colons, 2, ".");
  return "mx." + name;
}

std::string dtype_text(DType dtype, const exporting::Code& code) {
  constexpr std::array kNames = {"float16", "bfloat16", "float32", "float64", "int32",
                                 "int64",   "uint8",    "bool_",   "int8",    "int16"};
  return qualified(kNames[static_cast<std::size_t>(dtype)], code);
}

std::string list_text(const std::string& items, const exporting::Code& code) {
  return code.is_python() ? "[" + items + "]" : "{" + items + "}";
}

Printer::Printer(const Arrays& results, bool is_failing, exporting::Code& code)
    : is_failing_(is_failing), code_(code) {
  for (const Array& result : results) use(result);
}

void Printer::use(const Array& array) {
  if (uses_[array.expression()]++ > 0) return;
  for (const Argument& argument : array->arguments) {
    if (const auto* operand = std::get_if<Array>(&argument)) use(*operand);
  }
}

std::string Printer::text(const Array& array) {
  if (array->shape) return array->name;
  if (uses_[array.expression()] <= 1) return call(array);
  std::string& name = names_[array.expression()];
  if (name.empty()) {
    const std::string value = call(array);
    name = code_.fresh(array->name.substr(array->name.rfind(':') + 1) + "_result");
    code_.declare(name, value);
  }
  return name;
}

std::string Printer::call(const Array& array) {
  const Expression& call = *array.expression();
  if (call.name == "array") return number(call);
  if (call.name == "get" && !code_.is_python())
    return fmt::format("std::get<{}>({})", std::get<int>(call.arguments[1]),
                       text(array_at(call, 0)));
  if (call.name == "[]" || call.name == "get") {
    return fmt::format("{}[{}]", text(array_at(call, 0)), std::get<int>(call.arguments[1]));
  }
  if (call.name == "int64_if") {
    code_.define(code_.is_python() ? kInt64IfInPython : kInt64If);
    return fmt::format("int64_if({}, {})", text(array_at(call, 0)),
                       argument(call.name, call.arguments[1]));
  }
  if (code_.is_python()) {
    if (std::string idiom = python_idiom(call); !idiom.empty()) return idiom;
  }
  std::size_t count = call.arguments.size();
  // Every flag is false by default.
  if (const bool* flag = std::get_if<bool>(&call.arguments.back())) count -= *flag ? 0 : 1;
  std::vector<std::string> parts;
  for (std::size_t k = 0; k < count; ++k) {
    // Python has one argument where C++ has a mode and a mask.
    const auto* word = std::get_if<std::string>(&call.arguments[k]);
    if (word != nullptr && word->empty() && code_.is_python()) continue;
    const std::string_view keyword = keyword_of(call, k);
    const bool is_flag = std::holds_alternative<bool>(call.arguments[k]);
    const std::string label = keyword.empty()     ? ""
                              : code_.is_python() ? fmt::format("{}=", keyword)
                              : is_flag           ? fmt::format("/*{}=*/", keyword)
                                                  : "";
    parts.push_back(label + argument(call.name, call.arguments[k]));
  }
  return fmt::format("{}({})", qualified(call.name, code_), joined(parts, ", "));
}

std::string Printer::argument(const std::string& function, const Argument& value) {
  const bool is_python = code_.is_python();
  if (const auto* array = std::get_if<Array>(&value)) return text(*array);
  if (const auto* arrays = std::get_if<Arrays>(&value)) return list_text(texts(*arrays), code_);
  if (const auto* array = std::get_if<std::optional<Array>>(&value)) {
    return *array ? text(**array) : is_python ? "None" : "std::nullopt";
  }
  if (const auto* flag = std::get_if<bool>(&value)) return literal(Scalar(*flag), code_);
  if (const auto* integer = std::get_if<int>(&value)) return int_text(*integer, code_);
  if (const auto* real = std::get_if<float>(&value)) return literal(*real, DType::f32, code_);
  if (const auto* dtype = std::get_if<mx::Dtype>(&value))
    return *dtype == mx::uint32 ? qualified("uint32", code_) : dtype_text(from_mlx(*dtype), code_);
  if (const auto* list = std::get_if<Integers>(&value)) {
    if (list->type == Integers::kAxes && list->items.size() == 1 && kReductions.contains(function))
      return int_text(list->items[0], code_);
    const bool is_ambiguous = function == "slice" || list->items.size() < 2;
    const bool is_typed = !is_python && is_ambiguous && !kNotOverloaded.contains(function);
    return std::string(is_typed ? list->type : "") + literal(list->items, code_);
  }
  if (const auto* real = std::get_if<double>(&value)) return literal(Scalar(*real), code_);
  if (const auto* word = std::get_if<std::string>(&value)) return exporting::quoted(*word);
  if (const auto* widths = std::get_if<Widths>(&value)) {
    std::vector<std::string> pairs;
    for (const std::pair<int, int>& pair : *widths) pairs.push_back(argument(function, pair));
    return (is_python ? "" : "std::vector<std::pair<int, int>>") +
           list_text(joined(pairs, ", "), code_);
  }
  const auto in_brackets = [&](const auto&... items) {
    const std::string text = joined(std::vector{int_text(items, code_)...}, ", ");
    return is_python ? "(" + text + ")" : "{" + text + "}";
  };
  if (const auto* pair = std::get_if<std::pair<int, int>>(&value))
    return std::apply(in_brackets, *pair);
  return std::apply(in_brackets, std::get<std::tuple<int, int, int>>(value));
}

std::string Printer::texts(const Arrays& arrays) {
  std::vector<std::string> parts;
  parts.reserve(arrays.size());
  for (const Array& array : arrays) parts.push_back(text(array));
  return joined(parts, ", ");
}

std::string Printer::number(const Expression& scalar) {
  const DType dtype = from_mlx(scalar.dtype.value());
  Scalar value = scalar.number;
  // C++ wraps an integer that the dtype cannot hold, and Python refuses it.
  if (const auto* integer = std::get_if<std::int64_t>(&value); integer && !is_floating(dtype)) {
    value = static_cast<std::int64_t>(wrapped(*integer, dtype));
  }
  return fmt::format("{}({}, {})", qualified("array", code_), literal(value, code_),
                     dtype_text(dtype, code_));
}

std::string Printer::python_idiom(const Expression& call) {
  const std::string& name = call.name;
  if (name == "scatter_add_axis" || (name == "copy" && is_failing_)) {
    throw Unsupported(
        fmt::format("MLX's Python API has no way to call mx::{}: use --as cpp", name));
  }
  if (name == "slice") return python_slice(call);
  if (name.starts_with("scatter")) return python_scatter(call);
  if (name == "copy") return fmt::format("mx.array({})", text(array_at(call, 0)));
  if (name == "astype") {
    return fmt::format("{}.astype({})", text(array_at(call, 0)), argument(name, call.arguments[1]));
  }
  if (name == "gather") {
    return fmt::format("{}[{}]", text(array_at(call, 0)),
                       texts(std::get<Arrays>(call.arguments[1])));
  }
  return "";
}

std::string Printer::python_slice(const Expression& call) {
  const Array& sliced = array_at(call, 0);
  const auto& starts = std::get<Integers>(call.arguments[1]).items;
  std::vector<std::string> ranges;
  for (std::size_t dim = 0; dim < starts.size(); ++dim) {
    const std::int64_t stop = std::get<Integers>(call.arguments[2]).items[dim];
    const std::int64_t step =
        call.arguments.size() > 3 ? std::get<Integers>(call.arguments[3]).items[dim] : 1;
    // Python passes these for a bound that is left out.
    const int size = sliced->shape ? sliced->shape->at(dim) : 0;
    const auto bound = [&](std::int64_t value, int fallback) {
      return sliced->shape && value == fallback ? "" : std::to_string(value);
    };
    ranges.push_back(fmt::format("{}:{}{}", bound(starts[dim], step < 0 ? size - 1 : 0),
                                 bound(stop, step < 0 ? -size - 1 : size),
                                 step == 1 ? "" : fmt::format(":{}", step)));
  }
  return fmt::format("{}[{}]", text(sliced), joined(ranges, ", "));
}

// Python gives the updates their dims of size 1 itself.
std::string Printer::python_scatter(const Expression& call) {
  const std::string target = text(array_at(call, 0));
  const std::string updates = text(array_at(*array_at(call, 2).expression(), 0));
  if (const int* axis = std::get_if<int>(&call.arguments[3])) {
    // Only along axis 0 does Python scatter whole slices.
    const std::string index = text(array_at(call, 1));
    if (*axis == 0) return fmt::format("{}.at[{}].add({})", target, index, updates);
    return fmt::format("mx.moveaxis(mx.moveaxis({0}, {1}, 0).at[{2}].add({3}), 0, {1})", target,
                       *axis, index, updates);
  }
  const std::string indices = texts(std::get<Arrays>(call.arguments[1]));
  if (call.name == "scatter") {
    const std::string copy = code_.fresh("scatter_result");
    code_.declare(copy, fmt::format("mx.array({})", target));
    code_.statement(fmt::format("{}[{}] = {}", copy, indices, updates));
    return copy;
  }
  const std::map<std::string_view, std::string_view> methods = {{"scatter_add", "add"},
                                                                {"scatter_prod", "multiply"},
                                                                {"scatter_max", "maximum"},
                                                                {"scatter_min", "minimum"}};
  return fmt::format("{}.at[{}].{}({})", target, indices, methods.at(call.name), updates);
}

}  // namespace strain::fuzz::mlx

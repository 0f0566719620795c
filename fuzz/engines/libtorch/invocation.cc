#include "fuzz/engines/libtorch/invocation.h"

#include <algorithm>
#include <array>

#include "fuzz/program/text.h"

namespace strain::fuzz::libtorch {
namespace {

Dialect dialect_of(Api api) { return api == Api::cpp ? Dialect::cpp : Dialect::python; }

struct ActualText {
  Api api;
  const NameOf& name_of;

  std::string operator()(None /*none*/) const { return api == Api::cpp ? "c10::nullopt" : "None"; }
  std::string operator()(const Handle* tensor) const { return name_of(*tensor); }
  std::string operator()(const Handles& tensors) const {
    std::vector<std::string> names(tensors.size());
    std::transform(tensors.begin(), tensors.end(), names.begin(), *this);
    return api == Api::cpp ? "{" + joined(names, ", ") + "}" : "[" + joined(names, ", ") + "]";
  }
  std::string operator()(const Subscripts& subscripts) const {
    std::vector<std::string> names;
    names.reserve(subscripts.indices.size());
    for (const Handle* index : subscripts.indices)
      names.push_back(index != nullptr ? name_of(*index) : (*this)(None()));
    if (api != Api::cpp) return "[" + joined(names, ", ") + "]";
    return "c10::List<c10::optional<at::Tensor>>{" + joined(names, ", ") + "}";
  }
  std::string operator()(const Scalar& number) const { return source_of(number, dialect_of(api)); }
  std::string operator()(const std::string& word) const { return '"' + word + '"'; }
  std::string operator()(const Ints& integers) const { return text_of(integers, api); }
  std::string operator()(DType dtype) const { return text_of(dtype, api); }
  std::string operator()(Reduction reduction) const {
    constexpr std::array<std::array<const char*, 3>, 3> kNames = {
        {{"at::Reduction::None", R"("none")", "0"},
         {"at::Reduction::Mean", R"("mean")", "1"},
         {"at::Reduction::Sum", R"("sum")", "2"}}};
    return kNames.at(reduction.number)[static_cast<std::size_t>(api)];
  }
};

bool is_out(const Parameter& parameter) { return parameter.name == "out"; }

/// By position where there is no default, and by keyword from there on.
std::vector<std::string> python_arguments(const Invocation& invocation, const ActualText& text) {
  std::vector<std::string> words;
  bool by_keyword = false;
  for (const Parameter& parameter : invocation.parameters) {
    by_keyword = by_keyword || parameter.has_default || parameter.is_keyword_only;
    // TorchScript tells some overloads apart by arguments that are at their defaults.
    if (text.api == Api::script ? parameter.is_omitted : parameter.is_default) continue;
    words.push_back((by_keyword ? std::string(parameter.name) + "=" : "") +
                    std::visit(text, parameter.actual));
  }
  return words;
}

/// Where a bare number would pick another overload, it gets the type that the schema has.
std::string cpp_argument(std::string_view function, const Parameter& parameter, bool has_out,
                         const ActualText& text) {
  std::string word = std::visit(text, parameter.actual);
  const auto* number = std::get_if<Scalar>(&parameter.actual);
  if (number == nullptr) return word;
  // The `out=` overloads for a number are generated ones, which Python never calls.
  if (parameter.is_tensor)
    return has_out ? "at::native::wrapped_scalar_tensor(" + word + ")" : word;
  if (!parameter.is_optional || (!parameter.is_keyword_only && function != "count_nonzero"))
    return word;
  constexpr std::array kTypes = {"bool", "int64_t", "double"};
  return std::string("c10::optional<") + kTypes[number->index()] + ">(" + word + ")";
}

/// All by position, with `out` first. The defaults at the end are left out, but for those that may
/// tell overloads apart.
std::vector<std::string> cpp_arguments(const Invocation& invocation, const ActualText& text) {
  std::vector<Parameter> parameters = invocation.parameters;
  const bool has_out = is_out(parameters.back());
  if (has_out) std::rotate(parameters.begin(), parameters.end() - 1, parameters.end());
  while (parameters.back().is_omitted ||
         (parameters.back().is_default && parameters.back().is_keyword_only))
    parameters.pop_back();
  std::vector<std::string> words;
  words.reserve(parameters.size());
  for (const Parameter& parameter : parameters)
    words.push_back(cpp_argument(invocation.name, parameter, has_out, text));
  return words;
}

}  // namespace

std::string text_of(const Invocation& invocation, Api api, const NameOf& name_of) {
  const ActualText text{api, name_of};
  std::vector<std::string> words =
      api == Api::cpp ? cpp_arguments(invocation, text) : python_arguments(invocation, text);
  std::string name(invocation.name);
  if (api != Api::script && invocation.home == Home::method) {
    name = words[0] + "." + name;
    words.erase(words.begin());
  } else if (api == Api::cpp) {
    name = "at::" + name + (is_out(invocation.parameters.back()) ? "_out" : "");
  } else if (api == Api::python && invocation.home == Home::functional) {
    name = "torch.nn.functional." + name.substr(0, name.rfind("_loss"));
  } else {
    name =
        (api == Api::python && invocation.home == Home::aten ? "torch.ops.aten." : "torch.") + name;
  }
  std::string call = name + "(" + joined(words, ", ") + ")";
  if (!invocation.takes_first) return call;
  return api == Api::cpp ? "std::get<0>(" + call + ")" : call + "[0]";
}

std::string script_line(const Invocation& invocation, const std::vector<std::string>& results,
                        const NameOf& name_of) {
  // The comma unpacks even a list of one.
  const char* const equals = results.empty() ? "" : invocation.returns_list ? ", = " : " = ";
  return "  " + joined(results, ", ") + equals + text_of(invocation, Api::script, name_of) + "\n";
}

std::string script_function(const std::vector<std::string>& inputs, const std::string& lines,
                            const std::vector<std::string>& outputs) {
  return "def program(" + joined(inputs, ", ") + "):\n" + lines + "  return " +
         (outputs.empty() ? "None" : "(" + joined(outputs, ", ") + ",)") + "\n";
}

std::string text_of(DType dtype, Api api) {
  constexpr std::array<std::array<const char*, 3>, 12> kNames = {
      {{"at::kHalf", "torch.float16", "5"},
       {"at::kBFloat16", "torch.bfloat16", "15"},
       {"at::kFloat", "torch.float32", "6"},
       {"at::kDouble", "torch.float64", "7"},
       {"at::kInt", "torch.int32", "3"},
       {"at::kLong", "torch.int64", "4"},
       {"at::kByte", "torch.uint8", "0"},
       {"at::kBool", "torch.bool", "11"},
       {"at::kChar", "torch.int8", "1"},
       {"at::kShort", "torch.int16", "2"},
       {"at::kFloat8_e4m3fn", "torch.float8_e4m3fn", "24"},
       {"at::kFloat8_e5m2", "torch.float8_e5m2", "23"}}};
  return kNames.at(static_cast<std::size_t>(dtype))[static_cast<std::size_t>(api)];
}

std::string text_of(const Ints& integers, Api api) {
  // In TorchScript a bare [] is a list of tensors, but a tuple converts to any list.
  if (api != Api::cpp && integers.empty()) return "()";
  // In C++, zeros in braces would also make a null pointer, false or a string.
  const bool is_ambiguous = api == Api::cpp && (integers.empty() || integers[0] == 0);
  return (is_ambiguous ? "at::IntArrayRef" : "") + source_of(integers, dialect_of(api));
}

}  // namespace strain::fuzz::libtorch

#include "fuzz/engines/libtorch/export/calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "fuzz/program/text.h"

namespace strain::fuzz::exporting::libtorch {
namespace {

/// An op's arguments are in the order of C++. A digit is an operand, `1|other` one that an
/// attribute may stand in for, and `*` all of them. The rest are attributes. Python passes those
/// that follow the semicolon by keyword, and there C++ has defaults.
struct Row {
  std::string_view arguments = "0";
  /// What comes before the name in Python. The dot alone means a method, in C++ too.
  std::string_view owner = "torch.";
};

constexpr std::string_view kMethod = ".";
constexpr std::string_view kFunctional = "torch.nn.functional.";

const Row& row_of(const Step& step) {
  static const std::map<std::string_view, Row> rows = [] {
    std::map<std::string_view, Row> all;
    const auto add = [&](std::string_view names, Row row) {
      for (const std::string_view name : split(names, ' ')) all.emplace(name, row);
    };
    add("view reshape expand", {"0 shape", kMethod});
    add("transpose", {"0 dim0 dim1", kMethod});
    add("permute flip", {"0 dims", kMethod});
    add("slice", {"0 dim start end step", "torch.ops.aten."});
    add("narrow", {"0 dim start length", kMethod});
    add("select", {"0 dim index", kMethod});
    add("squeeze", {"0 ; dim", kMethod});
    add("unsqueeze", {"0 dim", kMethod});
    add("chunk", {"0 chunks ; dim", kMethod});
    add("diagonal", {"0 ; offset dim1 dim2", kMethod});
    add("unfold", {"0 dimension size step", kMethod});
    add("as_strided", {"0 shape stride ; storage_offset", kMethod});
    add("detach contiguous clone", {"0", kMethod});
    add("copy", {"0 1", kMethod});
    add("fill", {"0 value", kMethod});
    add("to", {"0 dtype", kMethod});
    add("cat stack", {"* ; dim"});
    add("roll", {"0 shifts ; dims"});
    add("tril triu", {"0 ; diagonal"});
    add("neg abs sign exp expm1 log log1p sqrt rsqrt reciprocal sin cos tanh sigmoid relu erf "
        "floor ceil round",
        {});
    add("gelu", {"0 ; approximate", kFunctional});
    add("add sub", {"0 1|other ; alpha"});
    add("mul floor_divide remainder fmod eq ne lt le gt ge", {"0 1|other"});
    add("div", {"0 1|other ; rounding_mode"});
    add("pow", {"0 1|exponent"});
    add("minimum maximum matmul mm bmm", {"0 1"});
    add("where", {"0 1 2"});
    add("clamp", {"0 ; min max"});
    add("masked_fill", {"0 1 value"});
    add("sum mean prod", {"0 ; dim keepdim dtype"});
    add("amax amin argmax argmin", {"0 ; dim keepdim"});
    add("var", {"0 ; dim correction keepdim"});
    add("logsumexp", {"0 dim ; keepdim"});
    add("cumsum softmax log_softmax", {"0 dim ; dtype"});
    add("sort", {"0 ; stable dim descending"});
    add("topk", {"0 k ; dim largest sorted"});
    add("addmm addmv baddbmm", {"0 1 2 ; beta alpha"});
    add("gather index_select", {"0 dim 1"});
    add("index_add", {"0 dim 1 2 ; alpha"});
    add("scatter", {"0 dim 1 2|value"});
    add("scatter_add", {"0 dim 1 2"});
    add("scatter_reduce", {"0 dim 1 2 reduce ; include_self"});
    add("layer_norm", {"0 normalized_shape 1 2 ; eps", kFunctional});
    add("cross_entropy", {"0 1 2 ; reduction ignore_index label_smoothing", kFunctional});
    add("conv2d", {"0 1 2 ; stride padding dilation groups", kFunctional});
    add("max_pool2d", {"0 kernel_size ; stride padding dilation ceil_mode", kFunctional});
    add("avg_pool2d", {"0 kernel_size ; stride padding ceil_mode count_include_pad", kFunctional});
    return all;
  }();
  const auto found = rows.find(step.op->name);
  if (found == rows.end()) throw CannotExport("libtorch's exporter lacks " + step.op->spelling());
  return found->second;
}

bool is_one_of(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

class Speller {
 public:
  Speller(const Step& step, Api api, Code& code)
      : step_(step), op_(step.op->name), args_(step.args()), api_(api), code_(code) {}

  std::vector<std::string> arguments() {
    std::vector<std::string> words;
    std::size_t needed = 0;
    bool is_optional = false;
    for (const std::string_view key : split(row_of(step_).arguments, ' ')) {
      is_optional = is_optional || key == ";";
      if (key == ";" || is_left_out(key)) continue;
      const bool is_needed = !is_optional || is_given(key) || picks_overload(key) ||
                             (api_ == Api::script && args_.has(key));
      if (api_ != Api::cpp && !is_needed) continue;
      words.push_back((api_ != Api::cpp && is_optional ? std::string(key) + "=" : "") + spell(key));
      if (is_needed) needed = words.size();
    }
    words.resize(needed);
    return words;
  }

 private:
  bool is_given(std::string_view key) const {
    return std::ranges::count(step_.instruction.attributes, key, &Attribute::key) > 0;
  }

  /// The overload that the line means has no such argument.
  bool is_left_out(std::string_view key) const {
    if (key == "rounding_mode") return args_.word(key) == "none";
    return op_ == "prod" && !args_.has("dim") && (key == "dim" || key == "keepdim");
  }

  /// Without this argument, the call would go to another overload than the adapter's.
  bool picks_overload(std::string_view key) const {
    if (op_ == "sort") return key == "stable" || api_ == Api::cpp;
    if (op_ == "var") return key != "keepdim" || api_ == Api::cpp;
    if (op_ == "clamp") return api_ == Api::cpp;
    const bool is_bare =
        step_.instruction.attributes.empty() && step_.form == Form::plain && api_ != Api::script;
    if (!is_one_of(op_, "sum mean") || is_bare) return false;
    return key == "dim" || (key == "keepdim" && api_ == Api::cpp && !args_.has("dim"));
  }

  std::string spell(std::string_view key) {
    if (key == "*") {
      const std::vector<std::string> ids = ids_of(step_.operands);
      return fmt::format(fmt::runtime(api_ == Api::cpp ? "{{{}}}" : "[{}]"), joined(ids, ", "));
    }
    if (key[0] > '9') return attribute(key);
    const auto index = static_cast<std::size_t>(key[0] - '0');
    if (index < step_.operands.size()) return step_[index].id;
    if (key.size() == 1) return api_ == Api::cpp ? "{}" : "None";
    std::string value = number(args_.scalar(key.substr(2)));
    // Their `out=` overloads for a number are generated ones, which Python never calls.
    if (api_ != Api::cpp || step_.form != Form::out ||
        !is_one_of(op_, "add sub mul div floor_divide"))
      return value;
    code_.include("<ATen/ScalarOps.h>");
    return fmt::format("at::native::wrapped_scalar_tensor({})", value);
  }

  std::string attribute(std::string_view key) {
    if (key == "correction") return correction();
    const Parameter::Type type =
        std::ranges::find(step_.op->parameters, key, &Parameter::key)->type;
    const bool is_list = type == Parameter::Type::ints;
    if (!args_.has(key) && (!is_list || is_one_of(op_, "sum mean var")))
      return api_ == Api::cpp ? "c10::nullopt" : "None";
    if (type == Parameter::Type::dtype) return dtype_in(api_, args_.dtype(key));
    if (type == Parameter::Type::word) return word(key);
    if (!is_list) return number(args_.scalar(key));
    const Ints list = op_.ends_with("2d") && args_.has(key) ? args_.pair(key) : args_.ints(key);
    if (list.size() == 1 && is_one_of(op_, "squeeze prod")) return number(list[0]);
    // Two zeros would also make a string.
    if (api_ == Api::cpp && op_ == "conv2d" && key == "padding")
      return "at::IntArrayRef" + literal(list, code_);
    return list_in(api_, list, code_);
  }

  // A bare number would be taken for `unbiased`.
  std::string correction() {
    const Scalar value = args_.has("correction") ? args_.scalar("correction")
                                                 : Scalar(std::int64_t{args_.flag("unbiased")});
    if (api_ != Api::cpp) return number(value);
    return fmt::format("c10::optional<{}>({})",
                       std::holds_alternative<double>(value) ? "double" : "int64_t", number(value));
  }

  std::string word(std::string_view key) const {
    const std::string& text = args_.word(key);
    if (key != "reduction" || api_ == Api::python) return quoted(text);
    const std::size_t index = text == "none" ? 0 : text == "mean" ? 1 : 2;
    if (api_ == Api::script) return std::to_string(index);
    return std::string("at::Reduction::") + std::array{"None", "Mean", "Sum"}[index];
  }

  std::string number(const Scalar& value) {
    if (api_ != Api::script) return literal(value, code_);
    const double* real = std::get_if<double>(&value);
    if (real != nullptr && !std::isfinite(*real))
      return std::isnan(*real) ? "float(\"nan\")" : fmt::format("float(\"{}\")", *real);
    Code python(Dialect::python);
    return literal(value, python);
  }

  const Step& step_;
  std::string_view op_;
  Arguments args_;
  Api api_;
  Code& code_;
};

}  // namespace

std::string call_of(const Step& step, Api api, Code& code) {
  std::vector<std::string> words = Speller(step, api, code).arguments();
  std::string name(step.op->name);
  if (name == "cross_entropy" && api != Api::python) name += "_loss";
  std::string_view owner = row_of(step).owner;
  if (step.form == Form::in_place) owner = owner == kFunctional ? "torch.ops.aten." : kMethod;

  if (api == Api::script) {
    owner = "torch.";
  } else if (owner != kMethod && api == Api::cpp) {
    code.include(fmt::format("<ATen/ops/{}.h>", name));
    owner = "at::";
  }
  if (step.form == Form::in_place) name += '_';
  if (step.form == Form::out && api == Api::cpp) {
    name += "_out";
    words.insert(words.begin(), step.destination->id);
  } else if (step.form == Form::out) {
    words.push_back("out=" + step.destination->id);
  }
  if (owner != kMethod) return fmt::format("{}{}({})", owner, name, joined(words, ", "));
  return fmt::format("{}.{}({})", words[0], name, joined(std::span(words).subspan(1), ", "));
}

bool gives_list(const Step& step) { return step.op->max_results > 2; }

std::string assignment_of(const Step& step, Api api, Code& code) {
  const std::vector<std::string> ids = ids_of(step.results);
  if (ids.empty()) return call_of(step, api, code);
  return fmt::format("{}{} = {}", joined(ids, ", "), gives_list(step) && ids.size() == 1 ? "," : "",
                     call_of(step, api, code));
}

std::string dtype_in(Api api, DType dtype) {
  constexpr std::array<std::array<std::string_view, 3>, kDTypes.size()> kNames = {
      {{"at::kHalf", "torch.float16", "5"},
       {"at::kBFloat16", "torch.bfloat16", "15"},
       {"at::kFloat", "torch.float32", "6"},
       {"at::kDouble", "torch.float64", "7"},
       {"at::kInt", "torch.int32", "3"},
       {"at::kLong", "torch.int64", "4"},
       {"at::kByte", "torch.uint8", "0"},
       {"at::kBool", "torch.bool", "11"}}};
  return std::string(kNames[static_cast<std::size_t>(dtype)][static_cast<std::size_t>(api)]);
}

std::string list_in(Api api, const Ints& integers, Code& code) {
  // In TorchScript a bare [] is a list of tensors.
  if (integers.empty()) return api == Api::cpp ? "at::IntArrayRef{}" : "()";
  // A {0} would also make a null pointer, or false.
  if (api == Api::cpp && integers == Ints{0}) return "at::IntArrayRef{0}";
  Code python(Dialect::python);
  return literal(integers, api == Api::cpp ? code : python);
}

}  // namespace strain::fuzz::exporting::libtorch

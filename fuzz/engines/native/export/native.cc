// Strain's own engine, through its public API.

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "fuzz/output/export/backend.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::exporting {
namespace {

/// An op's arguments. A digit is an operand, `1|other` one that an attribute may stand in for, `*`
/// all of them, and `0:` the first after `dtype=`. The rest are attributes, and after a colon comes
/// the enum of a word.
std::string_view arguments_of(const Step& step) {
  static const std::map<std::string_view, std::string_view> rows = [] {
    std::map<std::string_view, std::string_view> all;
    const auto add = [&](std::string_view names, std::string_view arguments) {
      for (const std::string_view name : split(names, ' ')) all.emplace(name, arguments);
    };
    add("view reshape expand", "0 shape");
    add("transpose", "0 dim0 dim1");
    add("permute flip", "0 dims");
    add("slice", "0 dim start end step");
    add("narrow", "0 dim start length");
    add("select", "0 dim index");
    add("squeeze unsqueeze", "0 dim");
    add("chunk", "0 chunks dim");
    add("diagonal", "0 offset dim1 dim2");
    add("unfold", "0 dimension size step");
    add("as_strided", "0 shape stride storage_offset");
    add("detach contiguous clone neg abs sign exp expm1 log log1p sqrt rsqrt reciprocal sin cos "
        "tanh sigmoid relu erf floor ceil round",
        "0");
    add("copy minimum maximum matmul mm bmm", "0 1");
    add("fill", "0 value");
    add("to", "0 dtype");
    add("cat stack", "* dim");
    add("roll", "0 shifts dims");
    add("tril triu", "0 diagonal");
    add("gelu", "0 approximate:Approximate");
    add("add sub", "0 1|other alpha");
    add("mul floor_divide remainder fmod eq ne lt le gt ge", "0 1|other");
    add("div", "0 1|other rounding_mode:RoundingMode");
    add("pow", "0 1|exponent");
    add("where", "0 1 2");
    add("clamp", "0 min max");
    add("masked_fill", "0 1 value");
    add("sum mean prod amax amin logsumexp argmax argmin", "0: dim keepdim");
    add("var", "0 dim correction keepdim");
    add("cumsum softmax log_softmax", "0: dim");
    add("sort", "0 dim descending");
    add("topk", "0 k dim largest");
    add("addmm addmv baddbmm", "0 1 2 beta alpha");
    add("gather index_select", "0 dim 1");
    add("index_add", "0 dim 1 2 alpha");
    add("scatter", "0 dim 1 2|value");
    add("scatter_add", "0 dim 1 2");
    add("scatter_reduce", "0 dim 1 2 reduce:ScatterReduce include_self");
    add("layer_norm", "0 normalized_shape 1 2 eps");
    add("cross_entropy", "0 1 reduction:Reduction ignore_index label_smoothing");
    add("conv2d", "0 1 2 stride padding dilation groups");
    add("max_pool2d", "0 kernel_size stride padding dilation ceil_mode");
    add("avg_pool2d", "0 kernel_size stride padding ceil_mode count_include_pad");
    return all;
  }();
  const auto found = rows.find(step.op->name);
  if (found == rows.end()) throw CannotExport("native's exporter lacks " + step.op->spelling());
  return step.op->name == "squeeze" && !step.args().has("dim") ? "0" : found->second;
}

std::string dtype_of(DType dtype) {
  constexpr std::array kNames = {"F16", "BF16", "F32", "F64", "I32", "I64", "U8", "Bool"};
  return std::string("strain::DType::k") + kNames[static_cast<std::size_t>(dtype)];
}

class Native final : public Backend {
 public:
  using Backend::Backend;

  Traits traits() const override {
    return {.flags = "-std=c++20 -I\"$PREFIX/include\"",
            .libraries = "-L\"$PREFIX/lib\" -lstrain_engine -lfmt -ldl -pthread",
            .refusal = "strain::Error"};
  }

  void begin() override {
    code.include("<strain/strain.h>");
    if (const std::string cpu = script.flag("cpu"); !cpu.empty()) {
      code.statement(fmt::format("strain::set_instruction_set(strain::instruction_set_named({}))",
                                 quoted(cpu)));
    }
  }

  void set_threads(int count) override {
    code.statement(fmt::format("strain::set_num_threads({})", count));
    if (count > 1) code.line("strain::set_grain_size(1);  // Even a tiny tensor is split.");
  }

  void declare(const Step& step) override {
    const Variable& tensor = step.results[0];
    const std::string pointer = buffer(step);
    code.include("<span>");
    const std::string layout =
        fmt::format("{}, {}, {}", dims(tensor.shape), dims(tensor.strides), tensor.offset);
    std::string value =
        fmt::format("strain::borrow(std::as_writable_bytes(std::span({}, size_t({}))), {}, {})",
                    pointer, step.storage.size(), dtype_of(tensor.dtype),
                    is_on_device() ? fmt::format("{{{}}}, {{1}}", step.storage.size()) : layout);
    if (is_on_device()) {
      value = fmt::format(
          "strain::detach(strain::as_strided(strain::to({}, strain::Device::simulated()), {}))",
          value, layout);
    }
    assign(tensor.id, tensor.requires_grad ? "strain::set_requires_grad(" + value + ")" : value);
  }

  void compute(const Step& step) override {
    std::vector<std::string> words;
    for (const std::string_view key : split(arguments_of(step), ' '))
      words.push_back(spell(step, key));
    if (step.form == Form::out) words.push_back("strain::out(" + step.destination->id + ")");
    // An in-place form has no `dtype=`, and the adapter passes on only one that changes nothing.
    if (step.form == Form::in_place) words[0] = step[0].id;
    const std::string call =
        fmt::format("strain::{}{}({})", step.op->name, step.form == Form::in_place ? "_" : "",
                    joined(words, ", "));
    if (step.results.empty()) return code.statement(call);
    if (step.op->max_results == 1) return assign(step.results[0].id, call);
    if (step.op->max_results == 2) {
      return code.statement(
          fmt::format("auto [{}, {}] = {}", step.results[0].id, step.results[1].id, call));
    }
    pieces_ = code.fresh("all_pieces");
    code.declare(pieces_, call);
    for (std::size_t k = 0; k < step.results.size(); ++k) {
      if (step.results[k].is_used) assign(step.results[k].id, fmt::format("{}.at({})", pieces_, k));
    }
  }

  void backward(const Step& step) override {
    code.statement(fmt::format("strain::backward({}, {}, /*retain_graph=*/{})", step[0].id,
                               spell(step, "1"), step.args().flag("retain_graph")));
  }

  void grad(const Step& step) override {
    assign(step.results.at(0).id,
           fmt::format("strain::clone(strain::grad({0}).value_or(strain::zeros({0}.shape(), {1})))",
                       step[0].id, dtype_of(step[0].dtype)));
  }

  void drop(const Variable& tensor) override {
    code.line(fmt::format("{{ strain::Tensor to_drop = std::move({}); }}", tensor.id));
  }

  std::string elements(const Variable& tensor) override {
    const DType read = is_half(tensor.dtype)       ? DType::f32
                       : is_floating(tensor.dtype) ? tensor.dtype
                                                   : DType::i64;
    return fmt::format("strain::to_vector<{}>({})", reading_of(tensor.dtype),
                       read == tensor.dtype ? tensor.id : converted(tensor, read));
  }

  std::string shape(const Variable& tensor) override { return vector_of(tensor.id + ".shape()"); }
  std::string strides(const Variable& tensor) override {
    return vector_of(tensor.id + ".strides()");
  }
  std::string address(const Variable& tensor) override { return tensor.id + ".address()"; }
  std::string dtype_name(const Variable& tensor) override {
    return fmt::format("strain::to_string({}.dtype())", tensor.id);
  }
  std::string name_for(DType dtype) const override { return std::string(name_of(dtype)); }
  std::string result_count() override {
    return pieces_.empty() ? Backend::result_count() : pieces_ + ".size()";
  }

  std::string stored(const Variable& tensor, std::int64_t position, std::int64_t count) override {
    if (is_on_device()) throw CannotExport("a reproducer cannot watch the memory of a device");
    return Backend::stored(tensor, position, count);
  }

 private:
  bool is_on_device() const { return !script.flag("device").empty(); }

  static std::string vector_of(std::string_view dims) {
    return fmt::format("std::vector<int64_t>({0}.begin(), {0}.end())", dims);
  }

  static std::string converted(const Variable& tensor, DType dtype) {
    return fmt::format("strain::to({}, {})", tensor.id, dtype_of(dtype));
  }

  std::string dims(const Ints& integers) {
    return integers.empty() ? "strain::Dims()" : literal(integers, code);
  }

  void assign(std::string_view id, std::string_view value) {
    code.declare(id, value, "strain::Tensor");
  }

  std::string spell(const Step& step, std::string_view key) {
    const Arguments args = step.args();
    if (key == "*") {
      const std::vector<std::string> ids = ids_of(step.operands);
      return "{" + joined(ids, ", ") + "}";
    }
    if (key == "0:" && args.has("dtype")) return converted(step[0], args.dtype("dtype"));
    if (key[0] <= '9') {
      const auto index = static_cast<std::size_t>(key[0] - '0');
      if (index < step.operands.size()) return step[index].id;
      return key.size() == 1 ? "std::nullopt" : literal(args.scalar(key.substr(2)), code);
    }
    if (const std::size_t colon = key.find(':'); colon != std::string_view::npos) {
      std::string word = args.word(key.substr(0, colon));
      word[0] = static_cast<char>(std::toupper(word[0]));
      return fmt::format("strain::{}::k{}", key.substr(colon + 1), word);
    }
    if (key == "correction")
      return literal(Scalar(args.real(args.has(key) ? key : "unbiased")), code);
    const Parameter::Type type = std::ranges::find(step.op->parameters, key, &Parameter::key)->type;
    const bool is_one_dim = key == "dim" && step.op->name == "prod";
    if (type == Parameter::Type::ints || is_one_dim) return dims(args.ints(key));
    if (!args.has(key)) return "std::nullopt";
    return type == Parameter::Type::dtype ? dtype_of(args.dtype(key))
                                          : literal(args.scalar(key), code);
  }

  /// The latest list of results.
  std::string pieces_;
};

EngineInfo promises(const TargetInfo& target) {
  EngineInfo info;
  info.threads = target.sanitizer == "thread" ? 3 : 1;
  return info;
}

const Exporter kNative("native", Dialect::cpp, make_backend<Native>, promises);

}  // namespace
}  // namespace strain::fuzz::exporting

// A whole run is one scripted function, which is rehearsed until the executor has optimised it.

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/engines/libtorch/export/eager.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::exporting::libtorch {
namespace {

constexpr std::string_view kCopy = R"(
at::Tensor deep_copy(const at::Tensor& x) {
  const int64_t stored = x.storage().nbytes() / x.element_size();
  at::Tensor all = x.detach().as_strided({stored}, {1}, 0).clone();
  at::Tensor copy = all.as_strided(x.sizes(), x.strides(), x.storage_offset());
  return copy.detach().requires_grad_(x.requires_grad());
})";

class TorchScript final : public Eager {
 public:
  using Eager::Eager;

  void declare(const Step& step) override {
    Eager::declare(step);
    if (step.is_deferred) inputs_.push_back(step.results[0].id);
  }

  void compute(const Step& step) override {
    if (!step.is_deferred) return Eager::compute(step);
    source_ += "  " + assignment_of(step, Api::script, code) + "\n";
    writes_ = writes_ || step.destination.has_value();
  }

  void drop(const Variable& tensor) override {
    if (!script.is_whole() || is_evaluated_) Eager::drop(tensor);
  }

  void evaluate() override {
    is_evaluated_ = true;
    compile();
    std::vector<std::string> rehearsed = inputs_;
    if (writes_ || script.has_gradients) {
      code.is_python() ? code.include("copy") : code.define(kCopy);
      for (std::string& input : rehearsed)
        input = fmt::format("{}({})", code.is_python() ? "copy.deepcopy" : "deep_copy", input);
    }
    code.comment("The executor optimises a graph once it has profiled it.");
    code.statement(call(rehearsed));
    // The parts that autodiff takes over are graphs of their own, which a second run profiles.
    if (script.has_gradients) code.declare("last_rehearsal", call(rehearsed));
    if (script.outputs.empty()) return code.statement(call(inputs_));
    code.declare("all_outputs", call(inputs_));
    for (std::size_t k = 0; k < script.outputs.size(); ++k)
      assign(script.outputs[k].id, item("all_outputs", k));
  }

  void backward(const Step& step) override {
    const auto root = std::ranges::find(script.outputs, step[0].id, &Variable::id);
    if (root != script.outputs.end())
      backward_from(item("last_rehearsal", root - script.outputs.begin()), step);
    Eager::backward(step);
  }

 private:
  void compile() {
    const std::vector<std::string> outputs = ids_of(script.outputs);
    const std::string source =
        fmt::format("def f({}):\n{}  return {}\n", joined(inputs_, ", "), source_,
                    outputs.empty() ? "None" : "(" + joined(outputs, ", ") + ",)");
    if (code.is_python()) {
      code.define(fmt::format("SOURCE = \"\"\"\n{}\"\"\"", source));
      return code.statement("the_unit = torch.jit.CompilationUnit(SOURCE)");
    }
    code.include("<torch/csrc/jit/api/compilation_unit.h>");
    code.line(
        fmt::format("torch::jit::CompilationUnit the_unit(R\"script(\n{})script\");", source));
  }

  std::string call(const std::vector<std::string>& arguments) const {
    return fmt::format(
        fmt::runtime(code.is_python() ? "the_unit.f({})" : "the_unit.get_function(\"f\")({{{}}})"),
        joined(arguments, ", "));
  }

  std::string item(std::string_view tuple, std::size_t index) const {
    return fmt::format(
        fmt::runtime(code.is_python() ? "{}[{}]" : "{}.toTupleRef().elements()[{}].toTensor()"),
        tuple, index);
  }

  std::vector<std::string> inputs_;
  std::string source_;
  bool writes_ = false;
  bool is_evaluated_ = false;
};

EngineInfo promises(const TargetInfo& /*info*/) {
  EngineInfo info;
  info.runs_whole = true;
  return info;
}

const Exporter kInCpp("torchscript", Dialect::cpp, make_backend<TorchScript>, promises);
const Exporter kInPython("torchscript", Dialect::python, make_backend<TorchScript>, promises);

}  // namespace
}  // namespace strain::fuzz::exporting::libtorch

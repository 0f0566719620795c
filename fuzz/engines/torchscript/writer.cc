// A whole run is one scripted function, which is rehearsed until the executor has optimised it.

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/engines/libtorch/writer.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::libtorch {
namespace {

constexpr std::string_view kCopy = R"(
at::Tensor deep_copy(const at::Tensor& x) {
  const int64_t stored = x.storage().nbytes() / x.element_size();
  at::Tensor all = x.detach().as_strided({stored}, {1}, 0).clone();
  at::Tensor copy = all.as_strided(x.sizes(), x.strides(), x.storage_offset());
  return copy.detach().requires_grad_(x.requires_grad());
})";

class TorchScriptWriter final : public EagerWriter {
 public:
  using EagerWriter::EagerWriter;

  void declare(const Step& step) override {
    EagerWriter::declare(step);
    if (step.is_deferred) inputs_.push_back(step.results[0].id);
  }

  void compute(const Step& step) override {
    if (!step.is_deferred) return EagerWriter::compute(step);
    const std::vector<Handle> names = step.names();
    source_ += script_line(invocation_of(step.call(names)), ids_of(step.results), name_in);
    writes_ = writes_ || step.destination.has_value();
  }

  void drop(const Variable& tensor) override {
    if (!script.is_whole() || is_evaluated_) EagerWriter::drop(tensor);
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
    EagerWriter::backward(step);
  }

 private:
  void compile() {
    const std::string source = script_function(inputs_, source_, ids_of(script.outputs));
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
        fmt::runtime(code.is_python() ? "the_unit.program({})"
                                      : "the_unit.get_function(\"program\")({{{}}})"),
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

const exporting::Exporter kInCpp("torchscript", Dialect::cpp,
                                 exporting::make_writer<TorchScriptWriter>);
const exporting::Exporter kInPython("torchscript", Dialect::python,
                                    exporting::make_writer<TorchScriptWriter>);

}  // namespace
}  // namespace strain::fuzz::libtorch

// TorchScript: a whole program becomes one function, which runs until the profiling executor has
// optimised it. Line by line, it is libtorch.

#include <torch/csrc/jit/api/compilation_unit.h>
#include <torch/version.h>

#include <algorithm>
#include <map>

#include "fuzz/engines/libtorch/dtypes.h"
#include "fuzz/engines/libtorch/eager.h"
#include "fuzz/engines/libtorch/invocation.h"
#include "fuzz/program/derivative.h"

namespace strain::fuzz::libtorch {
namespace {

/// One run of the function, with its inputs and outputs by their numbers in the source.
struct Run {
  /// Under the inputs of a rehearsal.
  std::vector<std::vector<std::byte>> copies;
  std::map<std::size_t, Handle> tensors;
};

/// A whole program. The executor profiles a graph before it optimises it, and the same for each
/// gradient graph, so all that is judged has been rehearsed on copies.
struct Script {
  /// The body of the function, and how many tensors it has. They are numbered from 0.
  std::string lines;
  std::size_t tensors = 0;
  std::map<std::size_t, Buffer> inputs;
  DTypeSet dtypes;
  bool needs_missing_signature = false;
  Run rehearsal;
  Run judged;
};

/// Before version 2, the language lacks two of Python's signatures: a bool as a number, and
/// `floor_divide` by a number with `out=`.
bool needs_missing_signature(const Call& call) {
  if (TORCH_VERSION_MAJOR >= 2) return false;
  for (const char* key :
       {"other", "exponent", "value", "alpha", "beta", "min", "max", "fill_value"}) {
    if (call.arguments.has(key) && std::holds_alternative<bool>(call.arguments.scalar(key)))
      return true;
  }
  return call.op == "floor_divide" && call.form == Form::out && call.operands.size() == 1;
}

/// What a handle of a whole run holds.
struct Variable {
  std::shared_ptr<Script> script;
  std::size_t number;
};

std::size_t number_of(const Handle& handle) {
  return std::any_cast<const Variable&>(handle).number;
}

std::string name_of(std::size_t number) { return "t" + std::to_string(number); }

/// The handle that libtorch knows.
const Handle& computed(const Handle& handle) {
  const auto* variable = std::any_cast<Variable>(&handle);
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the oracle keeps every handle alive.
  return variable == nullptr ? handle : variable->script->judged.tensors.at(variable->number);
}

class TorchScript final : public Eager {
 public:
  EngineInfo info() const override {
    EngineInfo info = Eager::info();
    info.name = "torchscript";
    info.runs_whole = true;
    for (const char* promise : {"takes_huge_tensors", "calls_concurrently"})
      info.promises.push_back({promise, 0});
    return info;
  }

  bool supports(std::string_view op, Form form) const override {
    return order_of(op) == 0 && Eager::supports(op, form);
  }

  void defer() override { deferred_ = std::make_shared<Script>(); }

  Handle wrap(const Buffer& buffer) override {
    if (!deferred_) return Eager::wrap(buffer);
    const std::size_t number = deferred_->tensors++;
    deferred_->inputs.emplace(number, buffer);
    deferred_->dtypes |= only(buffer.layout.dtype);
    deferred_->judged.tensors.emplace(number, Eager::wrap(buffer));
    return Variable{deferred_, number};
  }

  std::vector<Handle> apply(const Call& call) override {
    if (!deferred_) return apply_now(call);
    deferred_->dtypes |= computed_dtypes(call);
    if (needs_missing_signature(call)) deferred_->needs_missing_signature = true;
    const std::size_t count = call.form == Form::plain ? call.results.size() : 0;
    std::vector<Handle> results;
    std::vector<std::string> names;
    for (std::size_t k = 0; k < count; ++k) {
      names.push_back(name_of(deferred_->tensors));
      results.emplace_back(Variable{deferred_, deferred_->tensors++});
    }
    deferred_->lines += script_line(invocation_of(call), names, [](const Handle& handle) {
      return name_of(number_of(handle));
    });
    return results;
  }

  void evaluate(const std::vector<Handle*>& handles) override {
    const std::shared_ptr<Script> script = std::move(deferred_);
    std::vector<std::size_t> outputs;
    for (const Handle* handle : handles) {
      const std::size_t number = number_of(*handle);
      if (script->inputs.count(number) == 0) outputs.push_back(number);
    }
    attempt_whole(script->dtypes);
    const torch::jit::CompilationUnit unit = compiled(*script, outputs);
    auto& function = torch::jit::toGraphFunction(unit.get_function("program"));

    // The parts that autodiff takes over are graphs of their own, which the second run profiles.
    const bool has_gradients =
        std::any_of(script->inputs.begin(), script->inputs.end(),
                    [](const auto& input) { return input.second.requires_grad; });
    const std::size_t rehearsals = torch::jit::getNumProfiledRuns() * (has_gradients ? 2 : 1);
    for (std::size_t k = 0; k < rehearsals; ++k) {
      copy_inputs(*script);
      invoke(function, outputs, script->rehearsal);
    }
    invoke(function, outputs, script->judged);
    if (!function.get_executor().isOptimized())
      throw std::logic_error("the optimiser of TorchScript did not start");
  }

  Description describe(const Handle& handle) override { return Eager::describe(computed(handle)); }
  std::size_t storage_bytes(const Handle& handle) override {
    return Eager::storage_bytes(computed(handle));
  }
  void download(const Handle& handle, void* host, std::size_t bytes) override {
    Eager::download(computed(handle), host, bytes);
  }

  void backward(const Handle& root, const Handle* cotangent, bool retain_graph) override {
    if (cotangent != nullptr) cotangent = &computed(*cotangent);
    if (const auto* variable = std::any_cast<Variable>(&root))
      Eager::backward(variable->script->rehearsal.tensors.at(variable->number), cotangent,
                      retain_graph);
    Eager::backward(computed(root), cotangent, retain_graph);
  }

  std::optional<Handle> grad(const Handle& leaf) override { return Eager::grad(computed(leaf)); }

  Failure classify(const std::exception& error) const override {
    Failure failure = Eager::classify(error);
    // The interpreter puts a traceback before the error.
    constexpr std::string_view kLabel = "\nRuntimeError: ";
    if (const std::size_t label = failure.message.rfind(kLabel); label != std::string::npos)
      failure.message.erase(0, label + kLabel.size());
    // The compiler starts with an empty line.
    failure.message.erase(0, failure.message.find_first_not_of('\n'));
    return failure;
  }

 private:
  static torch::jit::CompilationUnit compiled(const Script& script,
                                              const std::vector<std::size_t>& outputs) try {
    std::vector<std::string> parameters;
    parameters.reserve(script.inputs.size());
    for (const auto& input : script.inputs) parameters.push_back(name_of(input.first));
    std::vector<std::string> returned(outputs.size());
    std::transform(outputs.begin(), outputs.end(), returned.begin(), name_of);
    return torch::jit::CompilationUnit(script_function(parameters, script.lines, returned));
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    for (const char* words :
         {"Arguments for call are not valid", "but instead found type 'bool'"}) {
      if (script.needs_missing_signature && message.find(words) != message.npos)
        throw Unsupported("this TorchScript lacks a signature that Python has");
    }
    throw;
  }

  /// The lines after the first `backward` are outside the function, but may use its tensors.
  std::vector<Handle> apply_now(Call call) {
    for (const Handle*& operand : call.operands) operand = &computed(*operand);
    if (call.out != nullptr) call.out = &computed(*call.out);
    return Eager::apply(call);
  }

  /// Starts a rehearsal afresh, since a line may write to an input. No two inputs share a buffer.
  void copy_inputs(Script& script) {
    Run& rehearsal = script.rehearsal;
    rehearsal.tensors.clear();
    rehearsal.copies.clear();
    for (auto [number, buffer] : script.inputs) {
      const auto* start = static_cast<const std::byte*>(buffer.storage);
      const std::size_t bytes = buffer.elements * c10::elementSize(to_torch(buffer.layout.dtype));
      std::vector<std::byte>& copy = rehearsal.copies.emplace_back(start, start + bytes);
      // Even an empty buffer has an address.
      copy.emplace_back();
      buffer.storage = copy.data();
      rehearsal.tensors.emplace(number, Eager::wrap(buffer));
    }
  }

  /// Runs the function on the tensors of `on`, and adds its outputs to them.
  void invoke(torch::jit::Function& function, const std::vector<std::size_t>& outputs, Run& on) {
    std::vector<Handle> results = run([&] {
      torch::jit::Stack stack;
      for (const auto& input : on.tensors) stack.emplace_back(tensor_of(input.second));
      function.run(stack);
      std::vector<at::Tensor> tensors;
      tensors.reserve(outputs.size());
      for (std::size_t k = 0; k < outputs.size(); ++k)
        tensors.push_back(stack.at(0).toTupleRef().elements().at(k).toTensor());
      return tensors;
    });
    for (std::size_t k = 0; k < outputs.size(); ++k)
      on.tensors.emplace(outputs[k], std::move(results[k]));
  }

  /// The program being written, from `defer` to `evaluate`.
  std::shared_ptr<Script> deferred_;
};

}  // namespace
}  // namespace strain::fuzz::libtorch

std::unique_ptr<strain::fuzz::Adapter> strain::fuzz::make_adapter() {
  return std::make_unique<libtorch::TorchScript>();
}

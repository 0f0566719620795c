// ggml on the CPU or on Vulkan. Each line is a small graph, and a whole run is one graph.

#include <ggml-cpu.h>

#include <algorithm>

#include "fuzz/engines/ggml/contracts.h"
#include "fuzz/engines/ggml/graph.h"
#include "fuzz/engines/ggml/ops.h"

namespace strain::fuzz::ggml {
namespace {

class GgmlAdapter final : public Adapter {
 public:
  EngineInfo info() const override {
    return backend_.is_cpu() ? cpu_info() : vulkan_info(backend_.driver());
  }

  void configure(std::string_view key, std::string_view value) override {
    key == "device" ? backend_.choose(value) : Adapter::configure(key, value);
  }

  bool supports(std::string_view op, Form form) const override {
    const Op* const found = op_named(op);
    return found != nullptr && form != Form::out &&
           found->forms != (form == Form::plain ? Forms::in_place : Forms::plain);
  }

  bool computes_in(std::string_view op, DType dtype) const override {
    const Op* const found = op_named(op);
    const std::vector<DType>& dtypes = found == nullptr ? kEveryDType : found->dtypes;
    return std::find(dtypes.begin(), dtypes.end(), dtype) != dtypes.end();
  }

  Handle wrap(const Buffer& buffer) override {
    const std::shared_ptr<Graph> graph = current_graph();
    ggml_context* const ctx = graph->begin_line(1);
    Node storage = ggml_new_tensor_1d(ctx, type_of(buffer.layout.dtype), buffer.elements);
    storage->data = buffer.storage;
    Node node = graph->end_line({strided({ctx}, storage, buffer.layout)})[0];
    return Tensor{node, buffer.layout.shape.size(), graph};
  }

  std::vector<Handle> apply(const Call& call) override {
    need(!call.results.empty(), "a valid call");
    need(call.results[0].shape.size() <= GGML_MAX_DIMS, "at most four dims");
    const std::shared_ptr<Graph> graph = current_graph();
    ggml_context* const ctx = graph->begin_line(call.operands.size() + call.results.size());
    const Nodes nodes = graph->end_line(op_named(call.op)->build({{ctx}, call, call.arguments}));
    if (call.form == Form::in_place) call.operand<Tensor>(0).node = nodes[0];
    std::vector<Handle> results;
    results.reserve(nodes.size());
    for (std::size_t k = 0; k < nodes.size(); ++k) {
      results.emplace_back(Tensor{nodes[k], call.results[k].shape.size(), graph});
    }
    return results;
  }

  Description describe(const Handle& handle) override {
    const auto& tensor = std::any_cast<const Tensor&>(handle);
    return {storage_of(tensor.node)->data, layout_of(tensor.node, tensor.rank)};
  }

  Failure classify(const std::exception& error) const override {
    return {Failure::Kind::internal, error.what()};
  }

  void set_threads(int count) override { ggml_backend_cpu_set_n_threads(backend_.cpu(), count); }

  void defer() override { graph_ = deferred_ = std::make_shared<Graph>(backend_, arena_, true); }

  void evaluate(const std::vector<Handle*>& outputs) override {
    const std::shared_ptr<Graph> graph = std::move(deferred_);
    Nodes nodes;
    for (const Handle* output : outputs)
      nodes.push_back(std::any_cast<const Tensor&>(*output).node);
    graph->evaluate(nodes);
  }

 private:
  /// A graph lasts as long as any of its tensors.
  std::shared_ptr<Graph> current_graph() {
    std::shared_ptr<Graph> graph = graph_.lock();
    if (!graph) graph_ = graph = std::make_shared<Graph>(backend_, arena_, false);
    return graph;
  }

  Backend backend_;
  Arena arena_;
  std::weak_ptr<Graph> graph_;
  std::shared_ptr<Graph> deferred_;
};

}  // namespace

const Op* op_named(std::string_view name) {
  static const std::map<std::string_view, Op> ops = [] {
    std::map<std::string_view, Op> all;
    for (const auto& family :
         {view_ops(), elementwise_ops(), row_ops(), product_ops(), layer_ops()}) {
      for (const Op& op : family) all.emplace(op.name, op);
    }
    return all;
  }();
  const auto found = ops.find(name);
  return found == ops.end() ? nullptr : &found->second;
}

}  // namespace strain::fuzz::ggml

std::unique_ptr<strain::fuzz::Adapter> strain::fuzz::make_adapter() {
  return std::make_unique<ggml::GgmlAdapter>();
}

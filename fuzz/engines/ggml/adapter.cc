// ggml's CPU backend. Each line is a small graph, and a whole run is one graph.

#include <ggml-cpu.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "fuzz/engines/ggml/graph.h"
#include "fuzz/engines/ggml/ops.h"

namespace strain::fuzz::ggml {
namespace {

Contract ggml_contract() {
  Contract contract;
  // Its functions are libm's, of which glibc's tanhf is the worst with 2 ulps. The vector exp of
  // soft_max is within 1.45358 + 0.5, says ggml-cpu/vec.h.
  contract.function_ulps = 2;
  // It has no way to refuse a call: GGML_ASSERT aborts.
  contract.refuses_invalid = false;
  contract.survives_invalid = false;
  contract.checks_indices = false;
  // Threads share out the rows of a destination, and nothing looks for overlap.
  contract.handles_overlap = false;
  // ggml_round is roundf.
  contract.rounds_ties_away = true;
  // A number is an f32 tensor, and binary-ops.cpp combines a half with one in f32.
  contract.takes_numbers_in_f32 = true;
  return contract;
}

ggml_backend_t start_backend() {
  // Otherwise OpenMP's idle threads spin for 200 ms after each graph.
  setenv("KMP_BLOCKTIME", "0", 0);
  // Without a callback, ggml_abort starts a debugger to print a backtrace.
  ggml_set_abort_callback([](const char* message) { std::fprintf(stderr, "%s\n", message); });
  return ggml_backend_cpu_init();
}

class GgmlAdapter final : public Adapter {
 public:
  EngineInfo info() const override {
    EngineInfo info{"ggml", ggml_version(), ggml_contract()};
    info.runs_whole = true;
    info.dtypes.insert(info.dtypes.end(), {"i8", "i16"});
    // ggml_mul_mat converts its second factor to the `vec_dot_type` of its first.
    info.promises = {{"mixes_factors", 1, "linear"},
                     {"narrows_factors", 1, "linear"},
                     {"narrows_factors", 1, "block_linear"},
                     // With values in f16, ggml_flash_attn_ext keeps its sum in f16 too.
                     {"accumulates_in_f32", 0, "scaled_dot_product_attention"}};
    info.max_rank = GGML_MAX_DIMS;
    // These choose with C's `<` and `>`, and give NaN no place in the order.
    Contract comparing = info.contract;
    comparing.takes_nan = false;
    for (const char* op :
         {"relu", "leaky_relu", "hardsigmoid", "clamp", "argmax", "sort", "topk", "max_pool2d"}) {
      info.op_contracts.emplace(op, comparing);
    }
    return info;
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

  void set_threads(int count) override { ggml_backend_cpu_set_n_threads(backend_.get(), count); }

  void defer() override {
    graph_ = deferred_ = std::make_shared<Graph>(backend_.get(), arena_, true);
  }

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
    if (!graph) graph_ = graph = std::make_shared<Graph>(backend_.get(), arena_, false);
    return graph;
  }

  std::unique_ptr<ggml_backend, decltype(&ggml_backend_free)> backend_{start_backend(),
                                                                       ggml_backend_free};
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

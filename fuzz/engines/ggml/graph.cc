#include "fuzz/engines/ggml/graph.h"

#include <new>
#include <optional>

#include "fuzz/engines/ggml/transfer.h"

namespace strain::fuzz::ggml {

ggml_context* Graph::begin_line(std::size_t tensors) {
  line_nodes_ = 12 + 6 * tensors;
  all_nodes_ += line_nodes_;
  const ggml_init_params params = {line_nodes_ * ggml_tensor_overhead(), nullptr, true};
  return contexts_.emplace_back(ggml_init(params), ggml_free).get();
}

Nodes Graph::end_line(Nodes results) {
  if (deferred_) {
    pending_.insert(pending_.end(), results.begin(), results.end());
    return results;
  }
  ggml_context* const ctx = contexts_.back().get();
  for (Node node = ggml_get_first_tensor(ctx); node; node = ggml_get_next_tensor(ctx, node)) {
    backend_.need_support(node);
    if (node->data != nullptr) continue;
    // Against a guard page, a kernel that overruns its result crashes at once.
    node->data = node->view_src != nullptr
                     ? static_cast<std::byte*>(node->view_src->data) + node->view_offs
                     : arena_.allocate(stored_elements(node), dtype_of(node->type));
  }
  compute(build(results, line_nodes_), false);
  contexts_.pop_back();
  // These are leaves, so a later line does not compute this one again.
  for (Node& result : results) result = ggml_view_tensor(ctx, result);
  return results;
}

void Graph::evaluate(const Nodes& outputs) {
  deferred_ = false;
  if (pending_.empty()) return;
  for (Node output : outputs) ggml_set_output(output);
  compute(build(pending_, all_nodes_), true);
}

// The graph is in a new context.
ggml_cgraph* Graph::build(const Nodes& results, std::size_t nodes) {
  const ggml_init_params params = {ggml_graph_overhead_custom(nodes, false), nullptr, true};
  ggml_context* const ctx = contexts_.emplace_back(ggml_init(params), ggml_free).get();
  ggml_cgraph* const graph = ggml_new_graph_custom(ctx, nodes, false);
  for (Node result : results) ggml_build_forward_expand(graph, result);
  return graph;
}

void Graph::compute(ggml_cgraph* graph, bool plans_memory) {
  std::optional<Transfer> transfer;
  if (!backend_.is_cpu()) transfer.emplace(backend_, graph);
  if (plans_memory) {
    if (!transfer) allocator_.reset(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
    ggml_gallocr_t planner = transfer ? backend_.planner() : allocator_.get();
    if (!ggml_gallocr_reserve(planner, graph) || !ggml_gallocr_alloc_graph(planner, graph))
      throw std::bad_alloc();
  }
  if (!transfer) return compute_graph(backend_.cpu(), graph);
  transfer->compute();
  transfer->finish(arena_);
}

}  // namespace strain::fuzz::ggml

#include "fuzz/engines/ggml/graph.h"

#include <new>

namespace strain::fuzz::ggml {
namespace {

std::int64_t stored_elements(Node node) {
  return ggml_is_quantized(node->type) ? static_cast<std::int64_t>(ggml_nbytes(node))
                                       : ggml_nelements(node);
}

}  // namespace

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
    if (node->data != nullptr) continue;
    need(node->op == GGML_OP_NONE || ggml_backend_supports_op(backend_, node),
         "the backend's support");
    // Against a guard page, a kernel that overruns its result crashes at once.
    node->data = node->view_src != nullptr
                     ? static_cast<std::byte*>(node->view_src->data) + node->view_offs
                     : arena_.allocate(stored_elements(node), dtype_of(node->type));
  }
  compute(build(results, line_nodes_));
  contexts_.pop_back();
  // These are leaves, so a later line does not compute this one again.
  for (Node& result : results) result = ggml_view_tensor(ctx, result);
  return results;
}

void Graph::evaluate(const Nodes& outputs) {
  deferred_ = false;
  if (pending_.empty()) return;
  for (Node output : outputs) ggml_set_output(output);
  ggml_cgraph* const graph = build(pending_, all_nodes_);
  allocator_.reset(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend_)));
  if (!ggml_gallocr_alloc_graph(allocator_.get(), graph)) throw std::bad_alloc();
  compute(graph);
}

// The graph is in a new context.
ggml_cgraph* Graph::build(const Nodes& results, std::size_t nodes) {
  const ggml_init_params params = {ggml_graph_overhead_custom(nodes, false), nullptr, true};
  ggml_context* const ctx = contexts_.emplace_back(ggml_init(params), ggml_free).get();
  ggml_cgraph* const graph = ggml_new_graph_custom(ctx, nodes, false);
  for (Node result : results) ggml_build_forward_expand(graph, result);
  return graph;
}

void Graph::compute(ggml_cgraph* graph) {
  const ggml_status status = ggml_backend_graph_compute(backend_, graph);
  if (status != GGML_STATUS_SUCCESS) throw std::runtime_error(ggml_status_to_string(status));
}

}  // namespace strain::fuzz::ggml

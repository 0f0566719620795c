#include "fuzz/engines/ggml/transfer.h"

#include <algorithm>
#include <deque>
#include <span>

namespace strain::fuzz::ggml {
namespace {

std::span<Node> nodes_of(ggml_cgraph* graph) {
  return {ggml_graph_nodes(graph), static_cast<std::size_t>(ggml_graph_n_nodes(graph))};
}

bool is_custom(Node node) { return node->op == GGML_OP_CUSTOM; }

/// Computes these nodes alone, and not their sources.
void compute_nodes(ggml_backend_t backend, std::span<Node> nodes) {
  if (nodes.empty()) return;
  const std::unique_ptr<ggml_context, decltype(&ggml_free)> ctx(
      ggml_init({ggml_graph_overhead_custom(nodes.size(), false), nullptr, true}), ggml_free);
  ggml_cgraph* const part = ggml_new_graph_custom(ctx.get(), nodes.size(), false);
  for (Node node : nodes) ggml_graph_add_node(part, node);
  compute_graph(backend, part);
}

}  // namespace

Transfer::Transfer(Backend& backend, ggml_cgraph* graph) : backend_(backend), graph_(graph) {
  for (Node node : nodes_of(graph)) {
    add(node);
    for (Node source : node->src) {
      if (source != nullptr) add(source);
    }
  }
  const std::size_t alignment = ggml_backend_get_alignment(backend.chosen());
  const auto room_for = [&](Node storage) {
    return (ggml_nbytes(storage) / alignment + 1) * alignment;
  };
  std::size_t bytes = alignment;
  for (const auto& [storage, host] : storages_) bytes += host != nullptr ? room_for(storage) : 0;
  ggml_backend_buffer_t buffer = backend.scratch(bytes);
  auto* next = static_cast<std::byte*>(ggml_backend_buffer_get_base(buffer));
  for (const auto& [storage, host] : storages_) {
    if (host == nullptr) continue;
    storage->data = nullptr;
    ggml_backend_tensor_alloc(buffer, storage, next);
    ggml_backend_tensor_set(storage, host, 0, ggml_nbytes(storage));
    next += room_for(storage);
  }
  follow_storages();
}

void Transfer::add(Node node) {
  if (node->view_src != nullptr) views_.insert(node);
  storages_.emplace(storage_of(node), storage_of(node)->data);
}

void Transfer::follow_storages() const {
  for (Node view : views_) {
    if (view->view_src->data == nullptr) continue;
    view->buffer = view->view_src->buffer;
    view->data = static_cast<std::byte*>(view->view_src->data) + view->view_offs;
  }
}

void Transfer::compute() const {
  const std::span<Node> nodes = nodes_of(graph_);
  // A part of a graph lacks the counts of uses that ggml needs to fuse nodes.
  if (std::ranges::none_of(nodes, is_custom)) return compute_graph(backend_.chosen(), graph_);
  for (auto first = nodes.begin(); first != nodes.end();) {
    const auto custom = std::find_if(first, nodes.end(), is_custom);
    compute_nodes(backend_.chosen(), {first, custom});
    if (custom == nodes.end()) return;
    compute_on_cpu(*custom);
    first = custom + 1;
  }
}

void Transfer::compute_on_cpu(Node node) const {
  std::deque<std::pair<ggml_tensor, std::vector<std::byte>>> copies;
  const auto on_host = [&](Node original) {
    auto& [copy, bytes] = copies.emplace_back(*original, ggml_nbytes(original) + 1);
    ggml_backend_tensor_get(original, bytes.data(), 0, ggml_nbytes(original));
    copy.data = bytes.data();
    copy.buffer = nullptr;
    return &copy;
  };
  Node result = on_host(node);
  for (Node& source : result->src) {
    if (source != nullptr) source = on_host(source);
  }
  compute_nodes(backend_.cpu(), {&result, 1});
  ggml_backend_tensor_set(node, result->data, 0, ggml_nbytes(node));
}

void Transfer::finish(Arena& arena) {
  for (auto& [storage, host] : storages_) {
    if (host == nullptr) host = arena.allocate(stored_elements(storage), dtype_of(storage->type));
    // The allocator gives no memory to a graph of empty tensors.
    if (storage->data != nullptr) ggml_backend_tensor_get(storage, host, 0, ggml_nbytes(storage));
    storage->data = host;
    storage->buffer = nullptr;
  }
  follow_storages();
}

}  // namespace strain::fuzz::ggml

#pragma once

// The functions that a reproducer defines where it needs them.

#include <string_view>

namespace strain::fuzz::ggml {

inline constexpr std::string_view kHalf = R"(struct Half_{0} {{
  Half_{0}(float value = 0) : bits(ggml_fp32_to_{0}(value)) {{}}
  operator float() const {{ return ggml_{0}_to_fp32(bits); }}
  ggml_{0}_t bits;
}};)";

inline constexpr std::string_view kElementAt = R"(// Element i, counting along axis 0 first.
template <typename T>
T& element_at(const ggml_tensor* t, int64_t i) {
  char* address = static_cast<char*>(t->data);
  for (int axis = 0; axis < 4; i /= t->ne[axis++]) address += i % t->ne[axis] * t->nb[axis];
  return *reinterpret_cast<T*>(address);
})";

inline constexpr std::string_view kElementsOf = R"(template <typename T, typename Read = T>
std::vector<Read> elements_of(const ggml_tensor* t) {
  std::vector<Read> all;
  for (int64_t i = 0; i < ggml_nelements(t); ++i) all.push_back(element_at<T>(t, i));
  return all;
})";

inline constexpr std::string_view kConvertIndices =
    R"(// ggml has no conversion between I32 and I64.
template <typename From, typename To>
void convert_indices(ggml_tensor* y, int thread, int, void*) {
  for (int64_t i = 0; thread == 0 && i < ggml_nelements(y); ++i) {
    element_at<To>(y, i) = element_at<From>(y->src[0], i);
  }
})";

inline constexpr std::string_view kPickValues =
    R"(// Reads each row of src[0] at the indices in src[1].
void pick_values(ggml_tensor* y, int thread, int, void*) {
  const int64_t width = y->src[0]->ne[0];
  for (int64_t i = 0; thread == 0 && i < ggml_nelements(y); ++i) {
    const int32_t k = element_at<int32_t>(y->src[1], i);
    element_at<float>(y, i) =
        k >= 0 && k < width ? element_at<float>(y->src[0], i / y->ne[0] * width + k) : NAN;
  }
})";

inline constexpr std::string_view kCopyBytes =
    R"(// Fills a quantised tensor with the bytes of src[0].
void copy_bytes(ggml_tensor* y, int thread, int, void*) {
  for (int64_t i = 0; thread == 0 && i < ggml_nelements(y->src[0]); ++i) {
    static_cast<int8_t*>(y->data)[i] = element_at<int8_t>(y->src[0], i);
  }
})";

inline constexpr std::string_view kGuardResults =
    R"(// Ends each result just before a page that cannot be touched, so that an overrun crashes at once.
void guard_results(ggml_context* ctx) {
  const size_t page = sysconf(_SC_PAGESIZE);
  for (ggml_tensor* t = ggml_get_first_tensor(ctx); t; t = ggml_get_next_tensor(ctx, t)) {
    if (t->view_src) t->data = static_cast<char*>(t->view_src->data) + t->view_offs;
    if (t->data) continue;
    const size_t bytes = (ggml_nbytes(t) / page + 1) * page;
    void* pages = mmap(nullptr, bytes + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, bytes, PROT_READ | PROT_WRITE);
    t->data = static_cast<char*>(pages) + bytes - ggml_nbytes(t);
  }
})";

inline constexpr std::string_view kComputeOn =
    R"(// Copies all tensors to the device, computes the graph there, and copies them back.
void compute_on(ggml_backend_t device, ggml_context* ctx, ggml_cgraph* graph,
                ggml_gallocr_t planner = nullptr) {
  std::vector<std::pair<ggml_tensor*, void*>> storages;
  std::vector<ggml_tensor*> views;
  for (ggml_tensor* t = ggml_get_first_tensor(ctx); t; t = ggml_get_next_tensor(ctx, t)) {
    t->view_src ? views.push_back(t) : storages.push_back({t, t->data});
  }
  const auto follow_storages = [&] {
    for (ggml_tensor* t : views) {
      t->buffer = t->view_src->buffer;
      if (t->view_src->data) t->data = static_cast<char*>(t->view_src->data) + t->view_offs;
    }
  };
  for (auto [t, host] : storages) {
    if (!host) continue;
    ggml_backend_buffer_t buffer = ggml_backend_alloc_buffer(device, ggml_nbytes(t) + 256);
    t->data = nullptr;
    ggml_backend_tensor_alloc(buffer, t, ggml_backend_buffer_get_base(buffer));
    ggml_backend_tensor_set(t, host, 0, ggml_nbytes(t));
  }
  follow_storages();
  if (planner) ggml_gallocr_alloc_graph(planner, graph);
  ggml_backend_graph_compute(device, graph);
  for (auto [t, host] : storages) {
    if (!t->data) continue;
    if (!host) host = malloc(ggml_nbytes(t) + 1);
    ggml_backend_tensor_get(t, host, 0, ggml_nbytes(t));
    t->data = host;
    t->buffer = nullptr;
  }
  follow_storages();
})";

inline constexpr std::string_view kComputeEach =
    R"(// Only the CPU runs a custom node, so each node is a graph of its own.
void compute_each(ggml_backend_t device, ggml_context* ctx, ggml_cgraph* graph) {
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
    ggml_cgraph* one = ggml_new_graph_custom(ctx, 1, false);
    ggml_graph_add_node(one, ggml_graph_node(graph, i));
    if (ggml_graph_node(one, 0)->op == GGML_OP_CUSTOM) {
      ggml_graph_compute_with_ctx(ctx, one, 1);
    } else {
      compute_on(device, ctx, one);
    }
  }
})";

}  // namespace strain::fuzz::ggml

#pragma once

#include <ggml-alloc.h>
#include <ggml-backend.h>

#include <memory>
#include <string>

namespace strain::fuzz::ggml {

/// Where graphs are computed: ggml's CPU backend, or a Vulkan device beside it.
class Backend {
 public:
  Backend();

  /// Takes the value of `--device`. Throws Unsupported if there is no such device.
  void choose(std::string_view device);
  bool is_cpu() const { return vulkan_ == nullptr; }
  ggml_backend_t chosen() const { return is_cpu() ? cpu() : vulkan_.get(); }
  ggml_backend_t cpu() const { return cpu_.get(); }
  /// Throws Unsupported if the backend says that it lacks the node's op, or would abort on it.
  void need_support(const ggml_tensor* node) const;
  /// The Vulkan device and its driver, as ggml names them.
  const std::string& driver() const { return driver_; }

  /// Device memory of at least that size, and ggml's graph allocator. Both serve one graph at a
  /// time. Their memory is never freed, since lavapipe 22.3 reads the buffers of earlier graphs.
  ggml_backend_buffer_t scratch(std::size_t bytes);
  ggml_gallocr_t planner();

 private:
  using Owned = std::unique_ptr<ggml_backend, decltype(&ggml_backend_free)>;

  Owned cpu_;
  Owned vulkan_{nullptr, ggml_backend_free};
  std::string driver_;
  ggml_backend_buffer_t scratch_ = nullptr;
  ggml_gallocr_t planner_ = nullptr;
};

/// Throws if ggml says that it failed.
void compute_graph(ggml_backend_t backend, ggml_cgraph* graph);

/// The N of "vulkan:N", which is 0 for "vulkan". Throws Unsupported for any other name.
std::string vulkan_index(std::string_view device);

}  // namespace strain::fuzz::ggml

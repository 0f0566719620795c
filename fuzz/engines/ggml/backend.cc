#include "fuzz/engines/ggml/backend.h"

#include <dlfcn.h>
#include <ggml-cpu.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <regex>

#include "fuzz/engines/ggml/nodes.h"

namespace strain::fuzz::ggml {
namespace {

constexpr std::size_t kLeastBuffer = 16 << 20;

/// The ops whose shaders are told an offset. The others assert that there is none left over.
constexpr std::array kTakeAnyOffset = {
    GGML_OP_VIEW,     GGML_OP_RESHAPE, GGML_OP_PERMUTE,  GGML_OP_TRANSPOSE,   GGML_OP_DUP,
    GGML_OP_CPY,      GGML_OP_CONT,    GGML_OP_SCALE,    GGML_OP_SQR,         GGML_OP_SQRT,
    GGML_OP_SIN,      GGML_OP_COS,     GGML_OP_LOG,      GGML_OP_TRI,         GGML_OP_CLAMP,
    GGML_OP_PAD,      GGML_OP_ROLL,    GGML_OP_REPEAT,   GGML_OP_REPEAT_BACK, GGML_OP_ADD,
    GGML_OP_SUB,      GGML_OP_MUL,     GGML_OP_DIV,      GGML_OP_CONCAT,      GGML_OP_RMS_NORM,
    GGML_OP_SET_ROWS, GGML_OP_SUM,     GGML_OP_SUM_ROWS, GGML_OP_MEAN,        GGML_OP_CUMSUM,
    GGML_OP_UPSCALE};

ggml_backend_t start_cpu() {
  // Otherwise OpenMP's idle threads spin for 200 ms after each graph.
  setenv("KMP_BLOCKTIME", "0", 0);
  // Without a callback, ggml_abort starts a debugger to print a backtrace.
  ggml_set_abort_callback([](const char* message) { std::fprintf(stderr, "%s\n", message); });
  return ggml_backend_cpu_init();
}

/// The library is large, so only a run on Vulkan loads it.
ggml_backend_reg_t vulkan_registry() {
  void* const library = dlopen("libggml-vulkan.so", RTLD_NOW);
  void* const entry = library != nullptr ? dlsym(library, "ggml_backend_vk_reg") : nullptr;
  if (entry == nullptr)
    throw Unsupported(std::string("this build of ggml has no Vulkan backend: ") + dlerror());
  return reinterpret_cast<ggml_backend_reg_t (*)()>(entry)();
}

}  // namespace

void compute_graph(ggml_backend_t backend, ggml_cgraph* graph) {
  const ggml_status status = ggml_backend_graph_compute(backend, graph);
  if (status != GGML_STATUS_SUCCESS) throw std::runtime_error(ggml_status_to_string(status));
}

std::string vulkan_index(std::string_view device) {
  std::match_results<std::string_view::const_iterator> parts;
  if (!std::regex_match(device.begin(), device.end(), parts,
                        std::regex(R"(vulkan(?::(\d{1,2}))?)")))
    throw Unsupported("ggml has no device '" + std::string(device) +
                      "'; choose cpu, vulkan or vulkan:N");
  return parts[1].matched ? parts.str(1) : "0";
}

Backend::Backend() : cpu_(start_cpu(), ggml_backend_free) {}

void Backend::need_support(const ggml_tensor* node) const {
  if (node->op == GGML_OP_NONE || node->op == GGML_OP_CUSTOM) return;
  need(ggml_backend_supports_op(chosen(), node), "the backend's support");
  if (is_cpu()) return;
  const bool copies =
      node->op == GGML_OP_DUP || node->op == GGML_OP_CPY || node->op == GGML_OP_CONT;
  need(!copies || ggml_type_size(node->type) <= 4, "a dtype of 16 or 32 bits to copy on Vulkan");
  if (std::ranges::count(kTakeAnyOffset, node->op) > 0) return;
  const auto is_aligned = [&](const ggml_tensor* tensor) {
    return tensor == nullptr || tensor->view_offs % ggml_backend_get_alignment(chosen()) == 0;
  };
  need(is_aligned(node) && std::ranges::all_of(node->src, is_aligned),
       "a view whose offset Vulkan can bind");
}

ggml_backend_buffer_t Backend::scratch(std::size_t bytes) {
  if (scratch_ == nullptr || ggml_backend_buffer_get_size(scratch_) < bytes)
    scratch_ = ggml_backend_alloc_buffer(chosen(), std::max(std::bit_ceil(bytes), kLeastBuffer));
  if (scratch_ == nullptr) throw std::bad_alloc();
  return scratch_;
}

ggml_gallocr_t Backend::planner() {
  if (planner_ != nullptr) return planner_;
  planner_ = ggml_gallocr_new(ggml_backend_get_default_buffer_type(chosen()));
  // It would free a buffer that it has outgrown.
  const std::unique_ptr<ggml_context, decltype(&ggml_free)> ctx(
      ggml_init({ggml_graph_overhead() + 2 * ggml_tensor_overhead(), nullptr, true}), ggml_free);
  ggml_cgraph* const graph = ggml_new_graph(ctx.get());
  ggml_build_forward_expand(
      graph, ggml_dup(ctx.get(), ggml_new_tensor_1d(ctx.get(), GGML_TYPE_I8, kLeastBuffer)));
  if (!ggml_gallocr_reserve(planner_, graph)) throw std::bad_alloc();
  return planner_;
}

void Backend::choose(std::string_view device) {
  // Left to itself, ggml passes over a driver that runs on the CPU. Vulkan lists GPUs first.
  setenv("GGML_VK_VISIBLE_DEVICES", vulkan_index(device).c_str(), 1);
  std::string log;
  const auto keep = [](ggml_log_level /*level*/, const char* text, void* to) {
    *static_cast<std::string*>(to) += text;
  };
  ggml_log_set(keep, &log);
  const std::shared_ptr<void> log_as_before(nullptr, [](void*) { ggml_log_set(nullptr, nullptr); });
  ggml_backend_reg_t registry = vulkan_registry();
  if (registry == nullptr || ggml_backend_reg_dev_count(registry) == 0) {
    throw Unsupported("Vulkan has no device " + vulkan_index(device) +
                      "; with no GPU, install Mesa's lavapipe (mesa-vulkan-drivers)");
  }
  ggml_backend_dev_t found = ggml_backend_reg_dev_get(registry, 0);
  vulkan_.reset(ggml_backend_dev_init(found, nullptr));
  if (vulkan_ == nullptr) throw std::runtime_error("ggml could not start Vulkan: " + log);
  driver_ = ggml_backend_dev_description(found);
  // Only the log has the driver's name, in brackets after the device's.
  if (std::smatch name; std::regex_search(log, name, std::regex(R"(\(([^()]+)\) \|)")))
    driver_ += ", driver " + name.str(1);
}

}  // namespace strain::fuzz::ggml

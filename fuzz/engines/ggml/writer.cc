// Reproducers for ggml. All lines go into one graph, in the order of the program.

#include <fmt/core.h>

#include "fuzz/engines/ggml/backend.h"
#include "fuzz/engines/ggml/helpers.h"
#include "fuzz/engines/ggml/nodes.h"
#include "fuzz/engines/ggml/translation.h"
#include "fuzz/output/export/writer.h"
#include "fuzz/program/text.h"

namespace strain::fuzz::ggml {
namespace {

using exporting::Step;
using exporting::Variable;

class GgmlWriter final : public exporting::Writer {
 public:
  using Writer::Writer;

  exporting::Build build() const override {
    return {.flags = R"(-std=c++17 -I"$PREFIX/include")",
            .libraries =
                fmt::format(R"(-L"$PREFIX/lib" -Wl,-rpath,"$PREFIX/lib" {}-lggml-cpu -lggml-base)",
                            is_on_vulkan() ? "-lggml-vulkan " : "")};
  }

  void begin() override {
    code.include("<ggml-cpu.h>");
    code.include("<cmath>");
    backend_ = code.fresh("backend");
    ctx_ = code.fresh("ctx");
    graph_ = code.fresh("graph");
    // The check may add a view for each node, and a node takes less than 512 bytes.
    const auto [made, results] = translation_.size();
    const std::size_t nodes = 2 * made;
    const std::size_t bytes = 512 * nodes + (allocates() ? 2 * results : 0);
    if (is_on_vulkan()) {
      for (const char* header : {"<cstdlib>", "<ggml-alloc.h>", "<ggml-vulkan.h>", "<vector>"})
        code.include(header);
      code.define(kComputeOn);
      write(R"(setenv("GGML_VK_VISIBLE_DEVICES", "{}", 1))", vulkan_index(script.flag("device")));
    }
    write("ggml_backend_t {} = ggml_backend_{}", backend_,
          is_on_vulkan() ? "vk_init(0)" : "cpu_init()");
    write("ggml_context* {} = ggml_init({{{} << 20, nullptr, /*no_alloc=*/{}}})", ctx_,
          bytes >> 30 == 0 ? std::to_string(2 + (bytes >> 20))
                           : fmt::format("size_t{{{}}}", 2 + (bytes >> 20)),
          !allocates());
    write("ggml_cgraph* {} = {}", graph_,
          nodes <= 2048 ? fmt::format("ggml_new_graph({})", ctx_)
                        : fmt::format("ggml_new_graph_custom({}, {}, false)", ctx_, nodes));
  }

  void end() override {
    if (!allocator_.empty()) write("ggml_gallocr_free({})", allocator_);
    write("ggml_free({})", ctx_);
    write("ggml_backend_free({})", backend_);
  }

  void set_threads(int count) override {
    if (!is_on_vulkan()) write("ggml_backend_cpu_set_n_threads({}, {})", backend_, count);
  }

  void declare(const Step& step) override {
    const std::string& id = step.results[0].id;
    Node node = nodes_[id] = translation_.of(step).results[0];
    Node storage = storage_of(node);
    if (translation_.uses(storage) == 0) return;
    const std::string data = buffer(step, is_half(dtype_of(node->type)) ? element(node) : "");
    name(storage, storage == node ? id : code.fresh(id + "_storage"), call(storage));
    write("{}->data = {}", names_[storage], data);
    if (storage != node) name(node, id, call(node));
  }

  void compute(const Step& step) override {
    const Translation::Made& made = translation_.of(step);
    for (std::size_t k = 0; k < step.operands.size(); ++k) {
      if (names_.contains(made.operands[k])) names_[made.operands[k]] = step[k].id;
    }
    for (std::size_t k = 0; k < made.results.size(); ++k) {
      Node node = made.results[k];
      if (node == nullptr) continue;
      const Variable& result = step.destination ? *step.destination : step.results[k];
      const std::string text = names_.contains(node) ? names_[node] : call(node);
      write("{}{} = {}", step.destination ? "" : "ggml_tensor* ", result.id, text);
      names_[node] = result.id;
      nodes_[result.id] = node;
      // Otherwise the graph finds the node through the line that takes it.
      if (keeps_order() || !script.operands.contains(result.id)) {
        write("ggml_build_forward_expand({}, {})", graph_, result.id);
      }
      has_work_ = has_work_ || node->view_src == nullptr || step.destination;
    }
    if (&step == &script.steps.back() && !step.is_deferred) compute_graph();
  }

  void evaluate() override {
    code.include("<ggml-alloc.h>");
    for (const Variable& output : script.outputs) write("ggml_set_output({})", output.id);
    allocator_ = code.fresh("graph_allocator");
    write("ggml_gallocr_t {} = ggml_gallocr_new(ggml_backend_get_default_buffer_type({}))",
          allocator_, backend_);
    if (is_on_vulkan() && has_custom_nodes_) lacks("plan a graph with custom nodes for a device");
    if (is_on_vulkan())
      return write("compute_on({}, {}, {}, {})", backend_, ctx_, graph_, allocator_);
    write("ggml_gallocr_alloc_graph({}, {})", allocator_, graph_);
    write("ggml_backend_graph_compute({}, {})", backend_, graph_);
  }

  std::string elements(const Variable& tensor) override {
    const std::string stored = element(nodes_.at(tensor.id));
    const std::string_view read = exporting::reading_of(tensor.dtype);
    code.include("<vector>");
    code.define(kElementAt);
    code.define(kElementsOf);
    return fmt::format("elements_of<{}{}{}>({})", stored, stored == read ? "" : ", ",
                       stored == read ? "" : read, tensor.id);
  }

  std::string shape(const Variable& tensor) override { return each_dim(tensor, "{0}->ne[{1}]"); }

  std::string strides(const Variable& tensor) override {
    return each_dim(tensor, "int64_t({0}->nb[{1}] / ggml_element_size({0}))");
  }

  std::string address(const Variable& tensor) override { return tensor.id + "->data"; }

  // The check reads memory before the last line too, so the lines up to there must have run.
  std::string stored(const Variable& tensor, std::int64_t position, std::int64_t count) override {
    if (has_work_ && !script.is_whole()) {
      compute_graph();
      write("ggml_graph_clear({})", graph_);
      for (const Variable& operand : script.steps.back().operands) {
        write("{0} = ggml_view_tensor({1}, {0})", operand.id, ctx_);
      }
    }
    const std::string start =
        fmt::format("static_cast<{}*>({}->data)", element(nodes_.at(tensor.id)), tensor.id);
    const std::int64_t first = position - tensor.offset;
    return fmt::format("std::vector<{0}>({1} + {2}, {1} + {3})",
                       exporting::reading_of(tensor.dtype), start, first, first + count);
  }

 private:
  template <typename... Values>
  void write(fmt::format_string<Values...> statement, Values&&... values) {
    code.statement(fmt::format(statement, std::forward<Values>(values)...));
  }

  bool is_on_vulkan() const { return !script.flag("device").empty(); }
  /// A context that allocates would also allocate the whole of a huge tensor.
  bool guards_results() const {
    const auto is_huge = [](const Step& step) { return step.zeros > 0; };
    return (script.needs_guard || std::ranges::any_of(script.steps, is_huge)) && !is_on_vulkan();
  }
  /// Whether the context holds the results.
  bool allocates() const { return !script.is_whole() && !guards_results(); }

  bool keeps_order() const {
    return script.is_whole() || translation_.writes_in_place() ||
           script.exhibit.finding.kind == Kind::stray_write;
  }

  void compute_graph() {
    if (guards_results()) {
      code.include("<sys/mman.h>");
      code.include("<unistd.h>");
      code.define(kGuardResults);
      write("guard_results({})", ctx_);
    }
    if (is_on_vulkan()) {
      if (has_custom_nodes_) code.define(kComputeEach);
      write("compute_{}({}, {}, {})", has_custom_nodes_ ? "each" : "on", backend_, ctx_, graph_);
    } else {
      write("ggml_backend_graph_compute({}, {})", backend_, graph_);
    }
    has_work_ = false;
  }

  static std::string each_dim(const Variable& tensor, std::string_view pattern) {
    std::vector<std::string> parts;
    for (std::int64_t axis = tensor.rank(); axis-- > 0;) {
      parts.push_back(fmt::format(fmt::runtime(pattern), tensor.id, axis));
    }
    return fmt::format("std::vector<int64_t>{{{}}}", joined(parts, ", "));
  }

  /// The C++ type of the node's elements.
  std::string element(Node node) {
    if (!is_half(dtype_of(node->type)))
      return std::string(exporting::holder_of(dtype_of(node->type)));
    const std::string half = node->type == GGML_TYPE_F16 ? "fp16" : "bf16";
    code.define(fmt::format(kHalf, half));
    return "Half_" + half;
  }

  const std::string& name(Node node, const std::string& id, const std::string& text) {
    write("ggml_tensor* {} = {}", id, text);
    return names_[node] = id;
  }

  /// A node as an argument. It is written in place unless it is long, or named again.
  std::string expression(Node node) {
    if (node == nullptr) return "nullptr";
    if (names_.contains(node)) return names_[node];
    const Written& made = translation_.call_of(node);
    if (node->type == GGML_TYPE_I32 && node->data != nullptr && node->view_src == nullptr) {
      const auto* const first = static_cast<const std::int32_t*>(node->data);
      const std::vector<Real> indices(first, first + ggml_nelements(node));
      return constant(node, "row_indices", call(node),
                      exporting::literal(indices, DType::i32, code));
    }
    if (made.function == "ggml_new_f32" && !allocates()) {
      return constant(node, "one_number",
                      fmt::format("ggml_new_tensor_1d({}, GGML_TYPE_F32, 1)", ctx_),
                      "{" + std::get<std::string>(made.arguments[0]) + "}");
    }
    std::string text = call(node);
    if (text.size() <= 48 && translation_.uses(node) == 1) return text;
    return name(node, code.fresh(made.function.substr(sizeof "ggml") + "_node"), text);
  }

  std::string constant(Node node, std::string_view hint, const std::string& text,
                       const std::string& values) {
    const std::string id = code.fresh(hint);
    const std::string data = code.fresh(id + "_data");
    code.include("<vector>");
    write("std::vector<{}> {} = {}", element(node), data, values);
    name(node, id, text);
    write("{}->data = {}.data()", id, data);
    return id;
  }

  std::string call(Node node) {
    std::vector<std::string> parts;
    const Written& made = translation_.call_of(node);
    for (const Argument& each : made.arguments) {
      const Node* operand = std::get_if<Node>(&each);
      parts.push_back(operand != nullptr ? expression(*operand) : std::get<std::string>(each));
    }
    if (made.kernel != nullptr) return custom_call(node, parts);
    return fmt::format("{}({}, {})", made.function, ctx_, joined(parts, ", "));
  }

  std::string custom_call(Node node, const std::vector<std::string>& sources) {
    has_custom_nodes_ = true;
    code.define(kElementAt);
    const bool is_blocks = ggml_is_quantized(node->type);
    code.define(is_blocks                     ? kCopyBytes
                : node->type == GGML_TYPE_F32 ? kPickValues
                                              : kConvertIndices);
    const std::string kernel =
        is_blocks ? "copy_bytes"
        : node->type == GGML_TYPE_F32
            ? "pick_values"
            : fmt::format("convert_indices<{}, {}>", element(node->src[0]), element(node));
    const std::string list = code.fresh("custom_sources");
    write("ggml_tensor* {}[] = {{{}}}", list, joined(sources, ", "));
    return fmt::format("ggml_custom_4d({}, {}, {}, {}, {}, {}, {}, {}, {}, 1, nullptr)", ctx_,
                       std::get<std::string>(argument(node->type)), node->ne[0], node->ne[1],
                       node->ne[2], node->ne[3], list, sources.size(), kernel);
  }

  Translation translation_{script};
  /// The graph has lines that have not run, other than views.
  bool has_work_ = false;
  bool has_custom_nodes_ = false;
  /// The identifiers of the reproducer.
  std::string backend_;
  std::string ctx_;
  std::string graph_;
  std::string allocator_;
  std::map<Node, std::string> names_;
  /// By Variable::id.
  std::map<std::string, Node> nodes_;
};

const exporting::Exporter kGgml("ggml", Dialect::cpp, exporting::make_writer<GgmlWriter>);

}  // namespace
}  // namespace strain::fuzz::ggml

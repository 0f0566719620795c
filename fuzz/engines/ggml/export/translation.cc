#include "fuzz/engines/ggml/export/translation.h"

#include "fuzz/engines/ggml/ops.h"
#include "fuzz/ops/statements.h"

namespace strain::fuzz::ggml {
namespace {

using exporting::Step;
using exporting::Variable;

const Op& op_named(std::string_view name) {
  static const std::array families = {view_ops(), elementwise_ops(), row_ops(), product_ops()};
  for (const std::vector<Op>& family : families) {
    const auto found = std::ranges::find(family, name, &Op::name);
    if (found != family.end()) return *found;
  }
  throw Unsupported("ggml has no " + std::string(name));
}

bool only_rearranges(Node node) {
  return node->function == "ggml_permute" || node->function == "ggml_transpose" ||
         node->function.starts_with("ggml_reshape");
}

Node& source_of(Node view) { return std::get<Node>(view->arguments[0]); }

bool is_witness(const exporting::Script& script, const Variable& tensor) {
  return script.witness && script.witness->id == tensor.id;
}

}  // namespace

Translation::Translation(const exporting::Script& script) : script_(script) {
  for (const Step& step : script.steps) {
    if (step.op->role == Role::create) made_[&step] = declare(step);
    if (step.op->role == Role::compute) made_[&step] = compute(step);
    writes_in_place_ = writes_in_place_ || step.form == Form::in_place;
  }
  if (!script.is_whole() && !writes_in_place_) fold_indices();
  const bool checks_every_result =
      !script.witness && script.exhibit.finding.kind.starts_with("wrong-");
  for (auto& [step, made] : made_) {
    if (!script.is_whole() && !checks_every_result) simplify(*step);
    const bool is_input = step->op->role == Role::create;
    if (is_input && !is_witness(script, step->results[0])) continue;
    for (Node result : made.results) use(result);
  }
}

std::size_t Translation::bytes() {
  std::size_t bytes = 0;
  for (ggml_tensor& node : context_.tensors) {
    if (node.view_src == nullptr) bytes += node.nb[3] * node.ne[3];
  }
  return bytes;
}

Translation::Made Translation::declare(const Step& step) {
  const Layout layout = declared_layout(step.args());
  const Size elements = std::ssize(step.storage);
  Node storage = ggml_new_tensor(&context_, type_of(layout.dtype), 1, &elements);
  if (layout.dtype == DType::i64) {
    storage->data = indices_.emplace_back(step.storage.begin(), step.storage.end()).data();
  }
  Node node = strided(&context_, storage, layout);
  // A view of all the storage, with the strides of a new tensor, is written as one.
  Node dense = ggml_new_tensor(&context_, node->type, GGML_MAX_DIMS, node->ne);
  if (std::ranges::equal(node->nb, dense->nb) && ggml_nelements(node) == elements) {
    dense->data = storage->data;
    node = dense;
  }
  handles_[step.results[0].id] = Tensor{node, layout.shape.size(), nullptr};
  return {{}, {node}};
}

Translation::Made Translation::compute(const Step& step) {
  need(!step.meant.empty(), "a valid call");
  Call call{step.op->name, step.form, {}, nullptr, step.args(), step.meant, step.compute};
  Made made;
  for (const Variable& operand : step.operands) {
    call.operands.push_back(&handles_.at(operand.id));
    made.operands.push_back(call.operand<Tensor>(made.operands.size()).node);
  }
  made.results = op_named(call.op).build({&context_, call, call.arguments});
  if (step.form == Form::in_place) call.operand<Tensor>(0).node = made.results[0];
  for (std::size_t k = 0; k < step.results.size(); ++k) {
    handles_[step.results[k].id] = Tensor{made.results[k], step.meant[k].shape.size(), nullptr};
  }
  return made;
}

// Indices that the program declares are given to ggml as i32 from the start.
void Translation::fold_indices() {
  ggml_context spare;
  for (ggml_tensor& node : context_.tensors) {
    const bool narrows = node.kernel != nullptr && node.type == GGML_TYPE_I32;
    if (!narrows || node.src[0]->data == nullptr) continue;
    Node folded = ggml_new_tensor(&spare, node.type, GGML_MAX_DIMS, node.ne);
    node.data = folded->data = narrow_indices_.emplace_back(ggml_nelements(&node) + 1).data();
    node.kernel(&node, 0, 1, nullptr);
    node = *folded;
  }
}

// Indices that no later line takes stay i32, and values that nothing reads are not looked up.
void Translation::simplify(const Step& step) {
  std::vector<Node>& results = made_[&step].results;
  for (std::size_t k = 0; step.op->picks && k < step.results.size(); ++k) {
    const Variable& result = step.results[k];
    if (script_.operands.contains(result.id)) continue;
    if (result.dtype != DType::i64) {
      if (!is_witness(script_, result)) results[k] = nullptr;
    } else if (k > 0 && results[0] != nullptr && !is_witness(script_, result)) {
      results[k] = nullptr;
    } else {
      Node* link = &results[k];
      for (; only_rearranges(*link); link = &source_of(*link)) (*link)->type = GGML_TYPE_I32;
      *link = (*link)->src[0];
    }
  }
}

void Translation::use(Node node) {
  if (node == nullptr || uses_[node]++ > 0) return;
  for (const Argument& argument : node->arguments) {
    if (const Node* operand = std::get_if<Node>(&argument)) use(*operand);
  }
}

}  // namespace strain::fuzz::ggml

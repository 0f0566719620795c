#include "fuzz/engines/ggml/translation.h"

#include "fuzz/engines/ggml/ops.h"
#include "fuzz/ops/statements.h"

namespace strain::fuzz::ggml {
namespace {

using exporting::Step;
using exporting::Variable;

ggml_context* context_for(const exporting::Script& script) {
  std::size_t nodes = 1;
  for (const Step& step : script.steps)
    nodes += 16 + 12 * (step.operands.size() + step.meant.size());
  return ggml_init({nodes * ggml_tensor_overhead(), nullptr, true});
}

bool only_rearranges(Node node) {
  return node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE ||
         node->op == GGML_OP_RESHAPE;
}

bool is_witness(const exporting::Script& script, const Variable& tensor) {
  return script.witness && script.witness->id == tensor.id;
}

}  // namespace

Translation::Translation(const exporting::Script& script)
    : script_(script), own_(context_for(script), ggml_free) {
  for (const Step& step : script.steps) {
    if (step.op->role == Role::create) made_[&step] = declare(step);
    if (step.op->role == Role::compute) made_[&step] = compute(step);
    writes_in_place_ = writes_in_place_ || step.form == Form::in_place;
  }
  if (!script.is_whole() && !writes_in_place_) fold_indices();
  const bool checks_every_result = !script.witness && is_of_form(script.exhibit.finding.kind);
  for (auto& [step, made] : made_) {
    if (!script.is_whole() && !checks_every_result && !has_died_) simplify(*step);
    const bool is_input = step->op->role == Role::create;
    if (is_input && !is_witness(script, step->results[0])) continue;
    for (Node result : made.results) use(result);
  }
}

std::pair<std::size_t, std::size_t> Translation::size() const {
  std::size_t nodes = 0;
  std::size_t bytes = 0;
  for (Node node = ggml_get_first_tensor(ctx_.own); node;
       node = ggml_get_next_tensor(ctx_.own, node)) {
    ++nodes;
    if (node->view_src == nullptr) bytes += ggml_nbytes(node);
  }
  return {nodes, bytes};
}

Node Translation::new_tensor(ggml_type type, const std::int64_t* ne) {
  return GGML(new_tensor_4d)(ctx_, type, ne[0], ne[1], ne[2], ne[3]);
}

Translation::Made Translation::declare(const Step& step) {
  const Layout layout = declared_layout(step.args());
  const std::int64_t elements = step.stored();
  Node storage = GGML(new_tensor_1d)(ctx_, type_of(layout.dtype), elements);
  if (layout.dtype == DType::i64) {
    storage->data = indices_.emplace_back(step.storage.begin(), step.storage.end()).data();
  }
  Node node = strided(ctx_, storage, layout);
  // A view of all the storage, with the strides of a new tensor, is written as one.
  Node dense = new_tensor(node->type, node->ne);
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
  try {
    need(op_named(call.op) != nullptr, "another op");
    made.results = op_named(call.op)->build({ctx_, call, call.arguments});
  } catch (const Log::Died& died) {
    // The reproducer ends in the same call.
    made.results.assign(step.meant.size(), died.node);
    has_died_ = true;
  }
  if (step.form == Form::in_place) call.operand<Tensor>(0).node = made.results[0];
  for (std::size_t k = 0; k < step.results.size(); ++k) {
    handles_[step.results[k].id] = Tensor{made.results[k], step.meant[k].shape.size(), nullptr};
  }
  return made;
}

// Indices that the program declares are given to ggml as i32 from the start.
void Translation::fold_indices() {
  for (auto& [node, call] : log_.calls) {
    const bool narrows = call.kernel != nullptr && node->type == GGML_TYPE_I32;
    if (!narrows || node->src[0]->data == nullptr) continue;
    node->data = narrow_indices_.emplace_back(ggml_nelements(node) + 1).data();
    call.kernel(node, 0, 1, nullptr);
    call = call_of(new_tensor(node->type, node->ne));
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
      while (only_rearranges(*link)) {
        (*link)->type = GGML_TYPE_I32;
        link = &std::get<Node>(log_.calls.at(*link).arguments[0]);
      }
      *link = (*link)->src[0];
    }
  }
}

void Translation::use(Node node) {
  if (node == nullptr || uses_[node]++ > 0) return;
  for (const Argument& argument : call_of(node).arguments) {
    if (const Node* operand = std::get_if<Node>(&argument)) use(*operand);
  }
}

}  // namespace strain::fuzz::ggml

#include "fuzz/output/export/script.h"

#include <algorithm>
#include <map>

#include "fuzz/ops/check.h"
#include "fuzz/ops/statements.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/oracle/whole.h"
#include "fuzz/oracle/whole_only.h"
#include "fuzz/output/export/huge_steps.h"

namespace strain::fuzz::exporting {
namespace {

Variable variable_of(std::string id, const Tensor& tensor) {
  Ints strides = tensor.strides;
  if (strides.size() != tensor.shape.size()) {
    strides = contiguous_strides(tensor.shape);
    for (std::size_t dim = 0; dim < strides.size() && tensor.count() > 0; ++dim) {
      if (tensor.shape[dim] > 1)
        strides[dim] = tensor.positions[strides[dim]] - tensor.positions[0];
    }
  }
  return {.id = std::move(id),
          .dtype = tensor.dtype,
          .shape = tensor.shape,
          .strides = std::move(strides),
          .offset = tensor.count() > 0 ? tensor.positions[0] : 0,
          .requires_grad = tensor.requires_grad(),
          .is_declared = tensor.is_declared};
}

/// The line's result `index` as the engine had it, or as the model would if it has no `note`.
Tensor result_of(const Scope& scope, const Line& line, const Plan& plan, std::size_t index,
                 const TensorNote* note) {
  const Result& result = plan.results[index];
  const bool is_value = line.op.role == Role::compute && scope.gives_values(line);
  const bool has_layout = note != nullptr && !is_value &&
                          note->strides.size() == result.shape.size() &&
                          std::ranges::all_of(note->strides, [](auto step) { return step >= 0; });
  const bool keeps_place =
      !has_layout || result.positions.empty() ||
      strided_positions(result.shape, note->strides, result.positions[0]) == result.positions;
  const bool is_view = plan.aliasing == Aliasing::view ||
                       (plan.aliasing == Aliasing::either && !is_value && keeps_place);
  const Layout layout = {result.dtype, result.shape,
                         has_layout ? note->strides : contiguous_strides(result.shape)};
  Tensor tensor =
      is_view ? Scope::view_result(line, plan, index) : Scope::fresh_result(line, plan, layout);
  if (note != nullptr) tensor.strides = note->strides;
  return tensor;
}

/// The finding knows more than the plan: the engine's contract, and the data.
Answer answer_to(const Finding& finding, const Line& line, const Plan& plan) {
  if (finding.answer) return *finding.answer;
  const bool may_be_refused_for_data =
      finding.kind == Kind::stray_write && (line.op.indexes || line.op.divides);
  return plan.legality == Legality::valid && !may_be_refused_for_data ? Answer::result
                                                                      : Answer::result_or_refusal;
}

class Walk {
 public:
  Walk(Script& script, const EngineInfo& engine)
      : script_(script), finding_(script.exhibit.finding), scope_(engine) {
    for (const LineNote& note : script.exhibit.notes) notes_[note.line] = &note;
    // Only a whole run blames a line that has passed.
    is_whole_ = engine.runs_only_whole ||
                (engine.runs_whole && (finding_.line == 0 || notes_.contains(finding_.line)));
    is_whole_ = is_whole_ || script.is_concurrent();
    is_deferring_ = is_whole_ && !script.is_concurrent();
  }

  void run(const Program& program) {
    for (const Instruction& instruction : program) {
      if (finding_.line > 0 && instruction.line > finding_.line) break;
      if (!take(instruction)) scope_.forget_results(instruction);
    }
    if (is_deferring_) end_deferral();
    if (script_.steps.empty())
      throw std::runtime_error("no line of the program reached the engine");
    if (!script_.witness) find_witness();
    if (script_.is_whole()) choose_outputs();
    if (finding_.what == kUnwrittenElement || finding_.what == kUnrepeatedValue) repeat();
  }

 private:
  /// Whether the line's results are in the scope now.
  bool take(const Instruction& instruction) {
    const auto noted = notes_.find(instruction.line);
    const LineNote* note = noted == notes_.end() ? nullptr : noted->second;
    const bool is_blamed = instruction.line == finding_.line && !is_whole_;
    if (is_blamed) note = nullptr;
    if (note != nullptr && !note->was_tried()) return false;
    const std::optional<Line> line = scope_.resolve(instruction);
    if (!line) return false;
    const Role role = line->op.role;
    const Plan plan = scope_.judge(*line);

    const bool has_run =
        note == nullptr ||
        (line->op.max_results == 0 ? note->outcome == "passed" || note->why == kAwaitsWholeRun
                                   : !note->results.empty());
    if (!has_run && (is_whole_ || role == Role::grad || role == Role::create)) return false;
    if (is_deferring_ && is_of_gradients(role)) end_deferral();

    Step step = step_of(*line, plan);
    if (is_blamed) {
      step.answer = answer_to(finding_, *line, plan);
      if (finding_.kind == Kind::stray_write) find_witness();
    } else if (!has_run) {
      step.answer = Answer::refusal;
    }
    script_.plan = plan;
    const bool gives = step.answer != Answer::refusal &&
                       (plan.has_result() || note != nullptr || plan.settled != Settled::nothing);
    if (gives) commit(*line, plan, note, step);
    if (is_blamed && finding_.witness && !script_.witness) {
      const auto result = static_cast<std::size_t>(finding_.witness->result);
      script_.witness = result < step.results.size() ? step.results[result] : step.destination;
    }
    script_.steps.push_back(std::move(step));
    const Step& added = script_.steps.back();
    if (gives && role == Role::create && script_.engine.contract.takes_huge_tensors &&
        !instruction.results.empty() && scope_.find(instruction.results[0])->storage->is_huge()) {
      variables_.at(instruction.results[0]) = spread_out(added, script_.steps, identifiers_);
    }
    if (gives && plan.lead > 0) {
      const bool is_checked = is_blamed && finding_.witness;
      lengthen_result(script_.steps.back(), plan.lead);
      if (is_checked) script_.witness = take_last_rows(script_.steps, plan.lead, identifiers_);
    }
    return gives;
  }

  Step step_of(const Line& line, const Plan& plan) const {
    const Instruction& instruction = line.instruction;
    Step step{.instruction = instruction, .op = &line.op, .form = line.form};
    for (const std::string& name : instruction.operands)
      step.operands.push_back(variables_.at(name));
    if (line.form != Form::plain)
      step.destination = line.form == Form::out ? variables_.at(instruction.out) : step[0];
    step.compute = filed_dtype(line, plan);
    step.answer = plan.legality == Legality::valid ? Answer::result : Answer::result_or_refusal;
    step.is_deferred = is_deferring_;
    return step;
  }

  void commit(const Line& line, const Plan& plan, const LineNote* note, Step& step) {
    const std::vector<std::string>& names = line.instruction.results;
    std::vector<Tensor> results;
    for (std::size_t k = 0; k < plan.results.size(); ++k) {
      if (plan.has_result()) step.meant.push_back({plan.results[k].dtype, plan.results[k].shape});
      if (line.destination != nullptr) break;
      const bool is_noted = note != nullptr && k < note->results.size();
      results.push_back(
          line.op.role == Role::create
              ? create(line, plan, step)
              : result_of(scope_, line, plan, k, is_noted ? &note->results[k] : nullptr));
      step.results.push_back(
          variable_of(identifiers_.fresh(k < names.size() ? names[k] : "result"), results[k]));
    }
    if (line.op.role == Role::create) step.results[0].offset = declared_layout(line.args).offset;
    scope_.commit(line, plan, std::move(results));
    for (std::size_t k = 0; k < names.size(); ++k) {
      if (k < step.results.size()) variables_.insert_or_assign(names[k], step.results[k]);
      if (step.destination) variables_.insert_or_assign(names[k], *step.destination);
    }
  }

  Tensor create(const Line& line, const Plan& plan, Step& step) {
    Tensor tensor = declare(line, plan, arena_);
    step.storage.reserve(tensor.storage->elements);
    for (std::int64_t position = 0; position < tensor.storage->elements; ++position)
      step.storage.push_back(load(tensor.storage->shadow.data(), position, tensor.dtype));
    arena_.reset();
    return tensor;
  }

  void repeat() {
    Step again = script_.steps.back();
    for (Variable& result : again.results) result.id = identifiers_.fresh("again");
    if (again.destination) {
      Step other = *std::ranges::find_if(script_.steps, [&](const Step& step) {
        return step.op->role == Role::create && step.results[0].id == again.destination->id;
      });
      for (Real& element : other.storage) element = element == 1 ? 0 : 1;
      again.destination->id = other.results[0].id = identifiers_.fresh("again");
      script_.steps.push_back(std::move(other));
    }
    script_.repeated = again.destination ? *again.destination : again.results.at(0);
    script_.steps.push_back(std::move(again));
  }

  void end_deferral() {
    is_deferring_ = false;
    script_.deferred = script_.steps.size();
    for (const auto& [name, tensor] : scope_.tensors()) alive_.emplace(name, variables_.at(name));
  }

  void find_witness() {
    const std::string name = finding_.witness ? finding_.witness->name : finding_.tensor;
    if (scope_.find(name) != nullptr) script_.witness = variables_.at(name);
    if (scope_.find(finding_.partner) != nullptr) script_.partner = variables_.at(finding_.partner);
  }

  void choose_outputs() {
    std::vector<const Instruction*> lines;
    lines.reserve(script_.steps.size());
    for (const Step& step : script_.steps) lines.push_back(&step.instruction);
    const std::span<const Instruction* const> all(lines);
    const std::set<std::string> names =
        outputs_of(all.first(script_.deferred), all.subspan(script_.deferred), finding_.way);
    std::set<std::string> kept;
    for (const auto& [name, variable] : alive_) {
      if (names.contains(name) && !variable.is_declared && kept.insert(variable.id).second)
        script_.outputs.push_back(variable);
    }
    for (const Step& step : std::span(script_.steps).first(script_.deferred)) {
      for (const Variable& result : step.results) {
        if (!result.is_declared && !kept.contains(result.id)) script_.released.push_back(result);
      }
    }
  }

  Script& script_;
  const Finding& finding_;
  Scope scope_;
  Arena arena_;
  Identifiers identifiers_;
  std::map<int, const LineNote*> notes_;
  /// By the program's names: the latest of each, and those that the deferred lines leave.
  std::map<std::string, Variable> variables_;
  std::map<std::string, Variable> alive_;
  bool is_whole_ = false;
  bool is_deferring_ = false;
};

/// A `drop` must not take a tensor that is still used under another name.
void mark_uses(Script& script) {
  std::set<std::string> used;
  for (const Variable& output : script.outputs) used.insert(output.id);
  if (script.witness) used.insert(script.witness->id);
  if (script.partner) used.insert(script.partner->id);
  if (script.repeated) used.insert(script.repeated->id);
  for (const Variable& result : script.steps.back().results) used.insert(result.id);
  std::set<std::string> dropped;
  std::vector<Step> kept;
  for (std::size_t k = script.steps.size(); k-- > 0;) {
    Step& step = script.steps[k];
    if (step.op->role == Role::drop &&
        (used.contains(step[0].id) || !dropped.insert(step[0].id).second)) {
      if (k < script.deferred) --script.deferred;
      continue;
    }
    for (const Variable& operand : step.operands) used.insert(operand.id);
    if (step.destination) used.insert(step.destination->id);
    for (Variable& result : step.results) result.is_used = used.contains(result.id);
    kept.push_back(std::move(step));
  }
  script.steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(script.released, [&](const Variable& each) { return dropped.contains(each.id); });
}

void index_steps(Script& script) {
  for (std::size_t k = 0; k < script.steps.size(); ++k) {
    const Step& step = script.steps[k];
    for (const Variable& result : step.results) {
      script.makers.emplace(result.id, k);
      if (step.op->role == Role::create && result.requires_grad) script.has_gradients = true;
    }
    if (step.op->role != Role::compute) continue;
    for (const Variable& operand : step.operands) script.operands.insert(operand.id);
  }
}

void choose_memory(Script& script) {
  const Finding& finding = script.exhibit.finding;
  script.needs_guard = script.needs_dirty_heap = finding.has_bad_address();
  // With nothing to read, a kernel may leave its result or its own state unset.
  const auto is_empty = [](const Variable& operand) { return operand.count() == 0; };
  if (std::ranges::any_of(script.steps.back().operands, is_empty) &&
      (finding.witness || finding.kind == Kind::crash))
    script.needs_dirty_heap = true;
  if (script.repeated) script.needs_dirty_heap = true;
  if (!finding.witness) return;
  for (const Witness::Element& element : finding.witness->elements) {
    if (!element.is_wrong) continue;
    if (element.position < 0) script.needs_guard = true;
    const bool is_all_ones = element.got == "nan" || element.got == "-1" || element.got == "255";
    if (is_all_ones && element.index >= 0) script.needs_dirty_heap = true;
  }
}

}  // namespace

std::vector<std::string> ids_of(const std::vector<Variable>& tensors) {
  std::vector<std::string> ids;
  ids.reserve(tensors.size());
  for (const Variable& tensor : tensors) ids.push_back(tensor.id);
  return ids;
}

bool Step::is_plain() const {
  const Variable& tensor = results.at(0);
  return tensor.offset == 0 && tensor.strides == contiguous_strides(tensor.shape) &&
         stored() == tensor.count();
}

Call Step::call(const std::vector<Handle>& handles) const {
  Call line{op->name, form,  {},     form == Form::out ? &handles.back() : nullptr,
            args(),   meant, compute};
  for (std::size_t k = 0; k < operands.size(); ++k) line.operands.push_back(&handles[k]);
  return line;
}

std::vector<Handle> Step::names() const {
  std::vector<Variable> tensors = operands;
  if (form == Form::out) tensors.push_back(destination.value());
  std::vector<Handle> handles;
  handles.reserve(tensors.size());
  for (const Variable& each : tensors)
    handles.emplace_back(Named{each.id, {each.dtype, each.shape, each.strides, each.offset}});
  return handles;
}

Script script_of(const Exhibit& exhibit, const ExportedEngine& engine) {
  Script script{exhibit, engine.adapter.info(), engine.settings};
  Walk(script, script.engine).run(load_program(exhibit.finding.input));
  mark_uses(script);
  index_steps(script);
  choose_memory(script);
  return script;
}

}  // namespace strain::fuzz::exporting

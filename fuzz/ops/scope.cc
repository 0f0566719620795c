#include "fuzz/ops/scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "fuzz/ops/huge.h"
#include "fuzz/ops/table.h"
#include "fuzz/program/limits.h"

namespace strain::fuzz {
namespace {

void judge_destination_dtype(const Line& line, Plan& plan) {
  const DType held = line.destination->dtype;
  const DType given = plan.results[0].dtype;
  if (held == given) return;
  // Elsewhere, engines let the destination's dtype change what is computed.
  undecided_unless(line.op.family == Family::unary || line.op.family == Family::binary,
                   "the destination has another dtype than the result");
  refuse_unless(category_of(held) >= category_of(given),
                "the destination's dtype cannot hold the result");
  if (line.form == Form::out)
    plan.allow_refusal("the destination has another dtype than the result");
}

void judge_destination(const Line& line, const Contract& contract, Plan& plan) {
  const Tensor& destination = *line.destination;
  if (destination.shape != plan.results[0].shape) {
    const bool resizes = line.form == Form::out && !contract.refuses_misshapen_out;
    throw Illegal{resizes ? Legality::off_limits : Legality::must_refuse,
                  "the destination's shape is not the result's"};
  }
  judge_destination_dtype(line, plan);
  if (repeats(destination.positions)) {
    constexpr std::string_view kReason = "the destination overlaps itself";
    undecided_unless(
        plan.uniform_result ? !line.any_requires_grad() : contract.refuses_self_overlap, kReason);
    refuse_unless(plan.uniform_result, kReason);
    plan.allow_refusal(kReason);
  }
  // Engines may judge overlap by the span of memory, and not by each element.
  for (std::size_t k = line.form == Form::in_place ? 1 : 0; k < line.operands.size(); ++k) {
    const bool same_tensor = line.operands[k] == line.destination && line.op.elementwise;
    if (line[k].storage == destination.storage && !same_tensor) {
      plan.allow_refusal("the destination shares its storage with an operand");
    }
  }
}

void judge_f8(const Line& line, const Plan& plan) {
  const auto holds_f8 = [](const Tensor* tensor) {
    return tensor != nullptr && is_f8(tensor->dtype);
  };
  if (!is_f8(plan.compute) && !holds_f8(line.destination) &&
      std::ranges::none_of(line.operands, holds_f8))
    return;
  if (line.any_requires_grad()) throw Illegal{Legality::off_limits, "an f8 has no gradient"};
  undecided_unless(line.op.dtypes.has(DType::f8e4m3), "the op is not defined for an f8");
}

/// Whether the destination, or an operand over its storage, is not dense.
bool shares_sparsely(const Line& line) {
  if (line.destination == nullptr) return false;
  return !is_dense(line.destination->positions) ||
         std::ranges::any_of(line.operands, [&](const Tensor* operand) {
           return operand->storage == line.destination->storage && !is_dense(operand->positions);
         });
}

}  // namespace

const EngineInfo& any_engine() {
  static const EngineInfo engine{.name = {},
                                 .version = {},
                                 .contract = {.takes_numbers_in_f32 = true,
                                              .mixes_factors = true,
                                              .takes_huge_tensors = true,
                                              .calls_concurrently = true,
                                              .differentiates_concurrently = true,
                                              .configures_concurrently = true}};
  return engine;
}

bool is_differentiable(const Line& line, const Plan& plan) {
  return line.op.role == Role::compute && !plan.detaches && is_floating(plan.results[0].dtype) &&
         line.any_requires_grad();
}

std::int64_t work_of(const Line& line, const Plan& plan) {
  std::int64_t work = plan.work;
  for (const Tensor* operand : line.operands) work += operand->count();
  for (const Result& result : plan.results) work += count(result.shape);
  return work;
}

bool destination_overlaps_operand(const Line& line) {
  if (line.destination == nullptr) return false;
  const Tensor& destination = *line.destination;
  for (std::size_t k = line.form == Form::in_place ? 1 : 0; k < line.operands.size(); ++k) {
    const Tensor& operand = line[k];
    if (operand.storage != destination.storage) continue;
    const bool in_step =
        operand.shape == destination.shape && operand.positions == destination.positions;
    if (line.op.elementwise && in_step) continue;
    if (count_shared(operand.positions, destination.positions) > 0) return true;
  }
  return false;
}

void adopt(const Illegal& illegal, const Line& line, Plan& plan) {
  // What the rule goes on to find in a line that it has left open is no firmer than that.
  const bool was_open = std::exchange(plan.settled, Settled::nothing) != Settled::nothing;
  if (was_open && illegal.legality != Legality::off_limits) return;
  const bool lenient = illegal.legality == Legality::must_refuse && !illegal.even_when_empty &&
                       std::any_of(line.operands.begin(), line.operands.end(),
                                   [](const Tensor* operand) { return operand->count() == 0; });
  plan.legality = lenient ? Legality::unspecified : illegal.legality;
  plan.reason = illegal.reason;
}

void apply_contract(const Contract& contract, const Line& line, Plan& plan) {
  if (line.op.role == Role::create || plan.legality == Legality::off_limits) return;
  const auto forbid = [&](bool condition, std::string_view why) {
    if (!condition) return;
    plan.legality = Legality::off_limits;
    if (!why.empty()) plan.reason = why;
  };
  if (plan.legality == Legality::must_refuse && !contract.refuses_invalid)
    plan.legality = Legality::unspecified;
  // The data of an illegal line has not been looked at, or is what makes it illegal.
  forbid(!plan.has_result() &&
             (!contract.survives_invalid || (line.op.indexes && !contract.checks_indices) ||
              (line.op.divides && !contract.checks_divisors)),
         "");
  forbid(plan.may_trap && !contract.checks_divisors, "");
  forbid(
      (!contract.handles_overlap || (!contract.handles_sparse_overlap && shares_sparsely(line))) &&
          destination_overlaps_operand(line),
      "the destination overlaps an operand");
  forbid(line.destination != nullptr && line.destination->storage->frozen,
         "the engine has no views, and the destination may be shared");
  forbid(plan.reads_storage && !contract.has_views && !line[0].is_declared,
         "the engine has no views, so the operand may have any storage");
}

const Tensor* Scope::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

std::optional<Line> Scope::resolve(const Instruction& instruction) const {
  const Op& op = *find_op(instruction.op);
  Line line{instruction,
            op,
            form_of(instruction),
            {},
            nullptr,
            {instruction.attributes, op.defaults},
            engine_->contract_of(op.name)};
  line.operands.reserve(instruction.operands.size());
  for (const std::string& name : instruction.operands) {
    if (line.operands.emplace_back(find(name)) == nullptr) return std::nullopt;
  }
  if (line.form != Form::plain) {
    line.destination = line.form == Form::out ? find(instruction.out) : line.operands[0];
    if (line.destination == nullptr) return std::nullopt;
  }
  return line;
}

Plan Scope::judge(const Line& line) const {
  const Contract& contract = line.contract;
  Plan plan;
  try {
    line.op.rule(line, plan);
    if (line.op.role == Role::compute) {
      judge_f8(line, plan);
      if (line.destination != nullptr) judge_destination(line, contract, plan);
      plan.leave_open_unless(line.op.dtypes.has(plan.compute), Settled::shape,
                             "the op is not defined for this dtype");
    }
    if (line.op.indexes ? contract.differentiates_partial_scatter
                        : contract.differentiates_every_call)
      plan.backward_is_partial = false;
    judge_autograd(line, contract, plan);
  } catch (const Illegal& illegal) {
    adopt(illegal, line, plan);
  } catch (const OverLimit&) {
    if (plan.settled == Settled::nothing) throw;
    adopt({Legality::off_limits, "its result would be over the limits"}, line, plan);
  }
  try {
    judge_huge_operands(line, plan);
  } catch (const Illegal& illegal) {
    adopt(illegal, line, plan);
  }
  // Each engine promotes in its own way where the adapter is not told how.
  for (std::size_t k = 0; k < line.operands.size() && plan.settled > Settled::shape; ++k) {
    if ((plan.unconverted >> k & 1U) == 0 && line[k].dtype != plan.compute)
      plan.settled = Settled::shape;
  }
  // An engine that takes the line in some sense of its own may resize the destination for it.
  if (line.form == Form::out && !contract.refuses_misshapen_out && !plan.has_result() &&
      (plan.results.empty() || plan.results[0].shape != line.destination->shape)) {
    plan.legality = Legality::off_limits;
  }
  apply_contract(contract, line, plan);
  judge_threads(line, plan);
  if (Wide{work_} + work_of(line, plan) > kMaxWork) {
    throw OverLimit{fmt::format("the program is over the limit of {} element steps", kMaxWork)};
  }
  return plan;
}

void Scope::judge_threads(const Line& line, Plan& plan) const {
  const Instruction& instruction = line.instruction;
  if (instruction.thread == 0 && (!section_.is_open() || Section::ends_at(line))) return;
  std::vector<std::string_view> renames;
  for (const std::string& name : instruction.results) {
    if (find(name) != nullptr) renames.push_back(name);
  }
  std::string_view why = section_.race_in(line, renames);
  plan.races = !why.empty();
  if (!plan.races && instruction.thread != 0) why = lack_of_promise(line);
  if (why.empty()) return;
  plan.legality = Legality::off_limits;
  plan.reason = why;
}

void Scope::judge_autograd(const Line& line, const Contract& contract, Plan& plan) const {
  if (!line.any_requires_grad()) return;
  if (line.op.role == Role::backward && !graph_doubt_.empty()) plan.allow_refusal(graph_doubt_);
  for (const Tensor* operand : line.operands) {
    const bool written =
        operand == line.destination || operand->storage->writes > operand->sibling_since;
    if (operand->sibling_since >= 0 && written) {
      plan.allow_refusal("one of several views from one line is written, or its base is");
    }
  }
  if (line.destination == nullptr) return;
  const Tensor& destination = *line.destination;
  if (!is_differentiable(line, plan)) {
    return undecided_unless(line.form == Form::in_place && !is_floating(destination.dtype),
                            "an op without a gradient writes beside a tensor that requires grad");
  }
  (contract.refuses_out_with_grad ? refuse_unless : undecided_unless)(
      line.form != Form::out, "out= is used with a tensor that requires grad");
  refuse_unless(!destination.lineage->is_leaf, "a leaf that requires grad is written in place");
  undecided_unless(!destination.lineage->irregular,
                   "autograd follows a write to an irregular view");
}

Tensor Scope::view_result(const Line& line, const Plan& plan, std::size_t index) {
  const Tensor& source = line[0];
  const Result& result = plan.results[index];
  Tensor view{result.dtype, result.shape, result.positions, source.storage, source.lineage};
  if (plan.detaches) {
    view.lineage = std::make_shared<Lineage>();
    view.lineage->irregular = repeats(view.positions);
  } else {
    view.sibling_since = line.op.max_results > 1 && source.sibling_since < 0
                             ? source.storage->writes
                             : source.sibling_since;
  }
  return view;
}

Tensor Scope::fresh_result(const Line& line, const Plan& plan, const Layout& layout) {
  Tensor tensor = new_tensor(layout.dtype, layout.shape, layout.strides, layout.offset);
  if (line.op.role == Role::create) {
    tensor.is_declared = tensor.storage->size_is_known = true;
    tensor.is_leaf = tensor.lineage->is_leaf = line.args.flag("requires_grad");
    tensor.storage->gap = line.args.integer("gap");
    tensor.storage->lead = line.args.integer("lead");
  }
  tensor.storage->recorded = is_differentiable(line, plan);
  tensor.lineage->requires_grad =
      tensor.is_leaf || (tensor.storage->recorded && is_floating(tensor.dtype));
  return tensor;
}

void Scope::commit(const Line& line, const Plan& plan, std::vector<Tensor> results) {
  work_ += work_of(line, plan);
  section_.add(line);
  const bool differentiable = is_differentiable(line, plan);
  if (differentiable && line.op.formula) {
    for (const Tensor* operand : line.operands) operand->storage->recorded = true;
  }
  if (differentiable && plan.backward_is_partial)
    graph_doubt_ = "an op's backward need not take these arguments";
  if (line.op.role == Role::compute && line.destination == nullptr && gives_values(line)) {
    for (const Tensor& result : results) result.storage->frozen = true;
  }
  if (plan.irregular) line[0].lineage->irregular = true;
  if (line.destination != nullptr) {
    ++line.destination->storage->writes;
    if (line.destination->storage->recorded)
      graph_doubt_ = "a saved tensor may have been overwritten";
    if (differentiable) line.destination->lineage->requires_grad = true;
    if (!line.instruction.results.empty()) results.push_back(*line.destination);
  }
  if (line.op.role == Role::backward && !line.args.flag("retain_graph")) {
    graph_doubt_ = "an earlier backward may have freed the graph";
  }
  if (line.op.role == Role::drop) tensors_.erase(line.instruction.operands[0]);
  // The model has seen only the last rows of what the engine holds.
  if (plan.lead > 0) results.clear();

  const std::vector<std::string>& names = line.instruction.results;
  for (std::size_t k = results.size(); k < names.size(); ++k) tensors_.erase(names[k]);
  for (std::size_t k = 0; k < std::min(results.size(), names.size()); ++k) {
    tensors_.insert_or_assign(names[k], std::move(results[k]));
  }
}

bool Scope::gives_values(const Line& line) const {
  // The model's view of a value lies in other memory than the engine's does.
  return !line.contract.has_views || (!line.operands.empty() && line[0].storage->frozen);
}

void Scope::forget_results(const Instruction& instruction) {
  for (const std::string& name : instruction.results) tensors_.erase(name);
}

void Scope::simulate(const Line& line, const Plan& plan) {
  if (!plan.has_result()) return forget_results(line.instruction);
  std::vector<Tensor> results;
  const std::size_t named = std::min(plan.results.size(), line.instruction.results.size());
  for (std::size_t k = 0; k < named && line.destination == nullptr; ++k) {
    const Result& result = plan.results[k];
    if (plan.aliasing != Aliasing::fresh) {
      results.push_back(view_result(line, plan, k));
    } else if (line.op.role == Role::create) {
      results.push_back(fresh_result(line, plan, plan.declared));
    } else {
      results.push_back(
          fresh_result(line, plan, {result.dtype, result.shape, contiguous_strides(result.shape)}));
    }
  }
  commit(line, plan, std::move(results));
}

}  // namespace strain::fuzz

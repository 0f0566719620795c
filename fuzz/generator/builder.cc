#include "fuzz/generator/builder.h"

#include <algorithm>

#include "fuzz/ops/table.h"

namespace strain::fuzz {
namespace {

constexpr std::size_t kMaxLines = 40;
constexpr std::size_t kMaxNamedResults = 3;

/// Whether the oracle may stop after the line, if the engine does not simply run it.
bool may_end_the_run(const Line& line) {
  return line.op.role == Role::backward ||
         (line.destination != nullptr &&
          (line.any_requires_grad() || line.destination->storage->recorded));
}

/// Whether the engine has the dtypes and the ranks that the line needs.
bool is_within_reach(const Vocabulary& vocabulary, const Line& line, const Plan& plan) {
  if (plan.results.empty()) return true;
  return vocabulary.has(line.op, plan.compute) &&
         std::ssize(plan.results[0].shape) <= vocabulary.engine().max_rank;
}

/// Whether the model takes the line's products in bulk, if its operands are small whole numbers.
bool has_whole_products(const Line& line, const Plan& plan, const EngineInfo& engine) {
  const Contract& contract = engine.contract_of(line.op.name, plan.compute);
  const auto is_real = [](const Attribute& each) {
    return std::holds_alternative<double>(each.value);
  };
  return line.op.multiplies && std::ranges::none_of(line.instruction.attributes, is_real) &&
         !contract.steps_in_f16 && (contract.accumulates_in_f32 || !is_half(plan.compute));
}

}  // namespace

std::optional<Builder::Values> Builder::values_of(const Arguments& args) {
  if (args.has("high")) return Values{0, static_cast<Real>(args.integer("high") - 1), true};
  if (args.has("fill")) {
    const std::string& fill = args.word("fill");
    if (!is_same_name(fill, "nonzero") && !is_same_name(fill, "positive")) return std::nullopt;
    return Values{-HUGE_VALL, HUGE_VALL, false};
  }
  Values values{HUGE_VALL, -HUGE_VALL, false};
  const auto include = [&](const Scalar& scalar) {
    values.least = std::min(values.least, real_of(scalar));
    values.greatest = std::max(values.greatest, real_of(scalar));
    values.has_zero = values.has_zero || real_of(scalar) == 0;
  };
  if (args.has("value")) include(args.scalar("value"));
  if (args.has("values"))
    std::for_each(args.list("values").begin(), args.list("values").end(), include);
  return values;
}

void Builder::judge_data(const Line& line, Plan& plan) const {
  if (!plan.has_result() || (!plan.index_bound && !plan.needs_divisor) || line[1].count() == 0)
    return;
  const auto known = values_.find(line[1].storage);
  const Values* values = known == values_.end() ? nullptr : &known->second;
  if (values == nullptr ||
      (plan.index_bound
           ? values->least < 0 || values->greatest >= static_cast<Real>(*plan.index_bound)
           : values->has_zero)) {
    plan.legality = Legality::must_refuse;
  } else if (plan.needs_divisor && values->least <= -1 && values->greatest >= -1 &&
             plan.compute != DType::u8 && std::isfinite(values->least)) {
    plan.allow_refusal("the quotient may overflow");
  }
}

std::optional<Plan> Builder::judge(const Instruction& instruction) const {
  const std::optional<Line> line = scope_.resolve(instruction);
  return line ? judge(*line) : std::nullopt;
}

std::optional<Plan> Builder::judge(const Line& line) const {
  if (!vocabulary_.has(line.op, line.form)) return std::nullopt;
  // The last few lines are kept for backward.
  const bool is_last = is_of_gradients(line.op.role);
  if (program_.size() >= kMaxLines + (is_last ? 8 : 0)) return std::nullopt;
  try {
    Plan plan = scope_.judge(line);
    std::int64_t work = scope_.work() + work_of(line, plan);
    if (theme_.scale == Scale::tiled && has_whole_products(line, plan, vocabulary_.engine()))
      work -= plan.work - plan.work / 128;
    if (!is_last && work > theme_.max_work()) return std::nullopt;
    if (!is_within_reach(vocabulary_, line, plan)) return std::nullopt;
    judge_data(line, plan);
    apply_contract(line.contract, line, plan);
    return plan;
  } catch (const OverLimit&) {
    return std::nullopt;
  }
}

const Instruction* Builder::add(Instruction instruction) {
  const std::optional<Line> line = scope_.resolve(instruction);
  const std::optional<Plan> plan = line ? judge(*line) : std::nullopt;
  return plan && plan->has_result() ? append(instruction, *line, *plan) : nullptr;
}

const Instruction* Builder::add(Instruction instruction, const Plan& plan) {
  return append(instruction, scope_.resolve(instruction).value(), plan);
}

const Instruction* Builder::append(Instruction& instruction, const Line& line, const Plan& plan) {
  if (line.destination != nullptr && is_pinned(*line.destination)) return nullptr;

  const bool is_valid = plan.legality == Legality::valid;
  instruction.comment.clear();
  if (!is_valid || in_doubt_) instruction.comment = kMayBeRefused;
  in_doubt_ = in_doubt_ || (!is_valid && may_end_the_run(line));
  instruction.results.clear();
  const std::size_t named =
      line.destination != nullptr ? 0 : std::min(plan.results.size(), kMaxNamedResults);
  while (instruction.results.size() < named)
    instruction.results.push_back("t" + std::to_string(next_name_++));

  const Role role = line.op.role;
  if (role == Role::backward) awaits_backward_ = false;
  if (is_differentiable(line, plan)) awaits_backward_ = true;
  if (plan.index_bound || plan.needs_divisor) {
    if (const auto known = values_.find(line[1].storage); known != values_.end())
      known->second.pinned = true;
  }
  // A view by strides may show the sentinels between a tensor's elements.
  if (line.destination != nullptr) values_.erase(line.destination->storage);
  if (plan.irregular) values_.erase(line[0].storage);
  const std::optional<Values> values =
      role == Role::create && !is_floating(plan.compute) ? values_of(line.args) : std::nullopt;
  if (role == Role::drop) std::erase(names_, instruction.operands[0]);

  scope_.simulate(line, plan);
  if (values) values_.emplace(scope_.find(instruction.results[0])->storage, *values);
  // No later line may count on a result that the engine need not give.
  if (is_valid && role != Role::grad && plan.lead == 0) {
    names_.insert(names_.end(), instruction.results.begin(), instruction.results.end());
  } else {
    scope_.forget_results(instruction);
  }
  return &program_.emplace_back(std::move(instruction));
}

bool Builder::add_broken(Instruction instruction) {
  const std::optional<Plan> plan = is_broken_ ? std::nullopt : judge(instruction);
  if (!plan || plan->has_result() || plan->legality == Legality::off_limits) return false;
  const Line line = scope_.resolve(instruction).value();
  if (line.op.role == Role::create || (line.destination != nullptr && is_pinned(*line.destination)))
    return false;
  if (line.destination != nullptr) values_.erase(line.destination->storage);
  in_doubt_ = in_doubt_ || may_end_the_run(line);
  instruction.results.clear();
  instruction.comment = kBroken;
  program_.push_back(std::move(instruction));
  return is_broken_ = true;
}

void Builder::add_gradients() {
  for (const std::string& name : std::vector(names_)) {
    if (scope_.find(name)->is_leaf) add({.op = "grad", .operands = {name}});
  }
}

void Builder::enter_thread(int thread) {
  for (const Instruction& line : program_) {
    for (const std::string& name : line.results) {
      if (thread_ != 0 && line.thread == thread_ && std::erase(names_, name) > 0)
        hidden_.push_back(name);
    }
  }
  thread_ = thread;
  if (thread != 0) return;
  names_.insert(names_.end(), hidden_.begin(), hidden_.end());
  hidden_.clear();
}

void Builder::truncate(std::size_t size) {
  for (; program_.size() > size; program_.pop_back()) {
    scope_.forget_results(program_.back());
    for (const std::string& name : program_.back().results) std::erase(names_, name);
  }
}

bool Builder::is_pinned(const Tensor& tensor) const {
  const auto known = values_.find(tensor.storage);
  return known != values_.end() && known->second.pinned;
}

}  // namespace strain::fuzz

#include "fuzz/oracle/lockstep.h"

#include <fmt/core.h>

#include "fuzz/ops/huge.h"
#include "fuzz/ops/memory_need.h"
#include "fuzz/oracle/engine_side.h"
#include "fuzz/oracle/evaluate.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/oracle/planning.h"
#include "fuzz/oracle/results.h"
#include "fuzz/oracle/self_check.h"
#include "fuzz/oracle/stray_writes.h"

namespace strain::fuzz {
namespace {

struct Verdict {
  Outcome outcome;
  std::string why = {};
};

unsigned value_classes(const Line& line, const std::vector<Numbers>& inputs) {
  unsigned classes = 0;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    const DType dtype = line[k].dtype;
    for (const Number& x : inputs[k])
      classes |=
          dtype == DType::i64 ? class_of(x.value, dtype) : class_of<double>(x.value.head(), dtype);
  }
  return classes;
}

/// One run. A check that fails throws a Finding.
class Lockstep {
 public:
  Lockstep(Adapter& adapter, const EngineInfo& info, Arena& arena, Observer& observer,
           Transcript* transcript, int& first_unchecked)
      : info_(info),
        arena_(arena),
        observer_(observer),
        transcript_(transcript),
        first_unchecked_(first_unchecked),
        engine_(adapter, observer),
        scope_(info),
        need_(info),
        gradients_(info.contract) {}

  void run(std::span<const Instruction> program) {
    reset_threads();
    for (const Instruction& instruction : program) {
      const Verdict verdict =
          lost_ ? Verdict{Outcome::skipped, "the model lost track at an earlier line"}
                : step(instruction);
      if (!committed_) scope_.forget_results(instruction);
      committed_ = false;
      engine_.bind(instruction);
      observer_.leave(instruction, verdict.outcome, verdict.why);
    }
    if (unchecked_ && !lost_) {
      const EngineSide::Inside inside(engine_);
      report(find_stray_write(scope_.tensors()), *unchecked_);
    }
    if (transcript_ != nullptr) transcript_->finish(scope_, lost_);
  }

 private:
  void reset_threads() {
    const std::optional<Failure> failure =
        engine_.attempt([&](Adapter& adapter) { adapter.set_threads(info_.threads); });
    if (!failure || failure->kind == Failure::Kind::unsupported) return;
    Finding finding{.op = "set_num_threads",
                    .details = {{"expected", "the thread count that every program starts with"}}};
    add_evidence(finding, *failure);
    throw std::move(finding);
  }

  Verdict step(const Instruction& instruction) {
    if (unchecked_) check_named(instruction);
    const std::optional<Line> line = scope_.resolve(instruction);
    if (!line) return {Outcome::skipped, "an operand was never made"};
    Plan plan = plan_for(scope_, *line);
    if (plan.legality == Legality::off_limits) return {Outcome::skipped, std::string(plan.reason)};
    if (!engine_.supports(*line, plan)) return {Outcome::unsupported};
    need_.add(scope_, *line, plan);
    observer_.expect_memory(instruction, need_.bytes());
    const Role role = line->op.role;
    if (role == Role::compute) return compute(*line, plan);
    if (!observer_.enter({*line, plan, 0})) return {Outcome::skipped};
    if (role == Role::create) return create(*line, plan);
    if (const auto failure = engine_.run(*line, plan)) return refused(*line, plan, *failure);
    if (role == Role::backward) return backward(*line, plan);
    if (role == Role::grad) return grad(*line, plan);
    if (role == Role::threads) threads_ = static_cast<int>(line->args.integer("n"));
    commit(*line, plan, {});
    return {Outcome::passed};
  }

  const Contract& contract(const Line& line, const Plan& plan) const {
    return info_.contract_of(line.op.name, plan.compute);
  }

  void commit(const Line& line, const Plan& plan, std::vector<Tensor> results) {
    for (const Tensor& result : results) {
      observer_.see(result);
      if (result.count() > 0) storages_.add(result.storage);
    }
    if (line.destination != nullptr) observer_.see(*line.destination);
    if (transcript_ != nullptr) transcript_->add(line, plan);
    scope_.commit(line, plan, std::move(results));
    committed_ = true;
  }

  Verdict create(const Line& line, const Plan& plan) {
    Tensor tensor = declare(line, plan, arena_);
    if (const auto failure = engine_.wrap(line, tensor)) return refused(line, plan, *failure);
    if (tensor.is_leaf) gradients_.add_leaf(tensor);
    std::vector<Tensor> results;
    results.push_back(std::move(tensor));
    commit(line, plan, std::move(results));
    return {Outcome::passed};
  }

  Verdict compute(const Line& line, Plan& plan) {
    inputs_.clear();
    if (line.op.formula) {
      inputs_.reserve(line.operands.size());
      for (const Tensor* operand : line.operands) inputs_.push_back(read_shadow(*operand));
    }
    const unsigned classes = value_classes(line, inputs_);
    // A formula runs first where it can, because the data may make the line illegal.
    const bool awaits_engine = line.op.picks || plan.aliasing != Aliasing::fresh;
    std::vector<Numbers> expected;
    if (plan.has_result() && !awaits_engine)
      expected = evaluate(line, plan, contract(line, plan), gradients_, inputs_);
    if (plan.legality == Legality::off_limits) return {Outcome::skipped, std::string(plan.reason)};

    if (!observer_.enter({line, plan, classes})) return {Outcome::skipped};
    if (const auto failure = engine_.run(line, plan)) return refused(line, plan, *failure);
    if (!plan.has_result()) return accepted_without_result(line, plan);

    std::vector<Tensor> results = adopt_results(line, plan);
    const bool is_view = line.destination == nullptr && !line.operands.empty() &&
                         results[0].storage == line[0].storage;
    bool abstained = false;
    if (!is_view) {
      const auto tensor = [&](std::size_t k) -> const Tensor& {
        return line.destination != nullptr ? *line.destination : results[k];
      };
      if (line.op.has_residual) judge_by_residual(line, plan, results, expected);
      std::optional<SelfCheck> self_check;
      if (!awaits_engine && !line.op.has_residual && unseen_elements(line) == 0 &&
          !std::ranges::all_of(expected[0], &Number::is_known))
        self_check.emplace(engine_, line, plan, contract(line, plan), threads_);
      if (line.destination != nullptr) take_destination(line);
      if (awaits_engine) {
        expected = evaluate(line, plan, contract(line, plan), gradients_, inputs_,
                            read_shadow(tensor(plan.results.size() - 1)));
      }
      for (std::size_t k = 0; k < plan.results.size(); ++k) {
        abstained = check_elements(line, plan, k, expected[k], tensor(k)) || abstained;
      }
      if (self_check) self_check->check_undecided(expected[0], tensor(0));
      if (is_differentiable(line, plan)) gradients_.assign(tensor(0), expected[0]);
    }
    check_memory(line, plan, "writes outside its destination");
    commit(line, plan, std::move(results));
    return {abstained ? Outcome::undecided : Outcome::passed,
            abstained ? "no bound holds for some element" : ""};
  }

  void judge_by_residual(const Line& line, const Plan& plan, const std::vector<Tensor>& results,
                         std::vector<Numbers>& expected) const {
    std::vector<Numbers> given;
    given.reserve(results.size());
    for (const Tensor& result : results) given.push_back(read_shadow(result));
    std::vector<Numbers> judged = evaluate_apart(line, plan, contract(line, plan), inputs_,
                                                 Precision::enough, std::move(given));
    if (judged.empty()) return;
    for (std::size_t at = 0; at < judged[0].size(); ++at) judged[0][at].node = expected[0][at].node;
    expected = std::move(judged);
  }

  std::vector<Tensor> adopt_results(const Line& line, const Plan& plan) {
    const std::vector<Handle>& given = engine_.results();
    if (line.destination != nullptr) {
      const Description now = engine_.describe(given[0]);
      if (is_unmoved(*line.destination, now)) return {};
      fail(line, plan, Kind::wrong_layout, "the destination is restrided or moved",
           {{"got", describe(now.layout)}});
    }
    if (given.size() != plan.results.size()) {
      fail(line, plan, Kind::wrong_shape, kWrongResultCount,
           {{"expected", std::to_string(plan.results.size())},
            {"got", std::to_string(given.size())}});
    }
    std::vector<Tensor> results;
    results.reserve(given.size());
    for (std::size_t k = 0; k < given.size(); ++k)
      results.push_back(adopt(line, plan, k, engine_.describe(given[k])));
    return results;
  }

  /// Only what reads the engine's memory runs inside the engine, since that allocates from its
  /// heap.
  Tensor adopt(const Line& line, const Plan& plan, std::size_t index, const Description& given) {
    if (scope_.gives_values(line) || plan.lead > 0) {
      const EngineSide::Inside inside(engine_);
      return adopt_value(storages_, line, plan, index, last_rows(given, plan));
    }
    Tensor tensor = adopt_result(scope_, storages_, line, plan, index, given);
    if (!line.operands.empty() && tensor.storage == line[0].storage) return tensor;
    tensor.storage->shadow.reserve(tensor.count() * format_of(tensor.dtype).bytes);
    const EngineSide::Inside inside(engine_);
    attach(tensor, given.storage);
    return tensor;
  }

  void take_destination(const Line& line) {
    const EngineSide::Inside inside(engine_);
    accept_writes(*line.destination);
  }

  /// Gives whether the oracle abstained on some element.
  bool check_elements(const Line& line, const Plan& plan, std::size_t result,
                      const Numbers& expected, const Tensor& tensor) const {
    const DType dtype = plan.results[result].dtype;
    const Comparison comparison =
        compare(expected, dtype, tensor, tensor.storage->shadow.data(),
                line.op.signed_zero && contract(line, plan).keeps_sign_of_zero);
    if (comparison.mismatch)
      throw wrong_elements(line, plan, result, tensor, *comparison.mismatch, inputs_);
    return comparison.abstained;
  }

  void check_memory(const Line& line, const Plan& plan, std::string_view what) {
    if (!allowance_.has_room_after(work_of(line, plan))) {
      if (first_unchecked_ == 0) first_unchecked_ = line.instruction.line;
      unchecked_ = finding_at(line, plan, Kind::stray_write, what);
      return check_named(line.instruction);
    }
    const EngineSide::Inside inside(engine_);
    unchecked_.reset();
    if (const std::optional<StrayWrite> stray = find_stray_write(scope_.tensors(), &allowance_))
      report(stray, finding_at(line, plan, Kind::stray_write, what));
    first_unchecked_ = 0;
  }

  void check_named(const Instruction& instruction) {
    const EngineSide::Inside inside(engine_);
    report(find_stray_write_near(instruction, scope_.tensors()), *unchecked_);
  }

  static void report(const std::optional<StrayWrite>& stray, const Finding& at_line) {
    if (!stray) return;
    Finding finding = at_line;
    add_evidence(finding, *stray);
    throw std::move(finding);
  }

  Verdict refused(const Line& line, const Plan& plan, const Failure& failure) {
    const bool is_internal = failure.kind == Failure::Kind::internal;
    if (is_internal ||
        (failure.kind == Failure::Kind::refusal && plan.legality == Legality::valid)) {
      Finding finding = finding_at(line, plan);
      add_expectation(finding, plan);
      add_evidence(finding, failure);
      throw std::move(finding);
    }
    const bool is_lack = failure.kind == Failure::Kind::unsupported;
    if (!contract(line, plan).refuses_atomically) adopt_unknown_effects(line, is_lack);
    if (!lost_) check_memory(line, plan, "writes memory though it refuses");
    return {is_lack ? Outcome::unsupported : Outcome::refused, failure.message};
  }

  Verdict accepted_without_result(const Line& line, const Plan& plan) {
    if (plan.legality == Legality::must_refuse) {
      Finding finding = finding_at(line, plan, Kind::accepted_invalid,
                                   fmt::format("accepts a call in which {}", plan.reason));
      add_expectation(finding, plan);
      finding.details.push_back({"got", "no error"});
      throw std::move(finding);
    }
    adopt_unknown_effects(line, false);
    if (!lost_) check_memory(line, plan, "writes outside its destination");
    if (plan.settled != Settled::nothing)
      SelfCheck(engine_, line, plan, contract(line, plan), threads_).check_unspecified();
    if (observer_.wants_unjudged()) show_unjudged(line);
    return {Outcome::undecided, std::string(plan.reason)};
  }

  void show_unjudged(const Line& line) {
    // A view that the model does not know may lie outside its storage.
    if (line.op.role != Role::compute || line.op.family == Family::views) return;
    for (const Handle& result : engine_.results()) {
      std::optional<Tensor> copy;
      // An adapter need not describe a dtype that programs lack. The line then shows no results.
      const auto failure = engine_.attempt(
          [&](Adapter& adapter) { copy = copy_unjudged(adapter.describe(result)); });
      if (failure || !copy) return;
      observer_.see_unjudged(*copy);
    }
  }

  /// After a line that may have done anything to its destination, and to the graph around it.
  void adopt_unknown_effects(const Line& line, bool is_lack) {
    if (line.op.role == Role::backward) lost_ = true;
    if (line.destination == nullptr) return;
    const Instruction& instruction = line.instruction;
    const std::string& name = line.form == Form::out ? instruction.out : instruction.operands[0];
    lost_ = line.any_requires_grad() || line.destination->storage->recorded ||
            !is_unmoved(*line.destination, engine_.describe(engine_[name]));
    if (lost_) return;
    if (transcript_ != nullptr && (!is_lack || find_stray_write(name, *line.destination)))
      transcript_->give_up();
    take_destination(line);
  }

  Verdict backward(const Line& line, const Plan& plan) {
    if (!plan.has_result()) return accepted_without_result(line, plan);
    gradients_.backward(line[0], line.operands.size() > 1 ? line.operands[1] : nullptr);
    check_memory(line, plan, "writes to a tensor of the program");
    commit(line, plan, {});
    return {Outcome::passed};
  }

  Verdict grad(const Line& line, const Plan& plan) {
    std::vector<Tensor> results =
        engine_.results().empty() ? std::vector{zeros_like(line[0])} : adopt_results(line, plan);
    const bool abstained = check_elements(line, plan, 0, gradients_.of(line[0]), results[0]);
    if (!engine_.results().empty()) commit(line, plan, std::move(results));
    return {abstained ? Outcome::undecided : Outcome::passed,
            abstained ? "no one derivative holds for some element" : ""};
  }

  [[noreturn]] static void fail(const Line& line, const Plan& plan, Kind kind,
                                std::string_view what, const std::vector<Detail>& details) {
    Finding finding = finding_at(line, plan, kind, what);
    finding.details.insert(finding.details.end(), details.begin(), details.end());
    throw std::move(finding);
  }

  const EngineInfo& info_;
  Arena& arena_;
  Observer& observer_;
  Transcript* transcript_;
  int& first_unchecked_;
  EngineSide engine_;
  Scope scope_;
  MemoryNeed need_;
  StorageIndex storages_;
  CheckAllowance allowance_;
  /// The finding for the latest line, if the storages have not all been checked since that ran.
  std::optional<Finding> unchecked_;
  Gradients gradients_;
  /// The elements of the latest computing line's operands.
  std::vector<Numbers> inputs_;
  int threads_ = info_.threads;
  /// The current line's results are in the scope.
  bool committed_ = false;
  /// The engine may now hold something that the model does not know, so nothing more is judged.
  bool lost_ = false;
};

}  // namespace

std::optional<Finding> run_in_lockstep(const Program& program, Adapter& adapter,
                                       const EngineInfo& info, Arena& arena, Observer& observer,
                                       Observer& prober, Transcript* transcript) {
  int first_unchecked = 0;
  const auto run = [&](std::size_t lines, Observer& follower,
                       Transcript* record) -> std::optional<Finding> {
    arena.reset();
    try {
      Lockstep(adapter, info, arena, follower, record, first_unchecked)
          .run(std::span(program).first(lines));
    } catch (Finding& finding) {
      return std::move(finding);
    }
    return std::nullopt;
  };
  std::optional<Finding> finding = run(program.size(), observer, transcript);
  if (!finding || first_unchecked == 0) return finding;

  // The cause may be a stray write in any line since the last check of all storages. A run ends
  // with such a check, so the shortest failing prefix ends with that line.
  const auto lines_before = [&](int number) -> std::size_t {
    return std::ranges::find(program, number, &Instruction::line) - program.begin();
  };
  std::size_t passing = lines_before(first_unchecked);
  std::size_t failing = std::min(lines_before(finding->line) + 1, program.size());
  for (std::size_t lines = failing - 1; lines > passing; lines = (passing + failing) / 2) {
    std::optional<Finding> sooner = run(lines, prober, nullptr);
    (sooner ? failing : passing) = lines;
    if (sooner) finding = std::move(sooner);
  }
  return finding;
}

}  // namespace strain::fuzz

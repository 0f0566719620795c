#include "fuzz/oracle/whole.h"

#include <algorithm>

#include "fuzz/ops/table.h"
#include "fuzz/oracle/engine_side.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/oracle/forecast.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/oracle/results.h"

namespace strain::fuzz {
namespace {

using Lines = std::span<const Instruction* const>;

bool needs_values(const Instruction* instruction) { return is_of_gradients(role_of(*instruction)); }

bool same_elements(const Tensor& a, const Tensor& b) {
  const auto bytes = static_cast<std::ptrdiff_t>(format_of(a.dtype).bytes);
  return std::ranges::equal(a.positions, b.positions, [&](std::int32_t in_a, std::int32_t in_b) {
    const auto first = a.storage->shadow.begin() + in_a * bytes;
    return std::equal(first, first + bytes, b.storage->shadow.begin() + in_b * bytes);
  });
}

/// One run. A check that fails throws a Finding.
class Whole {
 public:
  Whole(const Transcript& transcript, Adapter& adapter, const EngineInfo& info, Arena& arena,
        Observer& observer, WholeOutcome& outcome)
      : transcript_(transcript),
        outcome_(outcome),
        info_(info),
        arena_(arena),
        engine_(adapter, observer),
        scope_(info) {}

  void run(int way) {
    const Lines lines = transcript_.lines();
    const Lines deferred(lines.begin(), std::ranges::find_if(lines, needs_values));
    const Lines later = lines.subspan(deferred.size());
    failure_ = engine_.attempt([&](Adapter& adapter) {
      adapter.set_threads(info_.threads);
      adapter.defer();
    });
    if (!run(deferred)) {
      engine_.evaluate({}, {});
      return judge_failure();
    }
    std::set<std::string> outputs = outputs_of(deferred, later, way);
    std::set<std::string> kept = outputs;
    for (const auto& [name, tensor] : scope_.tensors()) {
      if (!tensor.is_declared) continue;
      kept.insert(name);
      outputs.erase(name);
    }
    failure_ = engine_.evaluate(kept, outputs);
    if (!run(later)) return judge_failure();
    // What the last line made comes last: it may be wrong only because its operand was overwritten.
    for (const bool of_last_line : {false, true}) {
      for (const auto& [name, tensor] : transcript_.tensors()) {
        const bool is_held = engine_.holds(name) || no_gradient_.contains(name);
        if (is_held && is_of_last_line(name) == of_last_line) check(name, tensor);
      }
    }
    for (const Tensor& destination : written_) accept_writes(destination);
    if (const auto stray = find_stray_write(declared_)) {
      Finding finding = finding_of(Kind::stray_write, stray->tensor->storage->writes == 0
                                                          ? "writes to a tensor that no line writes"
                                                          : "writes outside its destinations");
      add_evidence(finding, *stray);
      throw std::move(finding);
    }
    outcome_.has_ended = true;
  }

 private:
  /// Whether the last line may rightly have decided what `name` holds.
  bool is_of_last_line(const std::string& name) const {
    const Instruction& last = *transcript_.lines().back();
    return form_of(last) != Form::plain || needs_values(&last) ||
           std::ranges::count(last.results, name) > 0;
  }

  /// False if the engine failed, or a line needs strides that only the engine would have chosen.
  bool run(Lines lines) {
    for (const Instruction* instruction : lines) {
      const std::optional<Line> line = scope_.resolve(*instruction);
      if (!line || failure_) return false;
      const Plan plan = scope_.judge(*line);
      if (!plan.has_result()) return false;
      if (line->op.role == Role::create) {
        create(*line, plan);
      } else {
        failure_ = engine_.run(*line, plan);
        if (line->destination != nullptr && line->destination->storage->size_is_known)
          written_.push_back(*line->destination);
        // No later line can go on from a gradient that is not there.
        const bool is_missing = line->op.role == Role::grad && engine_.results().empty();
        is_missing ? scope_.forget_results(*instruction) : scope_.simulate(*line, plan);
        if (is_missing && !instruction->results.empty())
          no_gradient_.insert(instruction->results[0]);
      }
      engine_.bind(*instruction);
      if (failure_) failed_line_ = instruction;
    }
    return !failure_;
  }

  void create(const Line& line, const Plan& plan) {
    Tensor tensor = declare(line, plan, arena_);
    failure_ = engine_.wrap(line, tensor);
    for (const std::string& name : line.instruction.results)
      declared_.insert_or_assign(name, tensor);
    scope_.commit(line, plan, {std::move(tensor)});
  }

  void judge_failure() const {
    if (!failure_) return;
    if (failure_->kind == Failure::Kind::unsupported) {
      outcome_.lack = failure_->message;
      outcome_.lacking_line = failed_line_;
      return;
    }
    const bool is_internal = failure_->kind == Failure::Kind::internal;
    if (!is_internal && transcript_.may_be_refused()) return;
    Finding finding = transcript_.last();
    finding.details.push_back(
        {"expected", std::string(expected_of_whole_run(info_.runs_only_whole))});
    add_evidence(finding, *failure_);
    finding.in_whole_run = true;
    throw std::move(finding);
  }

  /// Whether a result that must be new lies in the storage of an input.
  bool is_wrongly_shared(const Tensor& result, const Description& given) const {
    if (result.count() == 0 || result.storage->size_is_known || result.storage->frozen ||
        transcript_.has_chosen())
      return false;
    return std::ranges::any_of(scope_.tensors(), [&](const auto& named) {
      return named.second.is_declared && named.second.count() > 0 &&
             named.second.storage->live == given.storage;
    });
  }

  void check(const std::string& name, const Tensor& before) {
    const Wording word = [&](Kind kind, std::string_view what) {
      Finding finding = finding_of(kind, what);
      finding.tensor = name;
      finding.details.push_back({"tensor", name});
      return finding;
    };
    const Tensor now = [&] {
      if (!engine_.holds(name)) return zeros_like(before);
      const EngineSide::Inside inside(engine_);
      const Description given = engine_.describe(engine_[name]);
      if (info_.runs_only_whole && is_wrongly_shared(before, given))
        throw word(Kind::wrong_alias, "the result shares its storage with an input");
      return copy_of(given, {before.dtype, before.shape}, word);
    }();
    const Tensor* bounds = &before;
    if (!info_.runs_only_whole) {
      if (same_elements(now, before)) return;
      if (!forecast_) forecast_ = forecast(transcript_.lines(), info_, arena_);
      bounds = forecast_ ? forecast_->find(name) : nullptr;
    }
    if (bounds == nullptr) return;
    const Comparison comparison =
        compare(read_shadow(*bounds), now.dtype, now, now.storage->shadow.data(), false);
    if (!comparison.abstained) outcome_.judged.insert(name);
    if (!comparison.mismatch) return;
    const bool is_gradient = needs_values(transcript_.lines().back());
    Finding finding =
        word(is_gradient ? Kind::wrong_gradient : Kind::wrong_value, comparison.mismatch->nature);
    // Which op came last is then chance.
    if (!is_of_last_line(name)) {
      finding.subject = "";
      finding.what = "a line changes an earlier result";
    }
    finding.details.push_back({"element", place_of(*comparison.mismatch, now)});
    finding.details.push_back({"expected", comparison.mismatch->expected});
    finding.details.push_back({"got", comparison.mismatch->got});
    finding.witness =
        witness_of(name, now, comparison.mismatch->wrong, comparison.mismatch->elements);
    throw std::move(finding);
  }

  Finding finding_of(Kind kind, std::string_view what) const {
    Finding finding = transcript_.last();
    finding.kind = kind;
    finding.what = what;
    finding.in_whole_run = true;
    return finding;
  }

  const Transcript& transcript_;
  WholeOutcome& outcome_;
  const EngineInfo& info_;
  Arena& arena_;
  EngineSide engine_;
  Scope scope_;
  Scope::Tensors declared_;
  /// The destinations that lie in those.
  std::vector<Tensor> written_;
  std::set<std::string> no_gradient_;
  std::optional<Failure> failure_;
  const Instruction* failed_line_ = nullptr;
  std::optional<Scope> forecast_;
};

}  // namespace

std::set<std::string> outputs_of(Lines deferred, Lines later, int way) {
  std::set<std::string> names;
  std::set<std::string> also;
  int made = 0;
  for (const Instruction* line : deferred) {
    for (const std::string& name : line->operands) names.erase(name);
    names.insert(line->results.begin(), line->results.end());
    if (form_of(*line) != Form::plain)
      names.insert(line->out.empty() ? line->operands[0] : line->out);
    if (!line->operands.empty() && way == 1 + made++ % 2)
      also.insert(line->results.begin(), line->results.end());
  }
  names.merge(also);
  for (const Instruction* line : later) {
    names.insert(line->operands.begin(), line->operands.end());
    names.insert(line->out);
  }
  return names;
}

std::optional<Finding> run_whole(const Transcript& transcript, Adapter& adapter,
                                 const EngineInfo& info, Arena& arena, Observer& observer,
                                 WholeOutcome& outcome) {
  int way = 0;
  try {
    for (; way < kWholeWays && transcript.can_run_whole(); ++way) {
      if (!observer.enter_whole(transcript.last(), way)) continue;
      arena.reset();
      Whole(transcript, adapter, info, arena, observer, outcome).run(way);
      if (outcome.lacking_line != nullptr) break;
    }
  } catch (Finding& finding) {
    finding.way = way;
    return std::move(finding);
  }
  return std::nullopt;
}

}  // namespace strain::fuzz

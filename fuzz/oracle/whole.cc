#include "fuzz/oracle/whole.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "fuzz/ops/table.h"
#include "fuzz/oracle/engine_side.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/oracle/forecast.h"
#include "fuzz/oracle/memory.h"
#include "fuzz/oracle/results.h"
#include "fuzz/program/printer.h"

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

/// A tensor of the model, and where the engine has it.
struct Placed {
  const std::string* name;
  const Tensor* tensor;
  Description given;
};

/// Whether the two span some of the same bytes. Neither is empty.
bool overlap(const Description& a, const Description& b) {
  const auto span_of = [](const Layout& layout) {
    std::pair span(layout.offset, layout.offset + 1);
    for (std::size_t dim = 0; dim < layout.shape.size(); ++dim)
      (layout.strides[dim] < 0 ? span.first : span.second) +=
          (layout.shape[dim] - 1) * layout.strides[dim];
    const std::int64_t bytes = format_of(layout.dtype).bytes;
    return std::pair(span.first * bytes, span.second * bytes);
  };
  if (a.storage != b.storage) return false;
  const auto [a_start, a_end] = span_of(a.layout);
  const auto [b_start, b_end] = span_of(b.layout);
  return a_start < b_end && b_start < a_end;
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
        observer_(observer),
        engine_(adapter, observer),
        scope_(info) {}

  void run(int way) {
    const Lines lines = transcript_.lines();
    const Lines deferred(lines.begin(), std::ranges::find_if(lines, needs_values));
    const Lines later = lines.subspan(deferred.size());
    failure_ = engine_.attempt([&](Adapter& adapter) {
      adapter.set_threads(info_.threads);
      if (!info_.modes.empty()) adapter.set_mode(mode_of(way));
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
    run(later) ? check_all() : judge_failure();
  }

  void run_at_once(std::optional<int> round) {
    is_at_once_ = true;
    round_ = round;
    failure_ = engine_.attempt([&](Adapter& adapter) { adapter.set_threads(info_.threads); });
    if (failure_ && failure_->kind == Failure::Kind::unsupported) failure_.reset();
    run(transcript_.lines()) ? check_all() : judge_failure();
  }

 private:
  void check_all() {
    // What the last line made comes last: it may be wrong only because its operand was overwritten.
    std::vector<const Scope::Tensors::value_type*> held;
    for (const auto& named : transcript_.tensors()) {
      if (engine_.holds(named.first) || no_gradient_.contains(named.first)) held.push_back(&named);
    }
    std::ranges::sort(held, {}, [&](const auto* named) {
      return std::tuple(is_of_last_line(named->first), !named->second.is_declared,
                        std::string_view(named->first));
    });
    for (const auto* named : held) {
      try {
        check(named->first, named->second);
      } catch (const Finding& finding) {
        if (!observer_.excuses(finding)) throw;
      }
    }
    for (const Tensor& destination : written_) accept_writes(destination);
    // A compiler may write a part of an input by storing all of it, which can change a NaN's bits.
    for (const auto* named : held) {
      const Tensor* input = scope_.find(named->first);
      if (info_.runs_only_whole && input != nullptr && input->is_declared &&
          input->storage->writes > 0)
        accept_writes(*input);
    }
    if (const auto stray = find_stray_write(declared_)) {
      Finding finding = finding_of(Kind::stray_write, stray->tensor->storage->writes == 0
                                                          ? "writes to a tensor that no line writes"
                                                          : "writes outside its destinations");
      add_evidence(finding, *stray);
      if (!observer_.excuses(finding)) throw std::move(finding);
    }
    outcome_.has_ended = true;
  }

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
      if (line && Section::ends_at(*line)) run_section();
      if (!line || failure_) return false;
      const Plan plan = scope_.judge(*line);
      if (!plan.has_result()) return false;
      if (line->destination != nullptr && line->destination->storage->size_is_known)
        written_.push_back(*line->destination);
      if (round_ && instruction->thread != 0) {
        section_.push_back(EngineSide::order_for(*line, plan));
        scope_.simulate(*line, plan);
        continue;
      }
      if (line->op.role == Role::create) {
        create(*line, plan);
      } else {
        failure_ = engine_.run(*line, plan);
        // No later line can go on from a gradient that is not there.
        const bool is_missing = line->op.role == Role::grad && engine_.results().empty();
        is_missing ? scope_.forget_results(*instruction) : scope_.simulate(*line, plan);
        if (is_missing && !instruction->results.empty())
          no_gradient_.insert(instruction->results[0]);
      }
      engine_.bind(*instruction);
      if (failure_) failed_line_ = instruction;
    }
    run_section();
    return !failure_;
  }

  void run_section() {
    if (section_.empty() || failure_) return;
    failure_ = engine_.run_together(section_, round_.value_or(0), failed_line_);
    section_.clear();
  }

  /// Which line came last says nothing of concurrent ones.
  void blame(const Instruction* line, Finding& finding) const {
    if (!is_at_once_ || line == nullptr) return;
    finding.op = find_op(line->op)->spelling();
    finding.details = {{"at", fmt::format("line {}: {}", line->line, print_instruction(*line))}};
  }

  const Instruction* last_writer_of(const std::string& name) const {
    for (const Instruction* line : std::views::reverse(transcript_.lines())) {
      if (std::ranges::count(line->results, name) > 0)
        return role_of(*line) == Role::create ? nullptr : line;
      if (line->out == name || (form_of(*line) == Form::in_place && line->operands[0] == name))
        return line;
    }
    return nullptr;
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
    blame(failed_line_, finding);
    finding.details.push_back(
        {"expected", std::string(expected_of_whole_run(info_.runs_only_whole))});
    add_evidence(finding, *failure_);
    finding.in_whole_run = true;
    throw std::move(finding);
  }

  /// Throws unless `tensor` shares memory with just those earlier tensors that it does in the
  /// model.
  void check_alias(const std::string& name, const Tensor& tensor, const Description& given) {
    if (tensor.count() == 0 || tensor.storage->frozen) return;
    const Placed placed{&name, &tensor, given};
    for (const Placed& other : placed_) {
      const bool is_one_storage = tensor.storage == other.tensor->storage;
      if (is_one_storage ? given.storage == other.given.storage : !overlap(given, other.given))
        continue;
      if (tensor.storage->may_be_shared && other.tensor->storage->may_be_shared) continue;
      const bool is_of_input = other.tensor->storage->size_is_known;
      Finding finding = finding_of(Kind::wrong_alias, is_one_storage ? kViewIsCopy
                                                      : is_of_input  ? kSharesWithInput
                                                                     : kSharesWithResult);
      finding.tensor = name;
      finding.partner = *other.name;
      finding.details.push_back({"tensor", name});
      finding.details.push_back({is_one_storage ? "view of" : "shares", *other.name});
      throw std::move(finding);
    }
    placed_.push_back(placed);
  }

  void check(const std::string& name, const Tensor& before) {
    const Wording word = [&](Kind kind, std::string_view what) {
      Finding finding = finding_of(kind, what);
      blame(last_writer_of(name), finding);
      finding.tensor = name;
      finding.details.push_back({"tensor", name});
      return finding;
    };
    const Tensor now = [&] {
      if (!engine_.holds(name)) return zeros_like(before);
      const EngineSide::Inside inside(engine_);
      const Description given = engine_.describe(engine_[name]);
      Tensor copy = copy_of(given, {before.dtype, before.shape}, word);
      if (info_.runs_only_whole) check_alias(name, before, given);
      return copy;
    }();
    if (info_.runs_only_whole && observer_.wants_unjudged() && before.storage->writes == 0)
      outcome_.seen.insert_or_assign(name, now);
    const Tensor* bounds = &before;
    if (!transcript_.is_of_forecast()) {
      if (same_elements(now, before)) return;
      if (!forecast_) forecast_ = forecast(transcript_.lines(), info_, arena_);
      bounds = forecast_ ? forecast_->find(name) : nullptr;
    }
    if (bounds == nullptr) return;
    const Comparison comparison =
        compare(read_shadow(*bounds), now.dtype, now, now.storage->shadow.data(), false);
    if (!comparison.abstained) outcome_.judged.insert(name);
    if (!comparison.mismatch) return;
    const Instruction* const writer = is_at_once_ ? last_writer_of(name) : nullptr;
    const bool is_gradient = needs_values(writer != nullptr ? writer : transcript_.lines().back());
    Finding finding =
        word(is_gradient ? Kind::wrong_gradient : Kind::wrong_value, comparison.mismatch->nature);
    // Which op came last is then chance.
    if (writer == nullptr && !is_of_last_line(name)) {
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
  Observer& observer_;
  EngineSide engine_;
  Scope scope_;
  Scope::Tensors declared_;
  /// The destinations that lie in those.
  std::vector<Tensor> written_;
  std::set<std::string> no_gradient_;
  std::vector<Placed> placed_;
  std::optional<Failure> failure_;
  const Instruction* failed_line_ = nullptr;
  std::optional<Scope> forecast_;
  bool is_at_once_ = false;
  std::optional<int> round_;
  /// The lines that wait for their section's end.
  std::vector<EngineSide::Order> section_;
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
    if (!line->operands.empty() && way % kWholeWays == 1 + made++ % 2)
      also.insert(line->results.begin(), line->results.end());
  }
  names.merge(also);
  for (const Instruction* line : later) {
    names.insert(line->operands.begin(), line->operands.end());
    names.insert(line->out);
  }
  return names;
}

Ways draw_way(const EngineInfo& info, Random& random) {
  int mode = 0;
  std::int64_t shares = 0;
  for (int k = 0; k < std::ssize(info.modes); ++k) {
    const int share = info.modes[k].share;
    shares += share;
    if (share > 0 && random.below(shares) < share) mode = k;
  }
  // A compiler does most with the results that nobody asks for.
  const int outputs =
      info.runs_only_whole ? random.pick({0, 0, 0, 0, 1, 2}) : random.pick({0, 1, 2});
  return Ways::only(mode * kWholeWays + outputs);
}

std::optional<Finding> run_at_once(const Transcript& transcript, Adapter& adapter,
                                   const EngineInfo& info, Arena& arena, Observer& observer,
                                   std::optional<int> round, WholeOutcome& outcome) try {
  arena.reset();
  Whole(transcript, adapter, info, arena, observer, outcome).run_at_once(round);
  return std::nullopt;
} catch (Finding& finding) {
  return std::move(finding);
}

std::optional<Finding> run_whole(const Transcript& transcript, Adapter& adapter,
                                 const EngineInfo& info, Arena& arena, Observer& observer,
                                 Ways ways, WholeOutcome& outcome) {
  const int modes = std::max(static_cast<int>(info.modes.size()), 1);
  const int end = std::min(ways.end, modes * kWholeWays);
  for (int way = ways.first; way < end && transcript.can_run_whole(); ++way) {
    const auto in_this_way = [&](Finding finding) {
      finding.way = way;
      if (info.modes.empty()) return finding;
      finding.stage = info.modes[mode_of(way)].name;
      finding.filed_under = info.modes[mode_of(way)].engine;
      return finding;
    };
    if (!observer.enter_whole(in_this_way(transcript.last()))) continue;
    arena.reset();
    try {
      Whole(transcript, adapter, info, arena, observer, outcome).run(way);
    } catch (Finding& finding) {
      return in_this_way(std::move(finding));
    }
    if (outcome.lacking_line != nullptr) break;
  }
  return std::nullopt;
}

}  // namespace strain::fuzz

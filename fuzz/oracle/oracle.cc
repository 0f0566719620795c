#include "fuzz/oracle/oracle.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "fuzz/ops/scope.h"
#include "fuzz/ops/table.h"
#include "fuzz/oracle/concurrent.h"
#include "fuzz/oracle/evidence.h"
#include "fuzz/oracle/lockstep.h"
#include "fuzz/oracle/whole_only.h"

namespace strain::fuzz {
namespace {

// Each probe runs the program again up to one line, so together they take quadratic time. A finding
// that is left without its cause gets one when it has been reduced.
bool is_too_long_to_probe(const Program& program, const Finding& finding) {
  constexpr std::size_t kLongestProbed = 200;
  return program.size() > kLongestProbed && program[kLongestProbed].line <= finding.line;
}

bool is_about_gradients(const Finding& finding) {
  return is_of_gradients(find_op(finding.op)->role);
}

bool may_be_rounding(const Finding& finding) {
  return finding.kind == Kind::wrong_value && !finding.in_whole_run &&
         is_half(dtype_named(finding.dtype).value()) &&
         (finding.what == kWrongValue || finding.what == kInaccurateValue);
}

/// Passes runs on to another observer, and keeps their cost and what became of the last line.
struct Tally final : Observer {
  explicit Tally(Observer& next) : inner(next) {}
  void expect_memory(const Instruction& instruction, std::int64_t bytes) override {
    inner.expect_memory(instruction, bytes);
  }
  bool enter(const Step& step) override {
    work += work_of(step.line, step.plan);
    const bool runs = inner.enter(step);
    has_skipped = has_skipped || !runs;
    return runs;
  }
  bool enter_whole(const Finding& at_last_line) override { return inner.enter_whole(at_last_line); }
  void in_engine(bool inside) override { inner.in_engine(inside); }
  void leave(const Instruction& /*instruction*/, Outcome last, std::string_view /*why*/) override {
    outcome = last;
    longest_run = std::max(longest_run, work - work_before_run);
  }

  void begin_run() { work_before_run = work; }
  /// Probes of large tensors end after the work of a few runs.
  bool is_spent() const { return work > kWorkOfProbes + kLongRuns * longest_run; }

  static constexpr std::int64_t kWorkOfProbes = 1 << 24;
  static constexpr std::int64_t kLongRuns = 8;

  Observer& inner;
  std::int64_t work = 0;
  std::int64_t work_before_run = 0;
  std::int64_t longest_run = 0;
  Outcome outcome = Outcome::skipped;
  /// The other observer has kept some line from the engine.
  bool has_skipped = false;
};

/// `program` with lines that run backward from `root`, and read the gradient of every leaf.
Program with_probe(Program program, const Scope& scope, const std::string& root,
                   const Ints& strides) {
  const Tensor& tensor = *scope.find(root);
  // No program can spell this name.
  const std::string cotangent = "(cotangent)";
  program.push_back({.results = {cotangent},
                     .op = "tensor",
                     .attributes = {{"dtype", std::string(name_of(tensor.dtype))},
                                    {"shape", list_of(tensor.shape)},
                                    {"strides", list_of(strides)},
                                    {"fill", "nonzero"}}});
  program.push_back({.op = "backward", .operands = {root, cotangent}});
  for (const auto& [name, leaf] : scope.tensors()) {
    if (leaf.is_leaf)
      program.push_back({.results = {"(grad) " + name}, .op = "grad", .operands = {name}});
  }
  return program;
}

}  // namespace

std::array<Ints, 4> cotangent_strides(const Shape& shape) {
  Ints column_major = contiguous_strides(Shape(shape.rbegin(), shape.rend()));
  std::reverse(column_major.begin(), column_major.end());
  Ints gapped = contiguous_strides(shape);
  for (std::int64_t& stride : gapped) stride *= 2;
  return {contiguous_strides(shape), column_major, gapped, Ints(shape.size(), 0)};
}

std::optional<Finding> Oracle::judge(const Program& program, Observer& observer, Observer& prober,
                                     Ways ways) {
  std::optional<Finding> finding = run(program, observer, prober, ways);
  if (finding && finding->stage == kConcurrentLines) return finding;
  if (finding && finding->in_whole_run && ways.first > 0)
    blame_first_mode(program, *finding, prober);
  if (finding && finding->in_whole_run) blame_shortest_prefix(program, *finding, prober);
  if (finding && is_about_gradients(*finding)) blame_gradient(program, *finding, prober);
  if (finding && may_be_rounding(*finding)) blame_accumulator(program, *finding, prober);
  return finding;
}

std::optional<Finding> Oracle::run(const Program& program, Observer& observer, Observer& prober,
                                   Ways ways) {
  if (!has_threads(program)) return run_in_turn(program, observer, prober, ways);
  const auto on_threads = [&] {
    return run_concurrently(program, adapter_, info_, arena_, observer, prober);
  };
  // An engine sets much up at the first call of an op, which a run in lockstep would make alone.
  const std::size_t known = threaded_ops_.size();
  for (const Instruction& line : program) {
    if (line.thread != 0) threaded_ops_.insert(find_op(line.op));
  }
  const bool has_first_call = threaded_ops_.size() > known;
  std::optional<Finding> at_first = has_first_call ? on_threads() : std::nullopt;
  if (std::optional<Finding> plainer = run_in_turn(program, observer, prober, ways)) return plainer;
  return has_first_call ? at_first : on_threads();
}

std::optional<Finding> Oracle::run_in_turn(const Program& program, Observer& observer,
                                           Observer& prober, Ways ways) {
  if (info_.runs_only_whole)
    return run_only_whole(program, adapter_, info_, arena_, observer, ways);
  if (!info_.runs_whole) return run_in_lockstep(program, adapter_, info_, arena_, observer, prober);
  Transcript transcript;
  std::optional<Finding> finding =
      run_in_lockstep(program, adapter_, info_, arena_, observer, prober, &transcript);
  WholeOutcome whole;
  return finding ? finding : run_whole(transcript, adapter_, info_, arena_, observer, ways, whole);
}

Program Oracle::lines_for_engine(const Program& program, Observer& observer) {
  return fuzz::lines_for_engine(program, adapter_, info_, arena_, observer);
}

Ways Oracle::ways_like(const Finding& finding) const {
  return info_.programs_per_compile > 0 ? Ways::only(finding.way)
                                        : Ways::in_mode(mode_of(finding.way));
}

void Oracle::blame_first_mode(const Program& program, Finding& finding, Observer& prober) {
  for (int way = finding.way % kWholeWays; way < finding.way; way += kWholeWays) {
    if (std::optional<Finding> sooner = run(program, prober, prober, Ways::only(way))) {
      finding = *std::move(sooner);
      return;
    }
  }
}

// A whole run cannot tell which line went wrong, but the shortest failing prefix ends with it.
void Oracle::blame_shortest_prefix(const Program& program, Finding& finding, Observer& prober) {
  if (is_too_long_to_probe(program, finding)) return;
  Program prefix;
  Tally probes(prober);
  for (const Instruction& instruction : program) {
    if (instruction.line >= finding.line || probes.is_spent()) return;
    prefix.push_back(instruction);
    if (role_of(instruction) == Role::create) continue;
    probes.begin_run();
    if (std::optional<Finding> sooner = run_in_turn(prefix, probes, prober, ways_like(finding))) {
      finding = *std::move(sooner);
      return;
    }
  }
}

// Under one title, this common fault would hide the gross ones of the same op.
void Oracle::blame_accumulator(const Program& program, Finding& finding, Observer& prober) {
  const Op& op = *find_op(finding.op);
  const DType dtype = dtype_named(finding.dtype).value();
  Contract contract = info_.contract_of(op.name, dtype);
  if (!std::exchange(contract.accumulates_in_f32, false)) return;
  EngineInfo lenient = info_;
  lenient.dtype_contracts[dtype].insert_or_assign(std::string(op.name), contract);
  lenient.op_contracts.insert_or_assign(std::string(op.name), contract);
  const auto is_later = [&](const Instruction& line) { return line.line > finding.line; };
  const Program prefix(program.begin(), std::find_if(program.begin(), program.end(), is_later));
  Tally last(prober);
  if (run_in_lockstep(prefix, adapter_, lenient, arena_, last, prober)) return;
  // No bound holds for a long sum in a half, so any error would pass for this one.
  if (last.outcome != Outcome::passed && finding.what != kInaccurateValue) return;
  finding.kind = Kind::lost_precision;
  finding.what = "partial results are rounded to f16 or bf16";
  finding.dtypes.clear();
  if (op.family == Family::linear) finding.subject = subject_of(op.family);
  finding.details.push_back(
      {"cause", fmt::format("an accumulator in {} could give this, and the contract is f32",
                            finding.dtype)});
}

void Oracle::blame_gradient(const Program& program, Finding& finding, Observer& prober) {
  if (is_too_long_to_probe(program, finding)) return;
  Scope scope(info_);
  Tally probes(prober);
  Program prefix;
  try {
    for (const Instruction& instruction : program) {
      if (instruction.line >= finding.line || probes.is_spent()) return;
      const std::optional<Line> line = scope.resolve(instruction);
      if (!line || is_of_gradients(line->op.role)) continue;
      prefix.push_back(instruction);
      const Plan plan = scope.judge(*line);
      const std::vector<std::string>& names =
          line->form == Form::plain ? instruction.results : instruction.operands;
      const bool is_suspect = plan.has_result() && is_differentiable(*line, plan) && !names.empty();
      const Finding suspect = is_suspect ? finding_at(*line, plan) : Finding();
      scope.simulate(*line, plan);
      if (!is_suspect) continue;

      const auto fails_with = [&](const Ints& strides) {
        probes.begin_run();
        const std::optional<Finding> again = run_in_turn(
            with_probe(prefix, scope, names[0], strides), probes, prober, ways_like(finding));
        return again && again->kind == finding.kind && is_about_gradients(*again);
      };
      // A compiler gives its backward pass the layout that it wants.
      const std::array layouts = cotangent_strides(scope.find(names[0])->shape);
      const std::size_t tried = info_.programs_per_compile > 0 ? 1 : layouts.size();
      if (std::ranges::none_of(std::span(layouts).first(tried), fails_with)) continue;
      // The op that is to blame may be one whose probe did not run.
      if (probes.has_skipped) return;
      finding.blames_gradient = true;
      finding.cause_line = suspect.line;
      finding.op = suspect.op;
      finding.details.push_back(
          {"cause", fmt::format("line {}: {}", suspect.line, suspect.source)});
      return;
    }
  } catch (const OverLimit&) {
    return;
  } catch (const ProgramError&) {
    // The probe's own lines took the program past a limit.
    return;
  }
}

}  // namespace strain::fuzz

#pragma once

#include <map>
#include <optional>
#include <string>

#include "fuzz/ops/op.h"
#include "fuzz/ops/section.h"
#include "fuzz/program/name.h"

namespace strain::fuzz {

/// The model's state between two lines: its named tensors, and what autograd has seen. The oracle
/// moves it along with an engine. The generator and the checker move it along by `simulate`.
class Scope {
 public:
  using Tensors = std::map<std::string, Tensor, NameOrder>;

  /// It borrows `engine`.
  explicit Scope(const EngineInfo& engine) : engine_(&engine) {}

  const Tensors& tensors() const { return tensors_; }
  const Tensor* find(std::string_view name) const;
  /// What the lines so far have cost, in the units of kMaxWork.
  std::int64_t work() const { return work_; }

  /// For an instruction that fits its op's signature. Empty if a tensor that it names was never
  /// made, because the line that should have made it was refused.
  std::optional<Line> resolve(const Instruction& instruction) const;

  /// Applies the op's rule, and those for destinations and autograd. Throws OverLimit.
  Plan judge(const Line& line) const;

  /// Whether only the elements of the line's results are judged, and not where they lie.
  bool gives_values(const Line& line) const;

  /// The line's result `index`, as a view of its first operand.
  static Tensor view_result(const Line& line, const Plan& plan, std::size_t index);
  /// The same over a storage of its own, in `layout`.
  static Tensor fresh_result(const Line& line, const Plan& plan, const Layout& layout);

  /// Takes in a line that has run, and names its results. `line` is no longer valid after this.
  void commit(const Line& line, const Plan& plan, std::vector<Tensor> results);
  /// Takes in a line that gave no results, so that their names stand for nothing.
  void forget_results(const Instruction& instruction);
  /// One or the other, as for an engine that makes a view where it can, and otherwise a contiguous
  /// tensor.
  void simulate(const Line& line, const Plan& plan);

 private:
  void judge_autograd(const Line& line, const Contract& contract, Plan& plan) const;
  void judge_threads(const Line& line, Plan& plan) const;

  const EngineInfo* engine_;
  Section section_;
  Tensors tensors_;
  std::int64_t work_ = 0;
  /// Why a backward may be refused from here on, if it may.
  std::string_view graph_doubt_;
};

/// For following a program with no engine at hand. A line has a result on it if it has on any.
const EngineInfo& any_engine();

/// Whether a gradient flows from the line's operands to its first result.
bool is_differentiable(const Line& line, const Plan& plan);
/// What the line costs, in the units of kMaxWork.
std::int64_t work_of(const Line& line, const Plan& plan);
/// Whether the destination shares an element with an operand in a way that calls for a copy.
bool destination_overlaps_operand(const Line& line);

/// Turns what a rule or a formula threw into the plan's legality.
void adopt(const Illegal& illegal, const Line& line, Plan& plan);
/// Holds the engine to no more refusals than it promises, and keeps from it the lines that its
/// callers must not try.
void apply_contract(const Contract& contract, const Line& line, Plan& plan);

}  // namespace strain::fuzz

#pragma once

#include <optional>
#include <span>

#include "fuzz/ops/scope.h"
#include "fuzz/oracle/arena.h"
#include "fuzz/oracle/gradients.h"

namespace strain::fuzz {

/// Runs lines on the model alone, with each one's error bounds carried into the next. A line's
/// result may or may not be rounded to its dtype in between, as in a fused kernel. `read_shadow`
/// then gives what each tensor may hold. It borrows both arguments.
class Forecast {
 public:
  Forecast(const EngineInfo& info, Arena& arena)
      : info_(info), arena_(arena), scope_(info), gradients_(info.contract) {
    gradients_.expect_all_results_at_once();
  }

  Scope& scope() { return scope_; }
  Gradients& gradients() { return gradients_; }

  /// The operands' elements, if the line's formula reads them.
  static std::vector<Numbers> inputs_of(const Line& line);
  /// For a plan that has a result. If the data is illegal, the plan says so afterwards.
  std::vector<Numbers> values_of(const Line& line, Plan& plan, std::vector<Numbers> inputs);
  void commit(const Line& line, const Plan& plan, const std::vector<Numbers>& values);

 private:
  const Contract& contract_for(const Line& line, const Plan& plan) const {
    return info_.contract_of(line.op.name, plan.compute);
  }

  const EngineInfo& info_;
  Arena& arena_;
  Scope scope_;
  Gradients gradients_;
};

/// The scope after all the lines. Empty if one is illegal without the engine's own strides.
std::optional<Scope> forecast(std::span<const Instruction* const> lines, const EngineInfo& info,
                              Arena& arena);

}  // namespace strain::fuzz

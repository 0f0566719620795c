#pragma once

// Runs programs through the oracle on the native engine, with and without a fault in its adapter.

#include <gmock/gmock.h>

#include "fuzz/ops/check.h"
#include "fuzz/oracle/oracle.h"
#include "strain/strain.h"
#include "tests/fuzz/tampered.h"

namespace strain::fuzz {

using Native = ::strain::Tensor;
using Handles = std::vector<Handle>;

struct Outcomes final : Observer {
  void leave(const Instruction& /*instruction*/, Outcome outcome,
             std::string_view /*why*/) override {
    letters += "pUrnS"[static_cast<int>(outcome)];
  }
  /// One for each line: passed, Undecided, refused, not supported, Skipped.
  std::string letters;
};

inline std::optional<Finding> judge(const Program& program, const Tampered::Apply& fault,
                                    Outcomes& outcomes) {
  Tampered adapter(fault);
  Observer prober;
  return Oracle(adapter).judge(program, outcomes, prober);
}

inline Program program_of(const std::string& lines) { return load_program("strain 1\n" + lines); }

inline std::string outcomes_of(const std::string& lines, const Tampered::Apply& fault = {}) {
  Outcomes outcomes;
  const std::optional<Finding> finding = judge(program_of(lines), fault, outcomes);
  return finding ? finding->title() : outcomes.letters;
}

inline Finding finding_in(const Program& program, const Tampered::Apply& fault) {
  Outcomes outcomes;
  const std::optional<Finding> without = judge(program, {}, outcomes);
  EXPECT_FALSE(without) << render(*without, "native", "");
  return judge(program, fault, outcomes).value_or(Finding{.what = "nothing found"});
}

inline std::string caught(const std::string& lines, const Tampered::Apply& fault) {
  const Finding finding = finding_in(program_of(lines), fault);
  return std::string(name_of(finding.kind)) + " | " + finding.title();
}

inline std::string detail(const Finding& finding, std::string_view label) {
  for (const Detail& each : finding.details) {
    if (each.label == label) return each.text;
  }
  return "";
}

/// Runs `op` rightly, and then gives whatever `change` makes of its first operand and result.
inline Tampered::Apply after(std::string_view op,
                             const std::function<Native(const Native&, const Native&)>& change) {
  return [=](Adapter& native, const Call& call) {
    Handles results = native.apply(call);
    if (call.op == op)
      results[0] = change(call.operand<Native>(0), std::any_cast<const Native&>(results[0]));
    return results;
  };
}

inline Tampered::Apply giving(std::string_view op, double value) {
  return after(op, [=](const Native&, const Native& y) { return fill_(y, value); });
}

using Edit = std::function<void(Contract&)>;

inline std::string outcomes_on(Tampered& adapter, const Program& program) {
  Outcomes outcomes;
  Observer prober;
  const std::optional<Finding> finding = Oracle(adapter).judge(program, outcomes, prober);
  return finding ? finding->title() : outcomes.letters;
}

inline std::string under(const Edit& edit, const std::string& lines,
                         const Tampered::Apply& fault = {}) {
  Tampered adapter(fault);
  edit(adapter.declared.contract);
  return outcomes_on(adapter, program_of(lines));
}

inline Edit without(bool Contract::* promise) {
  return [=](Contract& contract) { contract.*promise = false; };
}

inline Edit with(bool Contract::* trait) {
  return [=](Contract& contract) { contract.*trait = true; };
}

}  // namespace strain::fuzz

#include "fuzz/output/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/ops/table.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {
namespace {

bool has_run(const OpTotals& totals) {
  const Op* op = find_op(totals.op);
  return totals.ran > 0 && (op == nullptr || op->role == Role::compute);
}

bool may_corrupt_memory(const Identity& identity) {
  const Symptom symptom(identity.sign);
  return symptom.is_bad_access() || symptom.kind == Kind::stray_write;
}

bool has_failed(const Summary& summary, const std::string& op) {
  return std::ranges::any_of(summary.findings, [&](const SavedFinding& saved) {
    return any_identity(saved, [&](const Identity& each) { return each.op == op; });
  });
}

/// Empty for an op of which some line was judged.
std::string_view why_unchecked(const Summary& summary, const OpTotals& op) {
  if (op.ran > op.undecided) return {};
  if (op.ran > 0) return "the oracle could not judge the values of any line";
  if (has_failed(summary, op.op)) return "every line failed, or was skipped after a failure";
  if (op.refused > 0) return "the engine refused every line";
  if (op.unsupported > 0) return "the adapter called every line unsupported";
  return "no line reached the engine";
}

}  // namespace

bool has_unexcused_deaths(const Summary& summary) {
  // A bug that corrupts memory kills workers at later inputs, which pass when they run alone.
  return !std::ranges::all_of(summary.unexplained, &SavedFinding::is_known) &&
         std::ranges::none_of(summary.findings, [](const SavedFinding& saved) {
           return any_identity(saved, may_corrupt_memory);
         });
}

std::string why_inconclusive(const Summary& summary) {
  if (!summary.cut_short.empty()) return summary.cut_short;
  if (has_unexcused_deaths(summary)) return "a worker died, and no finding explains it";
  // An input is in the corpus only because it has run.
  if (summary.has_lost_totals && summary.corpus > 0) return {};
  const bool has_ops = summary.fuzzer.target == "programs";
  if (summary.totals.programs == 0) return has_ops ? "no program ran" : "no input ran";
  if (!has_ops || std::ranges::any_of(summary.totals.ops, has_run)) return {};
  return fmt::format(
      "no op ran in {}{}", counted(summary.totals.programs, "program"),
      has_failed(summary, "tensor") ? ", as the engine fails to make their tensors" : "");
}

std::vector<Blocked> blocked_in(const Summary& summary) {
  std::vector<Blocked> list;
  for (const OpTotals& op : summary.totals.ops) {
    const std::string why(why_unchecked(summary, op));
    if (why.empty()) continue;
    const auto alike = std::ranges::find(list, why, &Blocked::why);
    (alike != list.end() ? *alike : list.emplace_back(Blocked{{}, why, true})).ops.push_back(op.op);
  }
  list.insert(list.end(), summary.left_out.begin(), summary.left_out.end());
  return list;
}

std::string render(const Blocked& blocked) {
  return blocked.ops.empty() ? blocked.why
                             : fmt::format("{}: {}", joined(blocked.ops, ", "), blocked.why);
}

}  // namespace strain::fuzz

#include "fuzz/campaign/totals.h"

#include <algorithm>

#include "fuzz/ops/table.h"

namespace strain::fuzz {

Totals totals_of(const Status& status, const std::vector<std::string>& generated) {
  Totals totals{status.programs.get(), status.instructions.get(), status.meant_valid.get(),
                status.accepted.get(), status.undecided.get(),    status.unsupported.get(),
                status.avoided.get(),  status.whole_runs.get()};
  for (const Status::OfOp& counters : status.ops.rows()) {
    OpTotals of_op{std::string(counters.name.get()), counters.ran.get(), counters.undecided.get(),
                   counters.refused.get(), counters.unsupported.get()};
    if (of_op.ran == 0 && std::ranges::count(generated, of_op.op) == 0) continue;
    // The worker may have ops that this command lacks.
    const Op* op = find_op(of_op.op);
    const bool has_tensors =
        op == nullptr || (op->role != Role::threads && op->role != Role::cache);
    const bool has_operands = op == nullptr || op->min_operands > 0;
    const std::span<const Status::OfDType> dtypes = status.dtypes.rows();
    for (std::size_t k = 0; k < dtypes.size() && has_tensors; ++k)
      of_op.dtypes.emplace(dtypes[k].name.get(), counters.dtypes[k].get());
    for (std::size_t k = 0; k < kLayoutNames.size() && has_operands; ++k)
      of_op.layouts.emplace(kLayoutNames[k], counters.layouts[k].get());
    totals.ops.push_back(std::move(of_op));
  }
  // A worker that has yet to start has named no op.
  for (const std::string& op : generated) {
    if (std::ranges::count(totals.ops, op, &OpTotals::op) == 0) totals.ops.push_back({op});
  }
  return totals;
}

}  // namespace strain::fuzz

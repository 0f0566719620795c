#include "fuzz/worker/programs/status_rows.h"

#include <bit>

#include "fuzz/ops/table.h"
#include "fuzz/program/dtype.h"
#include "fuzz/program/text.h"

namespace strain::fuzz {

StatusRows::StatusRows(Status& status) : status_(status), triggers_(op_table().size()) {
  for (const DType dtype : kDTypes) columns_.push_back(status.dtypes.index_of(name_of(dtype)));
  // After the first worker, each row is where the table has it.
  for (const Op& op : op_table()) ops_.push_back(&status.ops.named(op.spelling(), op.index));
}

const std::vector<Traits>& StatusRows::triggers_of(const Op& op) {
  for (const Status::Trigger& trigger : status_.triggers.rows().subspan(triggers_read_)) {
    ++triggers_read_;
    const std::vector<std::string_view> names = split(trigger.name.get(), '\n');
    const Op* named = find_op(names[0]);
    if (named == nullptr) continue;
    const Traits traits = traits_named({names.begin() + 1, names.end()}, *named);
    // With a trait left out, it would keep more lines from the engine than crash it.
    if (std::popcount(traits) == std::ssize(names) - 1) triggers_[named->index].push_back(traits);
  }
  return triggers_[op.index];
}

}  // namespace strain::fuzz

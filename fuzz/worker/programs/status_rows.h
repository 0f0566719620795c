#pragma once

#include <vector>

#include "fuzz/oracle/whole.h"
#include "fuzz/reduce/traits.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// Those in which the supervisor wants a replay to run its program whole.
inline Ways ways_in(const Status& status) {
  const auto end = static_cast<int>(status.end_of_ways.get());
  return end == 0 ? Ways() : Ways{static_cast<int>(status.first_way.get()), end};
}

/// Ties this worker's tables of ops, dtypes and traits to the names in a Status, which it borrows.
class StatusRows {
 public:
  /// Adds the names that the status lacks.
  explicit StatusRows(Status& status);

  Status& status() const { return status_; }
  Status::OfOp& of(const Op& op) const { return *ops_[op.index]; }
  /// Where the dtype is in Status::OfOp::dtypes.
  std::size_t column_of(DType dtype) const { return columns_[static_cast<std::size_t>(dtype)]; }
  /// The supervisor's triggers for the op, without any that names a trait that this worker lacks.
  const std::vector<Traits>& triggers_of(const Op& op);

 private:
  Status& status_;
  std::vector<Status::OfOp*> ops_;
  std::vector<std::size_t> columns_;
  std::vector<std::vector<Traits>> triggers_;
  std::size_t triggers_read_ = 0;
};

}  // namespace strain::fuzz

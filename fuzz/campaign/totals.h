#pragma once

#include "fuzz/output/summary.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// One worker's counters, for the ops that are `generated` and for any other that some line had.
Totals totals_of(const Status& status, const std::vector<std::string>& generated);

}  // namespace strain::fuzz

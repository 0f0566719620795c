#pragma once

// The parts of a summary in JSON.

#include "fuzz/finding/json.h"
#include "fuzz/output/summary.h"

namespace strain::fuzz {

STRAIN_FIELDS(Rate, failed, runs)
STRAIN_FIELDS(Moment, seconds, programs, corpus, coverage, findings)
STRAIN_FIELDS(OpTotals, op, ran, undecided, refused, unsupported, dtypes, layouts)
STRAIN_FIELDS(Totals, programs, instructions, meant_valid, accepted, undecided, unsupported,
              avoided, whole_runs, ops)
STRAIN_FIELDS(Blocked, ops, why)

}  // namespace strain::fuzz

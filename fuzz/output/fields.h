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
STRAIN_FIELDS(CodeGroup, name, reached, functions, unreached_bytes)
STRAIN_FIELDS(UnreachedCode, name, group, op, functions, bytes)
STRAIN_FIELDS(LibraryCoverage, name, reached, functions, problem, groups, unreached_kernels,
              unreached_functions)

}  // namespace strain::fuzz

#pragma once

// The worker's side of the conformance check.

#include "fuzz/generator/vocabulary.h"
#include "fuzz/oracle/oracle.h"
#include "fuzz/worker/programs/status_rows.h"
#include "fuzz/worker/target.h"

namespace strain::fuzz {

/// Runs the samples from the one numbered `first`, and sends each with its outcome. They are the
/// same in every run, so that a new worker can go on after one that died.
void run_samples(Host& host, StatusRows& rows, Adapter& adapter, const Vocabulary& vocabulary,
                 Oracle& oracle, int first);

}  // namespace strain::fuzz

#pragma once

// A worker's side of the probes for a stray access. fuzz/process/probe.h has the supervisor's.

#include "fuzz/oracle/oracle.h"
#include "fuzz/worker/programs/status_rows.h"
#include "fuzz/worker/target.h"

namespace strain::fuzz {

/// Runs the program once, with the memory around it as the request says, and gives its finding. If
/// memory has changed that no line was meant to write, it first sends a Grading. The process is
/// then fit for nothing else.
std::optional<Finding> run_probe(Request request, const Program& program, Oracle& oracle,
                                 Host& host, StatusRows& rows);

}  // namespace strain::fuzz

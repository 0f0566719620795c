#pragma once

// UBSan may go on after a report, and then reports each site once in a process.

#include <optional>
#include <vector>

#include "fuzz/finding/finding.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// Later reports are filed under the op that `status` names. It must outlive the process.
void follow_undefined_behaviour(const Status& status);
/// The reports since the last call.
std::vector<Finding> take_undefined_behaviour();

/// The one finding of a replay, given the target's `own`. That is a report whose site `wanted`
/// names, or else `own`, or else, if nothing is wanted, the latest report.
std::optional<Finding> choose_finding(std::optional<Finding> own, std::vector<Finding> reports,
                                      std::string_view wanted);

}  // namespace strain::fuzz

#pragma once

#include "fuzz/finding/finding.h"

namespace strain::fuzz {

/// A folder of the first release holds a finding's title, and not its parts. This works them out,
/// for a finding that has its kind, op and details. Its `group_title()` is then `title`.
void read_stored_title(std::string_view title, Finding& finding);

}  // namespace strain::fuzz

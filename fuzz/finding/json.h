#pragma once

// The one mapping between a finding and JSON. Workers, `--json` and a campaign's folder all use it.

#include <nlohmann/json_fwd.hpp>

#include "fuzz/finding/finding.h"

namespace strain::fuzz {

using Json = nlohmann::ordered_json;

/// All but the finding's `input`, `cost` and `witness`, which not every reader wants.
void to_json(Json& value, const Finding& finding);
/// Throws std::exception for what neither this release nor an earlier one wrote.
void from_json(const Json& value, Finding& finding);

void to_json(Json& value, const Witness& witness);
void from_json(const Json& value, Witness& witness);

}  // namespace strain::fuzz

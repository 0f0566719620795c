#pragma once

// Whether a campaign without a new finding is a pass, and what it left unchecked.

#include "fuzz/output/summary.h"

namespace strain::fuzz {

/// Why the campaign cannot count as a pass, whatever it found. Empty if it can.
std::string why_inconclusive(const Summary& summary);

/// Whether some unexplained death is neither known, nor likely to be the late effect of a finding.
bool has_unexcused_deaths(const Summary& summary);

/// The ops of which no line was judged, and then all else that was left out.
std::vector<Blocked> blocked_in(const Summary& summary);

/// "sort, topk: the engine refused every line"
std::string render(const Blocked& blocked);

}  // namespace strain::fuzz

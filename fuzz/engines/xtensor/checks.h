#pragma once

// The arguments that xtensor checks even without XTENSOR_ENABLE_ASSERT, by throwing.

#include <string_view>
#include <vector>

#include "strain/fuzz/adapter.h"

namespace strain::fuzz::xtensor {

/// The ops that have such a check.
std::vector<std::string_view> checking_ops();

/// Whether a call that is not valid breaks a rule that xtensor checks. Any other is not safe to
/// run.
bool breaks_checked_rule(const Call& call);

}  // namespace strain::fuzz::xtensor

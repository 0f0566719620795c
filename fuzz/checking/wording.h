#pragma once

#include "fuzz/checking/shrink.h"

namespace strain::fuzz::checking {

/// Words the failure, and saves its case and its test. `origin` says how it was found.
check::Finding finding_of(const Problem& problem, const Shrunk& shrunk, const std::string& origin);

}  // namespace strain::fuzz::checking

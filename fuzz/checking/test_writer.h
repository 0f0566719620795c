#pragma once

#include "fuzz/checking/failure.h"

namespace strain::fuzz::checking {

/// A test in the user's language that calls the kernel on the case, and fails as the check did.
/// It calls the kernel by Spec::name. Throws std::runtime_error if the data is too long for source.
std::string write_test(const Problem& problem, const Case& call, const Failure& failure);

}  // namespace strain::fuzz::checking

#pragma once

#include "fuzz/checking/subject.h"

namespace strain::fuzz::checking {

/// The whole of a check, for a problem that has been validated. Throws as check::run does.
check::Report search(const Problem& problem, Subject& subject);

}  // namespace strain::fuzz::checking

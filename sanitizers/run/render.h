#pragma once

// What `strain run` prints. docs/run.md lists the JSON's fields.

#include "sanitizers/run/diagnosis.h"

namespace strain::fuzz::run {

std::string render(const Report& report);

/// What was checked and what was not, and the verdict. The findings have been shown before,
/// and the undecided lock cycles have not.
std::string render_summary(const Diagnosis& diagnosis);

std::string json_of(const Diagnosis& diagnosis);

}  // namespace strain::fuzz::run

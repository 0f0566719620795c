#pragma once

// Runs reproduction cases, each from the folder that the build made for it.

#include <filesystem>

#include "repro/runner/cases.h"

namespace strain::fuzz {

struct BuiltCase {
  std::filesystem::path folder;
  Case manifest;
};

/// The named cases, or all that are built if none is named. A name with a slash is a folder. Throws
/// std::exception for an unknown name, a bad case.json or a missing reproducer.
std::vector<BuiltCase> load_cases(const std::vector<std::string>& names);

CaseResult reproduce(const BuiltCase& built);

}  // namespace strain::fuzz

#pragma once

// A check's last failure, kept as a program of `tensor` lines: the call's tensors, and one of no
// dims for each size and each scalar's choice.

#include <filesystem>

#include "fuzz/checking/judge.h"

namespace strain::fuzz::checking {

/// Without an extension. Empty if the spec keeps nothing.
std::filesystem::path saved_path(const Problem& problem);

std::string print_case(const Case& call, const Filled& filled);

/// Empty if there is no file, or the spec no longer allows its call. Throws SpecError if the file
/// is damaged.
std::optional<Case> load_case(const std::filesystem::path& path, Judge& judge);

}  // namespace strain::fuzz::checking

#pragma once

// The inputs that a user has put in a corpus. libFuzzer would cut a long one short, pass over one
// with a mistake, and skip the lines that workers steer round. So each is also judged by itself.

#include "fuzz/campaign/inputs.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// The most that libFuzzer is told to read of a file, and to make of an input.
inline constexpr std::size_t kLongestFuzzed = Status::kMaxInput / 2;

/// The inputs in `corpus` that libFuzzer did not name, or would not read whole.
Inputs seeds_in(const std::filesystem::path& corpus);

/// Throws one std::runtime_error that names every file in `corpus` that is no valid program.
void check_programs_in(const std::filesystem::path& corpus);

}  // namespace strain::fuzz

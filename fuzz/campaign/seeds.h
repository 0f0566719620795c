#pragma once

// The inputs that a user has put in a corpus. A worker would cut a long one short, pass over one
// with a mistake, and skip the lines that workers steer round. So each is also judged by itself.

#include "fuzz/campaign/inputs.h"
#include "fuzz/worker/status.h"

namespace strain::fuzz {

/// The most that a worker is given of a file, and may make of an input.
inline constexpr std::size_t kLongestFuzzed = Status::kMaxInput / 2;

/// The inputs in `corpus` that no fuzzer has named, or that a worker would not get whole.
Inputs seeds_in(const std::filesystem::path& corpus);

/// Throws one std::runtime_error that names every file in `corpus` that is no valid program.
void check_programs_in(const std::filesystem::path& corpus);

}  // namespace strain::fuzz

#pragma once

// Tells a bug in the tail of a vector loop from one that every long tensor shows.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace strain::fuzz {

/// Whether the program fails with that length in the place of its own. Empty if that is not known.
using FailsAt = std::function<std::optional<bool>(std::int64_t length)>;

/// For a program that fails at `length`: "needs a particular length; 79 fails, 78 and 80 pass:
/// lengths of 15 mod 16". Empty if no greater length is seen to pass.
std::string sentence_for_lengths(std::int64_t length, const FailsAt& fails_at);

}  // namespace strain::fuzz

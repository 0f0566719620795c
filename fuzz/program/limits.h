#pragma once

// Past any of these, a program is refused before it reaches an engine.

#include <cstdint>

namespace strain::fuzz {

inline constexpr std::int64_t kMaxFileBytes = 16 << 20;
inline constexpr std::int64_t kMaxInstructions = 10'000;
inline constexpr std::int64_t kMaxRank = 16;
/// In one tensor, and in the storage under it.
inline constexpr std::int64_t kMaxElements = 1 << 24;
/// Elements read and written, and products summed, by all of a program's lines together. The lines
/// that its `backward` lines run through are held to the same.
inline constexpr std::int64_t kMaxWork = 1 << 28;
inline constexpr std::int64_t kMaxThreads = 64;
/// The greatest `thread=`.
inline constexpr int kMaxCallers = 8;

}  // namespace strain::fuzz

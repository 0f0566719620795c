#pragma once

// What new heap memory holds. An engine that reads what it never wrote then goes wrong every time,
// and not by chance. ASan's allocator ignores this, and has the first filler from its options.

#include <malloc.h>

#include <cstddef>

namespace strain::fuzz {

/// NaN in every floating dtype.
inline constexpr std::byte kHeapFiller{0xFF};
/// An ordinary number in each.
inline constexpr std::byte kOtherHeapFiller{0x3C};

/// glibc fills with the complement of the low byte, and takes zero to mean no filling.
constexpr int perturbation_for(std::byte filler) { return 0x100 | std::to_integer<int>(~filler); }

inline void fill_new_heap_with(std::byte filler) { mallopt(M_PERTURB, perturbation_for(filler)); }

}  // namespace strain::fuzz

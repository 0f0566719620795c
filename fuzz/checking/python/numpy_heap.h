#pragma once

// An allocator for NumPy (NEP 49) that puts a margin on both sides of each array.

#include <cstddef>
#include <string>

namespace strain::fuzz::checking {

/// What the arrays from now on start with.
void fill_numpy_heap_with(std::byte value);

/// Says which margin has been written since the last call, if any has.
std::string take_numpy_overrun();

}  // namespace strain::fuzz::checking

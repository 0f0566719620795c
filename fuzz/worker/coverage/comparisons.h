#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace strain::fuzz {

/// Appends the constant of each `cmp` in x86-64 code that has one of 32 bits, which is how any
/// number over 127 is written. The code is not disassembled, so a few of them are chance bytes.
void add_compared_constants(std::string_view code, std::vector<std::uint32_t>& constants);

}  // namespace strain::fuzz

#include "fuzz/worker/coverage/comparisons.h"

#include <cstring>

namespace strain::fuzz {
namespace {

constexpr char kCompareAccumulator = '\x3d';
/// The byte after this opcode says what it does, and with which register or address.
constexpr char kWithConstant = '\x81';
constexpr unsigned kCompare = 7;

/// The bytes that name the register or the address, from that byte on.
std::size_t operand_bytes(unsigned char selector) {
  const unsigned mode = selector >> 6U;
  const unsigned base = selector & 7U;
  if (mode == 3) return 1;
  const std::size_t displacement = mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
  return (base == 4 ? 2 : 1) + displacement;
}

}  // namespace

void add_compared_constants(std::string_view code, std::vector<std::uint32_t>& constants) {
  for (std::size_t at = 0; at + 1 < code.size(); ++at) {
    const auto next = static_cast<unsigned char>(code[at + 1]);
    const bool has_operand = code[at] == kWithConstant && (next >> 3U & 7U) == kCompare;
    if (!has_operand && code[at] != kCompareAccumulator) continue;
    const std::size_t start = at + 1 + (has_operand ? operand_bytes(next) : 0);
    std::uint32_t constant = 0;
    if (start + sizeof constant > code.size()) continue;
    std::memcpy(&constant, &code[start], sizeof constant);
    constants.push_back(constant);
  }
}

}  // namespace strain::fuzz

#pragma once

// ggml's quantised formats. A row is a run of blocks, and a block holds its weights and their
// scales.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace strain::fuzz {

/// A weight is `scale * level - offset`. Both products are exact in double.
struct Weight {
  double scaled;
  double offset = 0;
};

using Block = std::span<const std::uint8_t>;

Weight weight_in_q4_0(Block block, int at);
Weight weight_in_q8_0(Block block, int at);
Weight weight_in_q2_k(Block block, int at);
Weight weight_in_q3_k(Block block, int at);
Weight weight_in_q4_k(Block block, int at);
Weight weight_in_q5_k(Block block, int at);
Weight weight_in_q6_k(Block block, int at);
Weight weight_in_mxfp4(Block block, int at);

struct BlockFormat {
  std::string_view name;
  std::int64_t weights;
  std::int64_t bytes;
  /// Where the scales of the whole block lie.
  std::int64_t first_scale;
  std::int64_t scale_bytes;
  Weight (*weight)(Block block, int at);
};

inline constexpr std::array<BlockFormat, 8> kBlockFormats = {{
    {"q4_0", 32, 18, 0, 2, weight_in_q4_0},
    {"q8_0", 32, 34, 0, 2, weight_in_q8_0},
    {"q2_k", 256, 84, 80, 4, weight_in_q2_k},
    {"q3_k", 256, 110, 108, 2, weight_in_q3_k},
    {"q4_k", 256, 144, 0, 4, weight_in_q4_k},
    {"q5_k", 256, 176, 0, 4, weight_in_q5_k},
    {"q6_k", 256, 210, 208, 2, weight_in_q6_k},
    {"mxfp4", 32, 17, 0, 1, weight_in_mxfp4},
}};

}  // namespace strain::fuzz

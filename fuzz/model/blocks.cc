#include "fuzz/model/blocks.h"

#include <cmath>

#include "fuzz/model/format.h"

namespace strain::fuzz {
namespace {

/// `count` bits of one byte, from bit `first` up.
int bits(Block block, int byte, int first, int count) {
  return block[byte] >> first & ((1 << count) - 1);
}

int signed_byte(Block block, int byte) {
  return bits(block, byte, 0, 7) - 128 * bits(block, byte, 7, 1);
}

double half(Block block, int byte) { return value_of_f16(block[byte] + 256U * block[byte + 1]); }

/// Number `at` of the fields of `width` bits that start at byte `start`. They fill the lowest bits
/// of a run of bytes first, then the next bits of the same run, and then go on to the next run.
int field(Block block, int start, int width, int run, int at) {
  const int per_run = run * 8 / width;
  return bits(block, start + at / per_run * run + at % run, at % per_run / run * width, width);
}

/// Q4_K and Q5_K have two f16, and then a factor of six bits on each for every 32 weights.
Weight with_packed_scales(Block block, int at, int level) {
  const int part = at / 32;
  const auto factor = [&](int which) {
    const int own = 4 + 4 * which + part % 4;
    if (part < 4) return bits(block, own, 0, 6);
    return bits(block, 12 + part % 4, 4 * which, 4) + 16 * bits(block, own, 6, 2);
  };
  return {half(block, 0) * factor(0) * level, half(block, 2) * factor(1)};
}

}  // namespace

Weight weight_in_q4_0(Block block, int at) {
  return {half(block, 0) * (field(block, 2, 4, 16, at) - 8)};
}

Weight weight_in_q8_0(Block block, int at) { return {half(block, 0) * signed_byte(block, 2 + at)}; }

Weight weight_in_q2_k(Block block, int at) {
  return {half(block, 80) * bits(block, at / 16, 0, 4) * field(block, 16, 2, 32, at),
          half(block, 82) * bits(block, at / 16, 4, 4)};
}

Weight weight_in_q3_k(Block block, int at) {
  const int level = field(block, 32, 2, 32, at) + 4 * field(block, 0, 1, 32, at) - 4;
  const int factor = field(block, 96, 4, 8, at / 16) + 16 * field(block, 104, 2, 4, at / 16) - 32;
  return {half(block, 108) * factor * level};
}

Weight weight_in_q4_k(Block block, int at) {
  return with_packed_scales(block, at, field(block, 16, 4, 32, at));
}

Weight weight_in_q5_k(Block block, int at) {
  return with_packed_scales(block, at,
                            field(block, 48, 4, 32, at) + 16 * field(block, 16, 1, 32, at));
}

Weight weight_in_q6_k(Block block, int at) {
  const int level = field(block, 0, 4, 64, at) + 16 * field(block, 128, 2, 32, at) - 32;
  return {half(block, 208) * signed_byte(block, 192 + at / 16) * level};
}

// The OCP's Microscaling Formats: a scale in E8M0, whose greatest code is NaN, and weights in E2M1.
Weight weight_in_mxfp4(Block block, int at) {
  constexpr std::array kSizes = {0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  const int code = field(block, 1, 4, 16, at);
  if (block[0] == UINT8_MAX) return {std::numeric_limits<double>::quiet_NaN()};
  return {std::ldexp(code < 8 ? kSizes[code] : -kSizes[code - 8], block[0] - 127)};
}

}  // namespace strain::fuzz

#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/convert.h"
#include "kernels/loop.h"

namespace strain::detail {

/// Holds one array of a tile that lies across the rows. It is read a whole line at a time, since
/// lines that lie a power of two apart would evict each other before their next use.
class Turned {
 public:
  /// Copies that array, converting it, and points `tile` at the copy.
  Turned(Loop::Tile& tile, std::size_t array, DType from, DType to) {
    Loop::Row& row = tile.first;
    const std::int64_t item = size_of(to);
    const std::int64_t pitch = Loop::Tile::kSide * item + kLine;
    const Converter read = converter(from, to);
    for (std::int64_t c = 0; c < row.count; ++c) {
      read(columns_ + c * pitch, item, row.data[array] + c * row.step[array], tile.row_step[array],
           tile.rows);
    }
    row.data[array] = columns_;
    row.step[array] = pitch;
    tile.row_step[array] = item;
  }
  Turned(const Turned&) = delete;
  Turned& operator=(const Turned&) = delete;

 private:
  static constexpr std::int64_t kLine = 64;
  static constexpr std::int64_t kWidestPitch = Loop::Tile::kSide * sizeof(double) + kLine;

  alignas(kLine) std::byte columns_[Loop::Tile::kSide * kWidestPitch];
};

}  // namespace strain::detail

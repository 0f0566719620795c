#include "kernels/loop.h"

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "kernels/launch.h"
#include "tensor/storage.h"

namespace strain::detail {
namespace {

/// For an array's steps along a row, and from one row to the next.
bool crosses(std::int64_t along, std::int64_t across) {
  constexpr std::int64_t kLine = 64;
  return std::abs(along) >= kLine && across != 0 && std::abs(across) <= kLine / 4;
}

}  // namespace

bool Loop::Tile::is_crossed(std::size_t array) const {
  return crosses(first.step[array], row_step[array]);
}

Loop::Array::Array(const Tensor& tensor)
    : Array(bytes_of(tensor), tensor.dtype(), tensor.impl().layout) {}

Loop::Loop(const Dims& shape, std::span<const Array> arrays) {
  for (const std::int64_t size : shape) numel_ *= size;
  if (numel_ == 0) return;
  for (std::size_t a = 0; a < arrays.size(); ++a) data_[a] = arrays[a].data;

  std::size_t count = 0;
  for (std::size_t back = 1; back <= shape.size(); ++back) {
    Axis axis{shape[shape.size() - back], {}};
    if (axis.size == 1) continue;
    for (std::size_t a = 0; a < arrays.size(); ++a) {
      const Layout* layout = arrays[a].layout;
      if (layout == nullptr || back > layout->shape.size()) continue;
      const std::size_t d = layout->shape.size() - back;
      if (layout->shape[d] != 1) axis.step[a] = layout->strides[d] * arrays[a].item_size;
    }
    std::size_t at = count++;
    for (; at > 0 && axes_[at - 1].step[0] > axis.step[0]; --at) axes_[at] = axes_[at - 1];
    axes_[at] = axis;
  }

  if (count == 0) axes_[0] = {1, {}};
  rank_ = 1;
  for (std::size_t i = 1; i < count; ++i) {
    Axis& inner = axes_[rank_ - 1];
    bool merges = true;
    for (std::size_t a = 0; a < arrays.size(); ++a) {
      merges = merges && axes_[i].step[a] == inner.step[a] * inner.size;
    }
    if (merges) {
      inner.size *= axes_[i].size;
    } else {
      axes_[rank_++] = axes_[i];
    }
  }
  if (rank_ > 1 && axes_[0].size >= 16) find_crossing(arrays.size());
}

void Loop::find_crossing(std::size_t arrays) {
  for (std::size_t a = 1; a < arrays; ++a) {
    for (std::size_t d = 1; d < rank_; ++d) {
      if (crosses(axes_[0].step[a], axes_[d].step[a]) && axes_[d].size >= 4) crossing_ = d;
    }
  }
}

Loop::Loop(const Loop& other)
    : data_(other.data_), numel_(other.numel_), rank_(other.rank_), crossing_(other.crossing_) {
  std::copy_n(other.axes_.begin(), rank_, axes_.begin());
}

void Loop::parallel(FunctionRef<void(const Row&)> body) const {
  if (!is_crossed()) return parallel(1, body);
  parallel_tiles([&](const Tile& tile) { tile.for_each_row(body); });
}

void Loop::parallel(std::int64_t cost, FunctionRef<void(const Row&)> body) const {
  split_work(numel_, cost, [&](std::int64_t begin, std::int64_t end) { walk(begin, end, body); });
}

void Loop::parallel_tiles(FunctionRef<void(const Tile&)> body) const {
  const auto side_of = [&](std::size_t d) { return d == 0 || d == crossing_ ? Tile::kSide : 1; };
  std::int64_t tiles = 1;
  for (std::size_t d = 0; d < rank_; ++d) tiles *= ceil_div(axes_[d].size, side_of(d));
  split_work(tiles, numel_ / tiles, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t at = begin; at < end; ++at) {
      Tile tile{{data_, axes_[0].step, 0}, axes_[crossing_].step, 0};
      std::int64_t rest = at;
      for (std::size_t d = 0; d < rank_; ++d) {
        const std::int64_t places = ceil_div(axes_[d].size, side_of(d));
        const std::int64_t index = rest % places * side_of(d);
        rest /= places;
        for (std::size_t a = 0; a < kMaxArrays; ++a) tile.first.data[a] += index * axes_[d].step[a];
        if (d == 0) tile.first.count = std::min(Tile::kSide, axes_[d].size - index);
        if (d == crossing_) tile.rows = std::min(Tile::kSide, axes_[d].size - index);
      }
      body(tile);
    }
  });
}

void Loop::walk(std::int64_t begin, std::int64_t end, FunctionRef<void(const Row&)> body) const {
  if (begin == end) return;
  std::array<std::int64_t, kMaxRank> index;
  Row row{data_, axes_[0].step, 0};
  const auto advance = [&](std::size_t d, std::int64_t by) {
    index[d] += by;
    for (std::size_t a = 0; a < kMaxArrays; ++a) row.data[a] += by * axes_[d].step[a];
  };

  std::fill_n(index.begin(), rank_, 0);
  std::int64_t rest = begin;
  for (std::size_t d = 0; rest != 0; rest /= axes_[d++].size) advance(d, rest % axes_[d].size);
  for (;;) {
    row.count = std::min(axes_[0].size - index[0], end - begin);
    body(row);
    begin += row.count;
    if (begin == end) return;
    if (index[0] == 0 && index[1] + 1 < axes_[1].size) {
      advance(1, 1);
      continue;
    }
    std::size_t d = 0;
    do {
      advance(d, -index[d]);
      ++d;
    } while (index[d] + 1 == axes_[d].size);
    advance(d, 1);
  }
}

}  // namespace strain::detail

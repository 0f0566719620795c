#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "strain/sync/function_ref.h"
#include "strain/tensor/tensor.h"

namespace strain::detail {

/// Walks several strided arrays in step, a row at a time. It orders the dims by the first array's
/// strides and merges those that it can, so dense arrays are one long row. It holds no reference to
/// the shapes that it was built from, and walking allocates nothing.
class Loop {
 public:
  static constexpr std::size_t kMaxArrays = 5;

  /// An array, which is broadcast to the loop's shape. With no layout it is one repeated value.
  struct Array {
    Array() = default;
    Array(const Tensor& tensor);
    /// Strides may be negative here. `layout.offset` is not read.
    Array(std::byte* first, DType dtype, const Layout& strided)
        : data(first), item_size(size_of(dtype)), layout(&strided) {}

    std::byte* data = nullptr;
    std::int64_t item_size = 0;
    const Layout* layout = nullptr;
  };

  /// `count` elements of each array, `step` bytes apart.
  struct Row {
    std::array<std::byte*, kMaxArrays> data;
    std::array<std::int64_t, kMaxArrays> step;
    std::int64_t count;
  };

  /// `rows` rows, from `first` on, that lie `row_step` bytes apart.
  struct Tile {
    static constexpr std::int64_t kSide = 64;

    Row first;
    std::array<std::int64_t, kMaxArrays> row_step;
    std::int64_t rows;

    /// Whether that array is one that lies across the rows.
    bool is_crossed(std::size_t array) const;

    template <class Body>
    void for_each_row(const Body& body) const {
      Row row = first;
      for (std::int64_t r = 0; r < rows; ++r) {
        for (std::size_t a = 0; a < kMaxArrays; ++a) row.data[a] = first.data[a] + r * row_step[a];
        body(row);
      }
    }
  };

  Loop(const Dims& shape, std::span<const Array> arrays);
  Loop(const Dims& shape, std::initializer_list<Array> arrays) : Loop(shape, std::span(arrays)) {}
  Loop(const Loop& other);
  Loop& operator=(const Loop&) = delete;

  /// On this thread. Along each dim, the elements come in rising order.
  void serial(FunctionRef<void(const Row&)> body) const { walk(0, numel_, body); }

  /// On the pool, with rows cut anywhere and taken in any order.
  void parallel(FunctionRef<void(const Row&)> body) const;
  /// The same where each position costs as much as `cost` elements.
  void parallel(std::int64_t cost, FunctionRef<void(const Row&)> body) const;

  /// Whether some array lies across the rows, as a transposed one does. Row by row, each of its
  /// elements would cost a cache line.
  bool is_crossed() const { return crossing_ != 0; }
  /// On the pool, for a loop that is crossed.
  void parallel_tiles(FunctionRef<void(const Tile&)> body) const;

 private:
  struct Axis {
    std::int64_t size;
    std::array<std::int64_t, kMaxArrays> step;
  };

  void find_crossing(std::size_t arrays);
  void walk(std::int64_t begin, std::int64_t end, FunctionRef<void(const Row&)> body) const;

  std::array<std::byte*, kMaxArrays> data_{};
  std::int64_t numel_ = 1;
  std::size_t rank_ = 0;
  std::size_t crossing_ = 0;         // The axis along which that array is dense.
  std::array<Axis, kMaxRank> axes_;  // Innermost first. Those past rank_ are never touched.
};

}  // namespace strain::detail

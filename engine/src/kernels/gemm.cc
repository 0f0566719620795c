// A product is made a tile at a time: a few rows by two vectors' worth of columns, whose sums stay
// in registers. Around that, the right factor is cut into blocks that fit the second-level cache,
// and each block into panels as wide as a tile.

#include "kernels/gemm.h"

#include <array>
#include <new>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/fold.h"
#include "kernels/launch.h"
#include "memory/host_memory.h"
#include "strain/kernels/grain.h"
#include "strain/pool/thread_pool.h"

namespace strain::detail {
namespace {

constexpr std::int64_t kBlockDepth = 256;
template <class T>
constexpr std::int64_t kBlockWidth = 1024 / sizeof(T);

/// Uninitialised elements at the start of a cache line. A few need no allocation.
template <class T>
class Scratch {
 public:
  explicit Scratch(std::int64_t count) {
    const std::int64_t lines = ceil_div(count, sizeof(Line) / sizeof(T));
    if (lines <= std::ssize(near_)) return;
    far_ = allocate_host_memory(lines * sizeof(Line), alignof(Line));
    if (!far_) throw std::bad_alloc();
  }
  T* data() { return far_ ? reinterpret_cast<T*>(far_.get()) : reinterpret_cast<T*>(near_.data()); }

 private:
  struct alignas(64) Line {
    std::array<T, 64 / sizeof(T)> elements;
  };
  std::array<Line, 64> near_;
  HostMemory far_;
};

template <class T, int Bytes>
struct Tiles {
  static constexpr std::int64_t kLanes = Bytes / sizeof(T);
  static constexpr std::int64_t kColumns = 2 * kLanes;
  static constexpr std::int64_t kRows = Bytes == 64 ? 12 : 6;
  using Lanes = Vector<T, kLanes>;

  /// `panel` is dense along its rows, and readable to the width of that many vectors.
  template <int Rows, int Vectors>
  STRAIN_INLINE static void tile(Matrix<T> out, Matrix<T> left, Matrix<T> panel, bool adds) {
    Lanes low[Rows] = {};
    Lanes high[Rows] = {};
    for (std::int64_t k = 0; k < left.columns; ++k) {
      const Lanes first = load<kLanes>(panel.data + k * panel.row_step);
      const Lanes last = load<kLanes>(panel.data + k * panel.row_step + (Vectors - 1) * kLanes);
#pragma GCC unroll 12
      for (int r = 0; r < Rows; ++r) {
        const T factor = left.at(r, k);
        low[r] += factor * first;
        if constexpr (Vectors == 2) high[r] += factor * last;
      }
    }
    if (out.columns == Vectors * kLanes && out.column_step == 1) {
#pragma GCC unroll 12
      for (int r = 0; r < Rows; ++r) {
        T* const to = out.data + r * out.row_step;
        store(to, adds ? load<kLanes>(to) + low[r] : low[r]);
        if constexpr (Vectors == 2)
          store(to + kLanes, adds ? load<kLanes>(to + kLanes) + high[r] : high[r]);
      }
      return;
    }
    T spilled[Rows * kColumns];
#pragma GCC unroll 12
    for (int r = 0; r < Rows; ++r) {
      store(spilled + r * kColumns, low[r]);
      store(spilled + r * kColumns + kLanes, high[r]);
    }
    for (std::int64_t c = 0; c < out.columns; ++c) {
#pragma GCC unroll 12
      for (int r = 0; r < Rows; ++r) {
        out.at(r, c) = adds ? out.at(r, c) + spilled[r * kColumns + c] : spilled[r * kColumns + c];
      }
    }
  }

  /// Copies four rows of a full panel that is dense along its columns, a square at a time.
  STRAIN_INLINE static void pack_turned(T* to, const T* from, std::int64_t column_step) {
    using Four = Vector<T, 4>;
    const auto zip = [](Four a, Four b) STRAIN_INLINE {
      return std::pair{__builtin_shufflevector(a, b, 0, 4, 1, 5),
                       __builtin_shufflevector(a, b, 2, 6, 3, 7)};
    };
    for (std::int64_t c = 0; c < kColumns; c += 4, from += 4 * column_step) {
      const auto [even_low, even_high] = zip(load<4>(from), load<4>(from + 2 * column_step));
      const auto [odd_low, odd_high] =
          zip(load<4>(from + column_step), load<4>(from + 3 * column_step));
      const auto [first, second] = zip(even_low, odd_low);
      const auto [third, fourth] = zip(even_high, odd_high);
      store(to + c, first);
      store(to + c + kColumns, second);
      store(to + c + 2 * kColumns, third);
      store(to + c + 3 * kColumns, fourth);
    }
  }

  /// Copies a panel to consecutive rows of the full width, with zeros past its last column.
  STRAIN_INLINE static void pack(T* to, Matrix<T> panel) {
    std::int64_t k = 0;
    if (panel.columns == kColumns && panel.row_step == 1) {
      for (; k + 4 <= panel.rows; k += 4, to += 4 * kColumns)
        pack_turned(to, panel.data + k, panel.column_step);
    }
    if (panel.columns == kColumns && panel.column_step == 1) {
      for (; k < panel.rows; ++k, to += kColumns) {
        std::memcpy(to, &panel.at(k, 0), sizeof(T) * kColumns);
      }
    }
    for (; k < panel.rows; ++k, to += kColumns) {
      if (panel.columns == kColumns) {
#pragma GCC unroll 8
        for (std::int64_t c = 0; c < kColumns; ++c) to[c] = panel.at(k, c);
      } else {
        store(to, Lanes{});
        store(to + kLanes, Lanes{});
        for (std::int64_t c = 0; c < panel.columns; ++c) to[c] = panel.at(k, c);
      }
    }
  }

  /// Takes `Rows` rows at a time for as long as it can, and leaves the rest to smaller tiles. The
  /// panels from the column `first_packed` on are in `packed`.
  template <int Rows>
  STRAIN_INLINE static void strips(Matrix<T> out, Matrix<T> left, Matrix<T> right, T* packed,
                                   std::int64_t first_packed, bool adds, std::int64_t row = 0) {
    const std::int64_t depth = left.columns;
    // Two rows have too few sums to keep the multipliers busy, so eight go as four and four.
    for (; row + Rows <= out.rows && (Rows != 6 || out.rows - row != 8); row += Rows) {
      Matrix<T> strip = left.block(row, 0, Rows, depth);
      // Each panel reads the strip again, and a line for each of its columns would not stay cached.
      T near[Rows * kBlockDepth];
      if (strip.column_step > 64 && out.columns > 2 * kColumns) {
        for (std::int64_t k = 0; k < depth; ++k) {
          if (strip.row_step == 1) {
            std::memcpy(near + k * Rows, &strip.at(0, k), sizeof(T) * Rows);
          } else {
            for (int r = 0; r < Rows; ++r) near[k * Rows + r] = strip.at(r, k);
          }
        }
        strip = {near, Rows, depth, 1, Rows};
      }
      for (std::int64_t c = 0; c < out.columns; c += kColumns) {
        const Matrix<T> panel = c < first_packed ? right.block(0, c, depth, kColumns)
                                                 : Matrix<T>{packed + (c - first_packed) * depth,
                                                             depth, kColumns, kColumns, 1};
        const Matrix<T> part = out.block(row, c, Rows, kColumns);
        part.columns > kLanes ? tile<Rows, 2>(part, strip, panel, adds)
                              : tile<Rows, 1>(part, strip, panel, adds);
      }
    }
    if constexpr (Rows > 1) {
      strips<Rows == 6 ? 4 : Rows / 2>(out, left, right, packed, first_packed, adds, row);
    }
  }

  /// For no more than a block's width.
  STRAIN_INLINE static void multiply(Matrix<T> out, Matrix<T> left, Matrix<T> right, bool adds) {
    // A copy pays only if many strips read it, and sooner if its rows compete for the cache's sets.
    const std::int64_t most_rows = right.row_step % 64 == 0 ? 3 * kRows : 128;
    const bool reads_in_place = right.column_step == 1 && out.rows <= most_rows;
    const std::int64_t whole =
        out.columns % kLanes == 0 ? out.columns : out.columns / kColumns * kColumns;
    const std::int64_t first_packed = reads_in_place ? whole : 0;
    Scratch<T> packed(std::min(kBlockDepth, right.rows) * kColumns *
                      ceil_div(out.columns - first_packed, kColumns));
    for (std::int64_t k = 0; k < right.rows; k += kBlockDepth) {
      const Matrix<T> block = right.block(k, 0, kBlockDepth, right.columns);
      for (std::int64_t c = first_packed; c < block.columns; c += kColumns) {
        pack(packed.data() + (c - first_packed) * block.rows,
             block.block(0, c, block.rows, kColumns));
      }
      strips<kRows>(out, left.block(0, k, left.rows, kBlockDepth), block, packed.data(),
                    first_packed, adds || k > 0);
    }
  }
};

/// `Count` elements of one row, for factors that are both dense along the sums.
template <int Count, int Bytes, class T>
STRAIN_INLINE inline void dots(Matrix<T> out, Matrix<T> left, Matrix<T> right, std::int64_t r,
                               std::int64_t c, bool adds) {
  constexpr int kLanes = Bytes / sizeof(T);
  const T* const row = left.data + r * left.row_step;
  const T* const column = right.data + c * right.column_step;
  Vector<T, kLanes> sums[Count] = {};
  std::int64_t k = 0;
  for (; k + kLanes <= left.columns; k += kLanes) {
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) {
      sums[i] += load<kLanes>(row + k) * load<kLanes>(column + i * right.column_step + k);
    }
  }
  T totals[Count];
#pragma GCC unroll 4
  for (int i = 0; i < Count; ++i) totals[i] = fold_lanes<T, kLanes>(sums[i], kPlus);
  for (; k < left.columns; ++k) {
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) totals[i] += row[k] * column[i * right.column_step + k];
  }
#pragma GCC unroll 4
  for (int i = 0; i < Count; ++i)
    out.at(r, c + i) = adds ? out.at(r, c + i) + totals[i] : totals[i];
}

template <class T>
void multiply_by_dots(const Matrix<T>& out, const Matrix<T>& left, const Matrix<T>& right,
                      bool adds) {
  vectorised(
      [&]<int Bytes>(Width<Bytes>) STRAIN_INLINE {
        for (std::int64_t r = 0; r < out.rows; ++r) {
          std::int64_t c = 0;
          for (; c + 4 <= out.columns; c += 4) dots<4, Bytes>(out, left, right, r, c, adds);
          for (; c < out.columns; ++c) dots<1, Bytes>(out, left, right, r, c, adds);
        }
      },
      left.columns * sizeof(T) < 64);
}

template <class T>
void multiply_by_tiles(const Matrix<T>& out, const Matrix<T>& left, const Matrix<T>& right,
                       bool adds) {
  vectorised([&]<int Bytes>(Width<Bytes>)
                 STRAIN_INLINE { Tiles<T, Bytes>::multiply(out, left, right, adds); },
             out.columns * sizeof(T) < 64);
}

void multiply_integers(const Matrix<std::int64_t>& out, const Matrix<std::int64_t>& left,
                       const Matrix<std::int64_t>& right, bool adds) {
  for (std::int64_t r = 0; r < out.rows; ++r) {
    for (std::int64_t c = 0; c < out.columns; ++c) {
      std::uint64_t total = adds ? out.at(r, c) : 0;  // Unsigned, so that it wraps.
      for (std::int64_t k = 0; k < left.columns; ++k) {
        total +=
            static_cast<std::uint64_t>(left.at(r, k)) * static_cast<std::uint64_t>(right.at(k, c));
      }
      out.at(r, c) = static_cast<std::int64_t>(total);
    }
  }
}

/// Roughly the cycles that tiles take: a step for each row of each panel, and one for each element
/// that has to be moved by itself.
template <class T>
double cost_by_tiles(const Matrix<T>& out, const Matrix<T>& right) {
  const auto area = [](std::int64_t a, std::int64_t b) {
    return static_cast<double>(a) * static_cast<double>(b);
  };
  return area(out.rows * ceil_div(out.columns, 64 / sizeof(T)), right.rows) +
         (right.column_step == 1 ? 0 : area(right.rows, right.columns)) +
         (out.column_step == 1 ? 0
                               : area(out.rows * out.columns, ceil_div(right.rows, kBlockDepth)));
}

/// Runs `kernel` on pieces of the result that are no wider than a block.
template <class T, class Kernel>
void in_pieces(Kernel kernel, const Matrix<T>& out, const Matrix<T>& left, const Matrix<T>& right,
               bool adds) {
  const std::int64_t depth = left.columns;
  const std::int64_t work = saturating_mul(out.rows * out.columns, depth) / kProductsPerElement;
  if (out.columns <= kBlockWidth<T> && work <= grain_size()) return kernel(out, left, right, adds);

  // Pieces are even, and whole numbers of tiles at every width.
  const std::int64_t width = ceil_div(out.columns, 32 * ceil_div(out.columns, kBlockWidth<T>)) * 32;
  const std::int64_t across = ceil_div(out.columns, width);
  const std::int64_t threads = num_threads();
  const std::int64_t height =
      across % threads == 0 ? out.rows : ceil_div(out.rows, 12 * threads) * 12;
  const std::int64_t pieces = ceil_div(out.rows, height) * across;
  split_work(pieces, ceil_div(work, pieces), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t piece = begin; piece < end; ++piece) {
      const std::int64_t r = piece / across * height;
      const std::int64_t c = piece % across * width;
      kernel(out.block(r, c, height, width), left.block(r, 0, height, depth),
             right.block(0, c, depth, width), adds);
    }
  });
}

}  // namespace

template <class T>
void multiply(const Matrix<T>& out, const Matrix<T>& left, const Matrix<T>& right, bool adds) {
  if constexpr (std::is_integral_v<T>) {
    in_pieces(multiply_integers, out, left, right, adds);
  } else {
    const bool by_dots = left.column_step == 1 && right.row_step == 1 && left.columns >= 8 &&
                         std::min(out.rows, out.columns) <= 4;
    const auto kernel = by_dots ? multiply_by_dots<T> : multiply_by_tiles<T>;
    const bool is_plain = out.column_step == 1 && right.column_step == 1 && out.columns >= 8;
    if (by_dots ? out.rows > out.columns
                : !is_plain && cost_by_tiles(out.transposed(), left.transposed()) <
                                   cost_by_tiles(out, right)) {
      return in_pieces(kernel, out.transposed(), right.transposed(), left.transposed(), adds);
    }
    in_pieces(kernel, out, left, right, adds);
  }
}

template void multiply(const Matrix<float>&, const Matrix<float>&, const Matrix<float>&, bool);
template void multiply(const Matrix<double>&, const Matrix<double>&, const Matrix<double>&, bool);
template void multiply(const Matrix<std::int64_t>&, const Matrix<std::int64_t>&,
                       const Matrix<std::int64_t>&, bool);

}  // namespace strain::detail

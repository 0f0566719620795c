#pragma once

// The generator's taste: which sizes, layouts and values it leans toward. These are the kinds of
// trigger that public bug reports share, and never one bug's own case.

#include <optional>

#include "fuzz/ops/op.h"

namespace strain::fuzz {

enum class Scale : std::uint8_t {
  tiny,
  /// Around the widths of vector registers, so that a kernel has both a body and a tail.
  vector,
  /// Around the sides of tiles and cache blocks, in more than one dim at once.
  blocked,
  /// Around the sizes where kernels turn parallel, and short accumulators give out.
  large,
  /// One product with every dim past its block at once, on whole numbers that make it exact.
  tiled,
  /// Tiny, with no awkward size or layout. No program that is fuzzed has it.
  plain,
};

/// A fast path often needs all its operands laid out in one way.
enum class Order : std::uint8_t { any, row_major, channels_last };

struct Placement {
  Ints strides;
  std::int64_t offset = 0;
};

/// What one program's tensors have in common, so that its lines can feed each other.
struct Theme {
  DType dtype;
  Scale scale;
  bool gradients;
  /// The chance in a hundred that a tensor holds NaN, infinities or extremes.
  int wildness;
  /// Most lines are of this family. A small family then gets as many programs as a large one.
  std::optional<Family> family = std::nullopt;
  /// The engine takes whole programs, and may simplify and fuse their lines.
  bool is_for_compiler = false;
  Order order = Order::any;
  /// Unless it is zero, a size that most tensors have along one dim. Their other dims are tiny.
  std::int64_t length = 0;

  static Theme draw(Random& random, bool engine_has_gradients);

  std::int64_t size(Random& random) const;
  Shape shape(Random& random, int min_rank, int max_rank) const;
  /// It overlaps itself only if it `may_overlap`.
  Placement placement(Random& random, const Shape& shape, bool may_overlap) const;
  bool is_big() const { return scale >= Scale::blocked && scale <= Scale::tiled; }
  std::int64_t max_elements() const;
  /// For the whole program, in the units of kMaxWork.
  std::int64_t max_work() const;

  /// Gives a `tensor` line new data: of `fill`, if that is not empty.
  void draw_data(Random& random, DType of, std::int64_t elements, Instruction& tensor,
                 std::string_view fill = {}) const;
};

/// One or two lanes of thousands of elements, mostly along the last dim.
Shape long_lanes(Random& random, int min_rank);

/// A value that `dtype` holds, often an awkward one.
Scalar draw_scalar(Random& random, DType dtype);
/// One for which an optimiser may have a rule: mostly 0 or 1.
Scalar draw_foldable(Random& random, DType dtype);

/// Contiguous, permuted, gapped or offset, and if it `may_overlap`, expanded or overlapping too.
Placement draw_placement(Random& random, const Shape& shape, bool may_overlap);
/// One vector along some dim, expanded to the whole shape, which must have a dim.
Placement expanded_vector(Random& random, const Shape& shape);
/// Writes it into a `tensor` line, leaving out what is the default.
void set_placement(const Placement& placement, const Shape& shape, Instruction& tensor);

}  // namespace strain::fuzz

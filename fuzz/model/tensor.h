#pragma once

// The model's tensors. A view is an explicit list of the storage positions that it shows, so none
// of an engine's stride arithmetic is repeated here.

#include <cstddef>
#include <memory>
#include <vector>

#include "fuzz/model/number.h"
#include "fuzz/model/shape.h"

namespace strain::fuzz {

/// For each element in row-major order, where it lies in its storage.
using Positions = std::vector<std::int32_t>;

Positions strided_positions(const Shape& shape, const Ints& strides, std::int64_t offset);
/// Whether some strides give exactly these positions under `shape`.
bool is_strided(const Positions& positions, const Shape& shape);
bool is_contiguous(const Positions& positions);
bool repeats(const Positions& positions);
/// Whether they fill a range, in any order and each once.
bool is_dense(const Positions& positions);
/// How many of `wanted` are among `held`.
std::int64_t count_shared(const Positions& wanted, const Positions& held);

struct Storage {
  std::int64_t elements = 0;
  /// False where the engine made it, and may have made it larger.
  bool size_is_known = false;
  /// A line that autograd recorded read or wrote it, so the engine may have saved it.
  bool recorded = false;
  int writes = 0;
  /// On an engine without views: some other tensor may or may not share it, so it is never written.
  bool frozen = false;
  /// In a forecast: a line has left the engine to choose between a view of it and a copy, or it is
  /// the result of such a line.
  bool may_be_shared = false;
  /// The attributes of a tensor that the engine gets spread out, and the memory that it gets.
  std::int64_t gap = 0;
  std::int64_t lead = 0;
  std::byte* sparse = nullptr;
  bool is_huge() const { return gap > 0 || lead > 0; }

  /// While an engine runs: its memory, and what that held after the last line.
  const std::byte* live = nullptr;
  std::vector<std::byte> shadow;
  /// In a forecast, which has no engine: what each position may hold, once a line has written any.
  Numbers bounds;
};

/// A tensor and its views, as autograd sees them. `detach` starts a new one on the same storage.
struct Lineage {
  bool requires_grad = false;
  bool is_leaf = false;
  /// Its root overlaps itself, or a view reaches outside its source, so that a position has no one
  /// gradient.
  bool irregular = false;
  /// While an engine runs: the tape's node for each storage position, or none at all.
  std::vector<std::int32_t> nodes;
  /// And the tape's line that last gave it any, or -1.
  std::int32_t last_line = -1;
};

struct Tensor {
  DType dtype = DType::f32;
  Shape shape;
  Positions positions;
  std::shared_ptr<Storage> storage;
  std::shared_ptr<Lineage> lineage;
  /// Made by `tensor ... requires_grad=true`.
  bool is_leaf = false;
  /// For one of several views from one line, and its own views: the storage's writes at that time.
  /// Autograd need not follow writes to such views. Otherwise -1.
  int sibling_since = -1;
  /// While an engine runs: the strides that it reports. No verdict rests on them.
  Ints strides = {};
  /// Made by a `tensor` line.
  bool is_declared = false;

  std::int64_t rank() const { return std::ssize(shape); }
  std::int64_t count() const { return std::ssize(positions); }
  bool requires_grad() const { return lineage->requires_grad; }
  /// The size of `dim`. A 0-dim tensor counts as one element along dim 0.
  std::int64_t size(std::int64_t dim) const { return shape.empty() ? 1 : shape[dim]; }
};

/// A tensor over a storage and a lineage of its own.
Tensor new_tensor(DType dtype, const Shape& shape, const Ints& strides, std::int64_t offset);

}  // namespace strain::fuzz

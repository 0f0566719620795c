#pragma once

// Gradients without gradient rules. Each scalar step of a naive formula notes its own slope here,
// and one sweep applies the chain rule to them all, carrying error bounds along. Views and in-place
// writes need nothing more, since a node belongs to a storage position.

#include <span>
#include <vector>

#include "fuzz/model/number.h"

namespace strain::fuzz {

class Tape {
 public:
  /// With `in_f32`, no gradient is held in a half.
  explicit Tape(bool in_f32 = false) : in_f32_(in_f32) {}
  bool is_in_f32() const { return in_f32_; }

  /// Starts the record of one line, whose gradients the engine may round to any of `dtypes`.
  void begin_line(std::span<const DType> dtypes);
  /// Notes that the line reads `node`.
  void read(std::int32_t node) { reads_.push_back(node); }

  std::int32_t new_node() { return nodes_++; }
  /// `to` changes by `slope` for each unit that `from` does.
  void connect(std::int32_t from, std::int32_t to, const Number& slope);

  /// The line has no derivative, or one that an engine may get as NaN: nothing that it reads can be
  /// judged.
  void mark_singular() { lines_.back().singular = true; }
  /// The line's gradient may be a product of several factors such as `factor`, taken in any order.
  void note_factor(Real factor);
  /// The engine may multiply the line's gradients by `scale` last, when they have been summed.
  void note_late_scale(Real scale);
  /// The engine may take the line's subnormal gradients for zero.
  void note_flushing() { lines_.back().format.tiny = lines_.back().format.min_normal; }
  /// The coarsest rounding among the line's dtypes.
  Real roundoff() const { return lines_.back().format.roundoff; }

  /// The gradient of every node, given `seeds`: values at the nodes that they name.
  Numbers sweep(const Numbers& seeds) const;

 private:
  struct Edge {
    Number slope;  // Its node is the edge's source.
    std::int32_t to;
  };
  struct Line {
    Format format;
    std::size_t first_edge;
    std::size_t first_read;
    std::int32_t first_node;
    bool singular = false;
    bool has_factors = false;
  };

  bool in_f32_;
  std::vector<Edge> edges_;
  std::vector<std::int32_t> reads_;
  std::vector<Line> lines_;
  std::int32_t nodes_ = 0;
};

}  // namespace strain::fuzz

#pragma once

// Gradients without gradient rules. Each scalar step of a naive formula notes its own slope here,
// and one sweep applies the chain rule to them all, carrying error bounds along. Views and in-place
// writes need nothing more, since a node belongs to a storage position.

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "fuzz/model/number.h"

namespace strain::fuzz {

class Tape {
 public:
  /// What an edge takes, and what a sweep takes for each node that has a gradient on its way.
  static constexpr std::int64_t kEdgeBytes = 32;
  static constexpr std::int64_t kSweptNodeBytes = 64;

  /// With `in_f32`, no gradient is held in a half.
  explicit Tape(bool in_f32 = false, Precision precision = Precision::enough)
      : in_f32_(in_f32), takes_double_(precision == Precision::enough) {}
  /// The engine differentiates all its results at once, and so may send zeros through any line.
  void sweep_every_singular_line() { swept_ = 0; }
  /// The engine takes each slope as precisely as the step that it belongs to.
  void keep_slopes_precise() { has_precise_slopes_ = true; }
  bool has_precise_slopes() const { return has_precise_slopes_; }
  bool is_in_f32() const { return in_f32_; }

  /// Starts the record of one line, whose gradients the engine may round to any of `dtypes`.
  /// `sources` are the lines that last wrote its operands and its destination. A leaf has none.
  void begin_line(std::span<const DType> dtypes, std::vector<std::int32_t> sources);
  /// The number of the line that was last begun.
  std::int32_t last_line() const { return static_cast<std::int32_t>(lines_.size()) - 1; }
  /// Notes that the line reads `node`.
  void read(std::int32_t node) { reads_.push_back(node); }

  std::int32_t new_node() { return nodes_++; }
  std::int32_t last_node() const { return nodes_ - 1; }
  /// `to` changes by `slope` for each unit that `from` does. `to` must be the last node, since a
  /// sweep takes the edges in the order of their nodes.
  void connect(std::int32_t from, std::int32_t to, const Number& slope) {
    const double max = lines_.back().format.max;
    if (!(slope.value.is_double() ? slope.in<double>().size() <= max : slope.size() <= max))
      return mark_singular();
    edges_.push_back({{slope.value, slope.radius, from}, to});
  }

  /// The line has no derivative, or one that an engine may get as NaN: nothing that it reads can be
  /// judged.
  void mark_singular() { lines_.back().singular = true; }
  /// The same, unless the line is linear, so that its backward never looks at the value.
  void note_value_out_of_range() { lines_.back().singular |= !lines_.back().is_linear; }
  void note_linear() { lines_.back().is_linear = true; }
  /// An engine may multiply the line's gradient by the factors of a slope in any order, and a part
  /// of that product may be up to `growth` times the gradient, or `growth` itself.
  void note_growth(Real growth);
  /// It may also divide by `divisor`, or multiply by it, which must then be a normal number.
  void note_divisor(Real divisor);
  /// The engine may multiply the line's gradients by `scale` last, when they have been summed.
  void note_late_scale(Real scale);
  /// The engine may take the line's subnormal gradients for zero.
  void note_flushing() { lines_.back().format.tiny = lines_.back().format.min_normal; }
  /// The coarsest rounding among the line's dtypes.
  double roundoff() const { return lines_.back().format.roundoff; }
  /// The most that one of the line's steps may lose to underflow.
  double tiny() const { return lines_.back().format.tiny; }

  /// Takes a line without sources, and the gradient of each of its nodes in order.
  using OnLeaf = std::function<void(std::int32_t line, const Numbers& gradients)>;
  /// Applies the chain rule from `seeds`, which are values at nodes of the line `root` or of its
  /// sources. Its cost is that of those lines, however long the tape is. The other leaves have a
  /// gradient of zero, and are left out.
  void sweep(const Numbers& seeds, std::int32_t root, const OnLeaf& on_leaf);
  /// Forward mode, for a tape of one leaf and one line: how `results` change as the leaf's nodes
  /// do by `tangent`.
  Numbers push_forward(const Numbers& tangent, const Numbers& results) const;

 private:
  template <typename R>
  class Inflows;
  struct Edge {
    /// Its node is the one that the edge comes from.
    Number slope;
    std::int32_t to;
  };
  static_assert(sizeof(Edge) == kEdgeBytes);
  struct Line {
    FormatIn<double> format;
    std::size_t first_edge;
    std::size_t first_read;
    std::int32_t first_node;
    std::vector<std::int32_t> sources;
    bool singular = false;
    bool is_linear = false;
    double growth = 0;
  };

  template <typename R>
  void sweep_in(const Numbers& seeds, std::int32_t root, const OnLeaf& on_leaf);
  template <typename R>
  void sweep_line(std::int32_t number, Inflows<R>& inflows, const OnLeaf& on_leaf) const;

  bool in_f32_;
  bool has_precise_slopes_ = false;
  /// Every line so far may round its gradients to 32 bits or fewer, so a sweep can run in double.
  bool takes_double_;
  // A vector would hold up to three times as much while it grows.
  std::deque<Edge> edges_;
  std::deque<std::int32_t> reads_;
  std::vector<Line> lines_;
  std::int32_t nodes_ = 0;
  /// The singular lines from this one on are swept whatever the root is.
  std::int32_t swept_ = INT32_MAX;
};

}  // namespace strain::fuzz
